"""Keeping weights packed, where the graph dequantizes them in blocks."""

from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp, with_extent
from qnnc.dialects.tensors import Array, Shape, constant_value, shape_of
from qnnc.transforms.packed_operands import PackedMatrix
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.to_integer.float16_roundings import (
    is_seen_coarsely,
    require_float16_range,
    rounded,
)
from qnnc.transforms.to_integer.preconditions import before_float16

_DEPTH = 6
"""More than the moves and roundings that producers put after a dequantize."""


class _Blocks(NamedTuple):
    """The constants of a `qnn.dequantize_blocks`, with a scale and a zero point for each block."""

    arrays: list[Array]
    axis: int
    size: int
    is_rounded: bool = False
    """To float16."""

    def transposed(self, order: Shape) -> "_Blocks":
        arrays = [each.transpose(order) for each in self.arrays]
        return self._replace(arrays=arrays, axis=order.index(self.axis))

    def reshaped(self, shape: Shape) -> "_Blocks | None":
        """If whole blocks lie along the last axis, before and after."""
        stored, *parameters = self.arrays
        if self.axis != stored.ndim - 1 or not shape:
            return None
        if stored.shape[-1] % self.size or shape[-1] % self.size:
            return None
        arrays = [stored.reshape(shape), *(each.reshape(*shape[:-1], -1) for each in parameters)]
        return self._replace(arrays=arrays, axis=len(shape) - 1)

    def packed(self, most_bits: int = 8) -> PackedMatrix | None:
        stored, scale, zero_point = self.arrays
        if (stored.ndim, self.axis) != (2, 1):
            return None
        return PackedMatrix.narrowest(stored, scale, zero_point, self.size, most_bits)


def _constants(op: qnn.DequantizeBlocksOp) -> _Blocks | None:
    stored, scale, zero_point = map(constant_value, op.operands)
    if stored is None or scale is None or zero_point is None:
        return None
    axis, size = op.axis.value.data % stored.ndim, op.block_size.value.data
    shape = with_extent(stored.shape, axis, -(-stored.shape[axis] // size))
    return _Blocks([stored, *(np.broadcast_to(n, shape) for n in (scale, zero_point))], axis, size)


def _blocks(value: SSAValue, depth: int = _DEPTH) -> _Blocks | None:
    op = value.owner
    if isinstance(op, qnn.DequantizeBlocksOp):
        return _constants(op)
    if not depth:
        return None
    if (unrounded := before_float16(value)) and (inner := _blocks(unrounded, depth - 1)):
        return inner._replace(is_rounded=True)
    if isinstance(op, nn.TransposeOp) and (inner := _blocks(op.input, depth - 1)):
        return inner.transposed(op.permutation.get_values())
    if isinstance(op, nn.ReshapeOp) and (inner := _blocks(op.input, depth - 1)):
        return inner.reshaped(shape_of(value))
    return None


def _can_drop_rounding(op: TensorOp, blocks: _Blocks) -> bool:
    """That changes each term by as much as a float16 product would in rounding it."""
    stored, scale, zero_point = blocks.arrays
    steps = max(
        int(stored.max()) - int(zero_point.min()), int(zero_point.max()) - int(stored.min())
    )
    require_float16_range(op, steps * float(abs(scale).max()), scale)
    return is_seen_coarsely(op.result)


def pack_weights(op: nn.DenseOp, rewrite: Rewrite) -> SSAValue | None:
    """dense(x, dequantize_blocks(w)) -> packed_dense(x, w)"""
    if (blocks := _blocks(op.weights)) is None or (matrix := blocks.packed()) is None:
        return None
    if blocks.is_rounded and not _can_drop_rounding(op, blocks):
        return None
    return matrix.product(partial(rewrite.emit, origin=op), rewrite.constant, op.input)


def pack_table(op: nn.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    """gather(dequantize_blocks(w)) -> packed_gather(w), where that takes less than a byte each."""
    if op.axis.value.data % 2 or (blocks := _blocks(op.input)) is None:
        return None
    if (matrix := blocks.packed(most_bits=4)) is None:
        return None
    rows = matrix.rows(partial(rewrite.emit, origin=op), rewrite.constant, op.indices)
    return rounded(rows, rewrite, op) if blocks.is_rounded else rows


RULES = [Rule(nn.DenseOp, pack_weights), Rule(nn.GatherOp, pack_table)]
