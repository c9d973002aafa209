"""Sines and cosines of angles that are measured in whole turns."""

from math import factorial, pi

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.float64_functions import magnitude, nearest, polynomial

_SINE_SERIES = [(-1) ** (n // 2) * (2 * pi) ** n / factorial(n) for n in range(13, 0, -2)]


def steps(emitter: Emitter, count: int, period: int) -> SSAValue:
    """`0, 1 / period, 2 / period` and so on, each as a float64 from -1/2 to 1/2."""
    positions = emitter.cast(emitter.count(0, count), FLOAT64)
    divisor = emitter.binary(nn.MaximumOp, emitter.scalar(period, FLOAT64), 1)
    turns = emitter.divide(positions, divisor)
    return emitter.subtract(turns, nearest(emitter, turns))


def sine(emitter: Emitter, turns: SSAValue) -> SSAValue:
    """Of -1/2 to 1/2 of a turn, to float32's precision. It is exactly 0 where it should be."""
    # Mirrored into the quarter turn on either side of 0, where the series is short.
    near = emitter.binary(nn.MinimumOp, turns, emitter.subtract(0.5, turns))
    near = emitter.binary(nn.MaximumOp, near, emitter.subtract(-0.5, turns))
    return emitter.mul(polynomial(emitter, emitter.mul(near, near), _SINE_SERIES), near)


def cosine(emitter: Emitter, turns: SSAValue) -> SSAValue:
    return sine(emitter, emitter.subtract(0.25, magnitude(emitter, turns)))
