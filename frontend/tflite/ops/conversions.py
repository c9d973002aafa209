"""From one element type to another."""

from typing import Any

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.base import check_axis, with_extent
from qnnc.dialects.tensors import FLOAT32, Array
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value, convert, require_supported
from qnnc.frontend.tflite.graph import Tensor
from qnnc.frontend.tflite.node import Complex, Node, converts
from qnnc.frontend.tflite.quantized import ratio_of, rescaled, rounded, saturated, zero_point_of


def _parameters(tensor: Tensor, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The scales and the int32 zero points, shaped to broadcast."""
    if tensor.scales.size <= 1:
        return np.asarray(tensor.scale), tensor.zero_point.astype(np.int32)
    axis = check_axis(tensor.quantized_axis, shape)
    scales = tensor.channel_scales(shape[axis]).reshape(with_extent((1,) * len(shape), axis, -1))
    if tensor.zero_points.size != scales.size:
        return scales, tensor.zero_point.astype(np.int32)
    return scales, tensor.zero_points.astype(np.int32).reshape(scales.shape)


def real_values(node: Node, index: int) -> Any:
    """As float32. Plain ops say so, because no rewrite may then move the roundings around it."""
    x = node.array(index)
    if x.dtype.kind == "f":
        return x.astype(FLOAT32)
    scale, zero_point = _parameters(node.tensor(index), node.shape(index))
    return (x.astype(np.int32) - zero_point).astype(FLOAT32) * scale


@converts("DEQUANTIZE")
def dequantize(node: Node) -> Any:
    if node.dtype(0).kind == "f":
        return convert(node.builder, node.value(0), FLOAT32)
    return real_values(node, 0)


@converts("QUANTIZE")
def quantize(node: Node) -> Any:
    source, to = node.tensor(0), node.output
    if source.dtype == FLOAT32:
        scale, zero_point = _parameters(to, node.shape(0))
        steps = rounded(node.array(0) / scale).clip(-(2**30), 2**30)
        return saturated(steps + zero_point, zero_point_of(to).dtype)
    ratio = ratio_of(to, source)
    moved = int(to.zero_point) - int(source.zero_point)
    signs = (source.type, to.type, moved)
    if ratio == 1 and signs in (("int8", "uint8", 128), ("uint8", "int8", -128)):
        return node.array(0).astype(to.dtype) + moved
    return rescaled(node, 0, ratio, to.zero_point)


@converts("FAKE_QUANT")
def fake_quantize(node: Node) -> Any:
    bits, low, high = node.option("num_bits"), *map(np.float32, map(node.option, ("min", "max")))
    if not 2 <= bits <= 16 or not low < high:
        raise ModelError(f"{bits} bits from {low} to {high} are no quantization")
    scale = (high - low) / (2**bits - 1)
    zero_point = np.float32(rounded(-low / scale).clip(0, 2**bits - 1))
    low, high = -zero_point * scale, (2**bits - 1 - zero_point) * scale
    steps = rounded((node.array(0).clip(low, high) - low) * (1 / scale))
    return steps.astype(FLOAT32) * scale + low


@converts("CAST")
def cast(node: Node) -> Any:
    if node.output.dtype.kind == "c":
        real = convert(node.builder, node.value(0), FLOAT32)
        return Complex(real, node.emit(nn.BroadcastOp(node.scalar(0, FLOAT32), node.shape(0))))
    require_supported(node.output.dtype)
    return convert(node.builder, node.value(0), node.output.dtype)


@converts("DENSIFY")
def densify(node: Node) -> Value:
    """A sparse tensor is dense once it is read."""
    return node.value(0)
