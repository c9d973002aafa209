"""Sizes as `index` values.

Below the qnn stage the symbols are named s0, s1 and so on. In a model that has any, the first
argument of every function is the vector of their values. A symbol that is usually near some value
says so for the heuristics, as `s2_near_224` does, and one that may be 0 ends in `_or_0`.

The vector is a tensor, unless the plan writes to it (artifact/steering.py). It is then a memref.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from math import prod
from numbers import Integral
from operator import add, floordiv, mul
from typing import Any
from weakref import WeakValueDictionary

from xdsl.builder import Builder
from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import (
    NEAR,
    OR_0,
    Size,
    bounds,
    evaluate,
    is_fixed,
    substitute,
    symbol,
    symbols_of,
    usual_value,
)
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import BRANCHING, inner_blocks, steps_in
from qnnc.dialects.shortcuts import create, segment_sizes
from qnnc.dialects.tensors import (
    DType,
    Shape,
    dtype_of,
    element_type,
    integers,
    shape_of,
    with_gaps,
)
from qnnc.lowering.ir.making import make

INDEX = IndexType()
_USUAL, _MAY_BE_0 = "usually", "may_be_0"

_OPERATORS: dict[type[Operation], Callable[[Any, Any], int]] = {
    arith.AddiOp: add,
    arith.MuliOp: mul,
    arith.DivUIOp: floordiv,
}
_emitted = WeakValueDictionary[tuple[int, Hashable], SSAValue]()
"""By the block's id, and the size or the id of the value's own type."""


def numbered(position: int, usual: int | None = None, may_be_0: bool = False) -> Size:
    return symbol(f"s{position}{f'{NEAR}{usual}' if usual else ''}{OR_0 * may_be_0}")


def position_of(name: str) -> int:
    if not (found := re.fullmatch(rf"s([0-9]+)({NEAR}[0-9]+)?({OR_0})?", name)):
        raise PassFailedException(f"below the qnn stage a symbol is s0, s1 and so on, not {name!r}")
    return int(found[1])


def with_values(size: int, values: Sequence[Any]) -> Any:
    """Each symbol takes the value at its position."""
    return evaluate(size, {name: values[position_of(name)] for name in symbols_of(size)})


def with_own_names(size: int, symbols: Sequence[str]) -> int:
    return with_values(size, [*map(symbol, symbols)])


@dataclass(frozen=True)
class DecidedSizes:
    """The symbols that a run decides. A size is `in` this if it has any."""

    positions: range

    @staticmethod
    def of(program: Program) -> "DecidedSizes":
        first, steering = len(program.symbols), program.steering
        return DecidedSizes(range(first, first + len(steering.sizes if steering else ())))

    def __contains__(self, size: int) -> bool:
        return bool(self.positions) and bool(self._among(size))

    def in_rooms(self, size: int) -> int:
        """With the room that is left for each in its place."""
        rooms = {
            name: numbered(position_of(name) + len(self.positions), usual_value(name))
            for name in self._among(size)
        }
        return substitute(size, rooms) if rooms else size

    def _among(self, size: int) -> list[str]:
        return [name for name in symbols_of(size) if position_of(name) in self.positions]


def largest_values(program: Program) -> Callable[[int], int]:
    """The most that a size can be, given conditions such as `length <= 512`."""
    symbols, conditions = program.slots, program.conditions
    ends = (
        (name, condition + symbol(name)) for name in program.symbols for condition in conditions
    )
    limits = {name: end for name, end in ends if is_fixed(end)}
    return lambda size: bounds(with_own_names(size, symbols), limits)[1]


@dataclass(frozen=True)
class _Index:
    builder: Builder
    value: SSAValue

    def _compute(self, kind: Callable[..., Operation], other: "_Index | int") -> "_Index":
        rhs = other.value if isinstance(other, _Index) else index_value(self.builder, other)
        return _Index(self.builder, self.builder.insert(make(kind, self.value, rhs)).results[0])

    def __add__(self, other: "_Index | int") -> "_Index":
        return self._compute(arith.AddiOp, other)

    def __mul__(self, other: "_Index | int") -> "_Index":
        return self._compute(arith.MuliOp, other)

    def __floordiv__(self, other: int) -> "_Index":
        return self._compute(arith.DivUIOp, other)


def index_value(builder: Builder, size: int) -> SSAValue:
    """A size, in the entry block of a function, or in a branch or a loop of `main`."""
    if is_fixed(size):
        return builder.insert(make(_index_constant, size)).result
    return _once(builder, size, (size,), lambda start: computed_here(start, size))


def _once(
    builder: Builder, key: Hashable, sizes: Shape, emit: Callable[[Builder], SSAValue]
) -> SSAValue:
    """A value that needs only those sizes is emitted as early as it can be, and then shared."""
    block = builder.insertion_point.block
    value = _emitted.get((id(block), key))
    if value is None or value.owner.parent is not block:
        value = _emitted[id(block), key] = emit(Builder(_earliest(builder.insertion_point, sizes)))
    return value


def _earliest(point: InsertPoint, sizes: Shape) -> InsertPoint:
    """The start of the block, or else the last op before `point` that decides one of the sizes."""
    positions = {*map(position_of, symbols_of(*sizes))}
    if positions and isinstance((vector := vector_of(point.block)).type, MemRefType):
        op = point.insert_before.prev_op if point.insert_before else point.block.last_op
        while op is not None:
            inner = (each for block in inner_blocks(op) for each in steps_in(block))
            for each in (op, *inner) if op.regions else (op,):
                is_decision = type(each) is memref.StoreOp and each.memref is vector
                if is_decision and known_size(each.operands[2]) in positions:
                    return InsertPoint.after(op)
            op = op.prev_op
    return InsertPoint.at_start(point.block)


def vector_of(block: Block) -> SSAValue:
    while type(op := block.parent_op()) in BRANCHING:
        block = op.parent  # pyright: ignore
    return block.args[0]


def computed_here(builder: Builder, size: int) -> SSAValue:
    """From the values that its symbols have at this point."""
    if is_fixed(size):
        return index_value(builder, size)
    vector = vector_of(builder.insertion_point.block)
    symbols = {name: _load(builder, vector, name) for name in sorted(symbols_of(size))}
    return evaluate(size, symbols).value


def _index_constant(value: int) -> Operation:
    return create(arith.ConstantOp, (), [INDEX], {"value": IntegerAttr(value, INDEX)})


def _load(builder: Builder, vector: SSAValue, name: str) -> _Index:
    element = builder.insert(load(vector, index_value(builder, position_of(name))))
    if usual := usual_value(name):
        element.attributes[_USUAL] = IntegerAttr(usual, i64)
    if name.endswith(OR_0):
        element.attributes[_MAY_BE_0] = UnitAttr()
    index = builder.insert(make(arith.IndexCastOp, element.results[0], INDEX))
    return _Index(builder, index.result)


def known_size(value: SSAValue) -> int | None:
    """The size that `index_value` computed, or None for any other index."""
    match op := value.owner:
        case arith.ConstantOp(value=IntegerAttr() as constant):
            return constant.value.data
        case arith.AddiOp() | arith.MuliOp() | arith.DivUIOp():
            lhs = known_size(op.lhs)
            rhs = None if lhs is None else known_size(op.rhs)
            return None if rhs is None else _OPERATORS[type(op)](lhs, rhs)
        case arith.IndexCastOp():
            return known_size(op.input)
        case (
            tensor.ExtractOp(tensor=vector, indices=[at])
            | memref.LoadOp(memref=vector, indices=[at])
        ):
            is_vector_of_sizes = isinstance(vector, BlockArgument) and vector.index == 0
            position = known_size(at) if is_vector_of_sizes else None
            usual = op.attributes.get(_USUAL)
            near = usual.value.data if isinstance(usual, IntegerAttr) else None
            return (
                None if position is None else numbered(position, near, _MAY_BE_0 in op.attributes)
            )
    return None


def size_of(value: SSAValue) -> int:
    if (size := known_size(value)) is None:
        raise PassFailedException(
            "a size must be computed from the vector of sizes with +, * and /"
        )
    return size


def split_sizes(builder: Builder, sizes: Sequence[int]) -> tuple[list[int], list[SSAValue]]:
    """As MLIR's ops take them: integers with gaps, and a value for each gap."""
    values = [index_value(builder, size) for size in sizes if not is_fixed(size)]
    return with_gaps(sizes), values


def join_sizes(fixed: Sequence[Any], values: Sequence[SSAValue]) -> Shape:
    symbolic = map(size_of, values)
    return tuple(next(symbolic) if size == DYNAMIC_INDEX else size for size in fixed)


def extents_of(value: SSAValue) -> Shape:
    """The shape of a tensor, or of a memref, whose type does not say what its `?` are."""
    match op := value.owner:
        case memref.ReinterpretCastOp():
            return join_sizes(op.static_sizes.get_values(), op.sizes)
        case memref.AllocOp():
            return join_sizes(shape_of(value), op.dynamic_sizes)
    return shape_of(value)


def strided_view(
    flat: SSAValue, start: Any, shape: Shape, strides: Sequence[int], value: Callable[..., SSAValue]
) -> Operation:
    """A flat buffer as a tensor. `value` gives the value of a size or a start that is no number."""

    listed = (start,), tuple(shape), tuple(strides)
    numbers = (tuple(n if isinstance(n, Integral) else None for n in each) for each in listed)
    is_dense = list(strides) == [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    is_plain = start == 0 and is_dense and is_fixed(*strides)
    type, properties = _view_form(dtype_of(flat), is_plain, *numbers)
    values = [value(each) for each in chain(*listed) if not isinstance(each, Integral)]
    return create(memref.ReinterpretCastOp, [flat, *values], [type], properties)


@lru_cache(maxsize=1024)
def _view_form(
    dtype: DType, is_plain: bool, *numbers: tuple[Any, ...]
) -> tuple[Attribute, dict[str, Attribute]]:
    """From the start, the shape and the strides, in which None is a value."""
    (start,), _, strides = numbers
    gapped = [[DYNAMIC_INDEX if n is None else n for n in each] for each in numbers]
    layout = NoneAttr() if is_plain else StridedLayoutAttr(strides, start)
    keys = "static_offsets", "static_sizes", "static_strides"
    counts = segment_sizes(1, *(each.count(None) for each in numbers))
    properties = {
        **dict(zip(keys, map(integers, gapped), strict=True)),
        "operandSegmentSizes": counts,
    }
    return MemRefType(element_type(dtype), gapped[1], layout), properties


def load(vector: SSAValue, position: SSAValue) -> Operation:
    kind = memref.LoadOp if isinstance(vector.type, MemRefType) else tensor.ExtractOp
    return create(kind, [vector, position], [element_type(dtype_of(vector))])


def empty_tensor(builder: Builder, type: Any) -> SSAValue:
    def emit(start: Builder) -> SSAValue:
        sizes = [computed_here(start, size) for size in shape_of(type) if not is_fixed(size)]
        return start.insert(tensor.EmptyOp(sizes, type)).tensor

    return _once(builder, id(type), shape_of(type), emit)
