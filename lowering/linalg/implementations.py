"""The ways to compute a nest, and the pass that chooses among them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import DType, dtype_of, integers
from qnnc.lowering.linalg.contraction import Contraction, Depthwise
from qnnc.lowering.linalg.tiles import TILE, instructions_for, ranked_tiles
from qnnc.lowering.linalg.tiles import Tile as Tile
from qnnc.lowering.nest import Nest, generics
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.transforms.ranges import INT32_MAX

IMPLEMENTATION = "implementation"
INSTRUCTION = "instruction"
DOT_PRODUCT = "dot-product"
DEPTHWISE = "depthwise"
LOOPS = "loops"
ROWS = "rows"
"""This one is not chosen. The lowering asks for it, because it fixes the order of a float sum."""
ROW_LANES = 16

_MAX_UNROLLED_TAPS = 49


@dataclass(frozen=True)
class Implementation:
    name: str
    priority: int
    configure: Callable[[Nest, Target], dict[str, Attribute] | None]
    """The attributes that it wants on a nest, or None if it does not apply."""


def _largest(dtype: DType) -> int:
    return max(-np.iinfo(dtype).min, np.iinfo(dtype).max)


def is_depthwise(nest: Nest) -> bool:
    return nest.attributes.get(IMPLEMENTATION) == StringAttr(DEPTHWISE)


def instruction_of(nest: Nest, target: Target) -> DotProduct:
    name = nest.attributes.get(INSTRUCTION)
    return target.find_instruction(name.data if isinstance(name, StringAttr) else str(name))


def _configure_dot_product(nest: Nest, target: Target) -> dict[str, Attribute] | None:
    contraction = Contraction.match(nest)
    if contraction is None or contraction.depth is None:
        return None
    lhs, rhs = contraction.lhs_dtype, contraction.rhs_dtype
    # 64-bit sums gather one run along the depth at a time, and each run must fit 32 bits.
    run = (nest.shape + nest.reduction)[contraction.depth[0]]
    is_wide = dtype_of(nest.element_type) == np.int64
    if is_wide and (not is_fixed(run) or run * _largest(lhs) * _largest(rhs) > INT32_MAX):
        return None
    for instruction, tile in ranked_tiles(contraction, target):
        return {INSTRUCTION: StringAttr(instruction.name), TILE: integers(tile)}
    return None


def _configure_depthwise(nest: Nest, target: Target) -> dict[str, Attribute] | None:
    depthwise = Depthwise.match(nest)
    if depthwise is None or dtype_of(nest.element_type) == np.int64:
        return None
    if not is_fixed(*nest.reduction) or prod(nest.reduction) > _MAX_UNROLLED_TAPS:
        return None
    for instruction in instructions_for(depthwise.lhs_dtype, depthwise.rhs_dtype, target):
        if instruction.rows == 1 and not nest.shape[depthwise.channel] % instruction.lanes:
            return {INSTRUCTION: StringAttr(instruction.name)}
    return None


IMPLEMENTATIONS = (
    Implementation(DOT_PRODUCT, 10, _configure_dot_product),
    Implementation(DEPTHWISE, 5, _configure_depthwise),
    Implementation(LOOPS, 0, lambda nest, target: {}),
)


@dataclass(frozen=True)
class SelectImplementations(ModulePass):
    """Mark each reduction with the implementation of highest priority that applies to it.

    Plain loops apply to everything. `exclude` takes implementations out of the competition.
    """

    name = "select-implementations"

    target: str | None = None
    exclude: tuple[str, ...] = ()
    tuning: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        target = commit_to_target(program, self.target)
        optional = [each.name for each in IMPLEMENTATIONS if each.name != LOOPS]
        if not set(self.exclude) <= set(optional):
            raise PassFailedException(f"only {optional} can be excluded, not {list(self.exclude)}")
        ranked = sorted(IMPLEMENTATIONS, key=lambda each: -each.priority)
        candidates = [each for each in ranked if each.name not in self.exclude]

        for generic in generics(program.main.body.block):
            nest = Nest.of(generic)
            if not nest.is_reduction or IMPLEMENTATION in nest.attributes:
                continue
            for candidate in candidates:
                if (attributes := candidate.configure(nest, target)) is not None:
                    generic.attributes |= {IMPLEMENTATION: StringAttr(candidate.name), **attributes}
                    break
