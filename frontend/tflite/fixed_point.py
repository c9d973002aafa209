"""TFLite's fixed-point recipes, in NumPy's syntax, on int32.

On arrays they compute a table here and now. On `Computed` tensors they emit the same steps as ops.
Qn is a number with n bits before the point, so the int32 `2^31 - 1` is nearly 1 in Q0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array
from qnnc.errors import ModelError
from qnnc.frontend.emit.formulas import Computed, value_of
from qnnc.reference.fixed_point import scaled

ONE = 2**31 - 1
INT32_ZERO = np.zeros((), np.int32)


class Multiplier(NamedTuple):
    """`digits / 2^shift`."""

    digits: Any
    shift: Any

    @staticmethod
    def of(ratio: ArrayLike) -> "Multiplier":
        """With 31 significant bits."""
        ratio = np.asarray(ratio, np.float64)
        if not (abs(ratio) < ONE).all():
            raise ModelError(
                f"its scales make a factor of {abs(ratio).max():g}, which is too large"
            )
        fraction, exponent = np.frexp(ratio)
        digits = np.copysign(np.floor(abs(fraction) * 2**31 + 0.5), fraction)
        carries = abs(digits) == 2**31
        digits, shift = digits / (1 + carries), 31 - exponent - carries
        vanishes = shift > 62
        return Multiplier(
            np.int32(np.where(vanishes, 0, digits)), np.int32(np.where(vanishes, 31, shift))
        )

    def in_16_bits(self) -> "Multiplier":
        """What a 64-bit sum is multiplied by."""
        digits = np.minimum((self.digits.astype(np.int64) + 2**15) >> 16, 2**15 - 1)
        return Multiplier(digits.astype(np.int32), np.maximum(self.shift - 16, 0))


def rescale(
    x: Any, by: tuple[Any, Any], to: Array = INT32_ZERO, bias: Any = None, rounding: str = qnn.TWICE
) -> Any:
    """`qnn.rescale`. `to` is the zero point."""
    operands = [np.int32(each) if type(each) is int else each for each in (x, *by, to, bias)]
    emitter = next((each.emitter for each in operands if isinstance(each, Computed)), None)
    if emitter is None:
        total = np.asarray(x, np.int64) + (0 if bias is None else bias)
        limits = np.iinfo(to.dtype)
        return np.clip(scaled(total, *by, rounding) + to, limits.min, limits.max).astype(to.dtype)
    values: Any = [
        None if each is None else emitter.materialize(value_of(each)) for each in operands
    ]
    return Computed(emitter, emitter.emit(qnn.RescaleOp(*values, rounding=rounding)))


def times(lhs: Any, rhs: Any) -> Any:
    """Qm times Qn, in Q(m + n)."""
    return rescale(lhs, (rhs, 31), rounding=qnn.UPWARD)


def doubled(x: Any, count: int) -> Any:
    """It saturates."""
    return rescale(x, (2**count, 0), rounding=qnn.UPWARD)


def halved(x: Any, count: Any, bias: Any = None) -> Any:
    return rescale(x, (1, count), bias=bias, rounding=qnn.TO_NEAREST)


def look_up(table: Array, index: Any) -> Any:
    if isinstance(index, Computed):
        emitter = index.emitter
        return Computed(emitter, emitter.gather(emitter.materialize(table), index.value, 0))
    return table[index]


def normalized(x: Any) -> tuple[Any, Any]:
    """A positive number, doubled until it is at least 2^30, and how often that was."""
    count = INT32_ZERO
    for bits in (16, 8, 4, 2, 1):
        is_small = x < 2 ** (31 - bits)
        x, count = np.where(is_small, x * 2**bits, x), count + is_small.astype(np.int32) * bits
    return x, count


def _newtons_reciprocal(x: Any) -> Any:
    """In Q2, of a Q0 from 1/2 to 1. It starts from 48/17 - 32/17 x."""
    guess = times(x, -1010580540) + 1515870810
    for _ in range(3):
        guess = guess + doubled(times(guess, 2**29 - times(x, guess)), 2)
    return guess


def reciprocal(x: Any) -> tuple[Any, Any]:
    """`2^(61 - count) / x` and that count, for a positive integer."""
    leading, count = normalized(x)
    return doubled(_newtons_reciprocal(leading), 1), count


def _one_over_one_plus(x: Any) -> Any:
    return doubled(_newtons_reciprocal(halved(x, 1, ONE)), 1)


def inverse_square_root(x: Any) -> Multiplier:
    """Of an integer. Below 2 it is 1."""
    leading, count = normalized(np.maximum(x, 2))
    pairs = count // 2
    half = halved(leading // np.where(count > pairs * 2, np.int32(16), np.int32(8)), 1)
    guess = np.int32(2**28)  # 1 in Q3
    for _ in range(5):
        cube = doubled(times(times(guess, guess), guess), 6)
        guess = doubled(times(guess, 3 << 27) - times(half, cube), 3)
    digits = times(guess, 1518500250) * look_up(np.array([1] * 13 + [2, 4], np.int32), pairs)
    shift = np.maximum(43 - pairs, 31)
    return Multiplier(np.where(x < 2, np.int32(ONE), digits), np.where(x < 2, np.int32(31), shift))


def exponential(x: Array, bits: int) -> Array:
    """In Q0, of a table in Q`bits`, none positive: a series, and a factor for each high bit."""
    quarter = 1 << 29 - bits
    fraction = (x & quarter - 1) - quarter
    y = doubled(fraction, bits) + 2**28  # the distance from -1/8
    square = times(y, y)
    higher = times(halved(times(square, square), 2) + times(square, y), 715827883) + square
    result = times(y + halved(higher, 1), 1895147668) + 1895147668
    for power in range(-2, bits):
        factor = round(np.exp(-(2.0**power)) * 2**31)
        result = np.where(fraction - x & quarter << power + 2, times(result, factor), result)
    return np.where(x == 0, np.int32(ONE), result)


def logistic(x: Array) -> Array:
    """In Q0, of a table in Q4."""
    above = _one_over_one_plus(exponential(-abs(x), 4))
    return np.where(x == 0, np.int32(2**30), np.where(x > 0, above, ONE - above))


def tanh(x: Array) -> Array:
    """In Q0, of a table in Q4."""
    mean = halved(exponential(-abs(x), 5), 1, ONE)
    return np.sign(x) * doubled(_newtons_reciprocal(mean) - 2**29, 2)


def logarithm(x: Any) -> Any:
    """In Q5, of a Q12 of at least 1: a rational function near 2^(-1/4), and a multiple of ln 2."""
    root_of_half, centre = 1518500250, 1805811301
    leading, count = normalized(x)
    _, lower_count = normalized(times(x, root_of_half))
    whole = np.where(lower_count > count, np.int32(ONE), leading)
    r = np.minimum(doubled(times(leading, root_of_half), 1), whole)
    exponent = np.maximum((11 - count) * 2**25 + 2**23, (12 - lower_count) * 2**25 - 2**23)
    mean, distance = halved(r, 1, centre), (r - centre) * 2
    square = times(distance, distance)
    numerator = times(distance, r) + times(times(distance, square), 117049297)
    series = distance + times(square, 127690142) + 1057819769
    factor = _one_over_one_plus(times(mean, series) + times(distance, 638450708))
    return doubled(times(exponent, 1488522236) + times(halved(numerator, 6), factor), 1)
