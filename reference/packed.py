"""The meaning of the ops on packed weights."""

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning


def _steps(op: qnn.PackedOp, weights: Array, zero_point: Array) -> Array:
    """By unit, block and place in the block."""
    if op.has_floats:
        return np.ascontiguousarray(weights).view("<f4")
    bits = op.bits.value.data
    fields = weights[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1
    stored = fields.reshape(*weights.shape[:-1], -1)
    return zero_point[stored] if op.has_levels else stored.astype(np.int16) - zero_point[..., None]


def _real(op: qnn.PackedOp, weights: Array, scale: Array, zero_point: Array) -> Array:
    real = _steps(op, weights, zero_point).astype(np.float32) * scale[..., None]
    return real.reshape(len(weights), -1)


@meaning.register
def packed_gather(
    op: qnn.PackedGatherOp, indices: Array, weights: Array, scale: Array, zero_point: Array
) -> Array:
    units, depth = op.matrix
    rows = np.clip(indices.astype(object), -units, units - 1).astype(np.int64).ravel()
    table = (each[rows] if each.ndim == 2 else each for each in (scale, zero_point))
    real = _real(op, weights[rows], *table) if rows.size else np.empty(0)
    return real.reshape(*indices.shape, depth)


@meaning.register
def packed_dense(op: qnn.PackedDenseOp, input: Array, *operands: Array) -> Array:
    weights, scale, zero_point = operands[-3:]
    if not op.input_scale:
        return input.astype(np.float64) @ _real(op, weights, scale, zero_point).T
    units, blocks, _ = weights.shape
    steps, rows = _steps(op, weights, zero_point), input.shape[:-1]
    stored = input.reshape(*rows, blocks, op.block_size).astype(np.float64)
    input_scale = np.broadcast_to(operands[0], (*rows, blocks))
    scale, total = np.broadcast_to(scale, (units, blocks)), np.zeros((*rows, units), np.float32)
    for block in range(blocks):
        sums = (stored[..., block, :] @ steps[:, block].T).astype(np.float32)
        factor = input_scale[..., block, None] * scale[:, block]
        total = _rounded_once(sums.astype(np.float64) * factor, total)
    return total


def _rounded_once(product: Array, addend: Array) -> Array:
    """Their sum in float32. In float64 it may land on a tie, which its error then breaks."""
    total = product + addend
    larger = abs(product) > abs(addend)
    error = np.where(larger, addend - (total - product), product - (total - addend))
    beside = np.nextafter(total, np.copysign(np.inf, error))
    is_odd = total.view(np.int64) % 2 == 1
    return np.where(is_odd | ~(abs(error) > 0), total, beside).astype(np.float32)
