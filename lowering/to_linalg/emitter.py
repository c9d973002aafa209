"""Turning expressions into `linalg` and `tensor` ops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from math import prod

import numpy as np
from numpy.typing import DTypeLike
from xdsl.builder import Builder
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import i32
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import Size, count_of, estimate, evaluate, is_fixed, symbols_of
from qnnc.artifact.steering import TOKENS
from qnnc.codegen.targets import Target
from qnnc.dialects.base import broadcast_shapes, with_extent
from qnnc.dialects.program import describe
from qnnc.dialects.tensors import (
    Array,
    Shape,
    constant_op,
    dtype_of,
    shape_of,
    signless,
    tensor_type,
)
from qnnc.lowering.ir.affine import ZERO, Indices, dims
from qnnc.lowering.ir.assembly import Assembly, Piece
from qnnc.lowering.ir.bodies import build_body
from qnnc.lowering.ir.expressions import (
    Apply,
    Expr,
    Known,
    Literal,
    Read,
    element_of,
    known,
    literal,
    scalar_attribute,
    to_body,
)
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.reshaping import reshape
from qnnc.lowering.ir.size_values import empty_tensor, index_value, position_of
from qnnc.lowering.routines import Routine

_SMALL_TABLE = 2**14
_LONGEST_STORED_IOTA = 2**18  # counting takes a kernel of its own, and as much of the arena


def largest_table(result: Shape) -> int:
    """In elements. A larger table that follows from the shapes is stored as one for each axis."""
    return max(_SMALL_TABLE, estimate(prod(result), each=1) // 8)


@singledispatch
def lower(op: Operation, emitter: "Emitter") -> Expr | tuple[Expr, ...]:
    """Each op registers its lowering here."""
    raise PassFailedException(f"{describe(op)} is not an op of the qnn stage")


@dataclass
class Emitter:
    builder: Builder
    target: Target
    values: dict[SSAValue, Expr] = field(default_factory=dict)
    """What each value of the qnn stage has become."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    """What each new generic carries."""
    sizes: Sequence[SSAValue] = ()
    """The vector of sizes, if there is one."""
    routines: dict[Routine, func.FuncOp] = field(default_factory=dict)
    """Those that the module needs."""
    offsets: dict[tuple[Shape, int], Expr] = field(default_factory=dict)
    """Multiples of an `iota`, which gathers share."""
    pitches: Mapping[SSAValue, Size] = field(default_factory=dict)
    """The caches among the values. Each has become a tensor with so many rows for its tokens."""

    def __getitem__(self, value: SSAValue) -> Expr:
        if value in self.pitches:
            return self.rearrange(self.values[value], dims(len(shape := shape_of(value))), shape)
        return self.values[value]

    def held_shape(self, value: SSAValue) -> Shape:
        shape, pitch = shape_of(value), self.pitches.get(value)
        return shape if pitch is None else with_extent(shape, TOKENS, pitch)

    def store(self, expr: Expr, shape: Shape | None = None) -> Expr:
        """Compute an expression, broadcast to `shape`, so that reading it costs nothing more."""
        shape = expr.shape if shape is None else shape
        if isinstance(expr, Known) and is_fixed(*shape):
            return known(expr.array if expr.shape == shape else np.broadcast_to(expr.array, shape))
        if isinstance(expr, Read) and shape_of(expr.value) == expr.shape == shape:
            return expr
        leaves = list(_leaves(expr))
        inputs = tuple(self._broadcast(leaf, shape) for leaf in leaves)
        body = to_body([*leaves, Expr((), expr.dtype)], expr)
        nest = Nest(shape, inputs, body, attributes=self.attributes)
        return Read(shape, expr.dtype, nest.emit(self.builder))

    def tensor(self, expr: Expr) -> SSAValue:
        stored = self.store(expr)
        if isinstance(stored, Read):
            return stored.value
        assert isinstance(stored, Known)
        return self.builder.insert(constant_op(stored.array.view(signless(expr.dtype)))).result

    def apart(self, expr: Expr, other: Expr, largest: int) -> Expr:
        """`expr`, in a form that will not fold with `other` into more than `largest` elements."""
        if not isinstance(expr, Known) or not isinstance(other, Known):
            return expr
        folded = prod(broadcast_shapes(expr.shape, other.shape))
        if folded <= max(largest, expr.array.size, other.array.size):
            return expr
        return Read(expr.shape, expr.dtype, self.tensor(expr))

    def size(self, size: int, dtype: DTypeLike) -> Expr:
        """A size as a scalar."""
        if is_fixed(size):
            return literal(size, dtype)
        vector, wide = self.sizes[0], np.dtype(np.int64)
        symbols = {
            name: element_of(vector, wide, literal(position_of(name), wide))
            for name in symbols_of(size)
        }
        return self.store(evaluate(size, symbols).astype(dtype))

    def iota(self, shape: Shape) -> Expr:
        """Each element's position in row-major order."""
        if is_fixed(count := prod(shape)) and count <= _LONGEST_STORED_IOTA:
            return known(np.arange(count, dtype=np.int32).reshape(shape))
        body = build_body(
            [i32], lambda b, _: b.insert(arith.IndexCastOp(b.insert(IndexOp(0)), i32)).result
        )
        vector = Nest((count,), (), body).emit(self.builder)
        return self.reshape(Read((count,), np.dtype(np.int32), vector), shape)

    def call(self, routine: Routine, *inputs: Expr) -> tuple[Expr, ...]:
        if routine not in self.routines:
            symbol = f"{routine.NAME}_{len(self.routines)}"
            self.routines[routine] = routine.function(symbol, [each.type for each in self.sizes])
        function = self.routines[routine]
        flat = [self.tensor(self.reshape(each, (prod(each.shape),))) for each in inputs]
        types = function.function_type.outputs.data
        call = func.CallOp(function.sym_name.data, [*self.sizes, *flat], types)
        call.attributes.update(self.attributes)
        return tuple(
            self.reshape(Read(shape_of(result), dtype_of(result), result), shape)
            for result, (shape, _) in zip(
                self.builder.insert(call).results, routine.results, strict=True
            )
        )

    def rearrange(self, source: Expr, indices: Indices, shape: Shape) -> Expr:
        """A tensor of that shape, whose element at each position is `source[indices]`."""
        nest = Nest.copy(Access(self.tensor(source), indices), shape)
        return Read(shape, source.dtype, nest.emit(self.builder))

    def window(self, source: Expr, ranges: Sequence[range]) -> Expr:
        """A part whose place is symbolic, which no affine map can say."""
        whole, shape = self.tensor(source), tuple(map(count_of, ranges))
        starts, sizes = (
            [size if is_fixed(size) else index_value(self.builder, size) for size in each]
            for each in ([taken.start for taken in ranges], shape)
        )
        steps, type = [taken.step for taken in ranges], tensor_type(shape, dtype_of(whole))
        part = self.builder.insert(tensor.ExtractSliceOp(whole, starts, sizes, steps, type)).result
        return self.rearrange(Read(shape, source.dtype, part), dims(len(shape)), shape)

    def take(self, source: Expr, position: Expr) -> Expr:
        """The elements of the flattened `source` at positions that must be within it."""
        if isinstance(source, Known) and isinstance(position, Known):
            return known(source.array.take(position.array))
        table = self.tensor(self.reshape(source, (prod(source.shape),)))
        return element_of(table, source.dtype, position)

    def assemble(
        self, shape: Shape, parts: Sequence[Expr], corners: Sequence[Shape], steps: Shape
    ) -> Expr:
        """A tensor that the parts fill between them, each from its corner on."""
        pieces = (
            Piece(self.tensor(part), corner, steps)
            for part, corner in zip(parts, corners, strict=True)
        )
        return Read(shape, parts[0].dtype, Assembly(shape, tuple(pieces)).emit(self.builder))

    def fold(
        self,
        shape: Shape,
        reduction: Shape,
        initial: Array,
        combine: Callable[[Expr, Expr], Expr],
        expr: Expr,
        indices: Indices,
        is_split: bool = False,
    ) -> Expr:
        """Like `reduce` over `expr[indices]`, but computes each element as it is needed."""
        leaves = list(_leaves(expr))
        inputs = [self._broadcast(leaf, expr.shape).substituted(indices) for leaf in leaves]
        extents = self.shape_only(reduction, np.int8)
        inputs.append(Access(self.tensor(extents), dims(len(reduction), len(shape))))
        so_far = Expr((), initial.dtype)
        body = to_body([*leaves, extents, so_far], combine(so_far, expr))
        start = scalar_attribute(initial)
        nest = Nest(shape, tuple(inputs), body, reduction, start, self.attributes, is_split)
        return Read(shape, initial.dtype, nest.emit(self.builder))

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
        body = to_body([*elements, so_far], combine(so_far, *elements))
        nest = Nest(shape, inputs, body, reduction, scalar_attribute(initial), self.attributes)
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
        return Read(shape, expr.dtype, reshape(self.builder, self.tensor(expr), shape))

    def shape_only(self, shape: Shape, dtype: DTypeLike) -> Expr:
        """A tensor that is never read. It gives loops their extents, as in upstream's pools."""
        empty = empty_tensor(self.builder, tensor_type(shape, signless(dtype)))
        return Read(shape, np.dtype(dtype), empty)

    def _broadcast(self, leaf: Expr, shape: Shape) -> Access:
        loops = dims(len(leaf.shape), len(shape) - len(leaf.shape))
        if isinstance(leaf, Read) and shape_of(leaf.value) == leaf.shape == shape:
            return Access(leaf.value, loops)
        moving = (loop for loop, size in zip(loops, leaf.shape, strict=True) if size != 1)
        if isinstance(leaf, Read):
            value = leaf.value
        else:
            value = self.tensor(leaf.view(_without_ones(leaf.shape)))
        return Access(value, tuple(next(moving) if size != 1 else ZERO for size in shape_of(value)))


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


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
