"""The ways to compute a nest, and the pass that chooses among them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, StringAttr
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import DType, dtype_of, integers
from qnnc.lowering.linalg.contraction import Contraction, Depthwise
from qnnc.lowering.nest import Nest, generics
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.transforms.ranges import INT32_MAX

IMPLEMENTATION = "implementation"
INSTRUCTION = "instruction"
TILE = "tile"
DOT_PRODUCT = "dot-product"
DEPTHWISE = "depthwise"
LOOPS = "loops"
ROWS = "rows"
"""This one is not chosen. The lowering asks for it, because it fixes the order of a float sum."""
ROW_LANES = 16

_MAX_TILE_ROWS = 8  # each row's address takes a general register
_MAX_TILE_VECTORS = 4
_MAX_UNROLLED_TAPS = 49


class Tile(NamedTuple):
    """The block of results whose sums stay in registers."""

    rows: int
    columns: int

    @staticmethod
    def of(nest: Nest) -> "Tile | None":
        tile = nest.attributes.get(TILE)
        return Tile(*map(int, tile.get_values())) if isinstance(tile, DenseArrayBase) else None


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
    if (instruction := _choose_instruction(lhs, rhs, target)) is None:
        return None
    tile = _choose_tile(contraction, instruction.lanes, target)
    return tile and {INSTRUCTION: StringAttr(instruction.name), TILE: integers(tile)}


def _configure_depthwise(nest: Nest, target: Target) -> dict[str, Attribute] | None:
    depthwise = Depthwise.match(nest)
    if depthwise is None or dtype_of(nest.element_type) == np.int64:
        return None
    instruction = _choose_instruction(depthwise.lhs_dtype, depthwise.rhs_dtype, target)
    if instruction is None or nest.shape[depthwise.channel] % instruction.lanes:
        return None
    is_small = is_fixed(*nest.reduction) and prod(nest.reduction) <= _MAX_UNROLLED_TAPS
    return {INSTRUCTION: StringAttr(instruction.name)} if is_small else None


def _choose_instruction(lhs: DType, rhs: DType, target: Target) -> DotProduct | None:
    for instruction in target.instructions:
        holds_operands = np.can_cast(lhs, instruction.lhs) and np.can_cast(rhs, instruction.rhs)
        if holds_operands and instruction.is_float == (lhs.kind == "f"):
            return instruction
    return None


def _choose_tile(contraction: Contraction, lanes: int, target: Target) -> Tile | None:
    """The tile that fits the registers, and covers the result in the fewest cycles."""
    # Beside the sums: a vector of weights for each column, one broadcast, and one product.
    tiles = [
        Tile(rows, vectors * lanes)
        for rows, vectors in product(range(1, _MAX_TILE_ROWS + 1), range(1, _MAX_TILE_VECTORS + 1))
        if (rows + 1) * vectors + 2 <= target.vector_registers
        and contraction.group_width % (vectors * lanes) == 0
    ]

    def cycles(tile: Tile) -> float:
        vectors = tile.columns // lanes
        arithmetic, loads = (2 * tile.rows + 1) * vectors, tile.rows + vectors
        step = max(arithmetic / 4, loads / 2) + 0.5
        return (
            _tiles_along(contraction.row_count, tile.rows)
            * step
            * -(-estimate(contraction.column_count) // tile.columns)
        )

    return min(tiles, key=cycles, default=None)


def _tiles_along(size: int, tile: int) -> float:
    return -(-size // tile) if is_fixed(size) else estimate(size) / tile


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
