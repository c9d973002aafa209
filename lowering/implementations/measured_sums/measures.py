"""What the proof needs to know of a piece of each of a tile's rows.

A measure is a vector with a word for each row. Its halves are for the two lanes that share a word.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i8, i16, i32
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import kernel
from qnnc.lowering.implementations.measured_sums.bounds import EXCESS, LARGEST_PAIR, PIECE, STEPS
from qnnc.lowering.ir.expressions import Expr, maximum, minimum
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code

Piece = Sequence[SSAValue]
"""A vector of bytes for each row."""

SAMPLED_PIECES = 4
"""For a row's centre. Any centre is exact, and the mean is the best. More could overflow."""


def in_each_word(code: Code, buffer: SSAValue, place: Index) -> SSAValue:
    return shuffles.shuffle(code, [vectors.load(code, buffer, place, 1, 1)], [0] * STEPS)


class Measures:
    def __init__(self, code: Code, instruction: DotProduct) -> None:
        self._code, self._instruction = code, instruction
        self._ones = code.splat(IntegerAttr(1, i8), PIECE)

    def constant(self, value: int) -> SSAValue:
        return self._code.splat(IntegerAttr(value, i16), 2 * STEPS)

    def means(self, sample: Sequence[Piece]) -> SSAValue:
        """Each in a whole word."""
        code, count = self._code, SAMPLED_PIECES * PIECE
        rows = (
            [self._pairs(each, self._ones) for each in row] for row in zip(*sample, strict=True)
        )
        sums = self._fold([reduce(partial(code.make, arith.AddiOp), row) for row in rows])

        def mean(halves: Expr) -> Expr:
            return ((halves >> 16) + (halves & 0xFFFF) + count // 2) // count

        return vectors.compute(code, mean, np.uint32, shuffles.retyped(code, sums, i32))

    def start(self, deviations: Piece) -> SSAValue:
        """What makes up for the weights' excess."""
        sums = self._fold([self._pairs(self._ones, each) for each in deviations])
        return vectors.compute(self._code, lambda each: each * -EXCESS, np.int16, sums)

    def distances(self, inputs: Piece, centres: Piece) -> Piece:
        def distance(x: Expr, centre: Expr) -> Expr:
            return maximum(x, centre) - minimum(x, centre)

        pairs = zip(inputs, centres, strict=True)
        return [vectors.compute(self._code, distance, np.uint8, *each) for each in pairs]

    def could_saturate(self, distances: Piece) -> SSAValue:
        """A mask, with a lane set if any pair could."""
        pairs = (self._pairs(each, self._ones) for each in distances)
        largest = reduce(partial(self._code.make, arith.MaxSIOp), pairs)
        return self._code.emit(kernel.CompareOp("sgt", largest, self.constant(LARGEST_PAIR)))

    def half_squares(self, distances: Piece) -> SSAValue:
        """More than half their sum. Unless a pair could saturate, that fits 16 unsigned bits."""
        code, squares = self._code, (self._pairs(each, each) for each in distances)
        halves = [vectors.compute(code, lambda n: n >> 1, np.uint16, each) for each in squares]
        return code.make(arith.AddiOp, self._fold(halves), self.constant(STEPS // 2 + 1))

    def _pairs(self, unsigned: SSAValue, signed: SSAValue) -> SSAValue:
        name = self._instruction.name
        return self._code.make(kernel.DotOp, name, self.constant(0), unsigned, signed)

    def _fold(self, rows: Sequence[SSAValue]) -> SSAValue:
        """Adds up the words of each row, half by half."""
        code = self._code

        def add(*pair: SSAValue) -> SSAValue:
            total = code.make(arith.AddiOp, *(shuffles.retyped(code, each, i16) for each in pair))
            return shuffles.retyped(code, total, i32)

        words = [shuffles.retyped(code, each, i32) for each in rows]
        return shuffles.retyped(code, shuffles.fold_words(code, words, add), i16)
