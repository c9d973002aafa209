"""Dividing each kernel among tasks, and turning the plan's calls into launches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import may_be_empty
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.dialects import kernel
from qnnc.dialects.program import Program, inherit_node
from qnnc.dialects.shortcuts import copy, create, discard, replace_op
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.ir.nest import before, erase_unused
from qnnc.lowering.ir.size_values import (
    INDEX,
    DecidedSizes,
    computed_here,
    index_value,
    largest_values,
    size_of,
)
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer, read_layers
from qnnc.lowering.kernels.threads import ThreadCode, code_of
from qnnc.lowering.linalg.chaining import members
from qnnc.lowering.stages import calls_by_kernel, commit_to_target, require_buffers
from qnnc.lowering.to_loops.chains import Chain
from qnnc.lowering.to_loops.thread_chains import ThreadChain
from qnnc.lowering.to_loops.weights import StoredWeights


class _Tasks(NamedTuple):
    number: int
    emit: Callable[[Index], None]
    is_per_thread: bool = False


@dataclass(frozen=True)
class FormTasks(ModulePass):
    """Give each task a `kernel.block` of a layer, or one of each layer of a chain.

    On a CPU a kernel gains the task's index as an argument. On a GPU a task is a block of threads.
    """

    name = "form-tasks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_buffers(program, self)
        target, calls = commit_to_target(program), calls_by_kernel(program.main)
        if not calls:
            return
        kernels = {each.sym_name.data: each for each in program.kernels}
        index = cache(partial(index_value, Builder(InsertPoint.at_start(program.main.body.block))))
        launched, largest = [kernels[name] for name in calls], largest_values(program)
        decided = DecidedSizes.of(program)
        chains = {each: _inline_members(each, kernels) for each in launched}
        for function, own in zip(launched, calls.values(), strict=True):
            code = code_of(function, target)
            layers = list(read_layers(code, function.body.ops))
            for layer in layers:
                _check_assumptions(program, layer, code, own)
            if chains[function]:
                chain = (ThreadChain if isinstance(code, ThreadCode) else Chain)(
                    code, function, layers, largest
                )
                parts = [_Tasks(chain.tasks, _unless_empty(code, layers[0].shape[:-1], chain.emit))]
            else:
                parts = [_layer_tasks(code, each) for each in layers]
                parts += [_loop_tasks(code, op) for op in function.body.ops if _is_parallel(op)]
            tasks = _share_out(code, function, parts)
            for call in own:
                count = computed_here(before(call), tasks) if tasks in decided else index(tasks)
                launch = create(
                    kernel.LaunchOp, [count, *call.operands], (), {"kernel": call.callee}
                )
                inherit_node(launch, call)
                replace_op(call, launch)
        for name in kernels.keys() - calls.keys():
            discard(kernels[name])


def _inline_members(function: func.FuncOp, kernels: Mapping[str, func.FuncOp]) -> bool:
    """Whether it has any."""
    for call in (calls := members(function)):
        body = kernels[call.callee.string_value()].body.block
        values = dict[SSAValue, SSAValue](zip(body.args, call.operands, strict=True))
        replace_op(call, *(copy(op, values) for op in body.ops if op.next_op))
    return bool(calls)


def _check_assumptions(
    program: Program, layer: Layer, code: Code, calls: Sequence[func.CallOp]
) -> None:
    implementation, reduction = implementation_of(layer, code.target), layer.reduction
    if reduction and (op := reduction.completion) and type(op) is not implementation.completion:
        raise PassFailedException(f"{implementation.name} cannot compute a {op.name}")
    for position, expected in (implementation.assumes(reduction.nest) if reduction else {}).items():
        stream = reduction.inputs[position] if reduction and reduction.inputs[position:] else None
        buffer, weights = stream and stream.buffer, StoredWeights.of(program)
        if not isinstance(buffer, BlockArgument) or not all(
            np.array_equal(weights.constant(call.operands[buffer.index]), expected.ravel())  # pyright: ignore[reportArgumentType]
            for call in calls
        ):
            raise PassFailedException(
                f"{implementation.name} needs input {position} to be {expected.tolist()}; "
                'for other values, choose the implementation "loops"'
            )


def _layer_tasks(code: Code, layer: Layer) -> _Tasks:
    grid = implementation_of(layer, code.target).divide(layer, code.target, None)

    def emit(task: Index) -> None:
        grid.blocking.emit(code, *grid.spans(code, task), layer.ops)

    return _Tasks(grid.tasks, _unless_empty(code, layer.shape, emit), grid.is_per_thread)


def _unless_empty(
    code: Code, shape: Shape, emit: Callable[[Index], None]
) -> Callable[[Index], None]:
    """So that no implementation need think of a result without elements."""

    def guarded(task: Index) -> None:
        with code.when_less(0, prod(shape)):
            emit(task)

    return guarded if may_be_empty(shape) else emit


def _is_parallel(op: Operation) -> bool:
    return isinstance(op, scf.ParallelOp)


def _loop_tasks(code: Code, loop: Operation) -> _Tasks:
    """A routine's loop is already one over tasks.

    On a GPU each takes a thread, or if it has parallel loops of its own a block and shared memory.
    """
    start, count, step, *more = map(size_of, loop.operands)
    if (start, step, more) != (0, 1, []):
        raise PassFailedException("a routine's scf.parallel must count from 0 in steps of 1")

    body = loop.regions[0].block
    threads = code if isinstance(code, ThreadCode) and any(map(_is_parallel, body.walk())) else None

    def emit(task: Index) -> None:
        body.args[0].replace_all_uses_with(code.value(task))
        for op in list(body.ops)[:-1]:
            if not isinstance(op, memref.AllocaOp):
                code.emit(body.detach_op(op))
            elif threads:
                shared = threads.shared(op.memref.type.element_type, prod(shape_of(op.memref)))
                op.memref.replace_all_uses_with(shared)
            else:
                code.for_whole_task(body.detach_op(op))
        Rewriter.erase_op(loop)

    return _Tasks(count, emit, is_per_thread=not threads)


def _share_out(code: Code, function: func.FuncOp, parts: Iterable[_Tasks]) -> int:
    """The parts write apart from each other, so their tasks follow in turn. Returns how many."""
    body, total = function.body.block, 0
    if isinstance(code, ThreadCode):
        task = code.block
    else:
        task = Variable(code, body.insert_arg(INDEX, len(body.args)))
        task.value.name_hint = "task"
        function.update_function_type()
    assert body.last_op is not None
    with code.before(body.last_op):
        for count, emit, is_per_thread in parts:
            # An earlier part's task wraps around to a huge index here, and fails the test too.
            own, tasks = task - total, count
            if is_per_thread and isinstance(code, ThreadCode):
                tasks = -(-count // BLOCK_THREADS)
                own = code.minimum(own, tasks) * BLOCK_THREADS + code.thread
            with code.when_less(own, count):
                emit(own)
            total += tasks
    erase_unused(body)
    return total
