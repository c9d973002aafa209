"""From loops to the `llvm` dialect."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.dialects import func, llvm, memref
from xdsl.dialects.builtin import i8
from xdsl.ir import Operation
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import VULKAN
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.program import WEIGHTS, Program
from qnnc.dialects.shortcuts import discard, replace_op
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.kernel_pass import StreamingPass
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
class ConvertLoopsToLlvm(StreamingPass):
    """Lower loops to branches, buffers to pointers and instructions to the target's intrinsics.

    A CPU's plan becomes one function. A GPU's stays as it is, and the runtime replays it.
    """

    name = "convert-loops-to-llvm"

    def check(self, program: Program) -> None:
        require_stage(program, "loops", self)

    def stream(self, program: Program, kernels: Iterable[func.FuncOp]) -> Iterator[Operation]:
        if not isinstance(target := commit_to_target(program), GpuTarget):
            yield from _convert_for_cpu(program, kernels, target)
        elif target.platform == VULKAN:
            raise PassFailedException("vulkan has no llvm stage: WGSL is printed from the loops")
        else:
            for kernel in kernels:
                replace_op(kernel, *convert_device_kernel(kernel, target))
        program.stage = "llvm"


def _convert_for_cpu(
    program: Program, kernels: Iterable[func.FuncOp], target: Target
) -> Iterator[Operation]:
    converted: list[Operation] = [*runtime_declarations()]
    for kernel in kernels:
        converted += (functions := convert_kernel(kernel, target))
        discard(kernel)
        yield from functions
    converted.append(convert_plan(program, target))
    block = program.module.body.block
    for old in list(block.ops):
        if isinstance(old, memref.GlobalOp):
            array = llvm.LLVMArrayType(shape_of(old.type)[0], i8)
            converted.append(
                llvm.GlobalOp(array, WEIGHTS, "internal", constant=True, value=old.initial_value)
            )
        discard(old)
    block.add_ops(converted)
