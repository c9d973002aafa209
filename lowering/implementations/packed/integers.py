"""Packed weights times int8 inputs.

The weights are unpacked in registers, or once on the stack where that would take the multipliers'
time. They are the instruction's first operand, which is the unsigned one where the two differ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, i8, i16, i32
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

T = TypeVar("T")

_QUAD = 4
"""The weights that one field of a word has."""
_MOST_ROWS = 8
_DEEPEST_ON_STACK = 16 * 1024  # 256 KB
_RUN = 32
"""So many weights are unrolled. Their products with int8 fit a 16-bit lane, if they have 4 bits."""


def _is_exact(instruction: DotProduct, product: PackedProduct) -> bool:
    if instruction.is_float or PANEL % instruction.lanes:
        return False
    if instruction.lhs == np.int16:
        return instruction.depth == 2
    takes_any_byte = instruction.lhs == np.uint8 and not instruction.saturates
    return (
        instruction.depth == _QUAD * instruction.rows
        and product.words * 32 // product.bits % instruction.depth == 0
        and instruction.rhs == np.int8
        and (product.bits <= 4 or takes_any_byte)
    )


def tiles(product: PackedProduct, target: Target) -> Iterator[Way]:
    for instruction in target.instructions:
        if _is_exact(instruction, product):
            step, sums = instruction.rows, instruction.rows * instruction.lanes
            most = min(_MOST_ROWS, (target.vector_registers - 4) // (PANEL // sums) - 2)
            for rows in range(step, most + 1, step):
                cycles = instruction.cycles * (1 + 1 / rows) / (sums * instruction.depth)
                yield Way(cycles, instruction.name, rows)


def sum_rows(panel: Panel, choice: Choice, rows: Span, strip: SSAValue) -> None:
    """The rows that fill no tile are taken one by one."""
    assert choice.tile is not None
    code, instruction = panel.code, choice.instruction_on(panel.code.target)
    exact = (each for each in code.target.instructions if _is_exact(each, panel.product))
    single = next(each for each in (instruction, *exact) if each.rows == 1)
    end = rows.stop - (rows.stop - rows.start) % choice.tile.rows

    def sum_tiles(start: Index, stop: Index, height: int, tile: _Tile) -> None:
        with code.loop(start, stop, height) as first:
            own = replace(tile, rows=[first + row for row in range(height)])
            for row, total in zip(own.rows, own.totals(), strict=True):
                state = panel.apply(packed.as_state, total)
                vectors.store(code, state, strip, (row - rows.start) * PANEL, 1)

    if rows.start != end:
        with code.when_less(rows.start, end):
            fits = prod(panel.reduction.nest.reduction) <= _DEEPEST_ON_STACK
            is_shared = instruction.saturates and choice.tile.rows > 1 and fits
            tile = _Tile(panel, instruction, _unpacked(panel) if is_shared else None)
            sum_tiles(rows.start, end, choice.tile.rows, tile)
    if end != rows.stop:
        sum_tiles(end, rows.stop, 1, _Tile(panel, single))


def _field(panel: Panel, block: Index, word: Index, field: int) -> SSAValue:
    """For each column, a word of four weights."""
    code, bits = panel.code, panel.product.bits
    if not field:
        panel.prefetch(block, word)
    shifted = _with(code, arith.ShRUIOp, panel.load(packed.WORDS, block, word), bits * field)
    return shifted if bits == 8 else _with(code, arith.AndIOp, shifted, (2**bits - 1) * 0x01010101)


def _unpacked(panel: Panel) -> SSAValue:
    code, words, fields = panel.code, panel.product.words, 8 // panel.product.bits
    buffer = vectors.scratch(code, i32, panel.blocks * words * fields * PANEL)
    with code.loop(0, panel.blocks) as block, code.loop(0, words) as word:
        for field in range(fields):
            place = _unpacked_place(panel, block, word, field)
            vectors.store(code, _field(panel, block, word, field), buffer, place, 1)
    return buffer


def _unpacked_place(panel: Panel, block: Index, word: Index, field: int) -> Index:
    return ((block * panel.product.words + word) * (8 // panel.product.bits) + field) * PANEL


@dataclass(frozen=True)
class _Tile:
    panel: Panel
    instruction: DotProduct
    unpacked: SSAValue | None = None
    rows: Sequence[Index] = ()

    def totals(self) -> Sequence[SSAValue]:
        code = self.panel.code
        zeros = [code.splat(FloatAttr(0, f32), PANEL)] * len(self.rows)
        return code.fold(self.panel.blocks, zeros, self._add_block)

    def _add_block(self, block: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
        panel, words = self.panel, self.panel.product.words
        run = gcd(words, _RUN * panel.product.bits // 32)

        def starts() -> list[SSAValue]:
            zero_point = panel.load(packed.ZERO_POINT, block)
            totals = (panel.load(packed.INPUT_SUM, block, row=row) for row in self.rows)
            return [panel.apply(packed.block_start, zero_point, each) for each in totals]

        def add_run(number: Index, sums: Sequence[SSAValue]) -> list[SSAValue]:
            return self._add_run(block, number * run, run, lambda: sums)

        if run == words:
            sums = self._add_run(block, 0, run, starts)
        else:
            sums = panel.code.fold(words // run, starts(), add_run)
        scale = panel.scale(block)
        input_scales = (panel.load(packed.INPUT_SCALE, block, row=row) for row in self.rows)
        return [
            panel.apply(packed.with_block, *each, scale)
            for each in zip(totals, sums, input_scales, strict=True)
        ]

    def _add_run(
        self, block: Index, first: Index, count: int, sums: Callable[[], Sequence[SSAValue]]
    ) -> list[SSAValue]:
        """Of so many words. The `sums` so far are asked for late, to spare registers."""
        instruction, code, height = self.instruction, self.panel.code, self.instruction.rows

        def parts() -> list[SSAValue]:  # the instruction keeps the sums of its rows side by side
            woven = (shuffles.weave(code, each) for each in _groups(sums(), height))
            return [part for each in woven for part in self._parts(each)]

        zeros, ones = (code.splat(IntegerAttr(n, i16), 2 * instruction.lanes) for n in (0, 1))
        narrow = [zeros] * (len(self.rows) * PANEL // instruction.lanes)
        running = narrow if instruction.saturates else parts()
        if instruction.saturates and len(self.rows) > 1:
            # Unrolled, LLVM would sum row after row, and spill all the weights.
            running = code.fold(
                count, running, lambda word, own: self._add_words(block, [first + word], own)
            )
        else:
            running = self._add_words(block, [first + word for word in range(count)], running)
        if widening := instruction.widened_by:
            pairs = zip(parts(), running, strict=True)
            running = [code.make(kernel.DotOp, widening.name, *pair, ones) for pair in pairs]
        return [
            shuffles.shuffle(code, group, range(row, PANEL * height, height))
            for group in _groups(running, PANEL // instruction.lanes)
            for row in range(height)
        ]

    def _add_words(
        self, block: Index, words: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        instruction, code, sums = self.instruction, self.panel.code, list(sums)
        for word, field, weights in self._steps(block, words):
            for number, rows in enumerate(_groups(self.rows, instruction.rows)):
                inputs = self._inputs(block, word, field, rows)
                for part, operands in enumerate(weights, number * len(weights)):
                    for pair in zip(operands, inputs, strict=True):
                        sums[part] = code.make(kernel.DotOp, instruction.name, sums[part], *pair)
        return sums

    def _steps(
        self, block: Index, words: Sequence[Index]
    ) -> Iterator[tuple[Index, int, list[list[SSAValue]]]]:
        """For each turn of the instruction: its first word and field, and each part's weights."""
        panel, code, quads = self.panel, self.panel.code, self.instruction.rows
        places = [(word, field) for word in words for field in range(8 // panel.product.bits)]
        for step in _groups(places, quads):
            fields = [self._field(block, *place) for place in step]
            parts = (
                shuffles.retyped(code, n, i8) for n in self._parts(shuffles.weave(code, fields))
            )
            yield *step[0], [self._operands(each, "u") for each in parts]

    def _field(self, *place: Any) -> SSAValue:
        if self.unpacked is None:
            return _field(self.panel, *place)
        offset = _unpacked_place(self.panel, *place)
        return vectors.load(self.panel.code, self.unpacked, offset, 1, PANEL)

    def _inputs(
        self, block: Index, word: Index, field: int, rows: Sequence[Index]
    ) -> list[SSAValue]:
        code, length = self.panel.code, _QUAD * len(rows)
        places = (self.panel.place(packed.INPUT, block, word, _QUAD * field, row) for row in rows)
        loaded = [vectors.load(code, *place, 1, length) for place in places]
        if len(rows) > 1:
            return [shuffles.shuffle(code, loaded, range(len(rows) * length))]
        return self._operands(shuffles.repeat_word(code, loaded[0], self.instruction.lanes), "i")

    def _parts(self, whole: SSAValue) -> list[SSAValue]:
        """One for each of the instruction's results."""
        lanes = _groups(range(*shape_of(whole)), self.instruction.rows * self.instruction.lanes)
        return [shuffles.shuffle(self.panel.code, [whole], each) for each in lanes]

    def _operands(self, bytes: SSAValue, kind: str) -> list[SSAValue]:
        """The bytes, or for an instruction on 16 bits, the even ones and the odd ones."""
        if self.instruction.lhs != np.int16:
            return [bytes]
        code, lower = self.panel.code, arith.ShRUIOp if kind == "u" else arith.ShRSIOp
        pairs = shuffles.retyped(code, bytes, i16)
        return [
            _with(code, lower, each, 8) for each in (_with(code, arith.ShLIOp, pairs, 8), pairs)
        ]


def _groups(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _with(
    code: Code, kind: type[arith.SignlessIntegerBinaryOperation], value: SSAValue, number: int
) -> SSAValue:
    element = IntegerType(8 * dtype_of(value).itemsize)
    return code.make(kind, value, code.splat(IntegerAttr(number, element), *shape_of(value)))
