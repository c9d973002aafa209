"""Sizes that pass through floats, as in PyTorch's `int(floor(height * 0.5))`.

A value is followed as a size over a number. Only steps that float32 takes exactly are followed, and
a division whose result is then rounded to an integer. That holds for sizes up to 2^22.
"""

from fractions import Fraction
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.sizes import SizeNeeded, always_holds, is_fixed
from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.reference.interpreter import meaning

_DEEPEST, _LONGEST = 10, 64
_LARGEST_FACTOR = 1024
_Movement = nn.ReshapeOp | nn.SliceOp | nn.ConcatenateOp


class _Inexact(Exception):
    pass


class _Ratio:
    def __init__(self, size: int, divisor: int = 1) -> None:
        self.size, self.divisor = size, divisor

    def exact(self) -> "_Ratio":
        if self.divisor.bit_count() != 1:
            raise _Inexact
        return self

    def __add__(self, other: "_Ratio") -> "_Ratio":
        divisor = max(self.exact().divisor, other.exact().divisor)
        return _Ratio(sum(each.size * (divisor // each.divisor) for each in (self, other)), divisor)

    def __sub__(self, other: "_Ratio") -> "_Ratio":
        return self + _Ratio(-other.size, other.divisor)

    def __mul__(self, other: "_Ratio") -> "_Ratio":
        if not is_fixed(self.size) and not is_fixed(other.size):
            raise _Inexact
        if other.is_sign():  # which rounds nothing
            return _Ratio(self.size * other.size, self.divisor)
        return _Ratio(self.exact().size * other.exact().size, self.divisor * other.divisor)

    def __truediv__(self, other: "_Ratio") -> "_Ratio":
        if not is_fixed(other.size) or not 0 < other.size <= _LARGEST_FACTOR:
            raise _Inexact
        return _Ratio(self.exact().size * other.exact().divisor, self.divisor * other.size)

    def __ge__(self, other: "_Ratio") -> bool:
        return (self - other).size >= 0

    def __le__(self, other: "_Ratio") -> bool:
        return other >= self

    def is_sign(self) -> bool:
        return self.divisor == 1 and self.size in (1, -1)

    def floor(self) -> "_Ratio":
        return _Ratio(self.size // self.divisor)


_BINARY = {
    nn.AddOp: np.add,
    nn.SubtractOp: np.subtract,
    nn.MulOp: np.multiply,
    nn.DivideOp: np.divide,
    nn.MaximumOp: np.maximum,
    nn.MinimumOp: np.minimum,
}


def truncated_sizes(value: SSAValue) -> Array | None:
    """What a cast of a float tensor to integers gives, if that follows from the sizes."""
    try:
        ratios = _ratios(value, _DEEPEST)
    except (_Inexact, SizeNeeded):
        return None
    if not all(each.divisor == 1 or always_holds(each.size) for each in ratios.flat):
        return None
    return _each(lambda ratio: ratio.floor().size, ratios)


def _ratios(value: SSAValue, depth: int) -> Array:
    if (array := constant_value(value)) is not None and array.size <= _LONGEST:
        return _each(_constant, array.astype(object))
    op = value.owner
    if isinstance(op, nn.SizesOp):
        return _each(_Ratio, op.values)
    if (
        depth == 0
        or dtype_of(value) not in (np.float32, np.float64)
        or not is_fixed(*shape_of(value))
    ):
        raise _Inexact
    if not isinstance(op, (nn.CastOp, nn.FloorOp, _Movement, *_BINARY)):
        raise _Inexact
    operands = [_ratios(each, depth - 1) for each in cast(Operation, op).operands]
    if isinstance(op, nn.CastOp):
        return operands[0]
    if isinstance(op, nn.FloorOp):
        return _each(_Ratio.floor, operands[0])
    return np.asarray(
        _BINARY[type(op)](*operands) if type(op) in _BINARY else meaning(op, *operands), object
    )


def _constant(number: Any) -> _Ratio:
    if not abs(number) <= 2**22 or (fraction := Fraction(number)).denominator > _LARGEST_FACTOR:
        raise _Inexact
    return _Ratio(*fraction.as_integer_ratio())


def _each(function: Any, values: Array) -> Array:
    return np.array([*map(function, values.flat)], object).reshape(values.shape)
