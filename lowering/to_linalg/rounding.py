"""From a count of steps to a stored integer, and back."""

import numpy as np

from qnnc.dialects.tensors import NARROW_INTEGERS
from qnnc.lowering.to_linalg.expressions import Expr, known, where

SAFE_FACTOR = 2.0**60
"""Sums and products of a 64-bit integer and floats up to this size are never NaN."""


def to_stored(steps: Expr, zero_point: Expr, *, may_be_nan: bool) -> Expr:
    """`sat(rne(steps) + zero_point)`, in the zero point's type. NaN counts as 0.

    The bounds are integers, so clamping may come first. Adding 1.5 * 2^23 then leaves a float32 no
    bits for a fraction: the addition itself rounds ties to even, and the sum's low bits are the
    integer. That needs no rounding instruction, which some CPUs lack. 32-bit results do the same
    in float64.
    """
    dtype = zero_point.dtype
    real, integer = (np.float32, np.int32) if dtype in NARROW_INTEGERS else (np.float64, np.int64)
    limits = np.iinfo(dtype)
    zero_point = zero_point.astype(integer)
    low, high = (
        (known(integer(end)) - zero_point).astype(real) for end in (limits.min, limits.max)
    )

    steps = steps.astype(real)
    if may_be_nan:
        steps = where(steps.equals(steps), steps, 0)
    steps = where(steps > low, steps, low)
    steps = where(steps < high, steps, high)
    rounded = (steps + 1.5 * 2 ** np.finfo(real).nmant).bits_as(integer)
    return (rounded + zero_point).astype(dtype)


def to_steps(stored: Expr, zero_point: Expr) -> Expr:
    """`stored - zero_point` in 32 bits, which is exact for 8-bit and 16-bit operands."""
    return stored.astype(np.int32) - zero_point.astype(np.int32)
