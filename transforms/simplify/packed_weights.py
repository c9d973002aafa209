"""Keeping the weights of a float product packed, where the graph dequantizes them in blocks."""

from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import constant_value
from qnnc.transforms.blocked_inputs import in_whole_blocks
from qnnc.transforms.rewriting import Rewrite, Rule

_USUAL_BLOCK = 256
"""A longer one that is mostly empty would take more room than the floats do."""


def pack_weights(op: nn.DenseOp, rewrite: Rewrite) -> SSAValue | None:
    """dense(x, dequantize_blocks(w)) -> packed_dense(x, w), in as few bits as hold the weights."""
    source, order = op.weights.owner, (0, 1)
    if isinstance(source, nn.TransposeOp):
        source, order = source.input.owner, source.permutation.get_values()
    if not isinstance(source, qnn.DequantizeBlocksOp) or source.axis.value.data % 2 != order[1]:
        return None
    arrays = [each for each in map(constant_value, source.operands) if each is not None]
    if len(arrays) < len(source.operands):
        return None
    stored, scale, zero_point = (
        each.transpose(order) if each.ndim == 2 else each.reshape(()) for each in arrays
    )
    low, high = int(min(stored.min(), zero_point.min())), int(max(stored.max(), zero_point.max()))
    units, depth, block_size = len(stored), np.size(stored, 1), source.block_size.value.data
    fitting = (n for n in qnn.PACKED_BITS if high - low < 2**n and qnn.can_pack(n, block_size))
    if (bits := next(fitting, None)) is None or block_size > max(2 * depth, _USUAL_BLOCK):
        return None

    stored, zero_point = ((each - low).astype(np.uint8) for each in (stored, zero_point))
    missing = -depth % block_size
    input = in_whole_blocks(partial(rewrite.emit, origin=op), rewrite.constant, op.input, missing)
    fields = np.pad(stored, [(0, 0), (0, missing)]).reshape(-1, 8 // bits)
    packed = np.bitwise_or.reduce([each << bits * place for place, each in enumerate(fields.T)])
    weights = rewrite.constant(packed.reshape(units, -1, block_size * bits // 8))
    parameters = qnn.Quantization(*(rewrite.constant(np.asarray(n)) for n in (scale, zero_point)))
    return rewrite.emit(qnn.PackedDenseOp(input, weights, parameters, bits), op)


RULES = [Rule(nn.DenseOp, pack_weights)]
