"""Giving the reductions that work in tiles their loops and their scratch memory."""

from dataclasses import dataclass

from xdsl.dialects import func

from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.kernel_pass import KernelPass
from qnnc.lowering.kernels.blocks import LayerBlock, blocks_in
from qnnc.lowering.kernels.code import Code


@dataclass(frozen=True)
class TileReductions(KernelPass):
    """Sum each product a tile at a time into scratch memory, where blocks of its epilogue read it.

    On a CPU each tile is one `kernel.contract`. On a GPU the operands go through shared memory.
    """

    name = "tile-reductions"

    def rewrite(self, function: func.FuncOp, code: Code) -> None:
        for each in blocks_in(function):
            block = LayerBlock.of(code, each)
            if tile := implementation_of(block.layer, code.target).tile:
                with code.replacing(each):
                    tile(code, block)
