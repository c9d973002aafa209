"""Dividing a layer of measured sums among tasks."""

from math import prod

from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.codegen.targets import Target
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.tiling import (
    FEW_TASKS,
    LINE_BYTES,
    divide_rows,
    packed_tile,
)
from qnnc.lowering.implementations.measured_sums.bounds import STEPS
from qnnc.lowering.implementations.record import ChainRows
from qnnc.lowering.kernels.blocks import Grid
from qnnc.lowering.kernels.layers import Layer

MOST_DEPTH = 16_384
"""The deviations of a few rows are on the stack."""
_FEW_ROWS = 12  # take each panel in turn, so that the weights need not fit the second cache
_NARROWEST, _WIDEST = 192, 512


def rows_at_once(tile: Tile) -> int:
    return _FEW_ROWS - _FEW_ROWS % tile.rows


def block_width(rows: int, columns: int, tile: Tile) -> int:
    """Each block measures its rows anew, so it is as wide as leaves enough tasks."""
    down = -(-estimate(rows, 1) // rows_at_once(tile))
    across = max(-(-columns // _WIDEST), min(-(-FEW_TASKS // down), columns // _NARROWEST))
    width = -(-columns // across)
    width += -width % LINE_BYTES if across > 1 else 0
    return width + -width % tile.columns


def divide_measured(layer: Layer, target: Target, _: ChainRows) -> Grid:
    if layer.reduction is None or layer.reduction.completion is None:
        raise PassFailedException("measured sums need their limits; run split-outliers first")
    nest = layer.reduction.nest
    contraction, tile = Contraction.of(nest), packed_tile(nest, target)
    is_shared = not contraction.batch and not contraction.group_width
    takes_bytes = Choice.of(nest).instruction_on(target).saturates and contraction.lhs_dtype == "u1"
    fits = tile.rows <= STEPS and not tile.columns % STEPS and prod(nest.reduction) <= MOST_DEPTH
    if not (is_shared and takes_bytes and fits):
        raise PassFailedException(f"{Choice.of(nest)} cannot compute this product")
    width = block_width(contraction.row_count, contraction.column_count, tile)
    return divide_rows(contraction, target, width, rows_at_once(tile))
