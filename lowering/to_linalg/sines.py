"""`nn.sin` and `nn.cos`, within 2e-7 of the true value, relatively, for angles of any size.

Either is the sine of an equivalent angle within a quarter turn of 0. Finding that angle is cheap
unless the given one is large.
"""

from functools import reduce

import numpy as np

from qnnc.dialects import nn
from qnnc.lowering.ir.expressions import Expr, at_least, at_most, fma, seldom
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.functions import ROUNDER, absolute, polynomial, with_sign_of

_SINE = (-0.1666666, 0.008333069, -0.00019809768, 2.6058538e-06)
"""`(sin(x) / x - 1) / x^2` in `x^2`. The last is lowered until no sine is rounded to above 1."""

_LARGE = 4096
_PI_PIECES = (0xC90 / 2**10, 0xFDA / 2**22, 0xA22 / 2**34, 0x168C235 / 2**62)
"""Below `_LARGE`, the first three have exact products even where a device splits an FMA."""

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F94
"""The first 208 bits of 1 / 2pi."""
_TURN_PIECES = [(_TURNS_PER_RADIAN >> (208 - end)) % 2**26 / 2**end for end in range(26, 208, 26)]
"""Short enough that float64 holds each one's product with a float32, in 50 bits."""
_WIDE_ROUNDER = 1.5 * 2**52


def _from_small(x: Expr, is_cosine: bool) -> Expr:
    """Takes whole half turns off, each of which changes the sign."""
    shifted = fma(x, 1 / np.pi, 0.5) + ROUNDER if is_cosine else fma(x, 1 / np.pi, ROUNDER)
    half_turns = shifted - ROUNDER - 0.5 if is_cosine else shifted - ROUNDER
    for piece in _PI_PIECES:
        x = fma(half_turns, -piece, x)
    return (x.bits_as(np.int32) ^ (shifted.bits_as(np.int32) << 31)).bits_as(np.float32)


def _fraction(turns: Expr) -> Expr:
    return turns - (turns + _WIDE_ROUNDER - _WIDE_ROUNDER)


def _from_large(x: Expr, is_cosine: bool) -> Expr:
    wide = x.astype(np.float64)
    # Past the clamp a product is a whole number of turns anyway.
    products = (at_most(at_least(wide * each, -(2.0**50)), 2.0**50) for each in _TURN_PIECES)
    nan_if_infinite = wide * 0
    turns = _fraction(reduce(Expr.__add__, map(_fraction, products), nan_if_infinite))
    if is_cosine:
        mirrored = 0.25 - absolute(turns)
    else:
        mirrored = at_least(at_most(turns, 0.5 - turns), -0.5 - turns)
    return (mirrored * (2 * np.pi)).astype(np.float32)


@lower.register
def sine(op: nn.SinOp | nn.CosOp, emitter: Emitter) -> Expr:
    x, is_cosine = emitter[op.input], isinstance(op, nn.CosOp)
    angle = seldom(absolute(x) > _LARGE, _from_large(x, is_cosine), _from_small(x, is_cosine))
    size, square = absolute(angle), angle * angle
    return with_sign_of(angle, fma(size * square, polynomial(square, _SINE), size))
