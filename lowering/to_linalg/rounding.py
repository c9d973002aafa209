"""From a count of steps to a stored integer, and back."""

import numpy as np
from numpy.typing import DTypeLike

from qnnc.dialects import qnn
from qnnc.dialects.tensors import NARROW_INTEGERS, Array, DType
from qnnc.lowering.ir.expressions import (
    Expr,
    at_least,
    at_most,
    known,
    literal,
    maximum,
    minimum,
    where,
)

_FINITE = 2.0**120
"""A bound below this leaves room for a formula's roundings: no step of it gives infinity or NaN."""

_ROUNDED = 2.0**22
_SATURATED_BITS = 36  # a magnitude of this many bits is past any 32-bit output


def to_stored(steps: Expr, zero_point: Expr, largest: float = np.inf) -> Expr:
    """`sat(rne(steps) + zero_point)`, in the zero point's type. NaN counts as 0.

    `largest` bounds the magnitude of `steps`.

    Adding 1.5 * 2^23 leaves a float32 no bits for a fraction: the addition itself rounds ties to
    even, and the sum's low bits are the integer. That needs no rounding instruction, which some
    CPUs lack. From 2^22 up the bits are too large, so they saturate alike; only a negative sum
    must be kept out. 32-bit results do the same in float64, clamped first.
    """
    if zero_point.dtype not in NARROW_INTEGERS:
        shifted = _clamped(steps.astype(np.float64), zero_point, largest) + _rounder(np.float64)
        return (shifted.bits_as(np.int64) + zero_point.astype(np.int64)).astype(zero_point.dtype)
    if not largest < _ROUNDED:
        steps = at_least(_without_nan(steps, largest), -_ROUNDED)
    rounder = literal(_rounder(np.float32), np.float32)
    offset = zero_point.astype(np.int32) - rounder.bits_as(np.int32)
    return saturated((steps + rounder).bits_as(np.int32) + offset, zero_point.dtype)


def to_whole_steps(steps: Expr, zero_point: Expr, largest: float) -> Expr:
    """`to_stored(steps) - zero_point` for 8 or 16 bits, which need never leave float32."""
    return _clamped(steps, zero_point, largest) + _rounder(np.float32) - _rounder(np.float32)


def saturated(total: Expr, dtype: DType) -> Expr:
    if total.dtype == dtype:
        return total
    limits = np.iinfo(dtype)
    return minimum(maximum(total, limits.min), limits.max).astype(dtype)


def _rounder(real: DTypeLike) -> float:
    return 1.5 * 2 ** np.finfo(real).nmant


def _without_nan(steps: Expr, largest: float) -> Expr:
    return steps if largest < _FINITE else where(steps.equals(steps), steps, 0)


def _clamped(steps: Expr, zero_point: Expr, largest: float) -> Expr:
    """The bounds are integers, so this may come before the rounding."""
    limits, integer = np.iinfo(zero_point.dtype), np.dtype(f"i{steps.dtype.itemsize}")
    low, high = (
        (known(integer.type(end)) - zero_point.astype(integer)).astype(steps.dtype)
        for end in (limits.min, limits.max)
    )
    return at_most(at_least(_without_nan(steps, largest), low), high)


def to_stored_by_integers(steps: Expr, ratio: Array, zero_point: Expr, rounding: str) -> Expr:
    """`sat(round(steps * m * 2^(e - 31)) + zero_point)` for 64-bit `steps`, exactly.

    It finds `floor(2 * |result|)`, adds 1 and halves. The product may have 94 bits, so the
    magnitude is multiplied in two halves.
    """
    fraction, exponent = np.frexp(abs(ratio))
    multiplier = known(np.floor(fraction * 2**31 + 0.5).astype(np.uint64))
    left = np.clip(exponent + 1, 0, _SATURATED_BITS).astype(np.uint64)
    right = np.clip(-exponent - 1, 0, 63).astype(np.uint64)
    cap = np.where(left > 0, np.uint64(1) << _SATURATED_BITS - left, np.uint64(2**63))

    size = where(steps < 0, 0 - steps, steps).astype(np.uint64)
    size = minimum(size, known(cap)) << known(left)
    sign = where(steps < 0, literal(-1, np.int64), 1) * known(np.sign(ratio).astype(np.int64))
    # Upward, a negative tie goes toward zero: the least bit less makes its magnitude round down.
    nudge = (sign < 0).astype(np.int64) if rounding == qnn.UPWARD else known(np.int64(0))
    low = (((size & 2**31 - 1) * multiplier).astype(np.int64) - nudge) >> 31
    doubled = ((size >> 31) * multiplier + low.astype(np.uint64)) >> known(right)
    doubled = where(size.equals(0), 0, doubled)
    magnitude = ((minimum(doubled, 2**_SATURATED_BITS) + 1) >> 1).astype(np.int64)

    return saturated(magnitude * sign + zero_point.astype(np.int64), zero_point.dtype)
