"""Writing structured loops and index arithmetic with Python's own syntax."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith, scf
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.dialects.shortcuts import append, create, discard
from qnnc.lowering.ir.bodies import inline
from qnnc.lowering.ir.making import make
from qnnc.lowering.ir.size_values import INDEX, index_value, known_size


@dataclass(frozen=True)
class Variable:
    """A run-time index, never negative. Arithmetic on it emits ops where the code now stands."""

    code: "ScalarCode"
    value: SSAValue

    def __add__(self, other: "Index") -> "Index":
        return self if other == 0 else self.code.compute(arith.AddiOp, self, other)

    def __sub__(self, other: "Index") -> "Index":
        return self if other == 0 else self.code.compute(arith.SubiOp, self, other)

    def __rsub__(self, other: int) -> "Index":
        return self.code.compute(arith.SubiOp, other, self)

    def __mul__(self, other: "Index") -> "Index":
        if other in (0, 1):
            return self if other else 0
        return self.code.compute(arith.MuliOp, self, other)

    def __floordiv__(self, other: "Index") -> "Index":
        return self if other == 1 else self.code.quotient(self, other)

    def __mod__(self, other: "Index") -> "Index":
        return 0 if other == 1 else self.code.remainder(self, other)

    def __rfloordiv__(self, other: int) -> "Index":
        return self.code.compute(arith.DivUIOp, other, self)

    def __rmod__(self, other: int) -> "Index":
        return self.code.compute(arith.RemUIOp, other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Index = Variable | int


class ScalarCode:
    """The body of one function, as it is being written."""

    def __init__(self, entry: Block) -> None:
        self._entry = self._task = self._block = entry
        self._constants: dict[Attribute, SSAValue] = {}
        self._sizes: dict[int, SSAValue] = {}
        self._computed: dict[tuple[type[Operation], Index, Index], Variable] = {}
        """The index arithmetic that dominates where the code now stands."""

    def emit(self, op: Operation) -> Any:
        """Append an op, and return its result if it has one."""
        return append(self._block, op)

    def make(self, constructor: Callable[..., Operation], *arguments: Any) -> Any:
        return append(self._block, make(constructor, *arguments))

    def inline(self, body: Block, arguments: Sequence[SSAValue]) -> SSAValue:
        return inline(Builder(InsertPoint.at_end(self._block)), body, arguments)

    def for_whole_task(self, op: Operation) -> SSAValue:
        Rewriter.insert_op(op, InsertPoint.at_start(self._task))
        return op.results[0]

    def constant(self, value: Any) -> SSAValue:
        if value not in self._constants:
            op = make(arith.ConstantOp, value)
            Rewriter.insert_op(op, InsertPoint.at_start(self._entry))
            self._constants[value] = op.result
        return self._constants[value]

    def value(self, index: Index) -> SSAValue:
        if isinstance(index, Variable):
            return index.value
        if index not in self._sizes:
            self._sizes[index] = index_value(Builder(InsertPoint.at_start(self._entry)), index)
        return self._sizes[index]

    def index(self, value: SSAValue) -> Index:
        """Undoes `value`."""
        return Variable(self, value) if (size := known_size(value)) is None else size

    def compute(self, kind: type[Operation], lhs: Index, rhs: Index) -> Variable:
        if (key := (kind, lhs, rhs)) not in self._computed:
            op = create(kind, (self.value(lhs), self.value(rhs)), (INDEX,))
            self._computed[key] = Variable(self, self.emit(op))
        return self._computed[key]

    def quotient(self, dividend: Variable, divisor: Index) -> Index:
        return self.compute(arith.DivUIOp, dividend, divisor)

    def remainder(self, dividend: Variable, divisor: Index) -> Index:
        return self.compute(arith.RemUIOp, dividend, divisor)

    def minimum(self, lhs: Index, rhs: Index) -> Index:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return min(lhs, rhs)
        return self.compute(arith.MinUIOp, lhs, rhs)

    def maximum(self, lhs: Index, rhs: Index) -> Index:
        return self.compute(arith.MaxUIOp, lhs, rhs)

    @contextmanager
    def before(self, op: Operation) -> Iterator[None]:
        """Write ahead of an op, rather than at the end."""
        self._computed = {}
        with self._inside(block := Block()):
            yield
        Rewriter.inline_block(block, InsertPoint.before(op))

    @contextmanager
    def replacing(self, op: Operation) -> Iterator[None]:
        with self.before(op):
            yield
        discard(op)

    @contextmanager
    def tasks(self, count: int) -> Iterator[Index]:
        """A loop whose iterations are independent."""
        self._task = body = Block(arg_types=[INDEX])
        yield from self._parallel(count, body)
        self._task = self._entry

    @contextmanager
    def lanes(self, count: int) -> Iterator[Index]:
        """Independent iterations, each of which `vectorize` makes a lane, or a GPU's thread."""
        if count == 1:
            yield 0
        else:
            yield from self._parallel(count, Block(arg_types=[INDEX]))

    def _parallel(self, count: int, body: Block) -> Iterator[Index]:
        with self._inside(body):
            yield Variable(self, body.args[0])
            self.emit(scf.ReduceOp())
        self.emit(scf.ParallelOp([self.value(0)], [self.value(count)], [self.value(1)], [body]))

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
            return
        body = Block(arg_types=[INDEX])
        with self._inside(body):
            yield Variable(self, body.args[0])
            self.make(scf.YieldOp)
        self.emit(create(scf.ForOp, map(self.value, (start, stop, step)), regions=[body]))

    def fold(
        self,
        count: Index,
        initial: Sequence[SSAValue],
        step: Callable[[Index, Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """Carry values through `step(index, values)` for each index below `count`."""
        body = Block(arg_types=[INDEX, *(value.type for value in initial)])
        with self._inside(body):
            self.emit(create(scf.YieldOp, step(Variable(self, body.args[0]), body.args[1:])))
        operands = *map(self.value, (0, count, 1)), *initial
        self.emit(loop := create(scf.ForOp, operands, body.arg_types[1:], regions=[body]))
        return loop.results

    @contextmanager
    def when_less(self, lhs: Index, rhs: Index) -> Iterator[None]:
        if isinstance(lhs, int) and isinstance(rhs, int) and lhs < rhs:
            yield
            return
        with self.when(self.make(arith.CmpiOp, self.value(lhs), self.value(rhs), "ult")):
            yield

    @contextmanager
    def when(self, condition: SSAValue) -> Iterator[None]:
        body = Block()
        with self._inside(body):
            yield
            self.make(scf.YieldOp)
        self.emit(scf.IfOp(condition, (), [body]))

    def choose(
        self, condition: SSAValue, then: Callable[[], SSAValue], otherwise: Callable[[], SSAValue]
    ) -> SSAValue:
        """Only the chosen one is computed."""
        blocks, types = (Block(), Block()), set[Attribute]()
        for block, compute in zip(blocks, (then, otherwise), strict=True):
            with self._inside(block):
                self.emit(scf.YieldOp(value := compute()))
            types.add(value.type)
        return self.emit(scf.IfOp(condition, list(types), [blocks[0]], [blocks[1]]))

    @contextmanager
    def repeat(self, goes_on: Callable[[], SSAValue]) -> Iterator[None]:
        """A while loop. `goes_on` emits its condition."""
        test, body = Block(), Block()
        with self._inside(test):
            self.emit(scf.ConditionOp(goes_on()))
        with self._inside(body):
            yield
            self.make(scf.YieldOp)
        self.emit(scf.WhileOp((), (), [test], [body]))

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer = self._block, self._computed
        self._block, self._computed = block, dict(self._computed)
        yield
        self._block, self._computed = outer
