"""MatMulBnb4, whose weights are bitsandbytes' 4-bit floats, with a scale for each block."""

from math import gcd

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import require
from qnnc.dialects.tensors import FLOAT32, Array, DType
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.block_quantized import rows_of_depth
from qnnc.transforms.packed_operands import PackedMatrix

_BITS = 4
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
]
_LEVELS = np.array([[*_FP4, *-_FP4], _NF4], FLOAT32)
"""Of the 16 codes, by `quant_type`."""


@converts("com.microsoft.MatMulBnb4", constants=[1, 2])
def matmul_bnb4(node: Node) -> SSAValue:
    """Its weights are N x K. Blocks run on from row to row, and a byte's high half comes first."""
    units, depth, block_size, kind = map(node.integer, ("N", "K", "block_size", "quant_type"))
    require(
        min(units, depth, block_size) > 0,
        f"N {units}, K {depth} and block_size {block_size} must be positive",
    )
    require(kind in (0, 1), f"quant_type must be 0 for FP4 or 1 for NF4, not {kind}")
    count, levels = units * depth, _LEVELS[kind]
    packed = _operand(node, 1, "weights", np.dtype(np.uint8), -(-count // 2))
    absmax = _operand(node, 2, "absmax", FLOAT32, -(-count // block_size))

    piece = gcd(depth, block_size)  # which lies within one block and one row
    scales = absmax.repeat(min(block_size, count) // piece)[: count // piece].reshape(units, -1)
    codes = np.stack([packed >> 4, packed & 15], axis=1).ravel()[:count].reshape(units, depth)
    is_transposed = node.integer("transB", 1)
    if is_transposed and (matrix := PackedMatrix.pack(codes, scales, levels, _BITS, piece)):
        return matrix.product(node.emit, node.materialize, rows_of_depth(node, depth))

    with np.errstate(all="ignore"):
        real = levels[codes] * scales.repeat(piece, axis=1)
    weights = node.materialize(real if is_transposed else real.T)
    return node.emit(nn.DenseOp(node.floats(0), weights))


def _operand(node: Node, index: int, role: str, dtype: DType, size: int) -> Array:
    array = node.constant(index, role).ravel()
    require(
        (array.dtype, array.size) == (dtype, size),
        f"its {role} must be {size} {dtype}, not {array.size} {array.dtype}",
    )
    return array
