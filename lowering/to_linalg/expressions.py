"""NumPy-like expressions over tensors, in which the lowering writes its formulas.

What depends only on constants is computed here and now, and the rest becomes the body of one
`linalg.generic`. So a formula reads the same whether its scales are constants or run-time values.
An expression keeps its signedness, and chooses signed or unsigned `arith` ops by it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.tensors import Array, DType, Shape, element_type, signless


@dataclass(frozen=True, eq=False)
class Expr:
    shape: Shape
    dtype: DType

    def __add__(self, other: "Expr | float") -> "Expr":
        return self if _is_integer_zero(other) else _binary(np.add, self, other)

    def __sub__(self, other: "Expr | float") -> "Expr":
        return self if _is_integer_zero(other) else _binary(np.subtract, self, other)

    def __mul__(self, other: "Expr | float") -> "Expr":
        return _binary(np.multiply, self, other)

    def __truediv__(self, other: "Expr | float") -> "Expr":
        return _binary(np.divide, self, other)

    def __gt__(self, other: "Expr | float") -> "Expr":
        return _binary(np.greater, self, other)

    def __lt__(self, other: "Expr | float") -> "Expr":
        return _binary(np.less, self, other)

    def equals(self, other: "Expr | float") -> "Expr":
        return _binary(np.equal, self, other)

    def astype(self, dtype: DTypeLike) -> "Expr":
        """Widen, wrap, or round an integer to a float."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if old.kind == "u" and new.kind == "f":
            return self.astype(np.int32).astype(new)
        if old.kind == "f":
            cast = arith.ExtFOp
        elif new.kind == "f":
            cast = arith.SIToFPOp
        elif new.itemsize > old.itemsize:
            cast = arith.ExtUIOp if old.kind == "u" else arith.ExtSIOp
        else:
            cast = arith.TruncIOp if new.itemsize < old.itemsize else None
        emit = cast and partial(_cast, cast, new)
        return _apply(lambda array: array.astype(new), emit, new, self)

    def bits_as(self, dtype: DTypeLike) -> "Expr":
        new = np.dtype(dtype)
        return _apply(
            lambda array: array.view(new), partial(_cast, arith.BitcastOp, new), new, self
        )

    def view(self, shape: Shape) -> "Expr":
        """The same tensor with axes of size 1 added or dropped."""
        if isinstance(self, Known):
            return known(self.array.reshape(shape))
        assert isinstance(self, Read)
        return Read(shape, self.dtype, self.value)

    def along(self, axis: int | None, rank: int) -> "Expr":
        """Shape a scalar or a vector to broadcast along `axis`."""
        if self.shape in ((), (1,)) or axis is None:
            return self.view(())
        return self.view(self.shape + (1,) * (rank - 1 - axis % rank))

    def is_zero(self) -> bool:
        return isinstance(self, Known) and not self.array.any()

    def is_within(self, limit: float) -> bool:
        """Whether every element is known to be no NaN, and no larger in magnitude than `limit`."""
        return isinstance(self, Known) and bool((abs(self.array) <= limit).all())


@dataclass(frozen=True, eq=False)
class Known(Expr):
    """A constant. It stays data, so that layers that differ only in constants share a kernel."""

    array: Array


@dataclass(frozen=True, eq=False)
class Literal(Known):
    """A number that is part of a formula, and so of the code."""


@dataclass(frozen=True, eq=False)
class Read(Expr):
    """A run-time tensor."""

    value: SSAValue


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    emit: Callable[..., Operation] | None
    """Makes the scalar op. With None the bits stay as they are, and only the signedness changes."""
    arguments: tuple[Expr, ...]


def known(array: Any) -> Known:
    array = np.asarray(array)
    return Known(array.shape, array.dtype, array)


def maximum(lhs: Expr, rhs: "Expr | float") -> Expr:
    return _binary(np.maximum, lhs, rhs)


def minimum(lhs: Expr, rhs: "Expr | float") -> Expr:
    return _binary(np.minimum, lhs, rhs)


def where(condition: Expr, chosen: Expr, otherwise: "Expr | float") -> Expr:
    return _apply(
        np.where, arith.SelectOp, chosen.dtype, condition, chosen, _like(chosen, otherwise)
    )


# For signed integers, unsigned integers and floats.
_ARITHMETIC: dict[np.ufunc, dict[str, Callable[..., Operation]]] = {
    np.add: {"i": arith.AddiOp, "u": arith.AddiOp, "f": arith.AddfOp},
    np.subtract: {"i": arith.SubiOp, "u": arith.SubiOp, "f": arith.SubfOp},
    np.multiply: {"i": arith.MuliOp, "u": arith.MuliOp, "f": arith.MulfOp},
    np.divide: {"f": arith.DivfOp},
    np.maximum: {"i": arith.MaxSIOp, "u": arith.MaxUIOp, "f": arith.MaximumfOp},
    np.minimum: {"i": arith.MinSIOp, "u": arith.MinUIOp, "f": arith.MinimumfOp},
}
_FLOAT_PREDICATES = {np.greater: "ogt", np.less: "olt", np.equal: "oeq"}


def _binary(function: np.ufunc, lhs: Expr, rhs: "Expr | float") -> Expr:
    rhs = _like(lhs, rhs)
    if function in _FLOAT_PREDICATES:
        compare = partial(arith.CmpfOp, arg=_FLOAT_PREDICATES[function])
        return _apply(function, compare, np.dtype(bool), lhs, rhs)
    return _apply(function, _ARITHMETIC[function][lhs.dtype.kind], lhs.dtype, lhs, rhs)


def _like(model: Expr, operand: "Expr | float") -> Expr:
    if not isinstance(operand, Expr):
        return Literal((), model.dtype, np.array(operand, model.dtype))
    assert operand.dtype == model.dtype, "conversions are always spelt out"
    return operand


def _is_integer_zero(operand: "Expr | float") -> bool:
    return isinstance(operand, Expr) and operand.dtype.kind != "f" and operand.is_zero()


def _cast(kind: Callable[..., Operation], dtype: DType, value: SSAValue) -> Operation:
    return kind(value, element_type(signless(dtype)))


def _apply(
    fold: Callable[..., Any], emit: Callable[..., Operation] | None, dtype: DType, *arguments: Expr
) -> Expr:
    arrays = [argument.array for argument in arguments if isinstance(argument, Known)]
    if len(arrays) == len(arguments):
        with np.errstate(all="ignore"):
            return known(fold(*arrays))
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    return Apply(shape, dtype, emit, arguments)
