"""The meaning of `nn.roi_align`."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning


class _Sample(NamedTuple):
    """One sample of each bin along an axis."""

    is_inside: Array
    taps: list[tuple[Array, Array]]
    """The two pixels around it, each with its weight."""


def _samples(op: nn.RoiAlignOp, axis: int, box: Array, pixels: int) -> tuple[int, list[_Sample]]:
    """How many a bin takes, and those that lie inside the image for any bin."""
    bins = op.bins.get_values()[axis]
    start, size = box[1 - axis], box[3 - axis] / np.float32(bins)
    count = op.samples.value.data or int(np.ceil(np.nan_to_num(size)).clip(0, op.MOST_SAMPLES))
    offsets = (np.arange(count, dtype=np.float32) + 0.5) * size / np.float32(count)
    places = start + np.arange(bins, dtype=np.float32) * size + offsets.reshape(-1, 1)
    samples: list[_Sample] = []
    for place in places.reshape(count, bins, *[1] * (1 - axis)):
        if (is_inside := (place >= -1) & (place <= pixels)).any():
            fraction, low = np.modf(np.where(is_inside, place, 0).clip(0, pixels - 1))
            low = low.astype(int)
            taps = [(low, 1 - fraction), (np.minimum(low + 1, pixels - 1), fraction)]
            samples.append(_Sample(is_inside, taps))
    return count, samples


def _pool(op: nn.RoiAlignOp, image: Array, box: Array) -> Array:
    (down, rows), (across, columns) = (
        _samples(op, axis, box, image.shape[axis]) for axis in (0, 1)
    )
    combine = np.add if op.max is None else np.maximum
    is_whole = 0 < len(rows) * len(columns) == down * across
    start = -np.inf if op.max is not None and is_whole else 0
    total = np.full((*op.bins.get_values(), image.shape[2]), start, np.float32)
    for row, column in product(rows, columns):
        corners = product(row.taps, column.taps)
        terms = ((v * u)[..., None] * image[y, x] for (y, v), (x, u) in corners)
        is_inside = (row.is_inside & column.is_inside)[..., None]
        total = combine(total, np.where(is_inside, reduce(combine, terms), 0))
    return total / np.float32(max(down * across, 1)) if op.max is None else total + 0


@meaning.register
def roi_align(op: nn.RoiAlignOp, images: Array, boxes: Array, indices: Array) -> Array:
    chosen = (images[index] for index in indices.clip(0, len(images) - 1))
    return np.stack([_pool(op, *pair) for pair in zip(chosen, boxes, strict=True)])
