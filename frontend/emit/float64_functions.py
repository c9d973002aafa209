"""Functions of float64, built from its arithmetic: the `nn` functions take only float32."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import erf, factorial, log, pi, sqrt

import numpy as np
from numpy.polynomial.hermite import hermvander
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, dtype_of
from qnnc.frontend.emit.emitter import Emitter, Operand

_LN2_HIGH = round(log(2) * 2**32) / 2**32
"""Short enough that its product with any exponent is exact."""
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-600, 601))
_ERF_LIMIT, _ERF_STEPS, _ERF_DEGREE = 6, 8, 11


def apply(emitter: Emitter, kind: type[nn.UnaryOp], input: SSAValue) -> SSAValue:
    """The op itself for float32, and its stand-in for float64."""
    if dtype_of(input) == FLOAT64:
        return _FUNCTIONS[kind](emitter, input)
    return emitter.emit(kind(input))


def magnitude(emitter: Emitter, input: SSAValue) -> SSAValue:
    return emitter.emit(nn.AbsOp(input))


def with_sign(emitter: Emitter, size: SSAValue, like: SSAValue) -> SSAValue:
    """`size`, negated where `like` is negative or -0."""
    is_negative = emitter.less(emitter.add(like, emitter.divide(1, like)), 0)
    return emitter.select(is_negative, emitter.mul(size, -1), size)


def nearest(emitter: Emitter, input: SSAValue) -> SSAValue:
    """The nearest integer, for magnitudes below 2^51."""
    rounder = 1.5 * 2**52  # at this size, float64 holds only integers
    return emitter.subtract(emitter.add(input, rounder), rounder)


def polynomial(emitter: Emitter, input: SSAValue, coefficients: Sequence[Operand]) -> SSAValue:
    """`coefficients` start with that of the highest power."""
    first, second, *rest = coefficients
    total = emitter.add(emitter.mul(input, first), second)
    for coefficient in rest:
        total = emitter.add(emitter.mul(total, input), coefficient)
    return total


def _centred_entry(emitter: Emitter, table: Array, offset: SSAValue) -> SSAValue:
    """The entry `offset` places from the middle of `table`, or else the nearest one."""
    middle = len(table) // 2
    index = emitter.cast(
        emitter.clamp(emitter.add(offset, middle), 0, 2 * middle), np.dtype(np.int32)
    )
    return emitter.gather(emitter.materialize(table), index, 0)


def scaled(emitter: Emitter, input: SSAValue, exponent: SSAValue) -> SSAValue:
    """`input * 2^exponent`, in two steps because that power alone may be out of range."""
    half = nearest(emitter, emitter.mul(exponent, 0.5))
    for part in (half, emitter.subtract(exponent, half)):
        input = emitter.mul(input, _centred_entry(emitter, _POWERS_OF_TWO, part))
    return input


def _within_float32(emitter: Emitter, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A factor within float32's normal range, and the even power of 2 that is left."""
    exponent = emitter.scalar(0, FLOAT64)
    for limit in (360, 120):
        size = magnitude(emitter, input)
        sides = (
            (emitter.less(2.0**limit, size), 2 * limit),
            (emitter.less(size, 2.0**-limit), -2 * limit),
        )
        for is_beyond, shift in sides:
            input = emitter.select(is_beyond, emitter.mul(input, 2.0**-shift), input)
            exponent = emitter.select(is_beyond, emitter.add(exponent, shift), exponent)
    return input, exponent


def _roughly(emitter: Emitter, kind: type[nn.UnaryOp], input: SSAValue) -> SSAValue:
    return emitter.cast(emitter.emit(kind(emitter.cast(input, FLOAT32))), FLOAT64)


def split(emitter: Emitter, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A positive number as `fraction * 2^exponent`, with a fraction from about 0.71 to 1.41."""
    factor, coarse = _within_float32(emitter, input)
    fine = nearest(emitter, emitter.mul(_roughly(emitter, nn.LogOp, factor), 1 / log(2)))
    fraction = emitter.mul(factor, _centred_entry(emitter, _POWERS_OF_TWO[::-1], fine))
    return fraction, emitter.add(coarse, fine)


def _exponential(emitter: Emitter, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """`e^input` as `(1 + excess) * 2^exponent`."""
    input = emitter.clamp(input, -750, 710)  # beyond these, the result is 0 or infinite
    exponent = nearest(emitter, emitter.mul(input, 1 / log(2)))
    for part in (_LN2_HIGH, _LN2_LOW):
        input = emitter.subtract(input, emitter.mul(exponent, part))
    series = polynomial(emitter, input, [1 / factorial(n) for n in range(13, 0, -1)])
    return emitter.mul(series, input), exponent


def _exp(emitter: Emitter, input: SSAValue) -> SSAValue:
    excess, exponent = _exponential(emitter, input)
    return scaled(emitter, emitter.add(excess, 1), exponent)


def _tanh(emitter: Emitter, input: SSAValue) -> SSAValue:
    excess, exponent = _exponential(emitter, emitter.mul(emitter.clamp(input, -20, 20), 2))
    less_one = emitter.subtract(scaled(emitter, emitter.add(excess, 1), exponent), 1)
    less_one = emitter.select(emitter.equal(exponent, 0), excess, less_one)
    return emitter.divide(less_one, emitter.add(less_one, 2))


def _log(emitter: Emitter, input: SSAValue) -> SSAValue:
    fraction, exponent = split(emitter, input)
    ratio = emitter.divide(emitter.subtract(fraction, 1), emitter.add(fraction, 1))
    series = polynomial(emitter, emitter.mul(ratio, ratio), [2 / n for n in range(21, 0, -2)])
    low = emitter.add(emitter.mul(series, ratio), emitter.mul(exponent, _LN2_LOW))
    result = emitter.add(low, emitter.mul(exponent, _LN2_HIGH))
    # For 0, infinity and negative numbers, float32's logarithm has left the result in `exponent`.
    return emitter.select(emitter.less(magnitude(emitter, exponent), np.inf), result, exponent)


def _sqrt(emitter: Emitter, input: SSAValue) -> SSAValue:
    factor, exponent = _within_float32(emitter, input)
    root = rough = _roughly(emitter, nn.SqrtOp, factor)
    for _ in range(2):  # each of Newton's steps doubles the correct digits
        root = emitter.mul(emitter.add(root, emitter.divide(factor, root)), 0.5)
    root = emitter.mul(root, _centred_entry(emitter, _POWERS_OF_TWO, emitter.mul(exponent, 0.5)))
    return emitter.select(emitter.equal(root, root), root, rough)


def _erf(emitter: Emitter, input: SSAValue) -> SSAValue:
    """Taylor's series around the nearest of some evenly spaced points."""
    points = np.linspace(-_ERF_LIMIT, _ERF_LIMIT, 2 * _ERF_LIMIT * _ERF_STEPS + 1)
    derivatives = hermvander(-points, _ERF_DEGREE - 1).T * np.exp(-(points**2)) * 2 / sqrt(pi)
    tables = [np.array([*map(erf, points)])]
    tables += [each / factorial(order) for order, each in enumerate(derivatives, 1)]
    input = emitter.clamp(input, -_ERF_LIMIT, _ERF_LIMIT)
    step = nearest(emitter, emitter.mul(input, _ERF_STEPS))
    distance = emitter.subtract(input, emitter.divide(step, _ERF_STEPS))
    return polynomial(
        emitter, distance, [_centred_entry(emitter, each, step) for each in tables[::-1]]
    )


def _gelu(emitter: Emitter, input: SSAValue) -> SSAValue:
    return emitter.mul(
        emitter.mul(input, 0.5), emitter.add(_erf(emitter, emitter.mul(input, sqrt(0.5))), 1)
    )


def _round(emitter: Emitter, input: SSAValue) -> SSAValue:
    size = magnitude(emitter, input)
    whole = emitter.subtract(emitter.add(size, 2.0**52), 2.0**52)
    return emitter.select(emitter.less(size, 2.0**52), with_sign(emitter, whole, input), input)


def _floor(emitter: Emitter, input: SSAValue) -> SSAValue:
    whole = _round(emitter, input)
    return emitter.select(emitter.less(input, whole), emitter.subtract(whole, 1), whole)


_FUNCTIONS: dict[type[nn.UnaryOp], Callable[[Emitter, SSAValue], SSAValue]] = {
    nn.ErfOp: _erf,
    nn.ExpOp: _exp,
    nn.FloorOp: _floor,
    nn.GeluOp: _gelu,
    nn.HardSwishOp: lambda emitter, x: emitter.mul(
        x, emitter.divide(emitter.clamp(emitter.add(x, 3), 0, 6), 6)
    ),
    nn.LogOp: _log,
    nn.RoundOp: _round,
    nn.RsqrtOp: lambda emitter, x: emitter.divide(1, _sqrt(emitter, x)),
    nn.SigmoidOp: lambda emitter, x: emitter.divide(
        1, emitter.add(_exp(emitter, emitter.mul(x, -1)), 1)
    ),
    nn.SqrtOp: _sqrt,
    nn.TanhOp: _tanh,
}
