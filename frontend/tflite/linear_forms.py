"""A quicker formula for a function of two bytes, which is tried on every pair of them."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.transforms.integer_ranges import INT32_MAX

_NUDGES = sorted(product(range(-2, 3), repeat=2), key=lambda pair: math.hypot(*pair))


class LinearForm(NamedTuple):
    """`sat((lhs * factors[0] + rhs * factors[1] + bias) / 2^shift)`, with ties upward."""

    factors: tuple[int, int]
    bias: int
    shift: int


def linear_form(
    lhs: Array, rhs: Array, results: Array, slopes: tuple[float, float], offset: float
) -> LinearForm | None:
    """One that gives exactly those results in 32 bits, near that real line."""
    lhs, rhs, limits = lhs.astype(np.int64), rhs.astype(np.int64), np.iinfo(results.dtype)
    reach = abs(slopes[0]) * abs(lhs).max() + abs(slopes[1]) * abs(rhs).max() + abs(offset) + 2
    if (shift := int(np.floor(np.log2(INT32_MAX / reach)))) < 1:
        return None
    one = 2**shift
    floors = results.astype(np.int64) * one - one // 2
    has_floor, has_ceiling = results > limits.min, results < limits.max
    for nudges in _NUDGES:
        left, right = (round(n * one) + nudge for n, nudge in zip(slopes, nudges, strict=True))
        least = floors - (lhs * left + rhs * right)
        low = least.max(where=has_floor, initial=-INT32_MAX)
        high = least.min(where=has_ceiling, initial=INT32_MAX) + one - 1
        bias = int(np.clip(round(offset * one), low, high))
        largest = abs(left) * abs(lhs).max() + abs(right) * abs(rhs).max() + abs(bias) + one
        if low <= high and largest <= INT32_MAX:
            return LinearForm((left, right), bias, shift)
    return None
