"""From loops to the `llvm` dialect."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qnnc.dialects.kernel import DotOp
from qnnc.dialects.program import WEIGHTS, Program
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.lowering.to_llvm import arithmetic, memory
from qnnc.lowering.to_llvm.functions import convert_kernel, convert_plan, runtime_declarations

_CONVERSIONS = (arithmetic, memory)  # they register themselves with `convert`


@dataclass(frozen=True)
class ConvertLoopsToLlvm(ModulePass):
    """Lower loops to branches, buffers to pointers and `kernel.dot` to the target's intrinsic."""

    name = "convert-loops-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "loops", self)
        target = commit_to_target(program)
        used = {each.instruction.data for each in op.walk() if isinstance(each, DotOp)}
        if names := [each.name for each in target.instructions if each.name in used]:
            program.instruction = names[0]

        converted: list[Operation] = [*runtime_declarations()]
        for kernel in program.kernels:
            converted += convert_kernel(kernel, target)
        converted.append(convert_plan(program, target))
        for old in list(op.ops):
            if isinstance(old, memref.GlobalOp):
                array = llvm.LLVMArrayType(shape_of(old.type)[0], i8)
                converted.append(
                    llvm.GlobalOp(
                        array, WEIGHTS, "internal", constant=True, value=old.initial_value
                    )
                )
            op.body.block.erase_op(old)
        op.body.block.add_ops(converted)
        program.stage = "llvm"
