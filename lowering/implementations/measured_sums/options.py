"""Where measured sums apply, and what they cost on the inputs that real layers have."""

from collections.abc import Iterator
from functools import lru_cache

from qnnc.artifact.sizes import is_fixed
from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.dot_product.tiles import Problem, repeats
from qnnc.lowering.implementations.measured_sums.bounds import PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.tiling import MOST_DEPTH, block_width
from qnnc.lowering.implementations.narrow_sums.options import product_of_bytes
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.nest import Nest

NAME = "measured-sums"

_TILES = Tile(4, 16), Tile(5, 16)
"""With more rows, more runs end early, and LLVM spills."""
_SUMMING, _STARTING, _MEASURING = 12.5, 3, 10
"""A row's cycles: for a piece of a panel, with its share of a run's end; a panel; a piece."""


def measured_options(nest: Nest, target: Target) -> Iterator[Option]:
    if (match := product_of_bytes(nest, target)) and is_fixed(*nest.reduction):
        contraction, instruction = match
        problem = Problem.of(contraction)
        if is_fixed(problem.columns) and not problem.is_mostly_one_row:
            yield from _options(problem, instruction, target)


@lru_cache(maxsize=1024)
def _options(problem: Problem, instruction: DotProduct, target: Target) -> list[Option]:
    pieces, options = -(-problem.depth // PIECE) * problem.taps, list[Option]()
    if pieces * PIECE > MOST_DEPTH:
        return options
    # The zeros that fill a piece up lie far from most centres, so its words are split.
    summed = pieces + problem.taps * bool(problem.depth % PIECE)
    for tile in _TILES:
        rows = repeats(problem.rows, tile.rows) * tile.rows
        panels = -(-problem.columns // tile.columns)
        blocks = -(-problem.columns // block_width(problem.rows, problem.columns, tile))
        cycles = panels * (summed * _SUMMING + _STARTING) + blocks * (pieces + 2) * _MEASURING
        options.append(Option(rows * cycles, Choice(NAME, instruction.name, tile, STEPS)))
    return options
