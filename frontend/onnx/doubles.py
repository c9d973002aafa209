"""Functions of float64, built from its arithmetic: the `nn` functions take only float32."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import erf, factorial, log, pi, sqrt

import numpy as np
from numpy.polynomial.hermite import hermvander
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, dtype_of
from qnnc.frontend.onnx.node import Node, Operand

_LN2_HIGH = round(log(2) * 2**32) / 2**32
"""Short enough that its product with any exponent is exact."""
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-600, 601))
_ERF_LIMIT, _ERF_STEPS, _ERF_DEGREE = 6, 8, 11


def reals(node: Node, index: int) -> SSAValue:
    """An input of an op that takes float32 or float64."""
    return node.input(index) if node.dtype(index) == FLOAT64 else node.floats(index)


def apply(node: Node, kind: type[nn.UnaryOp], input: SSAValue) -> SSAValue:
    """The op itself for float32, and its stand-in for float64."""
    if dtype_of(input) == FLOAT64:
        return _FUNCTIONS[kind](node, input)
    return node.emit(kind(input))


def magnitude(node: Node, input: SSAValue) -> SSAValue:
    return node.emit(nn.AbsOp(input))


def with_sign(node: Node, size: SSAValue, like: SSAValue) -> SSAValue:
    """`size`, negated where `like` is negative or -0."""
    is_negative = node.less(node.add(like, node.divide(1, like)), 0)
    return node.select(is_negative, node.mul(size, -1), size)


def nearest(node: Node, input: SSAValue) -> SSAValue:
    """The nearest integer, for magnitudes below 2^51."""
    rounder = 1.5 * 2**52  # at this size, float64 holds only integers
    return node.subtract(node.add(input, rounder), rounder)


def polynomial(node: Node, input: SSAValue, coefficients: Sequence[Operand]) -> SSAValue:
    """`coefficients` start with that of the highest power."""
    first, second, *rest = coefficients
    total = node.add(node.mul(input, first), second)
    for coefficient in rest:
        total = node.add(node.mul(total, input), coefficient)
    return total


def _centred_entry(node: Node, table: Array, offset: SSAValue) -> SSAValue:
    """The entry `offset` places from the middle of `table`, or else the nearest one."""
    middle = len(table) // 2
    index = node.cast(node.clamp(node.add(offset, middle), 0, 2 * middle), np.dtype(np.int32))
    return node.gather(node.materialize(table), index, 0)


def scaled(node: Node, input: SSAValue, exponent: SSAValue) -> SSAValue:
    """`input * 2^exponent`, in two steps because that power alone may be out of range."""
    half = nearest(node, node.mul(exponent, 0.5))
    for part in (half, node.subtract(exponent, half)):
        input = node.mul(input, _centred_entry(node, _POWERS_OF_TWO, part))
    return input


def _within_float32(node: Node, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A factor within float32's normal range, and the even power of 2 that is left."""
    exponent = node.scalar(0, FLOAT64)
    for limit in (360, 120):
        size = magnitude(node, input)
        sides = (node.less(2.0**limit, size), 2 * limit), (node.less(size, 2.0**-limit), -2 * limit)
        for is_beyond, shift in sides:
            input = node.select(is_beyond, node.mul(input, 2.0**-shift), input)
            exponent = node.select(is_beyond, node.add(exponent, shift), exponent)
    return input, exponent


def _roughly(node: Node, kind: type[nn.UnaryOp], input: SSAValue) -> SSAValue:
    return node.cast(node.emit(kind(node.cast(input, FLOAT32))), FLOAT64)


def split(node: Node, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A positive number as `fraction * 2^exponent`, with a fraction from about 0.71 to 1.41."""
    factor, coarse = _within_float32(node, input)
    fine = nearest(node, node.mul(_roughly(node, nn.LogOp, factor), 1 / log(2)))
    fraction = node.mul(factor, _centred_entry(node, _POWERS_OF_TWO[::-1], fine))
    return fraction, node.add(coarse, fine)


def _exponential(node: Node, input: SSAValue) -> tuple[SSAValue, SSAValue]:
    """`e^input` as `(1 + excess) * 2^exponent`."""
    input = node.clamp(input, -750, 710)  # beyond these, the result is 0 or infinite
    exponent = nearest(node, node.mul(input, 1 / log(2)))
    for part in (_LN2_HIGH, _LN2_LOW):
        input = node.subtract(input, node.mul(exponent, part))
    series = polynomial(node, input, [1 / factorial(n) for n in range(13, 0, -1)])
    return node.mul(series, input), exponent


def _exp(node: Node, input: SSAValue) -> SSAValue:
    excess, exponent = _exponential(node, input)
    return scaled(node, node.add(excess, 1), exponent)


def _tanh(node: Node, input: SSAValue) -> SSAValue:
    excess, exponent = _exponential(node, node.mul(node.clamp(input, -20, 20), 2))
    less_one = node.subtract(scaled(node, node.add(excess, 1), exponent), 1)
    less_one = node.select(node.equal(exponent, 0), excess, less_one)
    return node.divide(less_one, node.add(less_one, 2))


def _log(node: Node, input: SSAValue) -> SSAValue:
    fraction, exponent = split(node, input)
    ratio = node.divide(node.subtract(fraction, 1), node.add(fraction, 1))
    series = polynomial(node, node.mul(ratio, ratio), [2 / n for n in range(21, 0, -2)])
    low = node.add(node.mul(series, ratio), node.mul(exponent, _LN2_LOW))
    result = node.add(low, node.mul(exponent, _LN2_HIGH))
    # For 0, infinity and negative numbers, float32's logarithm has left the result in `exponent`.
    return node.select(node.less(magnitude(node, exponent), np.inf), result, exponent)


def _sqrt(node: Node, input: SSAValue) -> SSAValue:
    factor, exponent = _within_float32(node, input)
    root = rough = _roughly(node, nn.SqrtOp, factor)
    for _ in range(2):  # each of Newton's steps doubles the correct digits
        root = node.mul(node.add(root, node.divide(factor, root)), 0.5)
    root = node.mul(root, _centred_entry(node, _POWERS_OF_TWO, node.mul(exponent, 0.5)))
    return node.select(node.equal(root, root), root, rough)


def _erf(node: Node, input: SSAValue) -> SSAValue:
    """Taylor's series around the nearest of some evenly spaced points."""
    points = np.linspace(-_ERF_LIMIT, _ERF_LIMIT, 2 * _ERF_LIMIT * _ERF_STEPS + 1)
    derivatives = hermvander(-points, _ERF_DEGREE - 1).T * np.exp(-(points**2)) * 2 / sqrt(pi)
    tables = [np.array([*map(erf, points)])]
    tables += [each / factorial(order) for order, each in enumerate(derivatives, 1)]
    input = node.clamp(input, -_ERF_LIMIT, _ERF_LIMIT)
    step = nearest(node, node.mul(input, _ERF_STEPS))
    distance = node.subtract(input, node.divide(step, _ERF_STEPS))
    return polynomial(node, distance, [_centred_entry(node, each, step) for each in tables[::-1]])


def _gelu(node: Node, input: SSAValue) -> SSAValue:
    return node.mul(node.mul(input, 0.5), node.add(_erf(node, node.mul(input, sqrt(0.5))), 1))


def _round(node: Node, input: SSAValue) -> SSAValue:
    size = magnitude(node, input)
    whole = node.subtract(node.add(size, 2.0**52), 2.0**52)
    return node.select(node.less(size, 2.0**52), with_sign(node, whole, input), input)


def _floor(node: Node, input: SSAValue) -> SSAValue:
    whole = _round(node, input)
    return node.select(node.less(input, whole), node.subtract(whole, 1), whole)


_FUNCTIONS: dict[type[nn.UnaryOp], Callable[[Node, SSAValue], SSAValue]] = {
    nn.ErfOp: _erf,
    nn.ExpOp: _exp,
    nn.FloorOp: _floor,
    nn.GeluOp: _gelu,
    nn.HardSwishOp: lambda node, x: node.mul(x, node.divide(node.clamp(node.add(x, 3), 0, 6), 6)),
    nn.LogOp: _log,
    nn.RoundOp: _round,
    nn.RsqrtOp: lambda node, x: node.divide(1, _sqrt(node, x)),
    nn.SigmoidOp: lambda node, x: node.divide(1, node.add(_exp(node, node.mul(x, -1)), 1)),
    nn.SqrtOp: _sqrt,
    nn.TanhOp: _tanh,
}
