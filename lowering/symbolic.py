"""Sizes as `index` values.

Below the qnn stage the symbols are named s0, s1 and so on. In a model that has any, the first
argument of every function is the vector of their values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, MemRefType, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import Program
from qnnc.dialects.sizes import Size, evaluate, is_fixed, substitute, symbol, symbols_of
from qnnc.dialects.tensors import Shape, shape_of, with_gaps

INDEX = IndexType()


def numbered(position: int) -> Size:
    return symbol(f"s{position}")


def with_own_names(size: int, symbols: Sequence[str]) -> int:
    return substitute(size, {f"s{index}": symbol(name) for index, name in enumerate(symbols)})


def symbol_limits(program: Program) -> dict[str, int]:
    """The largest value of each numbered symbol that has a condition such as `length <= 512`."""
    return {
        f"s{index}": limit
        for index, name in enumerate(program.symbols)
        for limit in (condition + symbol(name) for condition in program.conditions)
        if is_fixed(limit)
    }


def position_of(name: str) -> int:
    if not name.startswith("s") or not name[1:].isdecimal():
        raise PassFailedException(f"below the qnn stage a symbol is s0, s1 and so on, not {name!r}")
    return int(name[1:])


@dataclass(frozen=True)
class _Index:
    builder: Builder
    value: SSAValue

    def _compute(self, kind: Callable[..., Operation], other: "_Index | int") -> "_Index":
        rhs = other.value if isinstance(other, _Index) else index_value(self.builder, other)
        return _Index(self.builder, self.builder.insert(kind(self.value, rhs)).results[0])

    def __add__(self, other: "_Index | int") -> "_Index":
        return self._compute(arith.AddiOp, other)

    def __mul__(self, other: "_Index | int") -> "_Index":
        return self._compute(arith.MuliOp, other)

    def __floordiv__(self, other: int) -> "_Index":
        return self._compute(arith.DivUIOp, other)


def index_value(builder: Builder, size: int) -> SSAValue:
    """Compute a size in the entry block of a function."""
    if is_fixed(size):
        return builder.insert(arith.ConstantOp(IntegerAttr(size, INDEX))).result
    vector = builder.insertion_point.block.args[0]

    def load(name: str) -> _Index:
        position = [index_value(builder, position_of(name))]
        if isinstance(vector.type, MemRefType):
            element = builder.insert(memref.LoadOp.get(vector, position))
        else:
            element = builder.insert(tensor.ExtractOp(vector, position, i64))
        return _Index(builder, builder.insert(arith.IndexCastOp(element, INDEX)).result)

    return evaluate(size, {name: load(name) for name in sorted(symbols_of(size))}).value


def size_of(value: SSAValue) -> int:
    """The size that `index_value` computed."""
    match op := value.owner:
        case arith.ConstantOp(value=IntegerAttr() as constant):
            return constant.value.data
        case arith.AddiOp():
            return size_of(op.lhs) + size_of(op.rhs)
        case arith.MuliOp():
            return size_of(op.lhs) * size_of(op.rhs)
        case arith.DivUIOp():
            return size_of(op.lhs) // size_of(op.rhs)
        case arith.IndexCastOp():
            return size_of(op.input)
        case tensor.ExtractOp(indices=[position]) | memref.LoadOp(indices=[position]):
            return numbered(size_of(position))
    raise PassFailedException("a size must be computed from the vector of sizes with +, * and /")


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


def empty_tensor(builder: Builder, type: Any) -> SSAValue:
    return builder.insert(tensor.EmptyOp(split_sizes(builder, shape_of(type))[1], type)).tensor
