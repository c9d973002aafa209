"""Single elements, conditions and mutable indices, for code whose path depends on the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i1, i64
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.ir.expressions import Expr, to_body
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.structured import Index, ScalarCode, Variable

AHEAD = "qnnc.ahead"
"""Marks a load that nothing reads, which `insert-prefetches` makes a prefetch."""


def load_element(buffer: SSAValue, offset: SSAValue) -> Operation:
    return memref.LoadOp.get(buffer, [offset])


@dataclass(frozen=True)
class Row:
    """The elements of a flat buffer from `start` on."""

    code: ScalarCode
    buffer: SSAValue
    start: Index = 0

    def __getitem__(self, position: Index) -> SSAValue:
        offset = self.code.value(self.start + position)
        return self.code.make(load_element, self.buffer, offset)

    def __setitem__(self, position: Index, value: SSAValue) -> None:
        offset = self.code.value(self.start + position)
        self.code.emit(memref.StoreOp.get(value, self.buffer, [offset]))

    def fetch_ahead(self, position: Index) -> None:
        load = load_element(self.buffer, self.code.value(self.start + position))
        load.attributes[AHEAD] = UnitAttr()
        self.code.emit(load)

    def after(self, count: Index) -> "Row":
        return Row(self.code, self.buffer, self.start + count)

    def load_index(self, position: Index) -> Variable:
        return Variable(self.code, self.code.make(arith.IndexCastOp, self[position], INDEX))

    def store_index(self, position: Index, index: Index) -> None:
        """The buffer holds int64."""
        self[position] = self.code.emit(arith.IndexCastOp(self.code.value(index), i64))


class Cell:
    """An index that can change. LLVM keeps it in a register."""

    def __init__(self, code: ScalarCode, initial: Index) -> None:
        self._memory = Row(code, code.for_whole_task(memref.AllocaOp.get(i64, shape=[1])))
        self.set(initial)

    def get(self) -> Variable:
        return self._memory.load_index(0)

    def set(self, index: Index) -> None:
        self._memory.store_index(0, index)


def apply(code: ScalarCode, formula: Callable[..., Expr], *scalars: SSAValue) -> SSAValue:
    arguments = [Expr((), dtype_of(each)) for each in scalars]
    return code.inline(to_body(arguments, formula(*arguments)), scalars)


def compare(
    code: ScalarCode, predicate: str, lhs: SSAValue | Index, rhs: SSAValue | Index
) -> SSAValue:
    lhs, rhs = (each if isinstance(each, SSAValue) else code.value(each) for each in (lhs, rhs))
    return code.make(arith.CmpiOp, lhs, rhs, predicate)


def any_of(code: ScalarCode, count: int, holds: Callable[[Index], SSAValue]) -> SSAValue:
    """Whether it holds for any index below `count`. `vectorize` makes each index a lane."""

    def step(index: Index, found: Sequence[SSAValue]) -> list[SSAValue]:
        return [code.make(arith.OrIOp, found[0], holds(index))]

    return code.fold(count, [code.constant(IntegerAttr(0, i1))], step)[0]
