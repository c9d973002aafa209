"""A model whose plan keeps count, for each launch, of its time, its calls and its work."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith, llvm, memref
from xdsl.dialects.builtin import MemRefType, i32, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.artifact import abi
from qnnc.artifact.sizes import substitute, symbols_of
from qnnc.artifact.systems import monotonic_clock
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array
from qnnc.driver.packaging import assemble, tensor_specs
from qnnc.lowering.ir.nest import before
from qnnc.lowering.ir.size_values import computed_here, index_value, numbered
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.lowering.to_llvm.values import POINTER, Function
from qnnc.runtime.native_model import NativeModel
from qnnc.runtime.steered_runs import Arrays

_CLOCK = monotonic_clock()
_COLUMNS = 3
_TICKS, _CALLS, _WORK = range(_COLUMNS)
"""The plan gets one more output, with such a row for each launch. The clock has a last row."""


def launches_of(program: Program) -> list[Operation]:
    return [op for op in program.steps if isinstance(op, kernel.LaunchOp)]


class TimedModel(NativeModel):
    """Each list has an entry for each launch, which is summed over the steps of its loops."""

    def __init__(self, program: Program, work: Sequence[int], threads: int) -> None:
        """From the loops stage. `work` is a size for each launch, which may differ in each step."""
        _count_calls_and_work(program, work)
        run_passes(program.module, pipeline(program, None, rewrites=False))
        target = choose_target(program, None)
        _read_clock_between_launches(program, target, len(work))
        super().__init__(assemble(program, target), threads)
        self._is_checked = False  # the readings differ from run to run
        self._readings = np.zeros((len(work) + 1, _COLUMNS), np.int64)
        self.best_seconds = np.full(len(work), np.inf)

    @property
    def calls(self) -> list[int]:
        return self._readings[:-1, _CALLS].tolist()

    @property
    def work(self) -> list[int]:
        return self._readings[:-1, _WORK].tolist()

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        outputs = super()._run(inputs)
        seconds = self._readings[:-1, _TICKS] / _CLOCK.ticks_per_second
        self.best_seconds = np.minimum(self.best_seconds, seconds)
        return outputs

    def _execute(self, given: Arrays, outputs: Arrays, arena_bytes: int) -> None:
        self._readings.fill(0)
        super()._execute(given, [*outputs, self._readings], arena_bytes)


def _count_calls_and_work(program: Program, work: Sequence[int]) -> None:
    body, slots = program.main.body.block, program.slots
    readings = body.insert_arg(MemRefType(i64, [_COLUMNS * (len(work) + 1)]), len(body.args))
    program.main.update_function_type()
    for row, (launch, size) in enumerate(zip(launches_of(program), work, strict=True)):
        builder, names = before(launch), {n: numbered(slots.index(n)) for n in symbols_of(size)}
        for column, amount in ((_CALLS, 1), (_WORK, substitute(size, names))):
            place = [index_value(builder, _COLUMNS * row + column)]
            more = builder.insert(arith.IndexCastOp(computed_here(builder, amount), i64))
            total = arith.AddiOp(builder.insert(memref.LoadOp.get(readings, place)), more)
            builder.insert(memref.StoreOp.get(builder.insert(total), readings, place))


def _read_clock_between_launches(program: Program, target: Target, launches: int) -> None:
    """What the plan does between two launches counts toward the second."""
    functions = (op for op in program.module.ops if isinstance(op, llvm.FuncOp))
    plan = next(op for op in functions if op.sym_name.data == abi.RUN)
    signature = llvm.LLVMFunctionType([*[i32] * len(_CLOCK.arguments), POINTER], i32)
    declaration = llvm.FuncOp(_CLOCK.function, signature, llvm.LinkageAttr("external"))
    Rewriter.insert_op(declaration, InsertPoint.before(plan))

    outputs, position = plan.body.blocks[0].args[-1], len(tensor_specs(program)[1])
    calls = [op for op in plan.walk() if isinstance(op, llvm.CallOp)]
    # The first call only begins the run. Its time goes to the spare word of the clock's row.
    totals = [_COLUMNS * launches + 2, *(_COLUMNS * row + _TICKS for row in range(launches))]
    for call, total in zip(calls, totals, strict=True):
        code = Function(target, Block())
        readings = code.emit(llvm.LoadOp(code.element(outputs, position, POINTER), POINTER, 8))
        places = _COLUMNS * launches, _COLUMNS * launches + 1, total
        *words, so_far = (code.element(readings, each, i64) for each in places)
        started = _ticks(code, *words)
        leading = (code.integer(each, i32) for each in _CLOCK.arguments)
        code.emit(llvm.CallOp(_CLOCK.function, *leading, words[_CLOCK.first_word], return_type=i32))
        taken = code.emit(llvm.SubOp(_ticks(code, *words), started))
        summed = code.emit(llvm.AddOp(code.emit(llvm.LoadOp(so_far, i64, 8)), taken))
        code.emit(llvm.StoreOp(summed, so_far, 8))
        Rewriter.inline_block(code.block, InsertPoint.after(call))


def _ticks(code: Function, *words: SSAValue) -> SSAValue:
    seconds, rest = (code.emit(llvm.LoadOp(each, i64, 8)) for each in words)
    whole = code.emit(llvm.MulOp(seconds, code.integer(_CLOCK.ticks_per_second)))
    return code.emit(llvm.AddOp(whole, rest))
