"""Turning expressions into `linalg` and `tensor` ops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.builder import Builder
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import (
    Array,
    Shape,
    constant_op,
    element_type,
    shape_of,
    signless,
    tensor_type,
)
from qnnc.lowering.affine import ZERO, Indices, dims
from qnnc.lowering.nest import Access, Nest, build_body
from qnnc.lowering.padding import Padding
from qnnc.lowering.to_linalg.expressions import Apply, Expr, Known, Literal, Read, known


@singledispatch
def lower(op: Operation, emitter: "Emitter") -> Expr:
    """Each op registers its lowering here."""
    raise PassFailedException(f"{describe(op)} is not an op of the qnn stage")


@dataclass
class Emitter:
    builder: Builder
    values: dict[SSAValue, Expr] = field(default_factory=dict)
    """What each value of the qnn stage has become."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    """What each new generic carries."""

    def __getitem__(self, value: SSAValue) -> Expr:
        return self.values[value]

    def store(self, expr: Expr, shape: Shape | None = None) -> Expr:
        """Compute an expression, broadcast to `shape`, so that reading it costs nothing more."""
        shape = expr.shape if shape is None else shape
        if isinstance(expr, Known):
            return known(np.broadcast_to(expr.array, shape))
        if isinstance(expr, Read) and shape_of(expr.value) == expr.shape == shape:
            return expr
        leaves = list(_leaves(expr))
        inputs = tuple(self._broadcast(leaf, shape) for leaf in leaves)
        body = _body([*leaves, Expr((), expr.dtype)], expr)
        nest = Nest(shape, inputs, body, attributes=self.attributes)
        return Read(shape, expr.dtype, nest.emit(self.builder))

    def tensor(self, expr: Expr) -> SSAValue:
        stored = self.store(expr)
        if isinstance(stored, Read):
            return stored.value
        assert isinstance(stored, Known)
        return self.builder.insert(constant_op(stored.array.view(signless(expr.dtype)))).result

    def gather(self, source: Expr, indices: Indices, shape: Shape) -> Expr:
        """A tensor of that shape, whose element at each position is `source[indices]`."""
        nest = Nest.copy(Access(self.tensor(source), indices), shape)
        return Read(shape, source.dtype, nest.emit(self.builder))

    def reduce(
        self,
        shape: Shape,
        reduction: Shape,
        initial: Array,
        combine: Callable[..., Expr],
        *operands: tuple[Expr, Indices],
    ) -> Expr:
        """Fold `combine(so_far, *elements)` over the loops of `reduction`, which come last."""
        inputs = tuple(Access(self.tensor(expr), indices) for expr, indices in operands)
        so_far, elements = Expr((), initial.dtype), [Expr((), expr.dtype) for expr, _ in operands]
        body = _body([*elements, so_far], combine(so_far, *elements))
        nest = Nest(shape, inputs, body, reduction, _scalar(initial), self.attributes)
        return Read(shape, initial.dtype, nest.emit(self.builder))

    def sum(self, expr: Expr, axes: Sequence[int], dtype: DTypeLike) -> Expr:
        """Sum over `axes`, which are dropped."""
        if isinstance(expr, Known):
            return known(expr.array.sum(tuple(axes), dtype))
        summed = sorted(axis % len(expr.shape) for axis in axes)
        kept = [axis for axis in range(len(expr.shape)) if axis not in summed]
        loops = dict(zip(kept + summed, dims(len(expr.shape)), strict=True))
        return self.reduce(
            tuple(expr.shape[axis] for axis in kept),
            tuple(expr.shape[axis] for axis in summed),
            np.zeros((), dtype),
            lambda total, element: total + element.astype(dtype),
            (expr, tuple(loops[axis] for axis in range(len(expr.shape)))),
        )

    def pad(self, expr: Expr, low: Shape, high: Shape, value: Expr) -> Expr:
        if not any(low + high):
            return expr
        padding = Padding(low, high, self.tensor(value.view(())))
        padded = padding.emit(self.builder, self.tensor(expr))
        return Read(shape_of(padded), expr.dtype, padded)

    def reshape(self, expr: Expr, shape: Shape) -> Expr:
        if isinstance(expr, Known) or _without_ones(expr.shape) == _without_ones(shape):
            return expr.view(shape)
        sizes = self.tensor(known(np.array(shape, np.int64)))
        result = tensor_type(shape, signless(expr.dtype))
        reshaped = self.builder.insert(tensor.ReshapeOp(self.tensor(expr), sizes, result))
        return Read(shape, expr.dtype, reshaped.result)

    def shape_only(self, shape: Shape, dtype: DTypeLike) -> Expr:
        """A tensor that is never read. It gives loops their extents, as in upstream's pools."""
        empty = self.builder.insert(tensor.EmptyOp((), tensor_type(shape, signless(dtype))))
        return Read(shape, np.dtype(dtype), empty.tensor)

    def _broadcast(self, leaf: Expr, shape: Shape) -> Access:
        loops = dims(len(leaf.shape), len(shape) - len(leaf.shape))
        if isinstance(leaf, Read) and shape_of(leaf.value) == leaf.shape == shape:
            return Access(leaf.value, loops)
        moving = (loop for loop, size in zip(loops, leaf.shape, strict=True) if size > 1)
        if isinstance(leaf, Read):
            value = leaf.value
        else:
            value = self.tensor(leaf.view(_without_ones(leaf.shape)))
        return Access(value, tuple(next(moving) if size > 1 else ZERO for size in shape_of(value)))


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size > 1)


def _leaves(expr: Expr) -> Iterator[Expr]:
    seen: set[Expr] = set()
    pending = [expr]
    while pending:
        if (current := pending.pop()) in seen:
            continue
        seen.add(current)
        if isinstance(current, Apply):
            pending += reversed(current.arguments)
        elif not isinstance(current, Literal):
            yield current


def _scalar(array: Array) -> Any:
    element = element_type(signless(array.dtype))
    if array.dtype.kind == "f":
        return FloatAttr(float(array), element)
    return IntegerAttr(int(array.view(signless(array.dtype))), element)


def _body(parameters: Sequence[Expr], result: Expr) -> Block:
    """The block that computes one element of `result` from one of each of `parameters`."""

    def emit_all(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
        scalars = dict(zip(parameters, arguments, strict=True))

        def emit(expr: Expr) -> SSAValue:
            if expr in scalars:
                return scalars[expr]
            if isinstance(expr, Apply):
                operands = [emit(argument) for argument in expr.arguments]
                if expr.emit is None:
                    return operands[0]
                op = expr.emit(*operands)
            else:
                assert isinstance(expr, Literal)
                op = arith.ConstantOp(_scalar(expr.array))
            scalars[expr] = builder.insert(op).results[0]
            return scalars[expr]

        return emit(result)

    types = [element_type(signless(expr.dtype)) for expr in parameters]
    return build_body(types, emit_all)
