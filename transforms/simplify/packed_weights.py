"""Keeping weights packed, where the graph dequantizes them in blocks."""

from functools import partial

from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import shape_of
from qnnc.transforms.packed_operands import BlockedMatrix, in_whole_blocks
from qnnc.transforms.rewriting import Rewrite, Rule


def _matrix(value: SSAValue) -> BlockedMatrix | None:
    source, order = value.owner, (0, 1)
    if isinstance(source, nn.TransposeOp):
        source, order = source.input.owner, source.permutation.get_values()
    if not isinstance(source, qnn.DequantizeBlocksOp) or len(shape_of(value)) != 2:
        return None
    if source.axis.value.data % 2 != order[1]:
        return None
    return BlockedMatrix.of(source.operands, source.block_size.value.data, order)


def pack_weights(op: nn.DenseOp, rewrite: Rewrite) -> SSAValue | None:
    """dense(x, dequantize_blocks(w)) -> packed_dense(x, w)"""
    if (matrix := _matrix(op.weights)) is None:
        return None
    emit = partial(rewrite.emit, origin=op)
    input = in_whole_blocks(emit, rewrite.constant, op.input, matrix.missing)
    return emit(qnn.PackedDenseOp(input, *matrix.packed(rewrite.constant), matrix.bits))


def pack_table(op: nn.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    """gather(dequantize_blocks(w)) -> packed_gather(w), where that takes less than a byte each."""
    if op.axis.value.data % 2 or (matrix := _matrix(op.input)) is None or matrix.bits == 8:
        return None
    return matrix.rows(partial(rewrite.emit, origin=op), rewrite.constant, op.indices)


RULES = [Rule(nn.DenseOp, pack_weights), Rule(nn.GatherOp, pack_table)]
