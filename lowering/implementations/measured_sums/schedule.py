"""Cutting the depth into runs whose sums fit 16 bits, for the rows of one tile at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i16, i32, i64
from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.lowering.implementations.measured_sums.bounds import DIGIT, LENGTHS, PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.measures import Measures, Piece
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.ir.scalars import Cell, Row
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code

_SAMPLED_PIECES = 4
"""For a row's centre. Any centre is exact, and the mean is the best."""
_HALF_SQUARES_OF_DIGITS = STEPS * (DIGIT - 1) ** 2
_EACH_QUARTER = 0x0001_0001_0001_0001


class Run(NamedTuple):
    """Some pieces of the depth, which a tile sums in 16 bits."""

    first: Index
    """Where it starts in the depth."""
    length: Index
    deviations: Index
    """Where the first row's start."""
    factor: Index
    """What its sums count for, in each 16 bits."""
    tile: Index
    """Read anew for each run, it keeps LLVM from holding the 32-bit sums in registers too."""


class Schedule:
    """Scratch memory for some tiles' centres, deviations and runs."""

    def __init__(self, code: Code, tiles: int, height: int, pieces: int) -> None:
        self.code, self.height, self.pieces = code, height, pieces
        self.most_runs = 2 * pieces
        self._pitch = (pieces | 1) * PIECE  # so that the rows fall in different sets of the cache
        self.centres = vectors.scratch(code, i32, tiles * STEPS)
        self.ends = Row(code, vectors.scratch(code, i64, tiles))
        self._deviations = vectors.scratch(code, i8, tiles * 2 * height * self._pitch)
        self._starts = vectors.scratch(code, i32, tiles * self.most_runs * STEPS)
        self._runs = Row(
            code, vectors.scratch(code, i64, tiles * self.most_runs * len(Run._fields))
        )

    def place(self, tile: Index, piece: Index, is_high: bool = False) -> Index:
        """Of the first row's deviations. Those of high digits lie apart from the others."""
        return (tile * 2 + int(is_high)) * (self.height * self._pitch) + piece * PIECE

    def store_deviations(self, place: Index, deviations: Piece) -> None:
        for row, each in enumerate(deviations):
            vectors.store(self.code, each, self._deviations, place + row * self._pitch, 1)

    def store_run(self, slot: Index, run: Run, start: SSAValue) -> None:
        for field, value in enumerate(run):
            self._runs.store_index(slot * len(run) + field, value)
        vectors.store(
            self.code, shuffles.retyped(self.code, start, i32), self._starts, slot * STEPS, 1
        )

    def centre(self, tile: Index, row: int) -> SSAValue:
        return _in_each_word(self.code, self.centres, tile * STEPS + row)

    @contextmanager
    def runs(self, tile: Index) -> Iterator[tuple[Run, list[SSAValue]]]:
        """A loop over them, with the 16-bit sums that each row starts from."""
        code, count = self.code, len(Run._fields)
        with code.loop(tile * self.most_runs, self.ends.load_index(tile)) as slot:
            run = Run(*map(self._runs.after(slot * count).load_index, range(count)))
            words = (
                _in_each_word(code, self._starts, slot * STEPS + n) for n in range(self.height)
            )
            yield run, [shuffles.retyped(code, each, i16) for each in words]

    def word(self, run: Run, row: int, depth: Index) -> SSAValue:
        """Four deviations from so far into the run, in each word of a vector."""
        place = run.deviations + depth + row * self._pitch
        word = vectors.load(self.code, self._deviations, place, 1, WORD)
        return shuffles.repeat_word(self.code, word, STEPS)


class Scheduler:
    """Fills in one tile's part of a schedule. A run grows for as long as its limit lets it."""

    def __init__(
        self, schedule: Schedule, tile: Index, measures: Measures, limits: SSAValue
    ) -> None:
        self._schedule, self._tile, self._measures, self._limits = schedule, tile, measures, limits
        self._code = code = schedule.code
        self._slot, self._length = Cell(code, tile * schedule.most_runs), Cell(code, 0)
        self._squares, self._start = (_Measure(code, measures.constant(0)) for _ in range(2))

    def emit(self, load: Callable[[Index], Piece]) -> None:
        code, measures, pieces = self._code, self._measures, self._schedule.pieces
        centres = self._centres(load)
        with code.loop(0, pieces) as piece:
            start = _Measure(code, self._store(piece, inputs := load(piece), centres))
            distances = measures.distances(inputs, centres)
            squares = _Measure(code, measures.half_squares(distances))
            is_long = self._exceeds(squares.get(), piece, 0)
            fails = code.make(arith.OrIOp, measures.could_saturate(distances), is_long)
            with code.when(vectors.any_lane(code, fails)):
                start.set(self._split(piece, load(piece), centres))
                squares.set(measures.constant(_HALF_SQUARES_OF_DIGITS))
            longer = code.make(arith.AddiOp, self._squares.get(), squares.get())
            with code.when(
                vectors.any_lane(code, self._exceeds(longer, piece, self._length.get()))
            ):
                self._end_run(piece)
            self._squares.add(squares.get())
            self._start.add(start.get())
            self._length.set(self._length.get() + 1)
        self._end_run(pieces)
        self._schedule.ends.store_index(self._tile, self._slot.get())

    def _centres(self, load: Callable[[Index], Piece]) -> Piece:
        code, schedule = self._code, self._schedule
        count = min(_SAMPLED_PIECES, 1 << schedule.pieces.bit_length() - 1)
        sample = [load((2 * n + 1) * schedule.pieces // (2 * count)) for n in range(count)]
        means = self._measures.means(sample)
        vectors.store(code, means, schedule.centres, self._tile * STEPS, 1)
        bytes = [shuffles.retyped(code, means, i8)]
        return [
            shuffles.shuffle(code, bytes, [row * WORD] * PIECE) for row in range(schedule.height)
        ]

    def _store(
        self, piece: Index, inputs: Piece, centres: Piece, is_high: bool = False
    ) -> SSAValue:
        """Their deviations. Returns what the sums of those must start from."""
        pairs, schedule = zip(inputs, centres, strict=True), self._schedule
        deviations = [self._code.make(arith.SubiOp, *each) for each in pairs]
        schedule.store_deviations(schedule.place(self._tile, piece, is_high), deviations)
        return self._measures.start(deviations)

    def _split(self, piece: Index, *operands: Piece) -> SSAValue:
        """The high digits get a run of their own, and the low ones take the piece's place."""
        high, low = (
            [
                [vectors.compute(self._code, digit, np.uint8, row) for row in each]
                for each in operands
            ]
            for digit in (lambda x: x // DIGIT, lambda x: x & DIGIT - 1)
        )
        self._append(piece, 1, self._store(piece, high[0], high[1], is_high=True), is_high=True)
        return self._store(piece, low[0], low[1])

    def _exceeds(self, squares: SSAValue, piece: Index, earlier: Index) -> SSAValue:
        limit = _in_each_word(self._code, self._limits, piece * LENGTHS + earlier)
        return self._code.emit(
            kernel.CompareOp("ugt", squares, shuffles.retyped(self._code, limit, i16))
        )

    def _end_run(self, end: Index) -> None:
        self._append(end - self._length.get(), self._length.get(), self._start.get())
        self._length.set(0)
        for each in (self._squares, self._start):
            each.set(self._measures.constant(0))

    def _append(self, first: Index, length: Index, start: SSAValue, is_high: bool = False) -> None:
        place, factor = self._schedule.place(self._tile, first, is_high), DIGIT if is_high else 1
        run = Run(first * PIECE, length * PIECE, place, factor * _EACH_QUARTER, self._tile)
        self._schedule.store_run(self._slot.get(), run, start)
        self._slot.set(self._slot.get() + 1)


class _Measure:
    """One that can change. LLVM keeps it in a register."""

    def __init__(self, code: Code, initial: SSAValue) -> None:
        self._code, self._memory = code, vectors.scratch(code, i16, 2 * STEPS)
        self.set(initial)

    def get(self) -> SSAValue:
        return vectors.load(self._code, self._memory, 0, 1, 2 * STEPS)

    def set(self, value: SSAValue) -> None:
        vectors.store(self._code, value, self._memory, 0, 1)

    def add(self, value: SSAValue) -> None:
        self.set(self._code.make(arith.AddiOp, self.get(), value))


def _in_each_word(code: Code, buffer: SSAValue, place: Index) -> SSAValue:
    return shuffles.shuffle(code, [vectors.load(code, buffer, place, 1, 1)], [0] * STEPS)
