"""Write quantized TFLite files of well-known convolutional networks, with seeded weights."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from tflite_writer import Writer

LINEAR, RELU, RELU6 = 0, 1, 3
"""As the schema numbers the fused activations."""


class Activation(NamedTuple):
    tensor: int
    channels: int
    scale: float


class Network:
    """Weights are normal, and keep the variance. uint8 has one scale for all of a layer's."""

    def __init__(self, dtype: str) -> None:
        self.writer, self.dtype, self.random = Writer(), dtype, np.random.default_rng(0)
        self.lowest = np.iinfo(dtype).min

    def input(self, *shape: int) -> Activation:
        tensor = self.writer.input([1, *shape], self.dtype, (1 / 64, self.lowest + 128))
        return Activation(tensor, shape[-1], 1 / 64)

    def _layer(
        self, op: str, inputs: list[object], channels: int, activation: int, **options: object
    ) -> Activation:
        if activation == RELU6:
            scale, zero_point = 6 / 255, 0
        else:
            scale = self.random.uniform(4, 8) / (255 if activation else 127)
            zero_point = 0 if activation else int(self.random.integers(108, 148))
        if activation:
            options["fusedActivationFunction"] = activation
        result = self.dtype, (scale, self.lowest + zero_point)
        return Activation(self.writer.op(op, inputs, result, **options), channels, scale)

    def _weights(self, x: Activation, shape: list[int], axis: int) -> list[object]:
        channels = shape[axis]
        real = self.random.standard_normal(shape) * (2 * channels / np.prod(shape)) ** 0.5
        if self.dtype == "uint8":
            scales = np.ptp(real) / 255
            zero_point = round(-real.min() / scales)
        else:
            others = tuple(n for n in range(len(shape)) if n != axis or len(shape) == 2)
            scales, zero_point = abs(real).max(others, keepdims=True) / 127, 0
        stored = (np.rint(real / scales) + zero_point).clip(self.lowest, self.lowest + 255)
        scales = np.ravel(scales)
        axis = axis if scales.size > 1 else 0  # or else XNNPACK leaves the layer to slower kernels
        bias = self.random.normal(0, 0.1, channels) / (scales * x.scale)
        return [
            x.tensor,
            self.writer.constant(stored.astype(self.dtype), (scales, zero_point), axis),
            self.writer.constant(bias.astype(np.int32), (scales * x.scale, 0)),
        ]

    def conv(
        self, x: Activation, channels: int, kernel: tuple[int, int], stride: int, activation: int
    ) -> Activation:
        inputs = self._weights(x, [channels, *kernel, x.channels], 0)
        return self._layer("CONV_2D", inputs, channels, activation, strideH=stride, strideW=stride)

    def depthwise(self, x: Activation, stride: int, activation: int) -> Activation:
        options = {"strideH": stride, "strideW": stride, "depthMultiplier": 1}
        inputs = self._weights(x, [1, 3, 3, x.channels], 3)
        return self._layer("DEPTHWISE_CONV_2D", inputs, x.channels, activation, **options)

    def add(self, x: Activation, y: Activation, activation: int) -> Activation:
        return self._layer("ADD", [x.tensor, y.tensor], x.channels, activation)

    def classify(self, x: Activation, classes: int) -> bytes:
        x = self._layer("MEAN", [x.tensor, [1, 2]], x.channels, LINEAR)
        inputs = self._weights(x, [classes, x.channels], 0)
        logits = self._layer("FULLY_CONNECTED", inputs, classes, LINEAR).tensor
        shares = self.dtype, (1 / 256, self.lowest)
        return self.writer.finish(self.writer.op("SOFTMAX", [logits], shares, beta=1))


def keyword_spotter() -> bytes:
    """MLPerf Tiny's DS-CNN."""
    net = Network("int8")
    x = net.conv(net.input(49, 10, 1), 64, (10, 4), 2, RELU)
    for _ in range(4):
        x = net.conv(net.depthwise(x, 1, RELU), 64, (1, 1), 1, RELU)
    return net.classify(x, 12)


def resnet8() -> bytes:
    """MLPerf Tiny's."""
    net = Network("int8")
    x = net.conv(net.input(32, 32, 3), 16, (3, 3), 1, RELU)
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = net.conv(net.conv(x, channels, (3, 3), stride, RELU), channels, (3, 3), 1, LINEAR)
        x = net.add(x if stride == 1 else net.conv(x, channels, (1, 1), stride, LINEAR), y, RELU)
    return net.classify(x, 10)


def mobilenet_v1(dtype: str, width: int, size: int, classes: int) -> bytes:
    net = Network(dtype)
    x = net.conv(net.input(size, size, 3), width, (3, 3), 2, RELU6)
    for factor in (2, 4, 4, 8, 8, *[16] * 6, 32, 32):
        stride = 2 if factor > 2 and factor * width > x.channels else 1
        x = net.conv(net.depthwise(x, stride, RELU6), factor * width, (1, 1), 1, RELU6)
    return net.classify(x, classes)


def mobilenet_v2(dtype: str) -> bytes:
    net = Network(dtype)
    x = net.conv(net.input(224, 224, 3), 32, (3, 3), 2, RELU6)
    x = net.conv(net.depthwise(x, 1, RELU6), 16, (1, 1), 1, LINEAR)
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for channels, count, stride in stages:
        for block in range(count):
            y = net.conv(x, 6 * x.channels, (1, 1), 1, RELU6)
            y = net.depthwise(y, 1 if block else stride, RELU6)
            y = net.conv(y, channels, (1, 1), 1, LINEAR)
            x = net.add(x, y, LINEAR) if block else y
    return net.classify(net.conv(x, 1280, (1, 1), 1, RELU6), 1001)


MODELS: dict[str, Callable[[], bytes]] = {
    "ds-cnn.int8": keyword_spotter,
    "resnet8.int8": resnet8,
    "mobilenetv1-0.25-96.int8": lambda: mobilenet_v1("int8", 8, 96, 2),
    "mobilenetv1-0.25-128.uint8": lambda: mobilenet_v1("uint8", 8, 128, 1001),
    "mobilenetv2.int8": lambda: mobilenet_v2("int8"),
    "mobilenetv2.uint8": lambda: mobilenet_v2("uint8"),
}


def write_models(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.tflite" for name in MODELS]
    for path, make in zip(paths, MODELS.values(), strict=True):
        path.write_bytes(make())
    return paths
