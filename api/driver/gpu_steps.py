"""Reading a GPU's `main` as the steps of its plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith, cf, memref, scf
from xdsl.ir import BlockArgument, Region, SSAValue

from qnnc.artifact.gpu_plan import (
    PREDICATES,
    Check,
    Comparison,
    If,
    Launch,
    Number,
    Step,
    Steps,
    Store,
    Test,
    View,
    While,
)
from qnnc.artifact.sizes import OR_0
from qnnc.artifact.steering import Steering
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.lowering.ir.checks import fault_of
from qnnc.lowering.ir.size_values import join_sizes, known_size, size_of, with_own_names


def steps_of(program: Program) -> Steps:
    slots = [name.removesuffix(OR_0) for name in program.slots]
    return _Reader(slots, program.steering).steps(program.main.body)


@dataclass(frozen=True)
class _Reader:
    slots: Sequence[str]
    steering: Steering | None

    def steps(self, region: Region) -> Steps:
        steps: list[Step] = []
        stored: dict[str, Number] = {}  # since the last load, so none of them saw another
        for op in region.ops if region.blocks else ():
            match op:
                case kernel.LaunchOp():
                    views = tuple(map(self._view, op.buffers))
                    steps.append(Launch(op.kernel.string_value(), self._size(op.tasks), views))
                case memref.LoadOp():
                    stored = {}
                case memref.StoreOp() if terms := self._maximum_of(op.value):  # a cache's pitch
                    stores = ((Store({self._slot(op): each}),) for each in reversed(terms))
                    steps.append(If((Comparison(terms[0], "sle", terms[1]),), *stores))
                case memref.StoreOp():
                    if not stored or not isinstance(steps[-1], Store):
                        steps.append(Store(stored := {}))
                    stored[self._slot(op)] = self._number(op.value)
                case cf.AssertOp():
                    steps.append(Check(self._test(op.arg), fault_of(op, self.steering)))
                case scf.IfOp() if not op.results:
                    steps.append(If(self._test(op.cond), *map(self.steps, op.regions)))
                case scf.WhileOp() if not op.operands and not self.steps(op.before_region):
                    test = self._test(list(op.before_region.ops)[-1].operands[0])
                    steps.append(While(test, self.steps(op.after_region)))
                case _ if op.regions:
                    raise UnsupportedError(f"the plan of a GPU has no step for this {op.name}")
        return tuple(steps)

    def _slot(self, op: memref.StoreOp) -> str:
        is_vector = self.steering and isinstance(op.memref, BlockArgument) and op.memref.index == 0
        if not is_vector or (position := size_of(op.indices[0])) not in range(len(self.slots)):
            raise ModelError("a GPU's plan may store only to a steered model's vector of sizes")
        return self.slots[position]

    def _maximum_of(self, value: SSAValue) -> list[Number]:
        op = value.owner.input.owner if isinstance(value.owner, arith.IndexCastOp) else None
        return [*map(self._number, op.operands)] if isinstance(op, arith.MaxUIOp) else []

    def _test(self, value: SSAValue) -> Test:
        match op := value.owner:
            case arith.AndIOp():
                return self._test(op.lhs) + self._test(op.rhs)
            case arith.CmpiOp():
                predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
                if predicate in PREDICATES:
                    return (Comparison(self._number(op.lhs), predicate, self._number(op.rhs)),)
        raise UnsupportedError(
            f"a GPU's plan tests only by arith.andi, and by arith.cmpi {', '.join(PREDICATES)}"
        )

    def _number(self, value: SSAValue) -> Number:
        match op := value.owner:
            case arith.IndexCastOp():
                return self._number(op.input)
            case memref.LoadOp() if known_size(value) is None and shape_of(op.memref) == (1,):
                return self._view(op.memref)
        return self._size(value)

    def _size(self, value: SSAValue) -> int:
        return with_own_names(size_of(value), self.slots)

    def _view(self, value: SSAValue) -> View:
        buffer, offset, shape = value, 0, shape_of(value)
        if isinstance(op := value.owner, memref.ViewOp):
            buffer, offset, shape = (
                op.source,
                self._size(op.byte_shift),
                join_sizes(shape, op.sizes),
            )
        if not isinstance(buffer, BlockArgument):
            raise ModelError("a kernel's argument must be a view of one of the plan's buffers")
        size = prod(shape) * dtype_of(value).itemsize
        return View(buffer.index, offset, with_own_names(size, self.slots))
