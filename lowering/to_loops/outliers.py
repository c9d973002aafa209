"""Adding the products of the few weights that are too large for 16-bit sums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, i8, i16, i32, i64
from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.dialects.tensors import vector_type
from qnnc.lowering.linalg.narrow_sums import BUNDLE, BY_ELEMENT, BY_VECTOR, RUN_COLUMNS, VECTOR_ROWS
from qnnc.lowering.linalg.saturation import WORD
from qnnc.lowering.to_loops import shuffles, vectors
from qnnc.lowering.to_loops.code import Code, Index, Variable
from qnnc.lowering.to_loops.microkernel import Microkernel, repeat_word
from qnnc.lowering.to_loops.plane import Run, Span, fold_runs
from qnnc.lowering.to_loops.scalars import Row

_LANES = VECTOR_ROWS // WORD
_ROWS_OF_PART = (0, 2, 4, 6, 16, 18, 20, 22)
"""The rows in the first part of a bundle's sums. The other parts' are 1, 8 and 9 further on."""


@dataclass(frozen=True)
class Outliers:
    kernel: Microkernel
    table: SSAValue
    starts: SSAValue

    def add_by_element(
        self, code: Code, rows: Sequence[Index], columns: Span, strip: SSAValue, width: int
    ) -> None:
        """`rows` are offsets into the lhs, one for each row of the strip."""
        with self._entries(code, columns, BY_ELEMENT, 3) as entry:
            offset, column = (_load_index(code, self.table, entry + field) for field in (0, 1))
            weight = vectors.load(code, self.table, entry + 2, 1, 1)
            for row, start in enumerate(rows):
                input = vectors.load(code, self.kernel.lhs, start + offset, 1, 1)
                wide = code.emit(kernel.CastOp("zext", input, i32))
                place = column - columns.start + row * width
                product = code.emit(arith.MuliOp(wide, weight))
                total = code.emit(arith.AddiOp(vectors.load(code, strip, place, 1, 1), product))
                vectors.store(code, total, strip, place, 1)

    def sum_by_vector(
        self, code: Code, lhs_start: Callable[[Index], Index], rows: Span, columns: Span, width: int
    ) -> SSAValue:
        """A buffer of `VECTOR_ROWS` rows of `width` sums.

        An outlier touches one column, so here the lanes lie along the rows, of a transposed lhs.
        """
        lhs = self._transposed_lhs(code, lhs_start, rows)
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
            block = [vectors.load(code, by_column, place, 1, _LANES) for place in places]
            corner = (part // 2 * 8 + part % 2) * width + left
            for row, each in zip(_ROWS_OF_PART, shuffles.transpose(code, block), strict=True):
                vectors.store(code, each, by_row, corner + row * width, 1)
        return by_row

    def _sum_bundle(self, code: Code, lhs: SSAValue, entry: Index) -> Iterator[SSAValue]:
        """An entry's sums, in four parts: the even and the odd lanes of two 16-bit vectors."""
        instruction = self.kernel.instruction
        assert instruction.widened_by is not None
        halves = [code.splat(IntegerAttr(0, i16), 2 * _LANES)] * 2
        for pair in range(BUNDLE // 2):
            offsets = (_load_index(code, self.table, entry + (2 * pair + n)) for n in (0, 1))
            inputs = [vectors.load(code, lhs, offset, 1, VECTOR_ROWS) for offset in offsets]
            word = vectors.load(code, self.table, entry + (BUNDLE + pair), 1, 1)
            weights = repeat_word(code, word, _LANES)
            halves = [
                code.emit(kernel.DotOp(instruction.name, half, each, weights))
                for half, each in zip(halves, shuffles.interleave(code, inputs), strict=True)
            ]
        zeros = code.splat(IntegerAttr(0, i32), _LANES)
        for half, factors in product(halves, ([1, 0], [0, 1])):
            chooser = vectors.constant(code, i16, factors * _LANES)
            yield code.emit(kernel.DotOp(instruction.widened_by.name, zeros, half, chooser))

    def _transposed_lhs(
        self, code: Code, lhs_start: Callable[[Index], Index], rows: Span
    ) -> SSAValue:
        """Byte `k` of row `r` at `k * VECTOR_ROWS + r`. Rows past the last repeat it."""
        *outer, steps = self.kernel.runs
        depth, extents = steps.extent * WORD, [run.extent for run in outer]
        transposed = vectors.scratch(code, i8, prod(extents) * depth * VECTOR_ROWS)
        runs = [
            Run(extent, (prod(extents[index + 1 :]) * depth * VECTOR_ROWS, lhs))
            for index, (extent, (_, lhs)) in enumerate(outer)
        ]
        starts = Row(code, vectors.scratch(code, i64, VECTOR_ROWS))
        with code.loop(0, VECTOR_ROWS) as row:
            starts.store_index(row, lhs_start(code.minimum(rows.start + row, rows.stop - 1)))

        def move(offsets: Sequence[Index], _: Sequence[SSAValue]) -> list[SSAValue]:
            place, offset = offsets
            with code.loop(0, depth, VECTOR_ROWS) as first:
                if depth % VECTOR_ROWS:  # the last square overlaps the one before
                    first = code.minimum(first, depth - VECTOR_ROWS)
                source = offset + first

                def load(row: Index) -> SSAValue:
                    start = starts.load_index(row) + source
                    return vectors.load(code, self.kernel.lhs, start, 1, VECTOR_ROWS)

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
            vectors.store(code, _retyped(code, woven, i32), words, (top + part) * _LANES, 1)
    with code.loop(0, WORD) as part:
        places = (part * _LANES + top * _LANES for top in range(0, VECTOR_ROWS, WORD))
        block = [vectors.load(code, words, place, 1, _LANES) for place in places]
        corner = start + part * (WORD * VECTOR_ROWS)
        for lane, each in enumerate(shuffles.transpose(code, block)):
            place = corner + (lane // 4 * 16 + lane % 4) * VECTOR_ROWS
            vectors.store(code, _retyped(code, each, i8), buffer, place, 1)


def _load_index(code: Code, buffer: SSAValue, offset: Index) -> Variable:
    return Row(code, buffer).load_index(offset)


def _retyped(code: Code, value: SSAValue, element: IntegerType) -> SSAValue:
    count = _LANES * 32 // element.bitwidth
    return code.emit(vector.BitcastOp(value, vector_type(element, count)))
