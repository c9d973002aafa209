"""The dot-product implementation.

    for each tile of rows in the block:
        for each panel of columns in the block:
            for each step along the reduction:      # the sums stay in registers
                load the panel's weights; for each row, broadcast its inputs and multiply
            store the sums to a scratch strip on the stack
        run the epilogue over the strip

The strip stays in L1. It keeps the epilogue a small loop that writes whole cache lines, and keeps
the epilogue's constants out of the registers that the sums need.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import Tile, instruction_of
from qnnc.lowering.linalg.packing import PACKED
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Stream
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span, fold_runs, merge_loops

_CACHED_WEIGHT_BYTES = 256 * 1024  # half of a small L2
_MAX_BLOCK_COLUMNS = 256
_MIN_BLOCK_COLUMNS = 64  # a cache line of bytes, so that threads do not write to the same one
_MIN_PRODUCTS_PER_TASK = 250_000  # a few microseconds
_TASKS = 128


def schedule_dot_product(layer: Layer, target: Target) -> Schedule:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    contraction, tile = Contraction.match(nest), Tile.of(nest)
    if contraction is None or tile is None or PACKED not in nest.attributes:
        raise PassFailedException("a dot product's operands must be packed; run pack-operands")
    plane = Plane(layer.shape, contraction.batch + contraction.rows, (contraction.column,))
    grid = _choose_grid(contraction, tile, plane)
    lhs, rhs = layer.reduction.streams
    emitter = _DotProduct(
        layer, contraction, instruction_of(nest, target), tile, plane, grid, lhs, rhs
    )
    return Schedule(grid, emitter.emit_block)


def _choose_grid(contraction: Contraction, tile: Tile, plane: Plane) -> Grid:
    rows, columns = contraction.row_count, estimate(contraction.column_count, _MAX_BLOCK_COLUMNS)
    depth = estimate(prod(contraction.nest.reduction))
    cached_columns = _CACHED_WEIGHT_BYTES // (depth * contraction.rhs_dtype.itemsize)
    is_cached = columns <= cached_columns
    block_columns = min(columns, _MAX_BLOCK_COLUMNS) if is_cached else _MIN_BLOCK_COLUMNS
    block_columns = -(-block_columns // tile.columns) * tile.columns

    # A larger symbolic size makes more tasks, not larger ones.
    products = estimate(plane.row_count, 1) * columns * depth
    products_per_task = max(_MIN_PRODUCTS_PER_TASK, products // _TASKS)
    block_rows = max(1, products_per_task // (tile.rows * block_columns * depth)) * tile.rows
    sheets = prod(plane.shape[dim] for dim in contraction.batch)
    # Weights that outgrow the cache are read once: tasks go down a block of them, then move on.
    return Grid(sheets, rows, contraction.column_count, block_rows, block_columns, is_cached)


@dataclass(frozen=True)
class _DotProduct:
    layer: Layer
    contraction: Contraction
    instruction: DotProduct
    tile: Tile
    plane: Plane
    grid: Grid
    lhs: Stream
    rhs: Stream

    def emit_block(self, code: Code, rows: Span, columns: Span) -> None:
        tile, plane, width = self.tile, self.plane, self.grid.block_columns
        sum_type = self.contraction.nest.element_type
        strip = code.at_entry(memref.AllocaOp.get(sum_type, 64, [tile.rows * width]))
        rhs_start = plane.row_offset(self.rhs, rows.start)

        def emit_strip(first: Index, height: int) -> None:
            tile_rows = [first + row for row in range(height)]
            if self.grid.rows % tile.rows:
                # A tile that overhangs the last row repeats it, and the epilogue drops the repeats.
                last = rows.stop - 1
                tile_rows = [code.minimum(row, last) for row in tile_rows]
            lhs_starts = [plane.row_offset(self.lhs, row) for row in tile_rows]

            with code.loop(*columns, tile.columns) as column:
                group = plane.column_offset(self.lhs, first, column)
                panel = rhs_start + plane.column_offset(self.rhs, first, column)
                sums = self._sum_tile(code, [panel, *(start + group for start in lhs_starts)])
                corner = column - columns.start
                for index, vector in enumerate(sums):
                    row, lane = divmod(index * self.instruction.lanes, tile.columns)
                    vectors.store(code, vector, strip, corner + (row * width + lane), 1)

        with code.loop(*rows, tile.rows) as first:
            stop = first + tile.rows
            if self.grid.rows % tile.rows:
                stop = code.minimum(stop, rows.stop)
            # With few rows the repeats would cost much, so a short last tile has half the height.
            half = -(-tile.rows // 2)
            if is_fixed(self.grid.rows % tile.rows) or tile.rows == 1:
                emit_strip(first, tile.rows)
            else:
                with code.when_less(half, stop - first):
                    emit_strip(first, tile.rows)
                with code.when_less(stop - first, half + 1):
                    emit_strip(first, half)

            def results(row: Index, column: Index, lanes: int) -> SSAValue:
                offset = (row - first) * width + (column - columns.start)
                return vectors.load(code, strip, offset, 1, lanes)

            emit_epilogue(
                code, self.layer, plane, Span(first, stop), columns, tile.columns, results
            )

    def _sum_tile(self, code: Code, offsets: Sequence[Index]) -> Sequence[SSAValue]:
        """The tile's sums, row by row. `offsets` are those of the panel and of each row."""
        nest, lanes = self.contraction.nest, self.instruction.lanes
        extents, height = nest.shape + nest.reduction, len(offsets) - 1
        count, streams = height * self.tile.columns // lanes, [self.rhs, *[self.lhs] * height]
        *outer, depth, _ = range(len(nest.shape), len(extents))
        initial = [vectors.splat(code, nest.initial, lanes)] * count
        multiply = partial(self._multiply, code)
        if dtype_of(nest.element_type) != np.int64:
            runs = merge_loops(extents, [*outer, depth], streams)
            return fold_runs(code, runs, offsets, initial, multiply)

        def add_one_run(offsets: Sequence[Index], sums: Sequence[SSAValue]) -> list[SSAValue]:
            zeros = [vectors.splat(code, IntegerAttr(0, i32), lanes)] * count
            parts = fold_runs(
                code, merge_loops(extents, [depth], streams), offsets, zeros, multiply
            )
            wide = (code.emit(kernel.CastOp("sext", part, i64)) for part in parts)
            return [code.emit(arith.AddiOp(*pair)) for pair in zip(sums, wide, strict=True)]

        return fold_runs(code, merge_loops(extents, outer, streams), offsets, initial, add_one_run)

    def _multiply(
        self, code: Code, offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        instruction = self.instruction
        panel, *rows = offsets
        size = instruction.lanes * instruction.depth
        # Weights stay narrow in memory, which halves what the kernel has to stream.
        dtypes = self.contraction.rhs_dtype, instruction.rhs
        weights = [
            vectors.widen(
                code, vectors.load(code, self.rhs.buffer, panel + start, 1, size), *dtypes
            )
            for start in range(0, self.tile.columns * instruction.depth, size)
        ]
        totals, updated = iter(sums), list[SSAValue]()
        for row in rows:
            inputs = vectors.load(code, self.lhs.buffer, row, 1, instruction.depth)
            for vector in weights:
                updated.append(
                    code.emit(kernel.DotOp(instruction.name, next(totals), inputs, vector))
                )
        return updated
