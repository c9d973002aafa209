"""Cutting the depth into runs whose sums fit 16 bits, for the rows of one tile."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, element_type, shape_of
from qnnc.lowering.implementations.measured_sums.bounds import DIGIT_BITS, LENGTHS, PIECE, STEPS
from qnnc.lowering.implementations.measured_sums.measures import (
    SAMPLED_PIECES,
    Measures,
    Piece,
    in_each_word,
)
from qnnc.lowering.implementations.measured_sums.schedule import Run, Runs, Schedule
from qnnc.lowering.implementations.narrow_sums.saturation import WORD
from qnnc.lowering.ir.expressions import Expr, literal, minimum, where
from qnnc.lowering.ir.scalars import Cell, Row
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, subroutines, vectors
from qnnc.lowering.kernels.code import Code

_HIGHEST_THRESHOLD = 96


class TileInputs(NamedTuple):
    """Where a tile's rows lie."""

    buffer: SSAValue
    piece_offsets: SSAValue
    """From the start of a row."""
    row_starts: Sequence[Index]

    def load(self, code: Code, piece: Index) -> Piece:
        offset = Row(code, self.piece_offsets).load_index(piece)
        return [vectors.load(code, self.buffer, row + offset, 1, PIECE) for row in self.row_starts]


def schedule_tile(
    schedule: Schedule, tile: Index, inputs: TileInputs, instruction: DotProduct, limits: SSAValue
) -> None:
    """This is most of a layer's code, and the same for any depth. So the layers share it."""

    def body(code: Code, buffers: Sequence[SSAValue], indices: Sequence[Index]) -> None:
        (limits, lhs, piece_offsets, *buffers), (tile, pieces, *row_starts) = buffers, indices
        own = Schedule(code, schedule.height, pieces, buffers)
        scheduler = _Scheduler(own, tile, Measures(code, instruction), limits)
        scheduler.emit(TileInputs(lhs, piece_offsets, row_starts))

    buffers = [limits, inputs.buffer, inputs.piece_offsets, *schedule.buffers]
    indices = [tile, schedule.pieces, *inputs.row_starts]
    subroutines.call(schedule.code, f"schedule_{schedule.height}_rows", body, buffers, indices)


class _Scheduler:
    """A run grows for as long as its limit lets it."""

    def __init__(
        self, schedule: Schedule, tile: Index, measures: Measures, limits: SSAValue
    ) -> None:
        self._schedule, self._tile, self._measures, self._limits = schedule, tile, measures, limits
        self._code = code = schedule.code
        self._whole = _OpenRun(code, schedule.whole, tile, measures, 0)
        self._high = _OpenRun(code, schedule.high, tile, measures, tile * (schedule.pieces * STEPS))
        self._split_words = Cell(code, self._high.first.get())
        self._threshold = Cell(code, _HIGHEST_THRESHOLD)

    def emit(self, rows: TileInputs) -> None:
        code, measures, pieces = self._code, self._measures, self._schedule.pieces
        centres, so_far = self._centres(rows), _Vector(code, measures.constant(0))
        with code.loop(0, pieces) as piece:
            inputs = rows.load(code, piece)
            start = _Vector(code, self._whole.store(piece, inputs, centres))
            squares = _Vector(code, measures.constant(0))
            fails = self._measure_alone(piece, measures.distances(inputs, centres), squares)
            with code.when(fails):
                start.set(self._split(piece, rows.load(code, piece), centres, squares))
            so_far.add(squares.get())
            earlier = piece - self._whole.first.get() // PIECE
            with code.when(vectors.any_lane(code, self._exceeds(so_far.get(), piece, earlier))):
                self._whole.end(piece * PIECE)
                so_far.set(squares.get())
            self._whole.start.add(start.get())
        self._whole.finish(pieces * PIECE)
        self._high.finish(self._split_words.get())

    def _centres(self, rows: TileInputs) -> Piece:
        code, schedule, count = self._code, self._schedule, SAMPLED_PIECES
        sample = [
            rows.load(code, (2 * n + 1) * schedule.pieces // (2 * count)) for n in range(count)
        ]
        means = self._measures.means(sample)
        vectors.store(code, means, schedule.centres, self._tile * STEPS, 1)
        bytes = [shuffles.retyped(code, means, i8)]
        return [
            shuffles.shuffle(code, bytes, [row * WORD] * PIECE) for row in range(schedule.height)
        ]

    def _measure_alone(self, piece: Index, distances: Piece, squares: "_Vector") -> SSAValue:
        """Sets `squares`, and returns whether the piece could overflow even in a run of its own."""
        code, measures = self._code, self._measures
        squares.set(measures.half_squares(distances))
        is_long = self._exceeds(squares.get(), piece, 0)
        fails = code.make(arith.OrIOp, measures.could_saturate(distances), is_long)
        return vectors.any_lane(code, fails)

    def _exceeds(self, squares: SSAValue, piece: Index, earlier: Index) -> SSAValue:
        code = self._code
        limit = in_each_word(code, self._limits, piece * LENGTHS + earlier)
        return code.emit(kernel.CompareOp("ugt", squares, shuffles.retyped(code, limit, i16)))

    def _split(self, piece: Index, inputs: Piece, centres: Piece, squares: "_Vector") -> SSAValue:
        """Takes the high digits out of some words. Sets the rest's `squares`; returns its start."""
        code, end = self._code, self._split_words
        taken = self._high_digits(piece, self._measures.distances(inputs, centres), squares)
        before_piece = end.get()
        counts = _Vector(code, vectors.compute(code, lambda bits: bits >> 31, np.uint32, taken))
        with code.loop(0, STEPS) as word:
            self._schedule.split_words.store_index(end.get(), piece * PIECE + word * WORD)
            end.set(end.get() + counts.lanes.load_index(word))
        with code.when_less(self._high.first.get() + STEPS, end.get()):
            self._high.end(before_piece)

        high = partial(self._by_words, lambda x, bits: (x & bits) >> DIGIT_BITS, taken)
        low = partial(self._by_words, lambda x, bits: x & (bits ^ 0xFFFFFFFF), taken)
        self._high.start.add(self._high.store(piece, high(inputs), high(centres)))
        return self._whole.store(piece, low(inputs), low(centres))

    def _high_digits(self, piece: Index, distances: Piece, squares: "_Vector") -> SSAValue:
        """Their bits, in the words where a distance passes a threshold.

        That falls until the piece fits, from a little above where the last did. At 15, any does.
        """
        code, threshold = self._code, self._threshold
        largest = reduce(partial(code.make, arith.MaxUIOp), distances)
        taken = _Vector(code, shuffles.retyped(code, largest, i32))
        threshold.set(code.minimum(threshold.get() * 3 // 2, _HIGHEST_THRESHOLD))

        def fails() -> SSAValue:
            byte = code.make(arith.IndexCastOp, code.value(threshold.get()), i8)
            most = vectors.broadcast(code, byte, PIECE)
            above = vectors.compute(code, lambda n, m: n - minimum(n, m), np.uint8, largest, most)
            words = shuffles.retyped(code, above, i32)
            taken.set(vectors.compute(code, _high_digits_if_any, np.uint32, words))
            left = self._by_words(_at_worst, taken.get(), distances)
            return self._measure_alone(piece, left, squares)

        with code.repeat(fails):
            threshold.set(threshold.get() * 2 // 3)
        return taken.get()

    def _by_words(
        self, formula: Callable[[Expr, Expr], Expr], bits: SSAValue, piece: Piece
    ) -> Piece:
        code, rows = self._code, (shuffles.retyped(self._code, each, i32) for each in piece)
        words = (vectors.compute(code, formula, np.uint32, each, bits) for each in rows)
        return [shuffles.retyped(code, each, i8) for each in words]


def _high_digits_if_any(word: Expr) -> Expr:
    return where(word.equals(0), 0, literal(0xF0F0F0F0, np.uint32))


def _at_worst(distances: Expr, high_digits: Expr) -> Expr:
    """The distances that are left. Two low digits are at most 15 apart."""
    return distances & (high_digits ^ 0xFFFFFFFF) | high_digits >> DIGIT_BITS


class _OpenRun:
    """The last of a tile's runs, which may still grow."""

    def __init__(
        self, code: Code, runs: Runs, tile: Index, measures: Measures, first: Index
    ) -> None:
        self._code, self._runs, self._tile, self._measures = code, runs, tile, measures
        self._count, self.first = Cell(code, 0), Cell(code, first)
        self.start = _Vector(code, measures.constant(0))

    def store(self, piece: Index, inputs: Piece, centres: Piece) -> SSAValue:
        """Their deviations. Returns what the sums of those must start from."""
        pairs = zip(inputs, centres, strict=True)
        deviations = [self._code.make(arith.SubiOp, *each) for each in pairs]
        self._runs.store_piece(self._tile, piece, deviations)
        return self._measures.start(deviations)

    def end(self, place: Index) -> None:
        """The next begins there."""
        run = Run(self.first.get(), place - self.first.get(), self._tile)
        self._runs.store(self._count.get(), run, self.start.get())
        self._count.set(self._count.get() + 1)
        self.first.set(place)
        self.start.set(self._measures.constant(0))

    def finish(self, place: Index) -> None:
        with self._code.when_less(self.first.get(), place):
            self.end(place)
        self._runs.counts.store_index(self._tile, self._count.get())


class _Vector:
    """One that can change. LLVM keeps it in a register."""

    def __init__(self, code: Code, initial: SSAValue) -> None:
        self._code, (self._count,) = code, shape_of(initial)
        self.lanes = Row(code, vectors.scratch(code, element_type(dtype_of(initial)), self._count))
        self.set(initial)

    def get(self) -> SSAValue:
        return vectors.load(self._code, self.lanes.buffer, 0, 1, self._count)

    def set(self, value: SSAValue) -> None:
        vectors.store(self._code, value, self.lanes.buffer, 0, 1)

    def add(self, value: SSAValue) -> None:
        self.set(self._code.make(arith.AddiOp, self.get(), value))
