"""The loops of one task of measured sums.

for each few tiles of rows in the block:
    measure each tile, and schedule its runs
    for each panel of columns, and each of those tiles:
        start the strip from the rows' centres times the columns' totals
        for each run: sum it in 16-bit registers, and add those to the strip
    run the epilogue over the strip
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i16, i32, i64
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import kernel
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.dot_product.tiling import (
    FEW_WEIGHT_BYTES,
    MANY_ROWS,
    cached_bytes,
    packed_tile,
)
from qnnc.lowering.implementations.measured_sums.bounds import DIGIT_BITS, PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.schedule import Run, Runs, Schedule
from qnnc.lowering.implementations.measured_sums.scheduler import TileInputs, schedule_tile
from qnnc.lowering.implementations.measured_sums.tasks import rows_at_once
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import plane, vectors
from qnnc.lowering.kernels.blocks import LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Reduction

_TURN = 2 * WORD  # of the depth, in each turn of the inner loop
_MOST_FETCHERS = 8

_Turn = Callable[[Run, Index, Sequence[SSAValue]], Sequence[SSAValue]]


def tile_measured(code: Code, block: LayerBlock) -> None:
    strips = _Strips(code, block)
    with code.loop(*block.rows, step := strips.blocking.height) as first:
        strips.emit(Span(first, code.minimum(first + step, block.rows.stop)))


def _piece_offsets(code: Code, reduction: Reduction) -> SSAValue:
    """A table of where a row's pieces lie in the lhs."""
    nest, lhs = reduction.nest, reduction.streams[0]
    loops = range(len(nest.shape), len(nest.extents))
    *outer, inner = plane.merge_loops(nest.extents, loops, [lhs])
    if inner.extent % PIECE or inner.strides != (1,):
        raise PassFailedException(f"measured sums need a depth in runs of {PIECE} bytes")
    runs = [*outer, plane.Run(inner.extent // PIECE, (PIECE,))]
    table = Row(code, vectors.scratch(code, i64, count := prod(nest.reduction) // PIECE))
    with code.loop(0, count) as piece:
        table.store_index(piece, plane.offset_in(runs, piece))
    return table.buffer


class _Strips:
    def __init__(self, code: Code, block: LayerBlock) -> None:
        self.code, self.block, nest = code, block, block.reduction.nest
        if not isinstance(tables := block.reduction.completion, kernel.RemoveExcessOp):
            raise PassFailedException("measured sums need a kernel.remove_excess")
        self.tables, self.instruction = tables, Choice.of(nest).instruction_on(code.target)
        self.tile, self.depth = packed_tile(nest, code.target), prod(nest.reduction)
        self.lhs, self.rhs = block.reduction.streams
        self.piece_offsets = _piece_offsets(code, block.reduction)
        self.blocking = replace(block.blocking, height=rows_at_once(self.tile))
        tiles = self.blocking.height // self.tile.rows
        self.schedule = Schedule.on_stack(code, tiles, self.tile.rows, self.depth // PIECE)
        self.strip = vectors.scratch(code, i32, self.blocking.height * self.blocking.width)

    def emit(self, rows: Span) -> None:
        code, columns, height = self.code, self.block.columns, self.tile.rows
        count = rows.stop - rows.start
        with code.loop(0, (count + (height - 1)) // height) as tile:
            self._measure(tile, rows)
        # A last tile that is no more than half full is lower.
        tiles, rest = (count + (height - 1) // 2) // height, self.block.plane.row_count % height
        lower = rest if is_fixed(rest) else height // 2
        with code.loop(*columns, self.tile.columns) as column:
            with code.loop(0, tiles) as tile:
                _Sums(self, tile, range(height), column).emit(rows)
            if 0 < lower <= height // 2:
                with code.when_less(tiles * height, count):
                    _Sums(self, tiles, range(lower), column).emit(rows)
        self.block.emit_epilogue(code, self.strip, 0, self.blocking, rows, columns)

    def _measure(self, tile: Index, rows: Span) -> None:
        code, first = self.code, rows.start + tile * self.tile.rows
        # A tile that overhangs the last row repeats it, and the epilogue drops the repeats.
        own = (code.minimum(first + row, rows.stop - 1) for row in range(self.tile.rows))
        starts = [self.block.plane.row_offset(self.lhs, row) for row in own]
        inputs = TileInputs(self.lhs.buffer, self.piece_offsets, starts)
        schedule_tile(self.schedule, tile, inputs, self.instruction, self.tables.limits)

    def fetcher(self, tile: Index, panel: Index) -> Callable[[Index], None]:
        """Each of a layer's first tiles fetches a part of the panel that takes this one's place.

        The result takes the depth that the tile has come to.
        """
        code, rows = self.code, self.block.plane.row_count
        weights = self.block.plane.column_count * self.depth
        if weights < FEW_WEIGHT_BYTES or (is_fixed(rows) and not self.tile.rows < rows < MANY_ROWS):
            return lambda depth: None
        is_cached = weights <= cached_bytes(code.target)
        distance = weights if is_cached else self.blocking.width * self.depth
        fetchers = code.minimum(-(-rows // self.tile.rows), _MOST_FETCHERS)
        share = (fetchers + (self.tile.columns - 1)) // fetchers
        part = code.minimum(tile, fetchers - 1) * (share * self.depth)
        ahead = Row(self.code, self.rhs.buffer, panel + distance + part)
        return lambda depth: ahead.fetch_ahead(depth * share)


@dataclass(frozen=True)
class _Sums:
    """Of a tile's first rows, and one panel."""

    strips: _Strips
    tile: Index
    rows: range
    column: Index

    def emit(self, span: Span) -> None:
        """`span` has the rows of all the tiles."""
        strips, schedule = self.strips, self.strips.schedule
        panel = strips.block.plane.offset(strips.rhs, 0, self.column)
        fetch = strips.fetcher(span.start // strips.tile.rows + self.tile, panel)

        def add_span(run: Run, turn: Index, sums: Sequence[SSAValue]) -> Sequence[SSAValue]:
            fetch(depth := run.first + turn * _TURN)
            for step in range(0, _TURN, WORD):
                sums = self._add_word(schedule.whole, panel, depth + step, sums)
            return sums

        def add_listed(run: Run, turn: Index, sums: Sequence[SSAValue]) -> Sequence[SSAValue]:
            depth = schedule.split_words.load_index(run.first + turn)
            return self._add_word(schedule.high, panel, depth, sums)

        self._start()
        self._add_runs(schedule.whole, add_span, _TURN, 1)
        self._add_runs(schedule.high, add_listed, 1, 2**DIGIT_BITS)

    @property
    def _parts(self) -> range:
        """The first column of each vector."""
        return range(0, self.strips.tile.columns, STEPS)

    def _places(self, tile: Index) -> list[Index]:
        """Of the vectors in the strip."""
        strips, width = self.strips, self.strips.blocking.width
        corner = tile * (strips.tile.rows * width) + (self.column - strips.block.columns.start)
        return [corner + (row * width + part) for row in self.rows for part in self._parts]

    def _start(self) -> None:
        strips, code = self.strips, self.strips.code
        totals = [
            vectors.load(code, strips.tables.totals, self.column + n, 1, STEPS) for n in self._parts
        ]
        centres = (strips.schedule.centre(self.tile, row) for row in self.rows)
        products = (code.make(arith.MuliOp, centre, each) for centre in centres for each in totals)
        for place, each in zip(self._places(self.tile), products, strict=True):
            vectors.store(code, each, strips.strip, place, 1)

    def _add_runs(self, runs: Runs, add_turn: _Turn, turn_length: int, factor: int) -> None:
        code, strip = self.strips.code, self.strips.strip
        widening = self.strips.instruction.widened_by
        assert widening is not None
        factors = code.splat(IntegerAttr(factor, i16), 2 * STEPS)
        with runs.each(self.tile, self.rows) as (run, starts):
            turns = code.maximum(run.length // turn_length, 1)  # spares LLVM a way round the loop
            initial = [each for each in starts for _ in self._parts]
            sums = code.fold(turns, initial, partial(add_turn, run))
            for place, each in zip(self._places(run.tile), sums, strict=True):
                total = vectors.load(code, strip, place, 1, STEPS)
                total = code.make(kernel.DotOp, widening.name, total, each, factors)
                vectors.store(code, total, strip, place, 1)

    def _add_word(
        self, runs: Runs, panel: Index, depth: Index, sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        strips, code = self.strips, self.strips.code
        start, name = panel + depth * strips.tile.columns, strips.instruction.name
        weights = [
            vectors.load(code, strips.rhs.buffer, start + n * WORD, 1, PIECE) for n in self._parts
        ]
        words = (runs.word(self.tile, row, depth) for row in self.rows)
        pairs = zip(sums, ((each, word) for word in words for each in weights), strict=True)
        return [code.make(kernel.DotOp, name, total, *pair) for total, pair in pairs]
