"""MatMulBnb4, whose weights are bitsandbytes' 4-bit floats, with a scale for each block."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import require
from qnnc.dialects.tensors import FLOAT32, Array
from qnnc.frontend.onnx.node import Node, converts

_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
]
_MEANINGS = np.array([[*_FP4, *-_FP4], _NF4], FLOAT32)
"""Of the 16 codes, by `quant_type`."""


def _weights(node: Node) -> Array:
    """N x K. Blocks run on from one row into the next, and a byte's high half comes first."""
    units, depth, block_size, kind = map(node.integer, ("N", "K", "block_size", "quant_type"))
    require(
        min(units, depth, block_size) > 0,
        f"N {units}, K {depth} and block_size {block_size} must be positive",
    )
    require(kind in (0, 1), f"quant_type must be 0 for FP4 or 1 for NF4, not {kind}")
    packed, scales = node.constant(1, "weights").ravel(), node.constant(2, "absmax").ravel()
    count = units * depth
    for role, array, dtype, size in (
        ("weights", packed, np.dtype(np.uint8), -(-count // 2)),
        ("absmax", scales, FLOAT32, -(-count // block_size)),
    ):
        require(
            (array.dtype, array.size) == (dtype, size),
            f"its {role} must be {size} {dtype}, not {array.size} {array.dtype}",
        )
    codes = np.stack([packed >> 4, packed & 15], axis=1).ravel()[:count]
    with np.errstate(all="ignore"):
        weights = _MEANINGS[kind][codes] * scales.repeat(min(block_size, count))[:count]
    return weights.reshape(units, depth)


@converts("com.microsoft.MatMulBnb4", constants=[1, 2])
def matmul_bnb4(node: Node) -> SSAValue:
    weights = _weights(node) if node.integer("transB", 1) else _weights(node).T
    return node.emit(nn.DenseOp(node.floats(0), node.materialize(weights)))
