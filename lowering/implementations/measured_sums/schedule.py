"""Where a task keeps some tiles' centres, their deviations, and the runs in which to sum those."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar, cast

from xdsl.dialects.builtin import IntegerType, i8, i16, i32, i64
from xdsl.ir import SSAValue

from qnnc.lowering.implementations.measured_sums.bounds import PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.measures import Piece, in_each_word
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code

_Count = TypeVar("_Count", bound=Index)


class Run(NamedTuple):
    """What a tile sums in 16 bits."""

    first: Index
    length: Index
    tile: Index
    """Read anew for each run, it keeps LLVM from holding the 32-bit sums in registers too."""


def _pitch(pieces: _Count) -> _Count:
    """An odd number of pieces, so that the rows fall in different sets of the cache."""
    return cast(_Count, (pieces // 2 * 2 + 1) * PIECE)


class Runs:
    """Of each tile, with the deviations that they read. There is at most one for each piece."""

    def __init__(self, code: Code, height: int, pieces: Index, buffers: Sequence[SSAValue]) -> None:
        self._code, self._height, self._pieces, self._pitch = code, height, pieces, _pitch(pieces)
        self._deviations, self._starts, fields, counts = buffers
        self._fields, self.counts = Row(code, fields), Row(code, counts)

    @staticmethod
    def sizes(height: int, pieces: int) -> list[tuple[IntegerType, int]]:
        """Of its buffers, for each tile."""
        deviations = height * _pitch(pieces)
        return [(i8, deviations), (i32, pieces * STEPS), (i64, pieces * len(Run._fields)), (i64, 1)]

    def store_piece(self, tile: Index, piece: Index, deviations: Piece) -> None:
        for row, each in enumerate(deviations):
            vectors.store(
                self._code, each, self._deviations, self._place(tile, row, piece * PIECE), 1
            )

    def word(self, tile: Index, row: int, depth: Index) -> SSAValue:
        """Four deviations, in each word of a vector."""
        word = vectors.load(self._code, self._deviations, self._place(tile, row, depth), 1, WORD)
        return shuffles.repeat_word(self._code, word, STEPS)

    def store(self, number: Index, run: Run, start: SSAValue) -> None:
        code, slot = self._code, run.tile * self._pieces + number
        for field, value in enumerate(run):
            self._fields.store_index(slot * len(run) + field, value)
        vectors.store(code, shuffles.retyped(code, start, i32), self._starts, slot * STEPS, 1)

    @contextmanager
    def each(self, tile: Index, rows: range) -> Iterator[tuple[Run, list[SSAValue]]]:
        """A loop over them, with the 16-bit sums that each of those rows starts from."""
        code, count, first = self._code, len(Run._fields), tile * self._pieces
        with code.loop(first, first + self.counts.load_index(tile)) as slot:
            run = Run(*map(self._fields.after(slot * count).load_index, range(count)))
            words = (in_each_word(code, self._starts, slot * STEPS + n) for n in rows)
            yield run, [shuffles.retyped(code, each, i16) for each in words]

    def _place(self, tile: Index, row: int, depth: Index) -> Index:
        return tile * (self._height * self._pitch) + depth + row * self._pitch


class Schedule:
    def __init__(self, code: Code, height: int, pieces: Index, buffers: Sequence[SSAValue]) -> None:
        self.code, self.height, self.pieces, self.buffers = code, height, pieces, buffers
        self.centres, split_words, *of_runs = buffers
        self.whole = Runs(code, height, pieces, of_runs[: len(of_runs) // 2])
        """Each is a span of the depth. Of a word that is split, it has the low digits."""
        self.high = Runs(code, height, pieces, of_runs[len(of_runs) // 2 :])
        """Each is a span of `split_words`."""
        self.split_words = Row(code, split_words)
        """Where in the depth they lie."""

    @staticmethod
    def on_stack(code: Code, tiles: int, height: int, pieces: int) -> "Schedule":
        sizes = [(i32, STEPS), (i64, pieces * STEPS), *Runs.sizes(height, pieces) * 2]
        buffers = [vectors.scratch(code, element, tiles * count) for element, count in sizes]
        return Schedule(code, height, pieces, buffers)

    def centre(self, tile: Index, row: int) -> SSAValue:
        return in_each_word(self.code, self.centres, tile * STEPS + row)
