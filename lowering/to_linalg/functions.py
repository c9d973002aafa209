"""Float functions as fixed polynomials, so that every CPU gives the same bits and calls no libm.

The coefficients are weighted minimax fits, lowest power first. `exp`, `log` and `tanh` are within
about 2e-7 of the true value, relatively, and `erf` within 3e-7. `gelu` is within 4e-7, or a
rounding of its result.
"""

from collections.abc import Callable, Sequence

import numpy as np

from qnnc.dialects import nn
from qnnc.lowering.ir.expressions import Expr, at_least, at_most, fma, literal, sqrt, where
from qnnc.lowering.to_linalg.emitter import Emitter, lower

_EXP = (1, 1, 0.49999994, 0.16666521, 0.04166839, 0.00836871, 0.001381461)  # |x| < log(2) / 2
_ATANH = (0.33333388, 0.19988763, 0.14936079)  # (atanh(x) / x - 1) / x^2 in x^2, |x| < 0.172
_TANH = (1, -0.3333315, 0.13325988, -0.053052943, 0.017256979)  # tanh(x) / x in x^2, |x| < 0.5
_ERF = (1.128379, -0.37610775, 0.11246076, -0.024401195)  # erf(x) / x in x^2, |x| < 0.5
_LOG_ERFC = (  # log(1 - erf(x)) / x, 0 < x < 4
    *(-1.1283838, -0.6365369, -0.10325375, 0.020414935),
    *(-0.0015957977, -0.00031993428, 6.9467314e-05),
)
_LOG2_TAIL = (  # log2(erfc(x / sqrt(2)) / 2), 0 < x < 6
    *(-0.9999995, -1.1511289, -0.45901406, -0.053070318),
    *(0.007853795, -0.0006991599, 2.5033394e-05),
)
_EXP2 = (-1.0000001, -0.69314694, -0.2402212, -0.055507135, -0.009675547, -0.0013276488)  # -2^x

_LOG_2 = float(np.float32(np.log(2)))
_LOG_2_REST = float(np.log(2)) - _LOG_2
ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which is left in the low bits
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_SIGN = -(2**31)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = fma(total, x, coefficient)
    return total


def absolute(x: Expr) -> Expr:
    if x.dtype.kind != "f":
        return where(x < 0, 0 - x, x)
    bits = np.dtype(f"i{x.dtype.itemsize}")
    return (x.bits_as(bits) & np.iinfo(bits).max).bits_as(x.dtype)


def with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return (magnitude.bits_as(np.int32) | (x.bits_as(np.int32) & _SIGN)).bits_as(np.float32)


def _exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """`e^x` as a fraction and a power of two. The power is in the low bits of an integer."""
    shifted = fma(x, 1 / np.log(2), ROUNDER)
    power = shifted - ROUNDER
    rest = fma(power, -_LOG_2_REST, fma(power, -_LOG_2, x))
    return polynomial(rest, _EXP), shifted.bits_as(np.int32)


def _two_to(power: Expr) -> Expr:
    return ((power + _EXPONENT_BIAS) << _MANTISSA_BITS).bits_as(np.float32)


def exp_of_negative(x: Expr) -> Expr:
    """`e^x` for `x <= 0`. It is exactly 0 where it would be denormal, and NaN stays NaN."""
    fraction, power = _exp_parts(x)
    return where(x < -87.3, 0, fraction * _two_to(power))


def exp(x: Expr) -> Expr:
    # Two factors reach the denormals and infinity, which one exponent field cannot.
    x = where(x < -104, -104, where(x > 89, 89, x))
    fraction, power = _exp_parts(x)
    half = power >> 1
    return fraction * _two_to(half) * _two_to(power - half)


def log(x: Expr) -> Expr:
    is_denormal = x < 2.0**-126
    bits = where(is_denormal, x * 2**_MANTISSA_BITS, x).bits_as(np.int32)
    # x = m * 2^power, with m between 1/sqrt(2) and sqrt(2).
    power = (bits - int(np.float32(0.5**0.5).view(np.int32))) >> _MANTISSA_BITS
    m = (bits - (power << _MANTISSA_BITS)).bits_as(np.float32)
    power = where(is_denormal, power - _MANTISSA_BITS, power).astype(np.float32)
    s = (m - 1) / (m + 1)
    square = s * s
    log_m = fma(s * square, polynomial(square, _ATANH), s) * 2
    finite = where(x < np.inf, fma(power, _LOG_2, fma(power, _LOG_2_REST, log_m)), x)
    return where(x > 0, finite, where(x.equals(0), literal(-np.inf, x.dtype), np.nan))


def erf(x: Expr) -> Expr:
    size = absolute(x)
    capped = where(size > 4, 4, size)
    fraction, power = _exp_parts(capped * polynomial(capped, _LOG_ERFC))
    far = with_sign_of(x, 1 - fraction * _two_to(power))
    return where(size < 0.5, x * polynomial(x * x, _ERF), far)


def gelu(x: Expr) -> Expr:
    """`max(x, 0) - |x| Q(|x|)`, where Q is the normal distribution's tail."""
    size = absolute(x)
    size = where(size < 6, size, 0)  # farther out, the tail is below a rounding
    exponent = polynomial(size, _LOG2_TAIL)
    shifted = exponent + ROUNDER
    fraction = polynomial(exponent - (shifted - ROUNDER), _EXP2)
    tail = fraction.bits_as(np.int32) + (shifted.bits_as(np.int32) << _MANTISSA_BITS)
    return fma(size, tail.bits_as(np.float32), where(x < 0, x * 0, x))


def tanh(x: Expr) -> Expr:
    size = absolute(x)
    decay = exp_of_negative(size * -2)
    far = with_sign_of(x, (1 - decay) / (decay + 1))
    return where(size < 0.5, x * polynomial(x * x, _TANH), far)


def sigmoid(x: Expr) -> Expr:
    decay = exp_of_negative(0 - absolute(x))
    return where(x < 0, decay, 1) / (decay + 1)


def round_to_even(x: Expr) -> Expr:
    size = absolute(x)
    return where(size < 2**23, with_sign_of(x, size + 2**23 - 2**23), x)


def floor(x: Expr) -> Expr:
    nearest = round_to_even(x)
    return where(nearest > x, nearest - 1, nearest)


def power(base: Expr, exponent: Expr) -> Expr:
    size = where(absolute(base).equals(1), 1, exp(exponent * log(absolute(base))))
    is_whole = floor(exponent).equals(exponent)
    is_odd = is_whole & (floor(exponent * 0.5) < exponent * 0.5)
    is_complex = (base < 0) & (base > -np.inf)
    signed = where(is_odd, with_sign_of(base, size), size)
    return where(exponent.equals(0), 1, where(is_whole, signed, where(is_complex, np.nan, size)))


_FUNCTIONS: dict[type[nn.UnaryOp], Callable[[Expr], Expr]] = {
    nn.AbsOp: absolute,
    nn.ErfOp: erf,
    nn.ExpOp: exp,
    nn.FloorOp: floor,
    nn.GeluOp: gelu,
    nn.HardSwishOp: lambda x: x * (at_most(at_least(x + 3, 0), 6) / 6),
    nn.LogOp: log,
    nn.RoundOp: round_to_even,
    nn.RsqrtOp: lambda x: 1 / sqrt(x),
    nn.SigmoidOp: sigmoid,
    nn.SqrtOp: sqrt,
    nn.TanhOp: tanh,
}


@lower.register
def function(op: nn.UnaryOp, emitter: Emitter) -> Expr:
    return _FUNCTIONS[type(op)](emitter[op.input])


@lower.register
def leaky_relu(op: nn.LeakyReluOp, emitter: Emitter) -> Expr:
    x = emitter[op.input]
    return where(x < 0, x * op.alpha.value.data, x)
