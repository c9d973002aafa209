"""Build the benchmark's models: make_models.py FOLDER NAME...

Each is exported from PyTorch and quantized by ONNX Runtime's quantizer, as a user's would be.
NAME.qdq gets NAME.qdq.onnx and one input, NAME.inputs.npz.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from networks import pretrained_resnet
from onnxruntime import quantization
from skimage import data, transform

Feed = dict[str, np.ndarray]

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photographs() -> list[Feed]:
    """Square crops of the colour photographs that scikit-image ships with."""
    feeds: list[Feed] = []
    for photograph in (data.chelsea(), data.coffee(), data.astronaut(), data.rocket()):
        height, width, _ = photograph.shape
        for side in (min(height, width), min(height, width) * 2 // 3):
            for top, left in ((0, 0), (height - side, width - side)):
                crop = transform.resize(
                    photograph[top : top + side, left : left + side], (224, 224)
                )
                pixels = ((crop - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)
                feeds.append({"pixel_values": np.ascontiguousarray(pixels[None], np.float32)})
    return feeds


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def build(folder: Path, name: str) -> None:
    network = name.partition(".")[0]
    feeds = photographs()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        floats, quantized, inputs = (Path(scratch, each) for each in ("f.onnx", "q.onnx", "i.npz"))
        torch.onnx.export(
            pretrained_resnet(network),
            tuple(map(torch.from_numpy, feeds[0].values())),
            floats,
            input_names=list(feeds[0]),
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
        )
        quantization.quant_pre_process(floats, floats, skip_symbolic_shape=True)
        quantization.quantize_static(
            floats,
            quantized,
            Calibration(feeds),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        np.savez(inputs, **feeds[0])
        inputs.replace(folder / f"{network}.inputs.npz")
        quantized.replace(folder / f"{name}.onnx")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:]:
        build(Path(sys.argv[1]), each)
