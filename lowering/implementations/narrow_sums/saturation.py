"""When products of bytes can be summed in 16 bits, and what to do with the weights that forbid it.

A 16-bit lane takes two neighbouring products from each of `joined` consecutive words of four.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.lowering.implementations.contraction import positive_part

WORD = 4
_LIMIT = 2**15 // 255
"""128: the largest total weight of one sign. 128 x 255 = 32640."""
_CACHED_WEIGHTS = 2**17


def fits_16_bits(weights: Array) -> Array:
    """Whether every sum of some of the products along the last axis fits, for all uint8 inputs."""
    pairs = np.ascontiguousarray(weights).reshape(-1, weights.shape[-1] // 2, 2)
    return _lanes_fit(pairs).reshape(weights.shape[:-1])


def _lanes_fit(pairs: Array) -> Array:
    """Of groups x joined x the pairs of all the lanes, which lanes of each group fit.

    The largest sum has 255 at each positive weight and 0 elsewhere; the smallest likewise.
    """
    positive, fits = positive_part(pairs), True
    for magnitudes in (positive, positive - pairs):
        both = magnitudes.view(np.uint16)  # NumPy is slow to reduce a short axis
        totals = (both & 255) + (both >> 8)
        fits &= reduce(np.add, totals.transpose(1, 0, 2)) <= _LIMIT
    return np.asarray(fits)


class Split(NamedTuple):
    """The weights are `kept`, plus each of `values` in its column, at its place in the sum.

    They are in the order of their columns.
    """

    kept: Array
    columns: Array
    places: Array
    values: Array


def split_outliers(panels: Array, joined: int) -> Split:
    """Lower as few weights as it takes for all the 16-bit sums to fit.

    The weights are packed: by panel, step, column of the panel, and place in the word.
    """
    kept, (_, _, width, _) = panels.copy(), panels.shape
    groups = kept.reshape(-1, joined, width * WORD)
    step = -(-_CACHED_WEIGHTS // groups[0].size)
    fits = [_lanes_fit(groups[first : first + step]) for first in range(0, len(groups), step)]
    group, lane = np.divmod(np.flatnonzero(~np.concatenate(fits)), 2 * width)
    words, bytes = np.divmod(np.arange(2 * joined), 2)
    members = (group[:, None] * joined + words) * (width * WORD) + 2 * lane[:, None] + bytes

    original = kept.ravel()[members].astype(np.int16)
    taken = (original - _lower_largest(-_lower_largest(-original))).ravel()
    (outliers,) = np.nonzero(taken != 0)
    flat, values = members.ravel()[outliers], taken[outliers].astype(np.int8)
    kept.ravel()[flat] -= values
    panel, word, column, place = np.unravel_index(flat, panels.shape)
    columns, places = panel * width + column, word * WORD + place
    order = np.argsort(columns, kind="stable")
    return Split(kept, columns[order], places[order], values[order])


def _lower_largest(lanes: Array) -> Array:
    lanes, rows = lanes.copy(), np.arange(len(lanes))
    excess = positive_part(lanes) @ np.ones(lanes.shape[1], lanes.dtype) - _LIMIT
    while (is_left := excess > 0).any():
        rows, excess = rows[is_left], excess[is_left]
        largest = rows, lanes[rows].argmax(axis=1)
        lowering = np.minimum(excess, lanes[largest])
        lanes[largest] -= lowering
        excess -= lowering
    return lanes
