"""The remainder of a division, which is exact for floats too."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64, dtype_of
from qnnc.frontend.emit.emitter import Emitter, Operand
from qnnc.frontend.emit.float64_functions import magnitude, scaled, split, with_sign

_INT64 = np.dtype(np.int64)
_FRACTION_BITS = 52
_SQUARINGS = 6
"""Two exponents differ by less than 34 * 2^6, and int64 holds 2^33 to start from."""


def truncated_remainder(emitter: Emitter, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """It has the sign of `lhs`."""
    if dtype_of(lhs).kind != "f":
        return _of_integers(emitter, lhs, rhs)
    sizes = (emitter.cast(magnitude(emitter, each), FLOAT64) for each in (lhs, rhs))
    return with_sign(emitter, emitter.cast(_of_magnitudes(emitter, *sizes), dtype_of(lhs)), lhs)


def floored_remainder(emitter: Emitter, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """It has the sign of `rhs`."""
    remainder = truncated_remainder(emitter, lhs, rhs)
    if dtype_of(lhs).kind == "u":
        return remainder
    opposes_divisor = emitter.select(
        emitter.less(rhs, 0), emitter.less(0, remainder), emitter.less(remainder, 0)
    )
    remainder = emitter.select(opposes_divisor, emitter.add(remainder, rhs), remainder)
    if dtype_of(lhs).kind == "f":  # a zero has that sign too
        return with_sign(emitter, magnitude(emitter, remainder), rhs)
    return remainder


def _of_integers(emitter: Emitter, lhs: SSAValue, rhs: Operand) -> SSAValue:
    return emitter.subtract(lhs, emitter.mul(emitter.divide(lhs, rhs), rhs))


def _digits_and_exponent(emitter: Emitter, size: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The 53 bits from the leading 1 on, as an integer, and that 1's power of 2."""
    fraction, exponent = split(emitter, size)
    is_small = emitter.less(fraction, 1)
    fraction = emitter.select(is_small, emitter.mul(fraction, 2), fraction)
    exponent = emitter.select(is_small, emitter.subtract(exponent, 1), exponent)
    return emitter.cast(emitter.mul(fraction, 2.0**_FRACTION_BITS), _INT64), exponent


def _of_magnitudes(emitter: Emitter, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """In integers, as `digits * 2^shift` modulo the divisor's digits."""
    (digits, high), (modulus, low) = (_digits_and_exponent(emitter, each) for each in (lhs, rhs))

    def times(first: SSAValue, second: SSAValue) -> SSAValue:
        # Both products wrap, but the quotient is so nearly right that their difference does not.
        rough = emitter.mul(emitter.cast(first, FLOAT64), emitter.cast(second, FLOAT64))
        quotient = emitter.cast(emitter.divide(rough, emitter.cast(modulus, FLOAT64)), _INT64)
        near = emitter.subtract(emitter.mul(first, second), emitter.mul(quotient, modulus))
        return _of_integers(emitter, near, modulus)

    shift = emitter.cast(
        emitter.binary(nn.MaximumOp, emitter.subtract(high, low), 0), np.dtype(np.int16)
    )
    start = emitter.cast(emitter.divide(shift, 2**_SQUARINGS), FLOAT64)
    power = emitter.cast(scaled(emitter, emitter.scalar(1, FLOAT64), start), _INT64)
    for bit in reversed(range(_SQUARINGS)):
        is_clear = emitter.equal(_of_integers(emitter, emitter.divide(shift, 2**bit), 2), 0)
        power = times(power, emitter.select(is_clear, power, emitter.mul(power, 2)))
    rest = times(power, digits)
    rest = emitter.select(emitter.less(rest, 0), emitter.add(rest, modulus), rest)
    result = scaled(emitter, emitter.cast(rest, FLOAT64), emitter.subtract(low, _FRACTION_BITS))
    is_defined = emitter.binary(nn.MinimumOp, emitter.less(lhs, np.inf), emitter.less(0, rhs))
    return emitter.select(emitter.less(lhs, rhs), lhs, emitter.select(is_defined, result, np.nan))
