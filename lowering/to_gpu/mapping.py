"""From kernels of `linalg` ops to kernels that the threads of a GPU run."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.lowering.linalg.implementations import IMPLEMENTATION, LOOPS, ROWS
from qnnc.lowering.stages import commit_to_gpu, require_stage
from qnnc.lowering.to_gpu.implementations import PRODUCTS
from qnnc.lowering.to_gpu.plain_loops import schedule_plain_loops
from qnnc.lowering.to_gpu.products import schedule_product
from qnnc.lowering.to_gpu.rows import schedule_rows, suits_rows
from qnnc.lowering.to_gpu.threads import Schedule, ThreadCode
from qnnc.lowering.to_loops.layers import Layer, read_layers
from qnnc.lowering.to_loops.routines import emit_routine
from qnnc.lowering.to_loops.tiling import launch_kernels

_SCHEDULERS: dict[StringAttr, Callable[[Layer, GpuTarget], Schedule]] = {
    **{StringAttr(name): schedule_product for name in PRODUCTS},
    StringAttr(LOOPS): schedule_plain_loops,
    StringAttr(ROWS): schedule_rows,
}


@dataclass(frozen=True)
class MapToGpu(ModulePass):
    """Tile each kernel over blocks of threads. The tasks of a launch are its blocks."""

    name = "map-to-gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        if program.is_on_tensors:
            raise PassFailedException(f"{self.name} needs buffers; run bufferize-to-arena first")
        target = commit_to_gpu(program, self)
        blocks = {each.sym_name.data: _map(each, target) for each in program.kernels}
        launch_kernels(program, blocks)

        used = {each.instruction.data for each in op.walk() if isinstance(each, kernel.DotWordsOp)}
        if names := [each.name for each in target.instructions if each.name in used]:
            program.instruction = names[0]
        program.stage = "loops"


def _map(function: func.FuncOp, target: GpuTarget) -> int:
    """Rewrite a kernel, and return how many blocks it has."""
    body = Block(arg_types=function.function_type.inputs)
    code = ThreadCode(body, target)
    if function.is_declaration:
        blocks = _emit_routine(code, function, body)
    else:
        for old, new in zip(function.args, body.args, strict=True):
            old.replace_all_uses_with(new)
        blocks = _emit_layers(code, function, target)
    code.emit(func.ReturnOp())
    mapped = func.FuncOp(function.sym_name.data, (body.arg_types, ()), Region(body), "private")
    Rewriter.replace_op(function, mapped)
    return blocks


def _emit_layers(code: ThreadCode, function: func.FuncOp, target: GpuTarget) -> int:
    total = 0
    for layer in read_layers(function):
        blocks, emit_block = _schedule(layer, target)
        # An earlier layer's block wraps around to a huge index here, and fails the comparison too.
        own_block = code.block - total
        with code.when_less(own_block, blocks):
            emit_block(code, own_block)
        total += blocks
    return total


def _schedule(layer: Layer, target: GpuTarget) -> Schedule:
    attributes = layer.reduction.nest.attributes if layer.reduction else {}
    name = attributes.get(IMPLEMENTATION, StringAttr(LOOPS))
    if not isinstance(name, StringAttr) or name not in _SCHEDULERS:
        raise PassFailedException(f"there is no implementation named {name} for GPUs")
    # Only the layout, which is assigned after the implementation, tells whether rows are runs.
    return (schedule_rows if suits_rows(layer) else _SCHEDULERS[name])(layer, target)


def _emit_routine(code: ThreadCode, function: func.FuncOp, body: Block) -> int:
    """Each thread runs one task of the code that a CPU runs."""
    task = code.block * BLOCK_THREADS + code.thread
    is_task = arith.CmpiOp(code.value(task), code.value(0), "ult")
    with code.when(code.emit(is_task)):
        tasks = emit_routine(code, function, body.args, task)
    is_task.operands[1] = code.value(tasks)  # known only now
    return -(-tasks // BLOCK_THREADS)
