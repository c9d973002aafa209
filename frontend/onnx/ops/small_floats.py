"""float8, float6 and float4 tensors, which are held as their bits, and computed with in float32."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, DType, dtype_of, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.lazy_constants import known
from qnnc.frontend.onnx.element_types import small_float_format
from qnnc.frontend.onnx.node import Node

_TAKE_BITS = {
    *("Cast", "CastLike", "DequantizeLinear", "IsInf", "IsNaN", "QuantizeLinear"),
    *("com.microsoft.DequantizeLinear", "com.microsoft.QuantizeLinear"),
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Shape", "Size"),
    *("Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where", "If", "Loop", "Scan"),
}
"""The ops that decode such a tensor, or only move it."""
_FEWEST_WEIGHTS = 256
_POWERS_OF_TWO = "e8m0fnu"


def check_small_floats(node: Node) -> None:
    """Any other op would take the bits for integers."""
    for tensor in () if node.op_type in _TAKE_BITS else node.tensors:
        if tensor and small_float_format(tensor.stated):
            raise UnsupportedError(
                f"{tensor.stated} tensors are not supported here; dequantize or cast them first"
            )


def is_weights(value: SSAValue) -> bool:
    """Whether it is a constant that is worth keeping small. A vector may have to be known."""
    shape = shape_of(value)
    return known(value) is not None and len(shape) > 1 and prod(shape) >= _FEWEST_WEIGHTS


def decoded(node: Node, value: SSAValue, stated: DType) -> SSAValue:
    """A small float's values. For any other type, `value` itself."""
    format = small_float_format(stated)
    return node.emit(nn.DecodeOp(value, format, is_weights(value))) if format else value


def decoded_input(node: Node, index: int) -> SSAValue:
    return decoded(node, node.input(index), node.tensor(index).stated)


def encoded(node: Node, value: SSAValue, format: str) -> SSAValue:
    """By the node's `saturate` and `round_mode`."""
    saturates = bool(node.integer("saturate", 1))
    if format == _POWERS_OF_TWO:
        return _to_power_of_two(node, as_real(node, value), saturates)
    if dtype_of(value) != FLOAT64:  # an integer that float32 rounds is too large either way
        value = node.cast(value, FLOAT32)
    return node.emit(nn.EncodeOp(value, format, saturates))


def as_real(node: Node, value: SSAValue) -> SSAValue:
    """In a float type that holds it."""
    return node.cast(value, np.promote_types(dtype_of(value), FLOAT32))


def _to_power_of_two(node: Node, real: SSAValue, saturates: bool) -> SSAValue:
    """A binary search among the least values that round to each power."""
    mode, dtype = node.choice("round_mode", "up", "down", "nearest"), dtype_of(real)
    powers = 2.0 ** np.arange(-127, 129)
    with np.errstate(over="ignore"):
        least = (powers * {"up": 0.5, "nearest": 0.75, "down": 1}[mode]).astype(dtype)
    bounds = node.materialize(np.nextafter(least, dtype.type(np.inf)) if mode == "up" else least)
    size, pattern = node.emit(nn.AbsOp(real)), node.scalar(0, np.dtype(np.uint8))
    for bit in reversed(range(8)):
        higher = node.add(pattern, 2**bit)
        pattern = node.select(node.less(size, node.gather(bounds, higher, 0)), pattern, higher)
    if saturates:
        return node.select(node.equal(size, size), node.binary(nn.MinimumOp, pattern, 254), 255)
    return node.select(node.less(size, powers[0]), 255, pattern)
