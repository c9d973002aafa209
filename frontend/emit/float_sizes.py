"""Sizes that pass through floats, as in PyTorch's `int(floor(height * 0.5))`.

A value is followed as a size over a number. Only steps that floats take exactly are followed, and a
division whose result is then rounded to an integer. Both hold only while the size fits the float's
digits, which is a condition of each step.
"""

from fractions import Fraction
from math import gcd, prod
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.sizes import SizeNeeded, always_holds, is_fixed, may_hold, unit_of
from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, DType, constant_value, dtype_of, shape_of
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

    def conditions(self, dtype: DType) -> list[int]:
        """Under which a float holds it exactly, or for a quotient, between the same integers."""
        if self.size == 0:
            return []
        count, unit = unit_of(self.size)
        common = gcd(count, self.divisor)
        is_exact = (self.divisor // common).bit_count() == 1
        digits = unit * (count // (count & -count) if is_exact else count // common)
        most = 2 ** (np.finfo(dtype).nmant + 1) - (not is_exact)
        return [most - digits, most + digits]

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


class Truncated(NamedTuple):
    sizes: Array
    conditions: list[int]


def truncated_sizes(value: SSAValue, dtype: DType) -> Truncated | None:
    """What a cast of a float tensor to integers gives, if that follows from the sizes."""
    if not is_fixed(*shape_of(value)) or prod(shape_of(value)) > _LONGEST:
        return None
    conditions: list[int] = []
    try:
        ratios = _ratios(value, _DEEPEST, conditions)
    except (_Inexact, SizeNeeded):
        return None
    if not all(each.divisor == 1 or always_holds(each.size) for each in ratios.flat):
        return None
    sizes, limits = _each(lambda ratio: ratio.floor().size, ratios), np.iinfo(dtype)
    conditions += [each for size in sizes.flat for each in (limits.max - size, size - limits.min)]
    conditions = [each for each in dict.fromkeys(conditions) if not always_holds(each)]
    return Truncated(sizes, conditions) if all(map(may_hold, conditions)) else None


def _ratios(value: SSAValue, depth: int, conditions: list[int]) -> Array:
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
    operands = [_ratios(each, depth - 1, conditions) for each in cast(Operation, op).operands]
    if isinstance(op, nn.FloorOp):
        return _each(_Ratio.floor, operands[0])
    if isinstance(op, _Movement):
        return np.asarray(meaning(op, *operands), object)
    result = operands[0] if isinstance(op, nn.CastOp) else _BINARY[type(op)](*operands)
    for ratio in (result := np.asarray(result, object)).flat:
        conditions += ratio.conditions(dtype_of(value))
    return result


def _constant(number: Any) -> _Ratio:
    if not abs(number) <= 2**22 or (fraction := Fraction(number)).denominator > _LARGEST_FACTOR:
        raise _Inexact
    return _Ratio(*fraction.as_integer_ratio())


def _each(function: Any, values: Array) -> Array:
    return np.array([*map(function, values.flat)], object).reshape(values.shape)
