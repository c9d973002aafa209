"""Adding the products of the few weights that are too large for 16-bit sums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i8, i16, i32, i64
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.kernel.completions import BY_ELEMENT, BY_VECTOR
from qnnc.lowering.implementations.dot_product.tiling import Strips, divide_product, packed_tile
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.implementations.narrow_sums.table import (
    BUNDLE,
    RUN_COLUMNS,
    VECTOR_ROWS,
    rows_at_once,
)
from qnnc.lowering.implementations.record import ChainRows
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import Grid, LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Run, fold_runs

_LANES = VECTOR_ROWS // WORD
_ROWS_OF_PART = (0, 2, 4, 6, 16, 18, 20, 22)
"""The rows in the first part of a bundle's sums. The other parts' are 1, 8 and 9 further on."""


def reduction_strides(nest: Nest, lhs: Stream) -> list[int]:
    extents = enumerate(nest.reduction, len(nest.shape))
    return [lhs.stride(dim) * (extent != 1) for dim, extent in extents]


def divide_narrow(layer: Layer, target: Target, _: ChainRows) -> Grid:
    outliers = layer.reduction and layer.reduction.completion
    if layer.reduction is None or not isinstance(outliers, kernel.AddOutliersOp):
        raise PassFailedException("narrow sums could saturate; run split-outliers first")
    chunk = rows_at_once(packed_tile(layer.reduction.nest, target))
    return divide_product(layer, target, chunk if outliers.way.data == BY_VECTOR else None)


def tile_narrow(code: Code, block: LayerBlock) -> None:
    if not isinstance(op := block.reduction.completion, kernel.AddOutliersOp):
        raise PassFailedException("narrow sums could saturate without kernel.add_outliers")
    strips = Strips(code, block)
    outliers, rows = _Outliers(strips, op.table, op.starts), block.rows
    if op.way.data == BY_ELEMENT:
        return strips.emit(rows, complete=outliers.add_by_element)
    with code.loop(*rows, step := rows_at_once(strips.tile)) as first:
        chunk = Span(first, code.minimum(first + step, rows.stop))
        strips.emit(chunk, outliers.sum_by_vector(chunk))


@dataclass(frozen=True)
class _Outliers:
    strips: Strips
    table: SSAValue
    starts: SSAValue

    def add_by_element(self, rows: Sequence[Index], strip: SSAValue) -> None:
        """`rows` are offsets into the lhs, one for each row of the strip."""
        code, block = self.strips.code, self.strips.block
        columns, width = block.columns, block.blocking.width
        stride, *_ = reduction_strides(block.reduction.nest, self.strips.lhs)
        with self._entries(code, columns, BY_ELEMENT, 3 if is_fixed(stride) else 4) as entry:
            offset, column = (_load_index(code, self.table, entry + field) for field in (0, 1))
            if not is_fixed(stride):
                offset += _load_index(code, self.table, entry + 3) * stride
            weight = vectors.load(code, self.table, entry + 2, 1, 1)
            for row, start in enumerate(rows):
                input = vectors.load(code, self.strips.lhs.buffer, start + offset, 1, 1)
                wide = code.emit(kernel.CastOp("zext", input, i32))
                place = column - columns.start + row * width
                product = code.emit(arith.MuliOp(wide, weight))
                total = code.emit(arith.AddiOp(vectors.load(code, strip, place, 1, 1), product))
                vectors.store(code, total, strip, place, 1)

    def sum_by_vector(self, rows: Span) -> SSAValue:
        """A buffer of `VECTOR_ROWS` rows of sums, each as wide as the block.

        An outlier touches one column, so here the lanes lie along the rows, of a transposed lhs.
        """
        code, block = self.strips.code, self.strips.block
        lhs, columns, width = self._transposed_lhs(code, rows), block.columns, block.blocking.width
        by_column, by_row = (vectors.scratch(code, i32, VECTOR_ROWS * width) for _ in range(2))
        with code.loop(0, VECTOR_ROWS * width, _LANES) as place:
            zeros = code.splat(IntegerAttr(0, i32), _LANES)
            vectors.store(code, zeros, by_column, place, 1)

        with self._entries(code, columns, BY_VECTOR, BUNDLE + BUNDLE // 2 + 1) as entry:
            column = _load_index(code, self.table, entry + (BUNDLE + BUNDLE // 2)) - columns.start
            for part, sums in enumerate(self._sum_bundle(code, lhs, entry)):
                place = column * VECTOR_ROWS + part * _LANES
                total = vectors.load(code, by_column, place, 1, _LANES)
                vectors.store(code, code.emit(arith.AddiOp(total, sums)), by_column, place, 1)

        with code.loop(0, width, _LANES) as left, code.loop(0, VECTOR_ROWS // _LANES) as part:
            corner = left * VECTOR_ROWS + part * _LANES
            places = (corner + n * VECTOR_ROWS for n in range(_LANES))
            square = [vectors.load(code, by_column, place, 1, _LANES) for place in places]
            corner = (part // 2 * 8 + part % 2) * width + left
            for row, each in zip(_ROWS_OF_PART, shuffles.transpose(code, square), strict=True):
                vectors.store(code, each, by_row, corner + row * width, 1)
        return by_row

    def _sum_bundle(self, code: Code, lhs: SSAValue, entry: Index) -> Iterator[SSAValue]:
        """An entry's sums, in four parts: the even and the odd lanes of two 16-bit vectors."""
        instruction = self.strips.choice.instruction_on(code.target)
        assert instruction.widened_by is not None
        halves = [code.splat(IntegerAttr(0, i16), 2 * _LANES)] * 2
        for pair in range(BUNDLE // 2):
            offsets = (_load_index(code, self.table, entry + (2 * pair + n)) for n in (0, 1))
            inputs = [vectors.load(code, lhs, offset, 1, VECTOR_ROWS) for offset in offsets]
            word = vectors.load(code, self.table, entry + (BUNDLE + pair), 1, 1)
            weights = shuffles.repeat_word(code, word, _LANES)
            halves = [
                code.emit(kernel.DotOp(instruction.name, half, each, weights))
                for half, each in zip(halves, shuffles.interleave(code, inputs), strict=True)
            ]
        zeros = code.splat(IntegerAttr(0, i32), _LANES)
        for half, factors in product(halves, ([1, 0], [0, 1])):
            chooser = vectors.constant(code, i16, factors * _LANES)
            yield code.emit(kernel.DotOp(instruction.widened_by.name, zeros, half, chooser))

    def _transposed_lhs(self, code: Code, rows: Span) -> SSAValue:
        """Byte `k` of row `r` at `k * VECTOR_ROWS + r`. Rows past the last repeat it."""
        (*outer, steps), stream = self.strips.runs, self.strips.lhs
        depth, extents = steps.extent * WORD, [run.extent for run in outer]
        transposed = vectors.scratch(code, i8, prod(extents) * depth * VECTOR_ROWS)
        runs = [
            Run(extent, (prod(extents[index + 1 :]) * depth * VECTOR_ROWS, lhs))
            for index, (extent, (_, lhs)) in enumerate(outer)
        ]
        starts = Row(code, vectors.scratch(code, i64, VECTOR_ROWS))
        with code.loop(0, VECTOR_ROWS) as row:
            taken = code.minimum(rows.start + row, rows.stop - 1)
            starts.store_index(row, self.strips.block.plane.row_offset(stream, taken))

        def move(offsets: Sequence[Index], _: Sequence[SSAValue]) -> list[SSAValue]:
            place, offset = offsets
            with code.loop(0, depth, VECTOR_ROWS) as first:
                if depth % VECTOR_ROWS:  # the last square overlaps the one before
                    first = code.minimum(first, depth - VECTOR_ROWS)
                source = offset + first

                def load(row: Index) -> SSAValue:
                    start = starts.load_index(row) + source
                    return vectors.load(code, stream.buffer, start, 1, VECTOR_ROWS)

                _transpose_square(code, load, transposed, place + first * VECTOR_ROWS)
            return []

        fold_runs(code, runs, [0, 0], [], move)
        return transposed

    @contextmanager
    def _entries(self, code: Code, columns: Span, way: str, fields: int) -> Iterator[Index]:
        run = RUN_COLUMNS[way]
        first, end = (_load_index(code, self.starts, (each + (run - 1)) // run) for each in columns)
        with code.loop(first, end, fields) as entry:
            yield entry


def _transpose_square(
    code: Code, load: Callable[[Index], SSAValue], buffer: SSAValue, start: Index
) -> None:
    """32 x 32 bytes. Each four rows are first woven into words, and the words are transposed."""
    words = vectors.scratch(code, i32, VECTOR_ROWS * _LANES)
    with code.loop(0, VECTOR_ROWS, WORD) as top:
        rows = [load(top + row) for row in range(WORD)]
        for part, woven in enumerate(shuffles.interleave(code, rows)):
            vectors.store(code, shuffles.retyped(code, woven, i32), words, (top + part) * _LANES, 1)
    with code.loop(0, WORD) as part:
        places = (part * _LANES + top * _LANES for top in range(0, VECTOR_ROWS, WORD))
        block = [vectors.load(code, words, place, 1, _LANES) for place in places]
        corner = start + part * (WORD * VECTOR_ROWS)
        for lane, each in enumerate(shuffles.transpose(code, block)):
            place = corner + (lane // 4 * 16 + lane % 4) * VECTOR_ROWS
            vectors.store(code, shuffles.retyped(code, each, i8), buffer, place, 1)


def _load_index(code: Code, buffer: SSAValue, offset: Index) -> Variable:
    return Row(code, buffer).load_index(offset)
