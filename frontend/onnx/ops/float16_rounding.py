"""Rounding to float16 and bfloat16, which are held in float32."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT16, FLOAT32, DType
from qnnc.frontend.emit.lazy_constants import known
from qnnc.frontend.onnx.element_types import BFLOAT16, HALVES
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.small_floats import as_real
from qnnc.transforms.to_integer.preconditions import before_float16

_LARGE_TABLE = 2**16


def rounded(node: Node, value: SSAValue, stated: DType) -> SSAValue:
    """The nearest values of a 16-bit float type. For any other type, `value` itself."""
    if stated.name not in HALVES or _is_exact(value, stated):
        return value
    if stated.name == BFLOAT16:
        return through_bfloat16(node, value)
    return node.cast(node.cast(value, FLOAT16), FLOAT32)


def gathered_from_halves(node: Node, table: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
    """A large constant that is all float16, such as an embedding, is stored so."""
    array = known(table)
    if array is None or array.size < _LARGE_TABLE or not _is_exact(table, FLOAT16):
        return node.gather(table, indices, axis)
    return node.cast(node.gather(node.cast(table, FLOAT16), indices, axis), FLOAT32)


def _is_exact(value: SSAValue, stated: DType) -> bool:
    if (array := known(value)) is None:
        return stated == FLOAT16 and before_float16(value) is not None
    with np.errstate(all="ignore"):
        return array.dtype == FLOAT32 and np.array_equal(array.astype(stated), array)


def through_bfloat16(node: Node, value: SSAValue, lazy: bool = False) -> SSAValue:
    bits = node.emit(nn.EncodeOp(as_real(node, value), "bf16"))
    return node.emit(nn.DecodeOp(bits, "bf16", lazy))
