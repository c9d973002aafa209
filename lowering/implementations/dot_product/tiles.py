"""Choosing an instruction, and the block of results that a dot product keeps in registers."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, product
from math import prod
from typing import NamedTuple

import numpy as np

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.instructions import DotProduct, Takes
from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import DType, constant_value
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.nest import Nest

NAME = "dot-product"

_MAX_ROWS = 8  # each row's address takes a general register
_MAX_VECTORS = 4
_LATENCY = 4
_FEW_WEIGHTS = 64 * 1024
FEW = 8
MOST_HELD = 4
"""Narrow sums keep the weights of so many joined steps in registers, beside 32-bit sums. With more,
the registers hold 16-bit sums, and the 32-bit ones are in memory.
"""


class Problem(NamedTuple):
    """A contraction as a matrix product, whose sum is `taps` runs of `depth` products."""

    rows: int
    columns: int
    depth: int
    taps: int
    lhs: DType
    rhs: DType
    group_width: int = 0

    @staticmethod
    def of(contraction: Contraction) -> "Problem":
        assert contraction.depth is not None
        nest, dtypes = contraction.nest, (contraction.lhs_dtype, contraction.rhs_dtype)
        depth = nest.extents[contraction.depth[0]]
        sizes = estimate(depth), estimate(prod(nest.reduction) // depth)
        rows, columns = contraction.row_count, contraction.column_count
        return Problem(rows, columns, *sizes, *dtypes, contraction.group_width)

    @property
    def is_mostly_one_row(self) -> bool:
        """As a recurrent layer's step is, whose batch is symbolic."""
        return not is_fixed(self.rows) and estimate(self.rows) == 1


def product_options(nest: Nest, target: Target) -> list[Option]:
    contraction = Contraction.match(nest)
    if contraction is None or contraction.depth is None or not contraction.runs_fit:
        return []
    problem = Problem.of(contraction)
    # An instruction on wider types is there only for what those on narrower ones cannot do.
    for _, alike in groupby(instructions_for(problem.lhs, problem.rhs, target), lambda i: i.lhs):
        stored = ((problem._replace(rhs=stored_rhs(contraction, each)), each) for each in alike)
        if options := [option for pair in stored for option in _options(*pair, target)]:
            return options
    return []


@lru_cache(maxsize=1024)  # equal layers are costed once
def _options(problem: Problem, instruction: DotProduct, target: Target) -> list[Option]:
    tiles = fitting_tiles(problem, instruction, target)
    return [Option(cycles, Choice(NAME, instruction.name, tile)) for cycles, tile in tiles]


def instructions_for(lhs: DType, rhs: DType, target: Target) -> Iterator[DotProduct]:
    """Those that are exact for any operands of these types, the preferred first."""
    for instruction in target.instructions:
        holds_operands = np.can_cast(lhs, instruction.lhs) and np.can_cast(rhs, instruction.rhs)
        if (
            holds_operands
            and instruction.is_float == (lhs.kind == "f")
            and not instruction.saturates
        ):
            yield instruction


def stored_rhs(contraction: Contraction, instruction: DotProduct) -> DType:
    """Few weights are widened once, for the instruction. Many stay narrow, to halve the traffic."""
    weights, wide = constant_value(contraction.nest.inputs[1].value), np.dtype(instruction.rhs)
    are_few = weights is not None and weights.size <= _FEW_WEIGHTS
    return (
        wide
        if are_few and wide.itemsize > contraction.rhs_dtype.itemsize
        else contraction.rhs_dtype
    )


def fitting_tiles(
    problem: Problem, instruction: DotProduct, target: Target, joined: int = 1
) -> Iterator[tuple[float, Tile]]:
    """Each that fits the registers, with its cycles."""
    heights = range(1, _MAX_ROWS // instruction.rows + 1)
    widths = range(instruction.rows, _MAX_VECTORS * instruction.rows + 1, instruction.rows)
    for height, width in product(heights, widths):
        tile = Tile(height * instruction.rows, width * instruction.lanes)
        # Beside the sums: the weights, and either every row's inputs or one row's at a time.
        held = 1 if joined > MOST_HELD else joined
        operands = (width + 1) * held if instruction.steps == 1 else tile.rows + _MAX_VECTORS
        products = _LATENCY if instruction.takes is Takes.PRODUCTS else not instruction.accumulates
        registers = (
            height * width
            + operands
            + products  # not yet added: an in-order core needs several, to hide their latency
            + instruction.saturates * min(joined, 2) * (joined <= MOST_HELD)
        )
        if registers <= target.vector_registers and problem.group_width % tile.columns == 0:
            yield _cycles(problem, instruction, tile, joined, target), tile


def _cycles(
    problem: Problem, instruction: DotProduct, tile: Tile, joined: int, target: Target
) -> float:
    """On a core that does two loads in each cycle."""
    height, width = tile.rows // instruction.rows, tile.columns // instruction.lanes
    if problem.is_mostly_one_row:
        alone, some = (problem._replace(rows=rows) for rows in (1, FEW))
        low = tile._replace(rows=instruction.rows)
        cycles = _cycles(alone, instruction, low, joined, target)
        return (cycles + _cycles(some, instruction, tile, joined, target) / FEW) / 2
    multiplies = height * width * instruction.cycles * (1 + instruction.saturates / joined)
    widenings = width if problem.rhs != instruction.rhs else 0
    # Rows that one instruction takes together must first be interleaved.
    loads = tile.rows / instruction.steps * instruction.rows + width
    latency = _LATENCY if instruction.accumulates else 1
    # Past six rows, the addresses no longer fit x86's general registers.
    loads += 4 * max(0, tile.rows - 6) * (target.vector_registers <= 16)
    if instruction.saturates:  # which keeps the adders busy too, so that no load is free
        loads += 3 * height * width / joined * (joined > MOST_HELD)
        step = 0.72 * (multiplies + loads / 2 + width / 4)  # the weights come from L2
    else:
        step = max(multiplies + widenings / 4, loads / 2, latency) + 0.5 + loads / 16

    steps = -(-problem.depth // (instruction.depth * joined)) * joined * problem.taps
    down = repeats(problem.rows, tile.rows)
    return down * repeats(problem.columns, tile.columns, 2 * FEW) * steps * step


def repeats(size: int, tile: int, few: int = FEW) -> float:
    """How many tiles cover a size. A symbolic size should fill its tiles when it is small, too."""
    small = size if is_fixed(size) else max(estimate(size, 1), few)
    return -(-small // tile) * estimate(size) / small
