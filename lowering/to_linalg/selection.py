"""The ops that rank elements. A formula turns them into integer keys, and a routine ranks those."""

import numpy as np

from qnnc.dialects import nn
from qnnc.lowering.ir.affine import dims, inverse
from qnnc.lowering.ir.expressions import Expr, at_least, maximum, minimum, where
from qnnc.lowering.routines.suppression import NO_CANDIDATE, ListKept, Suppress
from qnnc.lowering.routines.top_k import TopK
from qnnc.lowering.to_linalg.emitter import Emitter, lower


def _keys(values: Expr) -> Expr:
    """Signed integers of 32 or 64 bits that order as the values rank."""
    if values.dtype.itemsize < 4:
        return values.astype(np.int32)
    signed = np.dtype(f"i{values.dtype.itemsize}")
    limits = np.iinfo(signed)
    if values.dtype.kind == "i":
        return values
    if values.dtype.kind == "u":
        return values.astype(signed) + limits.min
    bits = values.bits_as(signed)
    magnitude = bits & limits.max
    return where(values.equals(values), where(bits < 0, 0 - magnitude, magnitude), limits.max)


def _transposed(emitter: Emitter, expr: Expr, order: list[int]) -> Expr:
    if order == sorted(order):
        return expr
    loops = dims(len(order))
    indices = tuple(loops[axis] for axis in inverse(order))
    return emitter.rearrange(expr, indices, tuple(expr.shape[axis] for axis in order))


@lower.register
def top_k(op: nn.TopKOp, emitter: Emitter) -> Expr:
    keys, axis, k = _keys(emitter[op.input]), op.ranked_axis, op.count
    order = sorted(range(len(keys.shape)), key=lambda each: each == axis)
    keys = _transposed(emitter, emitter.store(keys if op.smallest is None else -1 - keys), order)
    *outer, size = keys.shape
    indices, _ = emitter.call(TopK(tuple(outer), size, k, keys.dtype), keys)
    return _transposed(emitter, indices, list(inverse(order)))


@lower.register
def non_max_suppression(op: nn.NonMaxSuppressionOp, emitter: Emitter) -> tuple[Expr, ...]:
    scores, capacity = emitter[op.scores], op.room
    keys, (images, classes, size) = _keys(scores), scores.shape
    if op.score_threshold is not None:
        keys = where(scores > emitter[op.score_threshold], keys, NO_CANDIDATE)
    limit = minimum(maximum(emitter[op.limit], 0), emitter.size(capacity, np.int64))
    threshold = at_least(emitter[op.iou_threshold], 0)
    keys, limit, threshold = map(emitter.store, (keys, limit, threshold))
    kept, counts, *_ = emitter.call(
        Suppress(images, classes, size, capacity), keys, emitter[op.boxes], limit, threshold
    )
    return emitter.call(ListKept(images, classes, capacity), kept, counts)
