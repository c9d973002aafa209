"""Names for several passes at once, and for a pass as it runs for a GPU."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.program import Program
from qnnc.lowering.linalg.packing import PackOperands
from qnnc.lowering.linalg.selection import SelectImplementations
from qnnc.lowering.stages import commit_to_gpu, commit_to_target, require_buffers
from qnnc.lowering.to_llvm import ConvertLoopsToLlvm
from qnnc.lowering.to_loops import ON_BUFFERS


@dataclass(frozen=True)
class TileToLoops(ModulePass):
    """The passes of the loops stage after `bufferize-to-arena`, for a CPU."""

    name = "tile-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_buffers(Program(op), self)
        if isinstance(target := commit_to_target(Program(op)), GpuTarget):
            raise PassFailedException(f"{self.name} is for CPUs; {target.name} takes map-to-gpu")
        for kind in ON_BUFFERS:
            kind().apply(ctx, op)


@dataclass(frozen=True)
class MapToGpu(ModulePass):
    """The passes of the loops stage after `bufferize-to-arena`, for a GPU."""

    name = "map-to-gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_buffers(Program(op), self)
        commit_to_gpu(Program(op), self)
        for kind in ON_BUFFERS:
            kind().apply(ctx, op)


@dataclass(frozen=True)
class SelectGpuImplementations(SelectImplementations):
    """`select-implementations`, for a GPU."""

    name = "select-gpu-implementations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        commit_to_gpu(Program(op), self, self.target)
        super().apply(ctx, op)


@dataclass(frozen=True)
class PackGpuOperands(PackOperands):
    """`pack-operands`, for a GPU."""

    name = "pack-gpu-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        commit_to_gpu(Program(op), self)
        super().apply(ctx, op)


@dataclass(frozen=True)
class ConvertGpuToLlvm(ConvertLoopsToLlvm):
    """`convert-loops-to-llvm`, for a GPU."""

    name = "convert-gpu-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        commit_to_gpu(Program(op), self)
        super().apply(ctx, op)


ALIASES = (TileToLoops, MapToGpu, SelectGpuImplementations, PackGpuOperands, ConvertGpuToLlvm)
