"""Adding the products of the few weights that are too large for 16-bit sums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith, memref, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, i8, i32
from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.lowering.linalg.narrow_sums import OUTLIER_COLUMNS, VECTOR_ROWS
from qnnc.lowering.linalg.saturation import WORD
from qnnc.lowering.symbolic import INDEX
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index, Variable
from qnnc.lowering.to_loops.microkernel import Microkernel, repeat_word, sum_narrow
from qnnc.lowering.to_loops.plane import Run, Span, fold_runs

_LANES = VECTOR_ROWS


@dataclass(frozen=True)
class Outliers:
    kernel: Microkernel
    table: SSAValue
    starts: SSAValue

    def add_by_element(
        self, code: Code, rows: Sequence[Index], columns: Span, strip: SSAValue, width: int
    ) -> None:
        """`rows` are offsets into the lhs, one for each row of the strip."""
        with self._entries(code, columns, 3) as entry:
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
        self,
        code: Code,
        lhs_start: Callable[[Index], Index],
        rows: Span,
        height: int,
        columns: Span,
        width: int,
    ) -> SSAValue:
        """A buffer of `height` rows of `width` sums.

        An outlier touches one column, so here the lanes lie along the rows, of a transposed lhs.
        """
        words = self._transposed_lhs(code, lhs_start, rows, height)
        by_column, by_row = (vectors.scratch(code, i32, height * width) for _ in range(2))
        with code.loop(0, height * width, _LANES) as place:
            vectors.store(
                code, vectors.splat(code, IntegerAttr(0, i32), _LANES), by_column, place, 1
            )

        with self._entries(code, columns, 5) as entry:
            *sources, column = (_load_index(code, self.table, entry + field) for field in range(3))
            loaded = (vectors.load(code, self.table, entry + field, 1, 1) for field in (3, 4))
            weights = [repeat_word(code, each, _LANES) for each in loaded]
            for row in range(0, height, _LANES):
                inputs = [
                    _retyped(code, vectors.load(code, words, word * height + row, 1, _LANES), i8)
                    for word in sources
                ]
                place = (column - columns.start) * height + row
                total = vectors.load(code, by_column, place, 1, _LANES)
                total = sum_narrow(code, self.kernel.instruction, total, inputs, weights)
                vectors.store(code, total, by_column, place, 1)

        with code.loop(0, width, _LANES) as column, code.loop(0, height, _LANES) as row:
            corner = column * height + row
            block = [
                vectors.load(code, by_column, corner + n * height, 1, _LANES) for n in range(_LANES)
            ]
            for n, each in enumerate(vectors.transpose(code, block)):
                vectors.store(code, each, by_row, (row + n) * width + column, 1)
        return by_row

    def _transposed_lhs(
        self, code: Code, lhs_start: Callable[[Index], Index], rows: Span, height: int
    ) -> SSAValue:
        """Word `w` of row `r` at `w * height + r`. Rows past the last repeat it."""
        extents = [run.extent for run in self.kernel.runs]
        words = vectors.scratch(code, i32, prod(extents) * height)
        runs = [
            Run(extent, (prod(extents[index + 1 :]) * height, lhs))
            for index, (extent, (_, lhs)) in enumerate(self.kernel.runs)
        ]
        runs[-1] = Run(extents[-1] // _LANES, tuple(each * _LANES for each in runs[-1].strides))

        with code.loop(0, height, _LANES) as top:
            starts = [
                lhs_start(code.minimum(rows.start + top + n, rows.stop - 1)) for n in range(_LANES)
            ]

            def move(offsets: Sequence[Index], _: Sequence[SSAValue]) -> list[SSAValue]:
                place, offset = offsets
                block = [
                    vectors.load(code, self.kernel.lhs, start + offset, 1, _LANES * WORD)
                    for start in starts
                ]
                block = vectors.transpose(code, [_retyped(code, each, i32) for each in block])
                for n, each in enumerate(block):
                    vectors.store(code, each, words, place + n * height, 1)
                return []

            fold_runs(code, runs, [top, 0], [], move)
        return words

    @contextmanager
    def _entries(self, code: Code, columns: Span, fields: int) -> Iterator[Index]:
        first, end = (
            _load_index(code, self.starts, (column + OUTLIER_COLUMNS - 1) // OUTLIER_COLUMNS)
            for column in columns
        )
        with code.loop(first, end, fields) as entry:
            yield entry


def _load_index(code: Code, buffer: SSAValue, offset: Index) -> Variable:
    element = code.emit(memref.LoadOp.get(buffer, [code.value(offset)]))
    return Variable(code, code.emit(arith.IndexCastOp(element, INDEX)))


def _retyped(code: Code, value: SSAValue, element: IntegerType) -> SSAValue:
    count = _LANES * 32 // element.bitwidth
    return code.emit(vector.BitcastOp(value, VectorType(element, [count])))
