"""Giving the reductions that work in tiles their loops and their scratch memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.kernels.blocks import LayerBlock, blocks_in
from qnnc.lowering.kernels.threads import code_of
from qnnc.lowering.stages import commit_to_target, require_tasks


@dataclass(frozen=True)
class TileReductions(ModulePass):
    """Sum each product a tile at a time into scratch memory, where blocks of its epilogue read it.

    On a CPU each tile is one `kernel.contract`. On a GPU the operands go through shared memory.
    """

    name = "tile-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tasks(program, self)
        target = commit_to_target(program)
        for function in program.kernels:
            code = code_of(function, target)
            for each in blocks_in(function):
                block = LayerBlock.of(code, each)
                if tile := implementation_of(block.layer, target).tile:
                    with code.replacing(each):
                        tile(code, block)
