"""Rounding to float16 and bfloat16, which are held in float32."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import FLOAT16, FLOAT32, FLOAT64, DType
from qnnc.frontend.emit.float64_functions import magnitude, with_sign
from qnnc.frontend.emit.lazy_constants import known
from qnnc.frontend.onnx.element_types import BFLOAT16, HALVES
from qnnc.frontend.onnx.node import Node
from qnnc.transforms.to_integer.preconditions import before_float16


def rounded(node: Node, value: SSAValue, stated: DType) -> SSAValue:
    """The nearest values of a 16-bit float type. For any other type, `value` itself."""
    if stated.name not in HALVES or _is_exact(value, stated):
        return value
    if stated.name == BFLOAT16:
        return _to_bfloat16(node, value)
    return node.cast(node.cast(value, FLOAT16), FLOAT32)


def _is_exact(value: SSAValue, stated: DType) -> bool:
    if (array := known(value)) is None:
        return stated == FLOAT16 and before_float16(value) is not None
    with np.errstate(all="ignore"):
        return array.dtype == FLOAT32 and np.array_equal(array.astype(stated), array)


def _to_bfloat16(node: Node, input: SSAValue) -> SSAValue:
    wide = node.cast(input, FLOAT64)
    size = magnitude(node, wide)
    # Beside a number 2^45 times as large, float64 keeps 8 bits of another, rounded to even.
    normal = node.clamp(node.cast(size, FLOAT32), 2.0**-126, 2.0**127)
    rounder = node.mul(node.cast(normal, FLOAT64), 2.0**45)
    rounded = node.subtract(node.add(size, rounder), rounder)
    return node.cast(with_sign(node, rounded, wide), FLOAT32)
