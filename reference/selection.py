"""The meaning of the `nn` ops that rank elements."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning


def _descending(values: Array, axis: int) -> Array:
    """A stable sort of the reversed axis, reversed again, leaves equals in their own order."""
    backward = np.argsort(np.flip(values, axis), axis, kind="stable")
    return values.shape[axis] - 1 - np.flip(backward, axis)


@meaning.register
def top_k(op: nn.TopKOp, input: Array) -> Array:
    axis = op.ranked_axis
    if op.smallest is None:
        order = _descending(input, axis)
    else:
        order = np.argsort(input, axis, kind="stable")
    return order.take(range(op.k.value.data), axis)


def _overlaps(box: Array, others: Array, threshold: Array) -> Array:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return (sides > 0).all(axis=1) & (shared / union > np.maximum(threshold, 0))


@meaning.register
def non_max_suppression(
    op: nn.NonMaxSuppressionOp,
    boxes: Array,
    scores: Array,
    limit: Array,
    iou_threshold: Array,
    score_threshold: Array | None = None,
) -> tuple[Array, Array]:
    images, classes, _ = scores.shape
    capacity = op.room
    selected, count = np.zeros((images * classes * capacity, 3), np.int64), 0
    for image, category in np.ndindex(images, classes):
        left = _descending(scores[image, category], 0)
        if score_threshold is not None:
            left = left[scores[image, category, left] > score_threshold]
        last = count + min(int(limit), capacity)
        while left.size and count < last:
            best, left = left[0], left[1:]
            left = left[~_overlaps(boxes[image, best], boxes[image, left], iou_threshold)]
            selected[count] = image, category, best
            count += 1
    return selected, np.array(count)
