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

from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import instruction_of
from qnnc.lowering.linalg.narrow_sums import (
    BY_VECTOR,
    RUN_COLUMNS,
    joined_of,
    outliers_of,
    rows_at_once,
)
from qnnc.lowering.linalg.operands import PACKED
from qnnc.lowering.linalg.tiles import Tile
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Stream
from qnnc.lowering.to_loops.microkernel import Microkernel
from qnnc.lowering.to_loops.outliers import Outliers
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span, merge_loops

_CACHED_WEIGHT_BYTES = 256 * 1024  # half of a small L2
_MIN_BAND_ROWS = 256
_MAX_BLOCK_COLUMNS = 256
_MIN_BLOCK_COLUMNS = 64  # a cache line of bytes, so that threads do not write to the same one
_MIN_PRODUCTS_PER_TASK = 250_000  # a few microseconds
_LINE_BYTES = 64
_CACHED_ELEMENTS = 2**21
_FEW_TASKS = 16
_TASKS = 128


def schedule_dot_product(layer: Layer, target: Target) -> Schedule:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    contraction, tile = Contraction.match(nest), Tile.of(nest)
    if contraction is None or tile is None or PACKED not in nest.attributes:
        raise PassFailedException("a dot product's operands must be packed; run pack-operands")
    plane = Plane(layer.shape, contraction.batch + contraction.rows, (contraction.column,))
    lhs, rhs, *table = layer.reduction.streams
    inner = _microkernel(contraction, instruction_of(nest, target), tile, lhs, rhs)
    outliers = Outliers(inner, *(each.buffer for each in table)) if table else None
    chunk = rows_at_once(tile) if outliers_of(nest) == BY_VECTOR else None
    grid = _choose_grid(contraction, tile, plane, chunk)
    if layer.row_blocks:
        grid = replace(grid, block_rows=layer.row_blocks.height)
    emitter = _DotProduct(layer, inner, tile, plane, grid, lhs, rhs, outliers, chunk)
    return Schedule(grid, emitter.emit_block)


def _microkernel(
    contraction: Contraction, instruction: DotProduct, tile: Tile, lhs: Stream, rhs: Stream
) -> Microkernel:
    nest = contraction.nest
    extents = nest.shape + nest.reduction
    *outer, depth, _ = range(len(nest.shape), len(extents))
    runs, wide_runs = merge_loops(extents, [*outer, depth], [rhs, lhs]), None
    if dtype_of(nest.element_type) == np.int64:
        runs, wide_runs = (merge_loops(extents, each, [rhs, lhs]) for each in ([depth], outer))
    operands = lhs.buffer, rhs.buffer, contraction.rhs_dtype
    return Microkernel(instruction, tile.columns, *operands, runs, wide_runs, joined_of(nest))


def _choose_grid(contraction: Contraction, tile: Tile, plane: Plane, chunk: int | None) -> Grid:
    rows, columns = contraction.row_count, estimate(contraction.column_count, _MAX_BLOCK_COLUMNS)
    depth = estimate(prod(contraction.nest.reduction))
    cached_columns = _CACHED_WEIGHT_BYTES // (depth * contraction.rhs_dtype.itemsize)
    is_cached = columns <= cached_columns
    block_columns = min(columns, _MAX_BLOCK_COLUMNS) if is_cached else _MIN_BLOCK_COLUMNS
    if chunk and not is_cached:
        # Each block transposes the lhs anew, so it is wider wherever that leaves enough tasks.
        run = RUN_COLUMNS[BY_VECTOR]
        is_plenty = estimate(rows, 1) * columns >= _FEW_TASKS * chunk * 2 * run
        block_columns = min(columns, 2 * run if is_plenty or not is_fixed(rows) else run)
    block_columns = -(-block_columns // tile.columns) * tile.columns

    # A larger symbolic size makes more tasks, not larger ones.
    products = estimate(plane.row_count, 1) * columns * depth
    products_per_task = max(_MIN_PRODUCTS_PER_TASK, products // _TASKS)
    height = chunk or tile.rows
    block_rows = max(1, products_per_task // (height * block_columns * depth)) * height
    sheets = prod(plane.shape[dim] for dim in contraction.batch)
    # Weights that outgrow the cache are read once for each band of rows, which stays in the cache.
    band_rows = max(_MIN_BAND_ROWS, _CACHED_WEIGHT_BYTES // depth)
    band = 1 if is_cached else -(-band_rows // block_rows)
    return Grid(sheets, rows, contraction.column_count, block_rows, block_columns, band)


def epilogue_lanes(grid: Grid, target: Target) -> int:
    """At most four registers of floats, so that the epilogue's constants stay in the others."""
    each = target.vector_bytes // 4
    widths = [*range(1, each), *range(each, 4 * each + 1, each)]
    return max(lanes for lanes in widths if grid.block_columns % lanes == 0)


@dataclass(frozen=True)
class _DotProduct:
    layer: Layer
    kernel: Microkernel
    tile: Tile
    plane: Plane
    grid: Grid
    lhs: Stream
    rhs: Stream
    outliers: Outliers | None
    chunk: int | None
    """How many rows' outliers are summed together, if they are summed by vector."""

    def emit_block(self, code: Code, rows: Span, columns: Span) -> None:
        if self.outliers is None or self.chunk is None:
            self._emit_rows(code, rows, columns, None)
            return
        with code.loop(*rows, self.chunk) as first:
            chunk = Span(first, code.minimum(first + self.chunk, rows.stop))
            lhs_start = partial(self.plane.row_offset, self.lhs)
            width = self.grid.block_columns
            sums = self.outliers.sum_by_vector(code, lhs_start, chunk, columns, width)
            self._emit_rows(code, chunk, columns, sums)

    def _prefetch_lhs(self, code: Code, first: Index) -> None:
        """Fetch the tile of rows from `first` on, if they are runs in a large tensor.

        A tile reads its rows side by side, which hides from the CPU that they follow each other.
        """
        if self.layer.row_blocks or len(self.kernel.runs) != 1:
            return
        ((steps, (_, stride)),) = self.kernel.runs
        if estimate(self.plane.row_count * steps * stride) <= _CACHED_ELEMENTS:
            return
        with code.loop(first, first + self.tile.rows) as row:
            start, buffer = self.plane.row_offset(self.lhs, row), self.lhs.buffer
            with code.loop(0, steps * stride, _LINE_BYTES // dtype_of(buffer).itemsize) as place:
                code.emit(kernel.PrefetchOp(buffer, code.value(start + place)))

    def _prefetch_epilogue(self, code: Code, rows: Span, columns: Span, panel: Index) -> None:
        """While the panels are summed, they fetch in turn the rows that the epilogue will touch.

        The CPU does that by itself, unless the block has only a part of each row of a large tensor.
        """
        plane, layer, width = self.plane, self.layer, self.grid.block_columns
        is_large = estimate(prod(layer.shape)) > _CACHED_ELEMENTS
        if layer.row_blocks or not is_large or width >= estimate(plane.column_count):
            return
        streams = [
            each
            for each in (*layer.epilogue.streams, layer.output)
            if plane.column_stride(each) == 1 and any(map(each.stride, plane.rows))
        ]
        turn = (panel - columns.start) // self.tile.columns
        with code.loop(rows.start + turn, rows.stop, width // self.tile.columns) as row:
            for stream in streams:
                start = plane.offset(stream, row, columns.start)
                for place in range(0, width, _LINE_BYTES // dtype_of(stream.buffer).itemsize):
                    code.emit(kernel.PrefetchOp(stream.buffer, code.value(start + place)))

    def _emit_rows(
        self, code: Code, rows: Span, columns: Span, outlier_sums: SSAValue | None
    ) -> None:
        tile, plane, width = self.tile, self.plane, self.grid.block_columns
        sum_type = self.layer.reduction.nest.element_type  # pyright: ignore[reportOptionalMemberAccess]
        strip = vectors.scratch(code, sum_type, tile.rows * width)
        lanes = epilogue_lanes(self.grid, code.target)
        overhang = self.grid.rows % tile.rows or self.grid.block_rows % tile.rows
        rhs_start = plane.row_offset(self.rhs, rows.start)

        def emit_strip(first: Index, stop: Index, height: int) -> None:
            tile_rows = [first + row for row in range(height)]
            if overhang:
                # A tile that overhangs the last row repeats it, and the epilogue drops the repeats.
                last = rows.stop - 1
                tile_rows = [code.minimum(row, last) for row in tile_rows]
            lhs_starts = [plane.row_offset(self.lhs, row) for row in tile_rows]

            self._prefetch_lhs(code, first + tile.rows)
            with code.loop(*columns, tile.columns) as column:
                self._prefetch_epilogue(code, Span(first, stop), columns, column)
                group = plane.column_offset(self.lhs, first, column)
                panel = rhs_start + plane.column_offset(self.rhs, first, column)
                offsets, corner = [start + group for start in lhs_starts], column - columns.start
                for row, lane, vector in self.kernel.sums(code, panel, offsets):
                    vectors.store(code, vector, strip, corner + (row * width + lane), 1)
            if self.outliers is not None and outlier_sums is None:
                self.outliers.add_by_element(code, lhs_starts, columns, strip, width)

        with code.loop(*rows, tile.rows) as first:
            stop = first + tile.rows
            if overhang:
                stop = code.minimum(stop, rows.stop)
            # With few rows the repeats would cost much, so a short last tile has half the height.
            half = tile.rows // 2 + -(tile.rows // 2) % self.kernel.instruction.rows
            if is_fixed(overhang) or half in (0, tile.rows):
                emit_strip(first, stop, tile.rows)
            else:
                with code.when_less(half, stop - first):
                    emit_strip(first, stop, tile.rows)
                with code.when_less(stop - first, half + 1):
                    emit_strip(first, stop, half)

            def results(row: Index, column: Index, lanes: int) -> SSAValue:
                offset = (row - first) * width + (column - columns.start)
                sums = vectors.load(code, strip, offset, 1, lanes)
                if outlier_sums is None:
                    return sums
                offset += (first - rows.start) * width
                return code.emit(
                    arith.AddiOp(sums, vectors.load(code, outlier_sums, offset, 1, lanes))
                )

            emit_epilogue(code, self.layer, plane, Span(first, stop), columns, lanes, results)
