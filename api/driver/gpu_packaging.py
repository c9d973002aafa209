"""The code and the plan of a module that has been through the pipeline for a GPU."""

from math import prod

from xdsl.dialects import memref
from xdsl.ir import BlockArgument, SSAValue

from qnnc.artifact.gpu_plan import Launch, Plan, View
from qnnc.artifact.sizes import OR_0
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CUDA, VULKAN
from qnnc.codegen.gpu.wgsl import to_wgsl
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.machine_code import to_assembly, to_object
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.errors import ModelError, TargetError, UnsupportedError
from qnnc.lowering.ir.size_values import join_sizes, size_of, with_own_names
from qnnc.runtime.system_tools import NO_LLD, find_lld, link


def make_plan(program: Program, target: GpuTarget) -> Plan:
    symbols = [name.removesuffix(OR_0) for name in program.slots]

    if program.steering:
        raise UnsupportedError("a GPU cannot yet branch, loop or decide sizes")

    def view(value: SSAValue) -> View:
        buffer, offset, shape = value, 0, shape_of(value)
        if isinstance(op := value.owner, memref.ViewOp):
            buffer, offset, shape = op.source, size_of(op.byte_shift), join_sizes(shape, op.sizes)
        if not isinstance(buffer, BlockArgument):
            raise ModelError("a kernel's argument must be a view of one of the plan's buffers")
        size = prod(shape) * dtype_of(value).itemsize
        return View(buffer.index, with_own_names(offset, symbols), with_own_names(size, symbols))

    for op in program.main.walk():
        if isinstance(op, kernel.LaunchOp) and (parent := op.parent_op()) is not program.main:
            raise UnsupportedError(
                f"a GPU replays a fixed list of launches, so the launch of {op.kernel} cannot be "
                f"inside {parent and parent.name}"
            )
    launches = tuple(
        Launch(
            op.kernel.string_value(),
            with_own_names(size_of(op.tasks), symbols),
            tuple(map(view, op.buffers)),
        )
        for op in program.main.body.ops
        if isinstance(op, kernel.LaunchOp)
    )
    return Plan(BLOCK_THREADS, launches, _code(program, target))


def _code(program: Program, target: GpuTarget) -> bytes:
    if target.platform == VULKAN:
        return to_wgsl(program).encode()
    llvm_ir = to_llvm_ir(program.module, target)
    if target.platform == CUDA:
        return to_assembly(llvm_ir, target).encode()
    if (lld := find_lld()) is None:
        raise TargetError(f"a code object for {target.name} needs a linker, and {NO_LLD}")
    return link(lld, [to_object(llvm_ir, target)], ["-shared"])
