"""Packed weights times floats.

A row by itself unpacks each weight in registers. Several rows share a panel of floats on the stack.
"""

import operator
from collections.abc import Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f32, i32
from xdsl.ir import SSAValue

from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.dot_product.tiling import emit_contract
from qnnc.lowering.implementations.packed.panel import Panel, Way
from qnnc.lowering.ir.expressions import fma
from qnnc.lowering.ir.packed_products import (
    INPUT,
    PANEL,
    WORDS,
    ZERO_POINT,
    PackedProduct,
    shifts,
)
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Span
from qnnc.lowering.kernels.lookups import FEW_WORDS, look_up_words
from qnnc.lowering.kernels.plane import Run, fold_runs

_MOST_ROWS = 8
_FEWEST_SHARING = 3
_DEEPEST_ON_STACK = 12 * 1024  # 768 KB


def tiles(product: PackedProduct, target: Target) -> Iterator[Way]:
    instruction = next((each for each in target.instructions if each.is_float), None)
    if instruction is None:
        yield Way(1, None, 1)
        return
    parts = PANEL // instruction.lanes
    for rows in range(1, min(_MOST_ROWS, (target.vector_registers - 2) // parts - 1) + 1):
        yield Way(instruction.cycles * (1 + 1 / rows) / instruction.lanes, instruction.name, rows)


def sum_rows(panel: Panel, choice: Choice, rows: Span, strip: SSAValue) -> None:
    code, count = panel.code, rows.stop - rows.start
    if choice.instruction is None or prod(panel.reduction.nest.reduction) > _DEEPEST_ON_STACK:
        return _sum_apart(panel, rows, strip)
    with code.when_less(count, _FEWEST_SHARING):
        _sum_apart(panel, rows, strip)
    with code.when_less(_FEWEST_SHARING - 1, count):
        _sum_together(panel, choice, rows, strip)


def _weights(panel: Panel, block: Index, word: Index) -> Iterator[SSAValue]:
    code, bits, levels = panel.code, panel.product.bits, panel.product.levels
    words, scale = panel.load(WORDS, block, word), panel.scale(block)
    panel.prefetch(block, word)
    if levels and bits == 4 and shape_of(levels) == (FEW_WORDS,) and code.target.shuffles:
        for field in (lambda n: n & 0x0F0F0F0F), (lambda n: n >> 4 & 0x0F0F0F0F):
            for level in look_up_words(code, levels, panel.apply(field, words)):
                yield panel.apply(operator.mul, level, scale)
        return
    zero_point = panel.load(ZERO_POINT, block)
    for shift in shifts(bits).tolist():
        amount = code.splat(IntegerAttr(shift, i32), PANEL)
        yield panel.apply(panel.product.real_weight, words, amount, zero_point, scale)


def _sum_apart(panel: Panel, rows: Span, strip: SSAValue) -> None:
    code = panel.code
    with code.loop(*rows) as row:

        def add_word(place: Sequence[Index], totals: Sequence[SSAValue]) -> list[SSAValue]:
            (total,), (block, word) = totals, place
            for number, weight in enumerate(_weights(panel, block, word)):
                total = panel.apply(fma, panel.load(INPUT, block, word, number, row), weight, total)
            return [total]

        runs = Run(panel.blocks, (1, 0)), Run(panel.product.words, (0, 1))
        (total,) = fold_runs(code, runs, [0, 0], [code.splat(FloatAttr(0, f32), PANEL)], add_word)
        vectors.store(code, total, strip, (row - rows.start) * PANEL, 1)


def _sum_together(panel: Panel, choice: Choice, rows: Span, strip: SSAValue) -> None:
    assert choice.tile is not None
    code, (blocks, words, per_word) = panel.code, panel.reduction.nest.reduction
    depth = blocks * words * per_word
    unpacked = vectors.scratch(code, f32, depth * PANEL)
    with code.loop(0, blocks) as block, code.loop(0, words) as word:
        start = (block * words + word) * per_word * PANEL
        for number, weight in enumerate(_weights(panel, block, word)):
            vectors.store(code, weight, unpacked, start + number * PANEL, 1)
    with code.loop(*rows, choice.tile.rows) as first:
        # A tile that overhangs the last row repeats it.
        taken = (code.minimum(first + row, rows.stop - 1) for row in range(choice.tile.rows))
        buffers, starts = zip(*(panel.place(INPUT, 0, row=row) for row in taken), strict=True)
        sums = strip, (first - rows.start) * PANEL, PANEL
        emit_contract(
            code, choice, [Run(depth, (PANEL, 1))], (buffers[0], starts), (unpacked, 0), sums
        )
