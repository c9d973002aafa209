"""From a count of steps to a stored integer."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array


def to_stored(steps: Array, zero_point: Array) -> Array:
    """`sat(rne(steps) + zero_point)`, in float64. NaN counts as 0."""
    limits = np.iinfo(zero_point.dtype)
    rounded = np.rint(np.where(np.isnan(steps), 0, steps)).astype(np.float64)
    return np.clip(rounded + zero_point, limits.min, limits.max)


def rescale(
    steps: Array, scale: Array, output_scale: Array, zero_point: Array, rounding: str
) -> Array:
    """What `qnn.requantize` makes of `steps` of size `scale`."""
    if rounding == qnn.HALF_EVEN:
        return to_stored(steps.astype(np.float32) * (scale / output_scale), zero_point)

    def rounded(count: int, ratio: float) -> float:
        numerator, denominator = _in_31_bits(ratio)
        whole, rest = divmod(int(count) * numerator, denominator)
        is_tie_down = rounding == qnn.TO_NEAREST and whole < 0
        return whole + (2 * rest > denominator if is_tie_down else 2 * rest >= denominator)

    ratios = scale.astype(np.float64) / output_scale
    return to_stored(np.vectorize(rounded, [np.float64])(steps, ratios), zero_point)


@lru_cache(maxsize=4096)
def _in_31_bits(ratio: float) -> tuple[int, int]:
    """The ratio rounded to 31 significant bits, as a numerator and a denominator."""
    fraction, exponent = math.frexp(abs(ratio))
    multiplier = math.floor(Fraction(fraction) * 2**31 + Fraction(1, 2))
    signed = multiplier if ratio > 0 else -multiplier
    return (signed * Fraction(2) ** (exponent - 31)).as_integer_ratio()
