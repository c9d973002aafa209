"""From kernels of `linalg` ops to kernels of loops, and from calls to launches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import kernel
from qnnc.dialects.program import Program, inherit_node
from qnnc.lowering.linalg.chaining import members
from qnnc.lowering.linalg.implementations import (
    DEPTHWISE,
    DOT_PRODUCT,
    IMPLEMENTATION,
    LOOPS,
    NARROW_SUMS,
    ROWS,
    WINOGRAD,
)
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.lowering.symbolic import INDEX, index_value, symbol_limits
from qnnc.lowering.to_loops.chains import schedule_chain
from qnnc.lowering.to_loops.code import Code, Index, Variable
from qnnc.lowering.to_loops.depthwise import schedule_depthwise
from qnnc.lowering.to_loops.dot_product import schedule_dot_product
from qnnc.lowering.to_loops.layers import Layer, read_layers
from qnnc.lowering.to_loops.plain_loops import schedule_plain_loops
from qnnc.lowering.to_loops.plane import Schedule
from qnnc.lowering.to_loops.routines import emit_routine
from qnnc.lowering.to_loops.rows import schedule_rows
from qnnc.lowering.to_loops.winograd import schedule_winograd

_SCHEDULERS: dict[StringAttr, Callable[[Layer, Target], Schedule]] = {
    StringAttr(DOT_PRODUCT): schedule_dot_product,
    StringAttr(NARROW_SUMS): schedule_dot_product,
    StringAttr(WINOGRAD): schedule_winograd,
    StringAttr(DEPTHWISE): schedule_depthwise,
    StringAttr(LOOPS): schedule_plain_loops,
    StringAttr(ROWS): schedule_rows,
}


@dataclass(frozen=True)
class TileToLoops(ModulePass):
    """Tile and vectorize each kernel. It gains a task index, which says what block to compute."""

    name = "tile-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        if program.is_on_tensors:
            raise PassFailedException(f"{self.name} needs buffers; run bufferize-to-arena first")
        if isinstance(target := commit_to_target(program), GpuTarget):
            raise PassFailedException(f"{self.name} is for CPUs; {target.name} takes map-to-gpu")
        kernels = {each.sym_name.data: each for each in program.kernels}
        launched = {each.callee.string_value() for each in members(program.main)}
        tasks, limits = {}, symbol_limits(program)
        for name, old in kernels.items():
            if name in launched:
                new, tasks[name] = _tile(old, kernels, target, limits)
                Rewriter.insert_op(new, InsertPoint.before(old))
        for old in kernels.values():
            Rewriter.erase_op(old)
        launch_kernels(program, tasks)
        program.stage = "loops"


def launch_kernels(program: Program, tasks: Mapping[str, int]) -> None:
    """Turn each call in the plan into a launch of that kernel's count of tasks."""
    block = program.main.body.block
    index = cache(partial(index_value, Builder(InsertPoint.at_start(block))))
    for call in list(block.ops):
        if isinstance(call, func.CallOp):
            name = call.callee.string_value()
            launch = kernel.LaunchOp(name, index(tasks[name]), call.arguments)
            inherit_node(launch, call)
            Rewriter.replace_op(call, launch)


def _schedule(layer: Layer, target: Target) -> Schedule:
    attributes = layer.reduction.nest.attributes if layer.reduction else {}
    name = attributes.get(IMPLEMENTATION, StringAttr(LOOPS))
    if not isinstance(name, StringAttr) or name not in _SCHEDULERS:
        raise PassFailedException(f"there is no implementation named {name}")
    return _SCHEDULERS[name](layer, target)


def _bound(function: func.FuncOp, buffers: Sequence[SSAValue]) -> func.FuncOp:
    """A copy whose body works on those buffers."""
    copy = function.clone()
    for old, new in zip(copy.args, buffers, strict=True):
        old.replace_all_uses_with(new)
    return copy


def _emit_layers(code: Code, schedules: Iterable[Schedule], task: Index) -> int:
    total = 0
    for grid, emit_block in schedules:
        # An earlier layer's task wraps around to a huge index here, and fails the comparison too.
        own_task = task - total
        with code.when_less(own_task, grid.tasks):
            emit_block(code, *grid.block(code, own_task))
        total += grid.tasks
    return total


def _tile(
    function: func.FuncOp,
    kernels: Mapping[str, func.FuncOp],
    target: Target,
    limits: Mapping[str, int],
) -> tuple[func.FuncOp, int]:
    """The kernel as loops, and how many tasks it has."""
    body = Block(arg_types=[*function.function_type.inputs, INDEX])
    *buffers, index = body.args
    index.name_hint = "task"
    code = Code(body, target)
    task = Variable(code, index)

    if function.is_declaration:
        total = emit_routine(code, function, buffers, task)
    else:
        copies = [_bound(function, buffers)]
        if calls := members(copies[0]):
            copies += [_bound(kernels[each.callee.string_value()], each.operands) for each in calls]
        layers = [layer for each in copies for layer in read_layers(each)]
        if calls:
            allocated = [op.memref for op in copies[0].body.ops if isinstance(op, memref.AllocOp)]
            schedules = [schedule_chain(layers, allocated, limits, _schedule)]
        else:
            schedules = [_schedule(layer, target) for layer in layers]
        total = _emit_layers(code, schedules, task)
        for each in copies:
            each.drop_all_references()
    code.emit(func.ReturnOp())
    return func.FuncOp(function.sym_name.data, (body.arg_types, ()), Region(body), "private"), total
