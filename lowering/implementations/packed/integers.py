"""Packed weights times int8 inputs. The weights are unpacked in registers, once for a tile's rows.

They are the instruction's first operand, which is the unsigned one where the two differ.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, i8, i16
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.packed.panel import Panel, Way
from qnnc.lowering.ir import packed_products as packed
from qnnc.lowering.ir.packed_products import PANEL, PackedProduct
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import Span
from qnnc.lowering.kernels.code import Code

_MOST_ROWS = 8
_RUN = 32
"""So many weights are unrolled. Their products with int8 fit a 16-bit lane, if they have 4 bits."""


def _is_exact(instruction: DotProduct, bits: int) -> bool:
    if instruction.is_float or instruction.rows > 1 or PANEL % instruction.lanes:
        return False
    if instruction.lhs == np.int16:
        return instruction.depth == 2
    takes_any_byte = instruction.lhs == np.uint8 and not instruction.saturates
    return instruction.depth == 4 and instruction.rhs == np.int8 and (bits <= 4 or takes_any_byte)


def tiles(product: PackedProduct, target: Target) -> Iterator[Way]:
    for instruction in target.instructions:
        if _is_exact(instruction, product.bits):
            parts, size = PANEL // instruction.lanes, instruction.lanes * instruction.depth
            for rows in range(1, min(_MOST_ROWS, (target.vector_registers - 4) // parts - 2) + 1):
                yield Way(instruction.cycles * (1 + 1 / rows) / size, instruction.name, rows)


def sum_rows(panel: Panel, choice: Choice, rows: Span, strip: SSAValue) -> None:
    assert choice.tile is not None
    code, instruction = panel.code, choice.instruction_on(panel.code.target)
    end = rows.stop - (rows.stop - rows.start) % choice.tile.rows
    for start, stop, height in (rows.start, end, choice.tile.rows), (end, rows.stop, 1):
        if start != stop:
            with code.loop(start, stop, height) as first:
                tile = _Tile(panel, instruction, [first + row for row in range(height)])
                for row, total in zip(tile.rows, tile.totals(), strict=True):
                    state = panel.apply(packed.as_state, total)
                    vectors.store(code, state, strip, (row - rows.start) * PANEL, 1)


@dataclass(frozen=True)
class _Tile:
    panel: Panel
    instruction: DotProduct
    rows: Sequence[Index]

    def totals(self) -> Sequence[SSAValue]:
        code = self.panel.code
        zeros = [code.splat(FloatAttr(0, f32), PANEL)] * len(self.rows)
        return code.fold(self.panel.blocks, zeros, self._add_block)

    def _add_block(self, block: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
        panel, words = self.panel, self.panel.product.words
        zero_point, scale = panel.load(packed.ZERO_POINT, block), panel.load(packed.SCALE, block)
        sums: Sequence[SSAValue] = [
            panel.apply(
                packed.block_start, zero_point, panel.load(packed.INPUT_SUM, block, row=row)
            )
            for row in self.rows
        ]
        run = gcd(words, _RUN * panel.product.bits // 32)

        def add_run(number: Index, sums: Sequence[SSAValue]) -> list[SSAValue]:
            return self._add_words(block, [number * run + each for each in range(run)], sums)

        sums = add_run(0, sums) if run == words else panel.code.fold(words // run, sums, add_run)
        input_scales = (panel.load(packed.INPUT_SCALE, block, row=row) for row in self.rows)
        return [
            panel.apply(packed.with_block, *each, scale)
            for each in zip(totals, sums, input_scales, strict=True)
        ]

    def _add_words(
        self, block: Index, words: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        panel, instruction, code = self.panel, self.instruction, self.panel.code
        parts = [_split(code, each, instruction.lanes) for each in sums]
        zeros, ones = (code.splat(IntegerAttr(n, i16), 2 * instruction.lanes) for n in (0, 1))
        running = [[zeros] * len(each) for each in parts] if instruction.saturates else parts
        for word in words:
            panel.prefetch(block, word)
            stored = _split(code, panel.load(packed.WORDS, block, word), instruction.lanes)
            for field in range(8 // panel.product.bits):
                weights = [self._operands(self._field(each, field), "u") for each in stored]
                for row, own in zip(self.rows, running, strict=True):
                    place = panel.place(packed.INPUT, block, word, 4 * field, row)
                    four = vectors.load(code, *place, 1, 4)
                    inputs = self._operands(
                        shuffles.repeat_word(code, four, instruction.lanes), "i"
                    )
                    for part, operands in enumerate(weights):
                        for pair in zip(operands, inputs, strict=True):
                            own[part] = code.make(kernel.DotOp, instruction.name, own[part], *pair)
        if widening := instruction.widened_by:
            running = [
                [
                    code.make(kernel.DotOp, widening.name, *pair, ones)
                    for pair in zip(*row, strict=True)
                ]
                for row in zip(parts, running, strict=True)
            ]
        return [shuffles.shuffle(code, each, range(PANEL)) for each in running]

    def _field(self, words: SSAValue, field: int) -> SSAValue:
        """Four weights from each word, as bytes."""
        code, bits = self.panel.code, self.panel.product.bits
        shifted = shuffles.retyped(code, _with(code, arith.ShRUIOp, words, bits * field), i8)
        return shifted if bits == 8 else _with(code, arith.AndIOp, shifted, 2**bits - 1)

    def _operands(self, bytes: SSAValue, kind: str) -> list[SSAValue]:
        """The bytes, or for an instruction on 16 bits, the even ones and the odd ones."""
        if self.instruction.lhs != np.int16:
            return [bytes]
        code, lower = self.panel.code, arith.ShRUIOp if kind == "u" else arith.ShRSIOp
        pairs = shuffles.retyped(code, bytes, i16)
        return [
            _with(code, lower, each, 8) for each in (_with(code, arith.ShLIOp, pairs, 8), pairs)
        ]


def _split(code: Code, whole: SSAValue, lanes: int) -> list[SSAValue]:
    parts = (range(first, first + lanes) for first in range(0, PANEL, lanes))
    return [shuffles.shuffle(code, [whole], part) for part in parts]


def _with(
    code: Code, kind: type[arith.SignlessIntegerBinaryOperation], value: SSAValue, number: int
) -> SSAValue:
    element = IntegerType(8 * dtype_of(value).itemsize)
    return code.make(kind, value, code.splat(IntegerAttr(number, element), *shape_of(value)))
