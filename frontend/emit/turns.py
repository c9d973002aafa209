"""Sines and cosines of angles that are measured in whole turns."""

from functools import reduce
from math import factorial, pi

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.float64_functions import magnitude, nearest, polynomial

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F94
"""The first 208 bits of 1 / 2pi."""
_TURN_PIECES = [(_TURNS_PER_RADIAN >> (208 - end)) % 2**26 / 2**end for end in range(26, 208, 26)]
"""Short enough that float64 holds each one's product with a float32, in 50 bits."""
_SINE_SERIES = [(-1) ** (n // 2) * (2 * pi) ** n / factorial(n) for n in range(13, 0, -2)]


def _fraction(emitter: Emitter, turns: SSAValue) -> SSAValue:
    return emitter.subtract(turns, nearest(emitter, turns))


def of_radians(emitter: Emitter, angle: SSAValue) -> SSAValue:
    """A float32 angle of any size, as a float64 from -1/2 to 1/2."""
    angle = emitter.cast(angle, FLOAT64)
    # Past the clamp a product is a whole number of turns anyway.
    products = (emitter.mul(angle, each) for each in _TURN_PIECES)
    parts = [_fraction(emitter, emitter.clamp(each, -(2.0**50), 2.0**50)) for each in products]
    nan_if_infinite = emitter.mul(angle, 0)
    return _fraction(emitter, reduce(emitter.add, parts, nan_if_infinite))


def steps(emitter: Emitter, count: int, period: int) -> SSAValue:
    """`0, 1 / period, 2 / period` and so on, each as a float64 from -1/2 to 1/2."""
    positions = emitter.cast(emitter.count(0, count), FLOAT64)
    divisor = emitter.binary(nn.MaximumOp, emitter.scalar(period, FLOAT64), 1)
    return _fraction(emitter, emitter.divide(positions, divisor))


def sine(emitter: Emitter, turns: SSAValue) -> SSAValue:
    """Of -1/2 to 1/2 of a turn, to float32's precision. It is exactly 0 where it should be."""
    # Mirrored into the quarter turn on either side of 0, where the series is short.
    near = emitter.binary(nn.MinimumOp, turns, emitter.subtract(0.5, turns))
    near = emitter.binary(nn.MaximumOp, near, emitter.subtract(-0.5, turns))
    return emitter.mul(polynomial(emitter, emitter.mul(near, near), _SINE_SERIES), near)


def cosine(emitter: Emitter, turns: SSAValue) -> SSAValue:
    return sine(emitter, emitter.subtract(0.25, magnitude(emitter, turns)))
