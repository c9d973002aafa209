"""NumPy-like expressions over tensors, in which the lowering writes its formulas.

What depends only on constants is computed here and now, and the rest becomes the body of one
`linalg.generic`. So a formula reads the same whether its scales are constants or run-time values.
An expression keeps its signedness, and chooses signed or unsigned `arith` ops by it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.shortcuts import append, create, new_block
from qnnc.dialects.tensors import BOOL, Array, DType, Shape, element_type, signless
from qnnc.lowering.ir.making import make
from qnnc.lowering.ir.seldom import seldom_select
from qnnc.lowering.ir.size_values import load

Operand: TypeAlias = "Expr | float"
_Emit = Callable[..., Operation]


@dataclass(eq=False, slots=True)
class Expr:
    shape: Shape
    dtype: DType

    def __add__(self, other: Operand) -> "Expr":
        return self if _is_integer_zero(other) else _binary(np.add, self, other)

    def __sub__(self, other: Operand) -> "Expr":
        return self if _is_integer_zero(other) else _binary(np.subtract, self, other)

    def __rsub__(self, other: float) -> "Expr":
        return _like(self, other) - self

    def __mul__(self, other: Operand) -> "Expr":
        return _binary(np.multiply, self, other)

    def __truediv__(self, other: Operand) -> "Expr":
        """Integers round toward zero. Their divisor must not be 0 or -1."""
        return _binary(_divide, self, other)

    __floordiv__ = __truediv__  # for sizes, which are never negative

    def __rtruediv__(self, other: float) -> "Expr":
        return _like(self, other) / self

    def __and__(self, other: Operand) -> "Expr":
        return _binary(np.bitwise_and, self, other)

    def __or__(self, other: Operand) -> "Expr":
        return _binary(np.bitwise_or, self, other)

    def __xor__(self, other: Operand) -> "Expr":
        return _binary(np.bitwise_xor, self, other)

    def __lshift__(self, other: Operand) -> "Expr":
        return _binary(np.left_shift, self, other)

    def __rshift__(self, other: Operand) -> "Expr":
        return _binary(np.right_shift, self, other)

    def __gt__(self, other: Operand) -> "Expr":
        return _compare(np.greater, self, other)

    def __lt__(self, other: Operand) -> "Expr":
        return _compare(np.less, self, other)

    def equals(self, other: Operand) -> "Expr":
        return _compare(np.equal, self, other)

    def astype(self, dtype: DTypeLike) -> "Expr":
        """As NumPy's. A float must fit the integer that it becomes."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if old.kind == "u" and new.kind == "f" and old.itemsize < 4:
            return self.astype(np.int32).astype(new)  # more CPUs convert signed integers
        cast = _cast_between(old, new)
        return _apply(lambda array: array.astype(new), cast and _cast(cast, new), new, self)

    def bits_as(self, dtype: DTypeLike) -> "Expr":
        new = np.dtype(dtype)
        return _apply(lambda array: array.view(new), _cast(arith.BitcastOp, new), new, self)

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

    @property
    def largest(self) -> float:
        """A constant's largest magnitude, which may be NaN. Otherwise infinity."""
        return float(abs(self.array).max(initial=0)) if isinstance(self, Known) else np.inf


@dataclass(eq=False, slots=True)
class Known(Expr):
    """A constant. It stays data, so that layers that differ only in constants share a kernel."""

    array: Array


@dataclass(eq=False, slots=True)
class Literal(Known):
    """A number that is part of a formula, and so of the code."""


@dataclass(eq=False, slots=True)
class Read(Expr):
    """A run-time tensor."""

    value: SSAValue


@dataclass(eq=False, slots=True)
class Apply(Expr):
    emit: _Emit | None
    """Makes the scalar op. With None the bits stay as they are, and only the signedness changes."""
    arguments: tuple[Expr, ...]


def known(array: Any) -> Known:
    array = np.asarray(array)
    return Known(array.shape, array.dtype, array)


def literal(value: float, dtype: DTypeLike) -> Literal:
    return Literal((), np.dtype(dtype), np.array(value, dtype))


def maximum(lhs: Expr, rhs: Operand) -> Expr:
    return _binary(np.maximum, lhs, rhs)


def minimum(lhs: Expr, rhs: Operand) -> Expr:
    return _binary(np.minimum, lhs, rhs)


def where(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    model = chosen if isinstance(chosen, Expr) else otherwise
    assert isinstance(model, Expr)
    choices = _like(model, chosen), _like(model, otherwise)
    return _apply(np.where, arith.SelectOp, model.dtype, condition, *choices)


def seldom(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """`where`, for a costly `chosen` that few elements need."""
    return _apply(np.where, seldom_select, chosen.dtype, condition, chosen, otherwise)


def at_least(value: Expr, low: Operand) -> Expr:
    """A NaN becomes `low`. Unlike `maximum` on floats, this is one instruction everywhere."""
    return where(value > low, value, low)


def at_most(value: Expr, high: Operand) -> Expr:
    return where(value < high, value, high)


def fma(lhs: Expr, rhs: Operand, addend: Operand) -> Expr:
    """`lhs * rhs + addend` in float32, rounded once."""

    def fold(lhs: Array, rhs: Array, addend: Array) -> Array:
        # Rounding the float64 sum to odd keeps the second rounding from changing the result.
        product = lhs.astype(np.float64) * rhs
        total = np.asarray(product + addend)
        error = (product - (total - (total - product))) + (addend - (total - product))
        is_even = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
        odd = np.nextafter(total, np.copysign(np.inf, error))
        return np.where(is_even, odd, total).astype(np.float32)

    return _apply(fold, math.FmaOp, lhs.dtype, lhs, _like(lhs, rhs), _like(lhs, addend))


def multiply_add(total: Expr, lhs: Expr, rhs: Expr) -> Expr:
    """One step of a contraction."""
    if total.dtype.kind == "f":
        return fma(lhs, rhs, total)
    return total + lhs.astype(total.dtype) * rhs.astype(total.dtype)


def sqrt(value: Expr) -> Expr:
    return _apply(np.sqrt, math.SqrtOp, value.dtype, value)


def element_of(table: SSAValue, dtype: DType, index: Expr) -> Expr:
    """`table[index]`, for a vector and an index that is within it."""
    position = Apply(
        index.shape, index.dtype, lambda i: arith.IndexCastOp(i, IndexType()), (index,)
    )
    return Apply(index.shape, dtype, lambda i: load(table, i), (position,))


def scalar_attribute(array: Array) -> Any:
    return _scalar_attribute(array.tobytes(), array.dtype)


@lru_cache(maxsize=1024)
def _scalar_attribute(data: bytes, dtype: DType) -> Attribute:
    array = np.frombuffer(data, dtype).reshape(())
    element = element_type(signless(array.dtype))
    if array.dtype.kind == "f":
        return FloatAttr(float(array), element)
    return IntegerAttr(int(array.view(signless(array.dtype))), element)


def to_body(parameters: Sequence[Expr], result: Expr) -> Block:
    """The block that computes one element of `result` from one of each of `parameters`."""

    body = new_block(element_type(signless(expr.dtype)) for expr in parameters)
    scalars = dict[Expr, SSAValue](zip(parameters, body.args, strict=True))
    append(body, create(YieldOp, [_emit(result, body, scalars)]))
    return body


def _emit(expr: Expr, body: Block, scalars: dict[Expr, SSAValue]) -> SSAValue:
    if expr in scalars:
        return scalars[expr]
    if isinstance(expr, Apply):
        operands = [_emit(argument, body, scalars) for argument in expr.arguments]
        if expr.emit is None:
            return operands[0]
        op = make(expr.emit, *operands) if isinstance(expr.emit, type) else expr.emit(*operands)
    else:
        assert isinstance(expr, Literal)
        op = make(arith.ConstantOp, scalar_attribute(expr.array))
    scalars[expr] = append(body, op)
    return scalars[expr]


def _divide(lhs: Array, rhs: Array) -> Array:
    return lhs / rhs if lhs.dtype.kind == "f" else (lhs - np.fmod(lhs, rhs)) // rhs


# By the dtype's kind: signed, unsigned, float or bool.
_ARITHMETIC: dict[Callable[..., Any], dict[str, _Emit]] = {
    np.add: {"i": arith.AddiOp, "u": arith.AddiOp, "f": arith.AddfOp},
    np.subtract: {"i": arith.SubiOp, "u": arith.SubiOp, "f": arith.SubfOp},
    np.multiply: {"i": arith.MuliOp, "u": arith.MuliOp, "f": arith.MulfOp},
    _divide: {"i": arith.DivSIOp, "u": arith.DivUIOp, "f": arith.DivfOp},
    np.maximum: {"i": arith.MaxSIOp, "u": arith.MaxUIOp, "f": arith.MaximumfOp},
    np.minimum: {"i": arith.MinSIOp, "u": arith.MinUIOp, "f": arith.MinimumfOp},
    np.bitwise_and: dict.fromkeys("iub", arith.AndIOp),
    np.bitwise_or: dict.fromkeys("iub", arith.OrIOp),
    np.bitwise_xor: dict.fromkeys("iu", arith.XOrIOp),
    np.left_shift: dict.fromkeys("iu", arith.ShLIOp),
    np.right_shift: {"i": arith.ShRSIOp, "u": arith.ShRUIOp},
}
_PREDICATES = {
    np.greater: {"i": "sgt", "u": "ugt", "f": "ogt"},
    np.less: {"i": "slt", "u": "ult", "f": "olt"},
    np.equal: {"i": "eq", "u": "eq", "f": "oeq"},
}


def _binary(function: Callable[..., Any], lhs: Expr, rhs: Operand) -> Expr:
    return _apply(function, _ARITHMETIC[function][lhs.dtype.kind], lhs.dtype, lhs, _like(lhs, rhs))


def _compare(function: Any, lhs: Expr, rhs: Operand) -> Expr:
    kind = lhs.dtype.kind
    op, predicate = arith.CmpfOp if kind == "f" else arith.CmpiOp, _PREDICATES[function][kind]
    return _apply(function, lambda *pair: make(op, *pair, predicate), BOOL, lhs, _like(lhs, rhs))


def _like(model: Expr, operand: Operand) -> Expr:
    if not isinstance(operand, Expr):
        return literal(operand, model.dtype)
    assert operand.dtype == model.dtype, "conversions are always spelt out"
    return operand


def _is_integer_zero(operand: Operand) -> bool:
    return isinstance(operand, Expr) and operand.dtype.kind != "f" and operand.is_zero()


def _cast_between(old: DType, new: DType) -> _Emit | None:
    is_wider = new.itemsize > old.itemsize or old == BOOL
    if old.kind == new.kind == "f":
        return arith.ExtFOp if is_wider else arith.TruncFOp
    if old.kind == "f":
        return arith.FPToUIOp if new.kind == "u" else arith.FPToSIOp
    if new.kind == "f":
        return arith.SIToFPOp if old.kind == "i" else arith.UIToFPOp
    if is_wider:
        return arith.ExtSIOp if old.kind == "i" else arith.ExtUIOp
    return arith.TruncIOp if new.itemsize < old.itemsize else None


def _cast(kind: _Emit, dtype: DType) -> _Emit:
    return lambda value: make(kind, value, element_type(signless(dtype)))


def _storable(expr: Expr) -> Expr:
    """No tensor holds single bits, so a constant condition is stored as bytes."""
    if not isinstance(expr, Known) or expr.dtype != BOOL:
        return expr
    operands = known(expr.array.astype(np.uint8)), literal(0, np.uint8)
    return Apply(expr.shape, BOOL, partial(arith.CmpiOp, arg="ugt"), operands)


def _apply(fold: Callable[..., Any], emit: _Emit | None, dtype: DType, *arguments: Expr) -> Expr:
    arrays = [argument.array for argument in arguments if isinstance(argument, Known)]
    if len(arrays) == len(arguments):
        with np.errstate(all="ignore"):
            return known(fold(*arrays))
    shape = reduce(broadcast_shapes, (argument.shape for argument in arguments))
    return Apply(shape, dtype, emit, tuple(map(_storable, arguments)))
