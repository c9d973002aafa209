"""Where a chain keeps the rows that only its members read: on a stack, or in shared memory."""

from dataclasses import dataclass

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, WARP_THREADS
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.tensors import DType
from qnnc.lowering.implementations.gpu.product.tiles import CHAIN_TILE, STEP_BYTES
from qnnc.lowering.ir.split_sums import LANES

STACK_PER_ROW = 24 * 1024
"""In bytes. Two dozen rows of that size fit a task's stack."""


@dataclass(frozen=True)
class RowMemory:
    target: Target
    has_products: bool

    @property
    def room(self) -> int:
        """In bytes, for each row. A GPU's layers need a workspace beside it."""
        if not isinstance(self.target, GpuTarget):
            return STACK_PER_ROW
        if self.has_products:
            two_stages = 2 * sum(CHAIN_TILE) * STEP_BYTES
            return (self.target.shared_bytes - two_stages) // CHAIN_TILE.rows
        return min(STACK_PER_ROW, self.target.shared_bytes - 16 * BLOCK_THREADS)

    def pitch(self, width: int) -> int:
        """On a GPU, the two rows that a warp reduces must start half the banks apart."""
        is_padded = isinstance(self.target, GpuTarget) and width > 1
        return width + (LANES - width) % WARP_THREADS if is_padded else width

    def takes(self, dtype: DType, width: int, is_multiplied: bool) -> bool:
        """A GPU's threads write whole words, and its products copy from global memory."""
        is_operand = is_multiplied and width > 1
        return not isinstance(self.target, GpuTarget) or (dtype.itemsize >= 4 and not is_operand)
