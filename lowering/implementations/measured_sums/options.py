"""Where measured sums apply, and what they cost on the inputs that real layers have."""

from collections.abc import Iterator

import numpy as np

from qnnc.artifact.sizes import is_fixed
from qnnc.codegen.targets import Target
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.dot_product.tiles import Problem, repeats
from qnnc.lowering.implementations.measured_sums.bounds import PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.tasks import MOST_DEPTH, block_width
from qnnc.lowering.implementations.narrow_sums.options import ProductOfBytes
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.nest import Nest

NAME = "measured-sums"

_TILE = Tile(4, 16)
"""With more rows, more runs end early, and LLVM spills."""
_SUMMING, _STARTING, _MEASURING = 11, 3, 10
"""A row's cycles: for a piece of a panel, for a panel, and for a piece of a block."""
_PER_MEAN_SQUARE = 1 / 450
"""More for the first of those, since larger weights end more runs and split more words."""


def measured_options(nest: Nest, target: Target) -> Iterator[Option]:
    if (match := ProductOfBytes.match(nest, target)) is None:
        return
    problem = Problem.of(match.contraction)
    if not is_fixed(problem.columns, *nest.reduction) or problem.is_mostly_one_row:
        return
    if (pieces := -(-problem.depth // PIECE) * problem.taps) * PIECE > MOST_DEPTH:
        return
    summing = _SUMMING + _PER_MEAN_SQUARE * float(np.square(match.sample, dtype=np.float32).mean())
    panels = -(-problem.columns // _TILE.columns)
    blocks = -(-problem.columns // block_width(problem.rows, problem.columns, _TILE))
    cycles = panels * (pieces * summing + _STARTING) + blocks * (pieces + 2) * _MEASURING
    rows = repeats(problem.rows, _TILE.rows) * _TILE.rows
    yield Option(rows * cycles, Choice(NAME, match.instruction.name, _TILE, STEPS))
