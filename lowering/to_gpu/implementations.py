"""The ways to compute a nest on a GPU, and the pass that chooses among them."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import is_warp_wide
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import estimate
from qnnc.dialects.tensors import dtype_of, integers
from qnnc.lowering.affine import position
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import IMPLEMENTATION, INSTRUCTION, LOOPS
from qnnc.lowering.linalg.tiles import TILE
from qnnc.lowering.nest import Nest, generics
from qnnc.lowering.stages import commit_to_gpu, require_stage
from qnnc.lowering.to_gpu.tiles import choose_blocking

TENSOR_CORES = "tensor-cores"
DOT4 = "dot4"
PRODUCTS = (TENSOR_CORES, DOT4)
"""The implementations of 8-bit products, the preferred first."""
SPLITS = "splits"


@dataclass(frozen=True)
class SelectGpuImplementations(ModulePass):
    """Mark each reduction with the first implementation that applies to it, and with a tile.

    Plain loops apply to everything. `exclude` takes implementations out of the competition.
    """

    name = "select-gpu-implementations"

    target: str | None = None
    exclude: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        target = commit_to_gpu(program, self, self.target)
        if not set(self.exclude) <= set(PRODUCTS):
            raise PassFailedException(
                f"only {list(PRODUCTS)} can be excluded, not {list(self.exclude)}"
            )
        names = [name for name in PRODUCTS if name not in self.exclude]
        for generic in generics(program.main.body.block):
            nest = Nest.of(generic)
            if nest.is_reduction and IMPLEMENTATION not in nest.attributes:
                applicable = filter(None, (_configure(name, nest, target) for name in names))
                generic.attributes |= next(applicable, {IMPLEMENTATION: StringAttr(LOOPS)})


def _configure(name: str, nest: Nest, target: GpuTarget) -> dict[str, Attribute] | None:
    contraction = Contraction.match(nest)
    if contraction is None or not _sums_along_last_loop(contraction):
        return None
    if name == TENSOR_CORES and estimate(contraction.column_count) <= 8:
        return None  # over half of the narrowest tile would be wasted
    dtypes = contraction.lhs_dtype, contraction.rhs_dtype, dtype_of(nest.element_type)
    for instruction in target.instructions:
        is_wanted = is_warp_wide(instruction) == (name == TENSOR_CORES)
        if not is_wanted or dtypes != (instruction.lhs, instruction.rhs, np.int32):
            continue
        if blocking := choose_blocking(contraction, instruction, target):
            rows, columns, splits = blocking
            return {
                IMPLEMENTATION: StringAttr(name),
                INSTRUCTION: StringAttr(instruction.name),
                TILE: integers((rows, columns)),
                **({SPLITS: IntegerAttr(splits, i64)} if splits > 1 else {}),
            }
    return None


def _sums_along_last_loop(contraction: Contraction) -> bool:
    nest = contraction.nest
    last = len(nest.shape) + len(nest.reduction) - 1
    is_axis_of_rhs = last in map(position, nest.inputs[1].indices)
    return is_axis_of_rhs and contraction.depth is not None and contraction.depth[0] == last
