"""From a GPU's kernels to the `llvm` dialect. The plan stays as it is: the runtime replays it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import VULKAN
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.program import Program
from qnnc.lowering.stages import commit_to_gpu, require_stage
from qnnc.lowering.to_gpu.intrinsics import DeviceFunction, device_type
from qnnc.lowering.to_llvm.branches import lower_to_branches

_NO_ALIAS = DictionaryAttr({"llvm.noalias": UnitAttr()})


@dataclass(frozen=True)
class ConvertGpuToLlvm(ModulePass):
    """Lower loops to branches, buffers to pointers, and what threads do to intrinsics."""

    name = "convert-gpu-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "loops", self)
        target = commit_to_gpu(program, self)
        if target.platform == VULKAN:
            raise PassFailedException("vulkan has no llvm stage: WGSL is printed from the loops")
        for kernel in program.kernels:
            Rewriter.replace_op(kernel, _convert_kernel(kernel, target), [])
        program.stage = "llvm"


def _convert_kernel(old: func.FuncOp, target: GpuTarget) -> list[Operation]:
    lower_to_branches(old)
    blocks = {each: Block(arg_types=map(device_type, each.arg_types)) for each in old.body.blocks}
    name, entry = old.sym_name.data, next(iter(blocks.values()))
    function = DeviceFunction(target, entry, blocks=blocks, name=name, platform=target.platform)
    for block, converted_block in blocks.items():
        function.block = converted_block
        function.values.update(zip(block.args, converted_block.args, strict=True))
        for op in block.ops:
            function.convert(op)
    converted = llvm.FuncOp(
        name,
        llvm.LLVMFunctionType(entry.arg_types),
        llvm.LinkageAttr("external"),
        body=Region(list(blocks.values())),
        other_props={"arg_attrs": ArrayAttr([_NO_ALIAS] * len(entry.args))},
    )
    return [*function.shared, converted]
