"""A product with its weights and its bias, in whichever way their types ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Attribute, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.tflite.fixed_point import Multiplier, rescale
from qnnc.frontend.tflite.graph import Tensor
from qnnc.frontend.tflite.node import Node
from qnnc.frontend.tflite.quantized import rounded, stored_as, zero_point_of
from qnnc.transforms.integer_ranges import exact_product

_INT32_TYPE = 2
"""As the schema numbers it."""
_QUANTIZED: dict[type[nn.FloatProduct], type[qnn.QuantizedProduct]] = {
    nn.Conv2DOp: qnn.Conv2DOp,
    nn.Conv2DTransposeOp: qnn.Conv2DTransposeOp,
    nn.DenseOp: qnn.DenseOp,
    nn.BatchMatmulOp: qnn.BatchMatmulOp,
}


@dataclass(frozen=True)
class Product:
    node: Node
    kind: type[nn.FloatProduct]
    weights: SSAValue
    """In the order of axes that `kind` takes."""
    stored: Tensor
    """What the file says of the weights."""
    bias: SSAValue | None = None
    properties: Mapping[str, Attribute | None] = field(default_factory=dict)

    @property
    def _channels(self) -> int:
        return shape_of(self.weights)[self.kind.WEIGHT_CHANNEL_AXIS]

    @property
    def _along_channels(self) -> tuple[int, ...]:
        return (-1, *[1] * (-1 - self.kind.RESULT_CHANNEL_AXIS))

    @property
    def _scales(self) -> Array:
        return self.stored.channel_scales(self._channels).reshape(self._along_channels)

    def _bias(self) -> Any:
        if self.bias is None:
            return None
        shape = (self._channels, *self._along_channels[1:])
        return self.node.wrap(self.node.reshape(self.bias, shape))

    def of_floats(self, input: SSAValue, is_asymmetric: bool = False) -> Any:
        """With integer weights, each row or image of the input is quantized by its own range."""
        node = self.node
        if dtype_of(self.weights).kind == "f":
            total = node.wrap(node.emit(self.kind(input, self.weights, **self.properties)))
        else:
            total = self._dynamic_range(input, is_asymmetric)
        return total if self.bias is None else total + self._bias()

    def _ratio(self, source: Tensor, output_scale: Any) -> Array:
        return float(source.scale) * self._scales.astype(FLOAT64) / float(output_scale)

    def of_integers(self, input: SSAValue, source: Tensor, output_scale: Any, to: Array) -> Any:
        """`to` is the result's zero point."""
        if self.bias is None:
            has_64_bits = self.node.option("quantized_bias_type", 0) != _INT32_TYPE
        else:
            has_64_bits = dtype_of(self.bias) != np.int32
        multiplier, bias = Multiplier.of(self._ratio(source, output_scale)), self._bias()
        if bias is not None and bias.dtype == np.int16:
            bias = bias.astype(np.int32)
        # Only the older uint8 convolutions read their weights' zero point.
        is_symmetric = self.stored.scales.size > 1 or (
            self.kind.RESULT_CHANNEL_AXIS != -1 and self.stored.dtype != np.uint8
        )
        own = np.zeros((), self.stored.dtype) if is_symmetric else zero_point_of(self.stored)
        operands = input, *map(self.node.materialize, (zero_point_of(source), self.weights, own))
        if dtype_of(input).itemsize == 2 and has_64_bits:
            product = exact_product(_QUANTIZED[self.kind], *operands, **self.properties)
            sums = self.node.wrap(self.node.emit(product))
            return rescale(sums, multiplier.in_16_bits(), to, bias, qnn.UPWARD)
        return rescale(self._sums(*operands), multiplier, to, bias)

    def through_float64(self, input: SSAValue, source: Tensor, to: Tensor) -> Any:
        """How LiteRT requantizes a fully connected layer, for the type that Micro lacks."""
        given = zero_point_of(source), self.weights, zero_point_of(self.stored)
        sums = self._sums(input, *map(self.node.materialize, given))
        sums = sums if self.bias is None else sums + self._bias()
        return stored_as(sums.astype(FLOAT64) * self._ratio(source, to.scale), to)

    def _sums(self, *operands: Any) -> Any:
        return self.node.wrap(self.node.emit(_QUANTIZED[self.kind](*operands, **self.properties)))

    def _dynamic_range(self, input: SSAValue, is_asymmetric: bool) -> Any:
        node, is_image = self.node, self.kind.RESULT_CHANNEL_AXIS != -1
        if dtype_of(input) != FLOAT32 or dtype_of(self.weights).itemsize != 1:
            types = f"{dtype_of(input)} by {dtype_of(self.weights)}"
            raise UnsupportedError(f"a product of {types} is not supported")
        if not shape_of(input):
            raise ModelError("its input must not be a scalar")
        weights = node.cast(self.weights, np.dtype(np.int8))  # old files call these bytes uint8
        quantize = _asymmetric if is_asymmetric else _symmetric
        stored, scale, zero_point = quantize(node, node.wrap(input), is_image)
        zero = node.scalar(0, np.dtype(np.int8))
        if zero_point is None:
            sums = self._sums(stored.value, zero, weights, zero)
        elif all(size == 1 for size in shape_of(zero_point.value)):
            sums = self._sums(stored.value, zero_point.reshape().value, weights, zero)
        elif is_image:  # padding can hold only one zero point
            steps = stored.astype(np.int16) - zero_point.astype(np.int16)
            sums = self._sums(steps.value, node.scalar(0, steps.dtype), weights, zero)
        else:
            offsets = node.wrap(weights).astype(np.int32).sum(self.kind.WEIGHT_REDUCED_AXES[0])
            offsets = offsets.reshape(-1) if self.kind is nn.DenseOp else offsets
            sums = self._sums(stored.value, zero, weights, zero)
            sums = sums - offsets * zero_point.astype(np.int32)
        if node.op_type == "CONV_2D" and is_asymmetric:
            return sums.astype(FLOAT32) * self._scales * scale
        return sums.astype(FLOAT32) * (scale * self._scales)


def _rows(node: Node, x: Any, is_image: bool) -> SSAValue:
    """An image is one row, in the order in which it most likely lies in memory."""
    if not is_image:
        return x.value
    batch, *rest = shape_of(x.value)
    return node.reshape(node.transpose(x.value, (0, 2, 3, 1)), (batch, 1, 1, prod(rest)))


def _symmetric(node: Node, x: Any, is_image: bool) -> tuple[Any, Any, None]:
    magnitudes = node.emit(nn.AbsOp(_rows(node, x, is_image)))
    largest = node.wrap(node.emit(nn.ReduceMaxOp(magnitudes, [-1])))
    largest = np.where(largest == 0, 127, largest)
    return rounded(x * (127 / largest)).clip(-127, 127).astype(np.int8), largest / 127, None


def _asymmetric(node: Node, x: Any, is_image: bool) -> tuple[Any, Any, Any]:
    rows = _rows(node, x, is_image)
    low, high = (
        limit(node.wrap(node.emit(kind(rows, [-1]))), 0).astype(FLOAT64)
        for limit, kind in ((np.minimum, nn.ReduceMinOp), (np.maximum, nn.ReduceMaxOp))
    )
    scale = np.where(low == high, 1, (high - low) / 255)
    below, above = low / scale, high / scale
    exact = np.where(128 - below < 127 + above, -128 - below, 127 - above)
    zero_point, scale = rounded(exact).astype(np.int8), scale.astype(FLOAT32)
    steps = rounded(x * (1 / scale) + zero_point.astype(FLOAT32))
    return steps.clip(-128, 127).astype(np.int8), scale, zero_point


def joined(node: Node, indices: list[int], bias: SSAValue | None) -> Product:
    """One dense product for several matrices among the inputs, as a recurrent layer's gates are."""
    tensors, matrices = [*map(node.tensor, indices)], [*map(node.input, indices)]
    for matrix in matrices:
        if len(shape_of(matrix)) != 2 or matrix.type != matrices[0].type:
            raise ModelError(f"its inputs {indices} must be matrices of one shape and type")
    stored, rows = tensors[0], shape_of(matrices[0])[0]
    if stored.is_quantized:
        scales = [np.broadcast_to(each.channel_scales(rows), rows) for each in tensors]
        stored = replace(stored, scales=np.concatenate(scales))
    return Product(node, nn.DenseOp, node.emit(nn.ConcatenateOp(matrices, 0)), stored, bias)
