"""A dot product's tasks, and the loops of one.

    for each tile of rows in the block:
        for each panel of columns in the block:
            for each step along the reduction:      # the sums stay in registers
                load the panel's weights; for each row, broadcast its inputs and multiply
            store the sums to a scratch strip on the stack
        run the epilogue over the strip

The strip stays in L1. It keeps the epilogue a small loop that writes whole cache lines, and keeps
the epilogue's constants out of the registers that the sums need.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from math import prod

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.size_values import extents_of
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer
from qnnc.lowering.kernels.plane import Plane, Run, merge_loops

_MIN_BAND_ROWS = 256
_MAX_BLOCK_COLUMNS = 256
_MIN_BLOCK_COLUMNS = 64  # a cache line of bytes, so that threads do not write to the same one
_MIN_PRODUCTS_PER_TASK = 250_000  # a few microseconds
FEW_TASKS = 16
_TASKS = 128
LINE_BYTES = 64
FEW_WEIGHT_BYTES = 32 * 1024
MANY_ROWS = 1000
"""Fetching the weights ahead pays only for more bytes than those, and fewer rows than these."""


def packed_tile(nest: Nest, target: Target) -> Tile:
    """The tile, once it is known to be that of the instruction and of the packed weights."""
    choice = Choice.of(nest)
    if choice.tile is None or not choice.packed:
        raise PassFailedException(
            f"{choice.implementation} needs packed operands; run pack-operands"
        )
    instruction, tile = choice.instruction_on(target), choice.tile
    if extents_of(nest.inputs[1].value)[-2:] != (tile.columns, instruction.depth):
        raise PassFailedException(
            f"the weights are not packed for {instruction.name} and a tile of {list(tile)}"
        )
    return tile


def cached_bytes(target: Target) -> int:
    """Of an operand that is read again and again. The other half of the cache is for the rest."""
    return target.cache_bytes // 2


def divide_product(layer: Layer, target: Target, chunk: int | None = None) -> Grid:
    """With `chunk`, each block transposes its lhs, so many rows at a time."""
    assert layer.reduction is not None
    nest = layer.reduction.nest
    contraction, tile = Contraction.of(nest), packed_tile(nest, target)
    instruction = (choice := Choice.of(nest)).instruction_on(target)
    if instruction.saturates != (choice.outliers is not None):
        raise PassFailedException(f"{choice.implementation} is not exact with {instruction.name}")
    if contraction.lhs_dtype != instruction.lhs or not np.can_cast(
        contraction.rhs_dtype, instruction.rhs
    ):
        raise PassFailedException(f"{instruction.name} does not take this product's operands")

    rows, columns = contraction.row_count, estimate(contraction.column_count, _MAX_BLOCK_COLUMNS)
    is_cached = _has_cached_weights(contraction, target)
    width = min(columns, _MAX_BLOCK_COLUMNS) if is_cached else _MIN_BLOCK_COLUMNS
    if chunk and not is_cached:
        # Each block transposes the lhs anew, so it is wider wherever that leaves enough tasks.
        is_plenty = estimate(rows, 1) * columns >= FEW_TASKS * chunk * 2 * width
        width = min(columns, 2 * width if is_plenty or not is_fixed(rows) else width)
    return divide_rows(contraction, target, width + -width % tile.columns, chunk or tile.rows)


def divide_rows(contraction: Contraction, target: Target, width: int, step: int) -> Grid:
    """Into blocks of that width, and of a multiple of `step` rows."""
    nest, columns = contraction.nest, estimate(contraction.column_count, _MAX_BLOCK_COLUMNS)
    plane = Plane(nest.shape, contraction.batch + contraction.rows, (contraction.column,))
    depth = estimate(prod(nest.reduction))
    # A larger symbolic size makes more tasks, not larger ones.
    products = estimate(plane.row_count, 1) * columns * depth
    products_per_task = max(_MIN_PRODUCTS_PER_TASK, products // _TASKS)
    height = max(1, products_per_task // (step * width * depth)) * step
    # Weights that outgrow the cache are read once for each band of rows, which stays in the cache.
    band = -(-max(_MIN_BAND_ROWS, cached_bytes(target) // depth) // height)
    band = 1 if _has_cached_weights(contraction, target) else band
    blocking = Blocking(plane, height, width, epilogue_lanes(width, target))
    return Grid(blocking, len(contraction.batch), band)


def _has_cached_weights(contraction: Contraction, target: Target) -> bool:
    columns = estimate(contraction.column_count, _MAX_BLOCK_COLUMNS)
    weights = columns * estimate(prod(contraction.nest.reduction))
    return weights * contraction.rhs_dtype.itemsize <= cached_bytes(target)


def epilogue_lanes(width: int, target: Target) -> int:
    """At most four registers of floats, so that the epilogue's constants stay in the others."""
    each = target.vector_bytes // 4
    widths = [*range(1, each), *range(each, 4 * each + 1, each)]
    return max(lanes for lanes in widths if width % lanes == 0)


def emit_contract(
    code: Code,
    choice: Choice,
    runs: Sequence[Run],
    lhs: tuple[SSAValue, Sequence[Index]],
    rhs: tuple[SSAValue, Index],
    sums: tuple[SSAValue, Index, int],
    **flags: bool,
) -> None:
    """Each operand is a buffer and its offsets. Each run has the rhs's stride, then the lhs's."""
    assert choice.tile is not None and choice.instruction is not None
    extents, rhs_strides, lhs_strides = (
        [*map(code.value, each)] for each in zip(*((n, *by) for n, by in runs), strict=True)
    )
    counts = {"columns": choice.tile.columns, "stride": sums[2], "joined": choice.joined}
    places = [lhs[0], [*map(code.value, lhs[1])], rhs[0], code.value(rhs[1])]
    code.emit(
        kernel.ContractOp(
            operands=[*places, sums[0], code.value(sums[1]), extents, lhs_strides, rhs_strides, []],
            properties={
                "instruction": StringAttr(choice.instruction),
                **{key: IntegerAttr(count, i64) for key, count in counts.items() if count},
                **{key: UnitAttr() for key, is_set in flags.items() if is_set},
            },
        )
    )


class Strips:
    """Takes a block's rows a tile at a time."""

    def __init__(self, code: Code, block: LayerBlock) -> None:
        self.code, self.block, nest = code, block, block.reduction.nest
        self.choice, self.contraction = Choice.of(nest), Contraction.of(nest)
        self.tile = packed_tile(nest, code.target)
        self.lhs, self.rhs = block.reduction.streams

        *outer, depth, _ = range(len(nest.shape), len(nest.extents))
        # 64-bit sums gather runs of the last loop, which must not grow by merging.
        is_wide = dtype_of(nest.element_type) == np.int64
        groups = (outer, [depth]) if is_wide else ([], [*outer, depth])
        first, last = (merge_loops(nest.extents, each, [self.rhs, self.lhs]) for each in groups)
        self.runs = [*first, *(last or [Run(1, (0, 0))])]

    def emit(
        self,
        rows: Span,
        so_far: SSAValue | None = None,
        complete: Callable[[Sequence[Index], SSAValue], None] | None = None,
    ) -> None:
        """`so_far` has sums for all those rows, to add to. `complete` adds to each strip, given
        where its rows start in the lhs.
        """
        code, block, tile = self.code, self.block, self.tile
        plane, columns, width = block.plane, block.columns, block.blocking.width
        element = block.reduction.nest.element_type
        strip = so_far or vectors.scratch(code, element, tile.rows * width)
        overhang = self.contraction.row_count % tile.rows or block.blocking.height % tile.rows
        rhs_start = plane.row_offset(self.rhs, rows.start)
        flags = {"unsigned": self.contraction.rhs_dtype.kind == "u", "accumulate": bool(so_far)}

        def emit_strip(first: Index, start: Index, height: int) -> None:
            tile_rows = [first + row for row in range(height)]
            if overhang:
                # A tile that overhangs the last row repeats it, and the epilogue drops the repeats.
                tile_rows = [code.minimum(row, rows.stop - 1) for row in tile_rows]
            lhs_starts = [plane.row_offset(self.lhs, row) for row in tile_rows]
            with code.loop(*columns, tile.columns) as column:
                group = plane.column_offset(self.lhs, first, column)
                lhs = self.lhs.buffer, [each + group for each in lhs_starts]
                rhs = self.rhs.buffer, rhs_start + plane.column_offset(self.rhs, first, column)
                sums = strip, start + (column - columns.start), width
                emit_contract(code, self.choice, self.runs, lhs, rhs, sums, **flags)
            if complete:
                complete(lhs_starts, strip)

        with code.loop(*rows, tile.rows) as first:
            stop, start = first + tile.rows, (first - rows.start) * width if so_far else 0
            if overhang:
                stop = code.minimum(stop, rows.stop)
            heights = [tile.rows] if is_fixed(overhang) else self._heights()
            for lower, height in pairwise([0, *heights]):
                with ExitStack() as conditions:
                    if lower:
                        conditions.enter_context(code.when_less(lower, stop - first))
                    if height < tile.rows:
                        conditions.enter_context(code.when_less(stop - first, height + 1))
                    emit_strip(first, start, height)
            blocking = Blocking(plane, tile.rows, width, block.blocking.lanes)
            block.emit_epilogue(code, strip, start, blocking, Span(first, stop), columns)

    def _heights(self) -> list[int]:
        """With few rows the repeats would cost much, so a short last tile is lower."""
        rows, least = self.tile.rows, self.choice.instruction_on(self.code.target).rows
        usual = [1] if estimate(self.contraction.row_count) == 1 else []
        return sorted({each + -each % least for each in (*usual, rows // 2, rows)} - {0})
