"""Where a task keeps some tiles' centres, their deviations, and the runs in which to sum those."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i16, i32, i64
from xdsl.ir import SSAValue

from qnnc.lowering.implementations.measured_sums.bounds import PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.measures import Piece, in_each_word
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code


class Run(NamedTuple):
    """What a tile sums in 16 bits."""

    first: Index
    length: Index
    tile: Index
    """Read anew for each run, it keeps LLVM from holding the 32-bit sums in registers too."""


class Runs:
    """Of each tile, with the deviations that they read. There is at most one for each piece."""

    def __init__(self, code: Code, tiles: int, height: int, pieces: int) -> None:
        self._code, self._height, self._pieces = code, height, pieces
        self._pitch = (pieces | 1) * PIECE  # so that the rows fall in different sets of the cache
        self._deviations = vectors.scratch(code, i8, tiles * height * self._pitch)
        self._starts = vectors.scratch(code, i32, tiles * pieces * STEPS)
        self._fields = Row(code, vectors.scratch(code, i64, tiles * pieces * len(Run._fields)))
        self.counts = Row(code, vectors.scratch(code, i64, tiles))

    def store_deviations(self, tile: Index, piece: Index, deviations: Piece) -> None:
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
    def __init__(self, code: Code, tiles: int, height: int, pieces: int) -> None:
        self.code, self.height, self.pieces = code, height, pieces
        self.centres = vectors.scratch(code, i32, tiles * STEPS)
        self.whole = Runs(code, tiles, height, pieces)
        """Each is a span of the depth. Of a word that is split, it has the low digits."""
        self.high = Runs(code, tiles, height, pieces)
        """Each is a span of `split_words`."""
        self.split_words = Row(code, vectors.scratch(code, i64, tiles * pieces * STEPS))
        """Where in the depth they lie."""

    def centre(self, tile: Index, row: int) -> SSAValue:
        return in_each_word(self.code, self.centres, tile * STEPS + row)
