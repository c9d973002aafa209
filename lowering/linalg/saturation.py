"""When products of bytes can be summed in 16 bits, and what to do with the weights that forbid it.

A 16-bit lane takes two neighbouring products from each of `joined` consecutive words of four.
"""

from typing import NamedTuple

import numpy as np

from qnnc.dialects.tensors import Array

WORD = 4
_LIMIT = 2**15 // 255
"""128: the largest total weight of one sign. 128 x 255 = 32640."""


def fits_16_bits(weights: Array) -> Array:
    """Whether every sum of some of the products along the last axis fits, for all uint8 inputs.

    The largest such sum has 255 at each positive weight and 0 elsewhere; the smallest likewise.
    """
    positive = negative = np.zeros(weights.shape[:-1], np.int16)
    for index in range(weights.shape[-1]):  # NumPy is slow to reduce a short last axis
        each = weights[..., index]
        positive, negative = positive + np.maximum(each, 0), negative + np.minimum(each, 0)
    return (positive <= _LIMIT) & (negative >= -_LIMIT)


class Split(NamedTuple):
    """The weights are `kept`, plus each of `values` at its `positions`."""

    kept: Array
    positions: tuple[Array, ...]
    values: Array


def split_outliers(weights: Array, joined: int) -> Split:
    """Lower as few weights as it takes for all the 16-bit sums to fit. The depth is last."""
    *outer, depth = weights.shape
    span = WORD * joined
    kept = np.pad(weights, [*[(0, 0)] * len(outer), (0, -depth % span)])
    # Each row of `lanes` has the weights that meet in one 16-bit lane.
    pairs = np.ascontiguousarray(kept).view(np.int16).reshape(-1, joined, 2).transpose(0, 2, 1)
    lanes = np.ascontiguousarray(pairs).view(np.int8).reshape(-1, 2 * joined)
    (failing,) = np.nonzero(~fits_16_bits(lanes))

    original = lanes[failing].astype(np.int16)
    lowered = _lower_largest(-_lower_largest(-original))
    lane, slot = np.nonzero(lowered != original)
    group, half = np.divmod(failing[lane], 2)
    flat = group * span + slot // 2 * WORD + half * 2 + slot % 2
    positions = np.unravel_index(flat, kept.shape)
    kept[positions] = lowered[lane, slot]
    return Split(kept[..., :depth], positions, (original - lowered)[lane, slot].astype(np.int8))


def _lower_largest(lanes: Array) -> Array:
    lanes, rows = lanes.copy(), np.arange(len(lanes))
    excess = np.maximum(lanes, 0) @ np.ones(lanes.shape[1], lanes.dtype) - _LIMIT
    while (is_left := excess > 0).any():
        rows, excess = rows[is_left], excess[is_left]
        largest = rows, lanes[rows].argmax(axis=1)
        lowering = np.minimum(excess, lanes[largest])
        lanes[largest] -= lowering
        excess -= lowering
    return lanes
