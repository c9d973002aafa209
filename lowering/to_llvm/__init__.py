"""From loops to the `llvm` dialect."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import VULKAN
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.program import WEIGHTS, Program
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.lowering.to_llvm import arithmetic, control_flow, memory
from qnnc.lowering.to_llvm.functions import (
    convert_device_kernel,
    convert_kernel,
    convert_plan,
    runtime_declarations,
)

_CONVERSIONS = (arithmetic, control_flow, memory)  # they register themselves with `convert`


@dataclass(frozen=True)
class ConvertLoopsToLlvm(ModulePass):
    """Lower loops to branches, buffers to pointers and instructions to the target's intrinsics.

    A CPU's plan becomes one function. A GPU's stays as it is, and the runtime replays it.
    """

    name = "convert-loops-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "loops", self)
        if not isinstance(target := commit_to_target(program), GpuTarget):
            _convert_for_cpu(program, target)
        elif target.platform == VULKAN:
            raise PassFailedException("vulkan has no llvm stage: WGSL is printed from the loops")
        else:
            for kernel in program.kernels:
                Rewriter.replace_op(kernel, convert_device_kernel(kernel, target), [])
        program.stage = "llvm"


def _convert_for_cpu(program: Program, target: Target) -> None:
    converted: list[Operation] = [*runtime_declarations()]
    for kernel in program.kernels:
        converted += convert_kernel(kernel, target)
    converted.append(convert_plan(program, target))
    block = program.module.body.block
    for old in list(block.ops):
        if isinstance(old, memref.GlobalOp):
            array = llvm.LLVMArrayType(shape_of(old.type)[0], i8)
            converted.append(
                llvm.GlobalOp(array, WEIGHTS, "internal", constant=True, value=old.initial_value)
            )
        block.detach_op(old)  # it uses nothing that stays
    block.add_ops(converted)
