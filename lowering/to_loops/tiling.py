"""Giving the reductions that work in tiles their loops and their scratch memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.kernels.blocks import LayerBlock, blocks_in
from qnnc.lowering.to_loops.tasks import launched_kernels


@dataclass(frozen=True)
class TileReductions(ModulePass):
    """Sum each product a tile at a time into scratch memory, where blocks of its epilogue read it.

    On a CPU each tile is one `kernel.contract`. On a GPU the operands go through shared memory.
    """

    name = "tile-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, code in launched_kernels(Program(op), self):
            for each in blocks_in(function):
                block = LayerBlock.of(code, each)
                if tile := implementation_of(block.layer, code.target).tile:
                    with code.replacing(each):
                        tile(code, block)
