"""Choosing an instruction, and the block of results that a dot product keeps in registers."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import DType
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.nest import Nest

TILE = "tile"

_MAX_ROWS = 8  # each row's address takes a general register
_MAX_VECTORS = 4
_LATENCY = 4


class Tile(NamedTuple):
    rows: int
    columns: int

    @staticmethod
    def of(nest: Nest) -> "Tile | None":
        tile = nest.attributes.get(TILE)
        return Tile(*map(int, tile.get_values())) if isinstance(tile, DenseArrayBase) else None


def instructions_for(lhs: DType, rhs: DType, target: Target) -> Iterator[DotProduct]:
    """Those that can hold the operands, the preferred first."""
    for instruction in target.instructions:
        holds_operands = np.can_cast(lhs, instruction.lhs) and np.can_cast(rhs, instruction.rhs)
        if holds_operands and instruction.is_float == (lhs.kind == "f"):
            yield instruction


def ranked_tiles(contraction: Contraction, target: Target) -> list[tuple[DotProduct, Tile]]:
    """Each instruction with each tile that fits the registers, the quickest first.

    An instruction competes only with those on the same types: others are there as a fallback.
    """
    choices = [
        (instruction, tile)
        for instruction in instructions_for(contraction.lhs_dtype, contraction.rhs_dtype, target)
        for tile in _tiles(instruction, target)
        if contraction.group_width % tile.columns == 0
    ]
    best = [each for each in choices if each[0].lhs == choices[0][0].lhs]
    return sorted(best, key=lambda choice: _cycles(contraction, *choice))


def _tiles(instruction: DotProduct, target: Target) -> Iterator[Tile]:
    heights = range(1, _MAX_ROWS // instruction.rows + 1)
    widths = range(instruction.rows, _MAX_VECTORS * instruction.rows + 1, instruction.rows)
    for height, width in product(heights, widths):
        rows = height * instruction.rows
        # Beside the sums: the weights, and either every row's inputs or one row's at a time.
        operands = width + 1 if instruction.steps == 1 else rows + _MAX_VECTORS
        if height * width + operands + (not instruction.accumulates) <= target.vector_registers:
            yield Tile(rows, width * instruction.lanes)


def _cycles(contraction: Contraction, instruction: DotProduct, tile: Tile) -> float:
    """On a core that does two loads, and two multiplies with their adds, in each cycle."""
    height, width = tile.rows // instruction.rows, tile.columns // instruction.lanes
    widenings = width if contraction.rhs_dtype != instruction.rhs else 0
    # Rows that one instruction takes together must first be interleaved.
    loads = tile.rows / instruction.steps * instruction.rows + width
    latency = _LATENCY if instruction.accumulates else 1
    step = max(height * width / 2 + widenings / 4, loads / 2, latency) + 0.5 + loads / 16

    assert contraction.depth is not None
    nest, rows = contraction.nest, contraction.row_count
    depth = estimate((nest.shape + nest.reduction)[contraction.depth[0]])
    steps = -(-depth // instruction.depth) * estimate(prod(nest.reduction)) / depth
    down = -(-rows // tile.rows) if is_fixed(rows) else estimate(rows) / tile.rows
    return down * -(-estimate(contraction.column_count) // tile.columns) * steps * step
