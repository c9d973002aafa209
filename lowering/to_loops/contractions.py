"""Unrolling each tile of a product into the instructions that sum it in registers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, i16, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import nested_ops
from qnnc.dialects.tensors import DType, dtype_of, element_type, shape_of, signless, vector_type
from qnnc.lowering.implementations.dot_product.tiles import MOST_HELD
from qnnc.lowering.ir.size_values import size_of
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernel_pass import StreamingPass
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.plane import Run, fold_runs
from qnnc.lowering.kernels.threads import code_of
from qnnc.lowering.stages import commit_to_target, require_tasks


@dataclass(frozen=True)
class ExpandContractions(StreamingPass):
    """Unroll each `kernel.contract` into loops of `kernel.dot`. This ends the loops stage."""

    name = "expand-contractions"

    def check(self, program: Program) -> None:
        require_tasks(program, self)

    def stream(self, program: Program, kernels: Iterable[func.FuncOp]) -> Iterator[Operation]:
        target, used = commit_to_target(program), set[str]()
        for function in kernels:
            code = code_of(function, target)
            for each in nested_ops(function):
                if type(each) is kernel.BlockOp:
                    raise PassFailedException(f"{self.name} comes last; run vectorize first")
                if type(each) in (kernel.ContractOp, kernel.DotOp, kernel.DotWordsOp):
                    used.add(each.instruction.data)  # pyright: ignore[reportAttributeAccessIssue]
                if type(each) is kernel.ContractOp:
                    with code.replacing(each):
                        _expand(code, each)
            yield function
        # The first is the one that multiplies integers, or that widens what a narrow one summed.
        used |= {
            each.widened_by.name
            for each in target.instructions
            if each.widened_by and each.name in used
        }
        if names := [each.name for each in target.instructions if each.name in used]:
            program.instruction = names[0]
        program.stage = "loops"


def _expand(code: Code, op: kernel.ContractOp) -> None:
    instruction, stride = code.target.find_instruction(op.instruction.data), op.stride.value.data
    columns, joined = op.columns.value.data, op.joined.value.data if op.joined else 1
    stored = dtype_of(op.rhs)
    rhs_dtype = np.dtype(f"u{stored.itemsize}") if op.unsigned else stored
    loops = (map(size_of, each) for each in (op.extents, op.rhs_strides, op.lhs_strides))
    runs = [Run(extent, tuple(strides)) for extent, *strides in zip(*loops, strict=True)]
    if (
        dtype_of(op.lhs) != signless(instruction.lhs)
        or not np.can_cast(rhs_dtype, instruction.rhs)
        or columns % (instruction.lanes * instruction.rows)
        or len(op.rows) % instruction.rows
        or (joined > 1 and not instruction.saturates)
        or runs[-1].extent % joined
    ):
        raise PassFailedException(f"{instruction.name} cannot compute this tile")

    wide_runs = None
    if dtype_of(op.sums) == np.int64:
        wide_runs, runs = runs[:-1], runs[-1:]
    ahead = (code.index(op.ahead), op.turns.value.data) if op.ahead and op.turns else None
    tile = _Tile(instruction, columns, op.lhs, op.rhs, rhs_dtype, runs, wide_runs, joined, ahead)
    for row, column, sums in tile.sums(code, code.index(op.panel), [*map(code.index, op.rows)]):
        place = code.index(op.corner) + (row * stride + column)
        if op.accumulate:
            so_far = vectors.load(code, op.sums, place, 1, *shape_of(sums))
            sums = code.make(arith.AddfOp if instruction.is_float else arith.AddiOp, so_far, sums)
        vectors.store(code, sums, op.sums, place, 1)


@dataclass(frozen=True)
class _Tile:
    instruction: DotProduct
    columns: int
    lhs: SSAValue
    rhs: SSAValue
    rhs_dtype: DType
    runs: list[Run]
    """The loops of the reduction, with the strides of the rhs and of the lhs."""
    wide_runs: list[Run] | None
    """For 64-bit sums: further loops around those, whose 32-bit sums they gather."""
    joined: int
    ahead: tuple[Index, int] | None
    """Where its prefetches start in the rhs, and how many times slower than the panel they move."""

    def sums(
        self, code: Code, panel: Index, rows: Sequence[Index]
    ) -> Iterator[tuple[int, int, SSAValue]]:
        """Vectors of sums, each with its row and first column in the tile."""
        instruction = self.instruction
        sums, lanes, group = self._sum(code, [panel, *rows]), instruction.lanes, instruction.rows
        # An instruction with several rows leaves them side by side. Its neighbours fill them up.
        for first in range(0, len(sums), group):
            top, column = divmod(first * lanes, self.columns)
            for row in range(group):
                order = [(part * group + row) * lanes + n for part, n in np.ndindex(group, lanes)]
                parts = sums[first : first + group]
                yield top * group + row, column, shuffles.shuffle(code, parts, order)

    def _sum(self, code: Code, offsets: Sequence[Index]) -> Sequence[SSAValue]:
        instruction, height = self.instruction, len(offsets) - 1
        lanes = instruction.rows * instruction.lanes

        def zeros(zero: Any) -> list[SSAValue]:
            return [code.splat(zero, lanes)] * (height * self.columns // lanes)

        def for_each_row(runs: list[Run]) -> list[Run]:
            return [Run(extent, (rhs, *[lhs] * height)) for extent, (rhs, lhs) in runs]

        steps = self._steps()
        runs = _in_longer_turns(for_each_row(self.runs), steps)
        narrow = self._multiply_in_turn if self.joined > MOST_HELD else self._multiply_narrow
        multiply = narrow if instruction.saturates else self._multiply
        initial = zeros(FloatAttr(0, f32) if instruction.is_float else IntegerAttr(0, i32))

        # Where a turn is short, two share a prefetch.
        shared = 2 if steps == 1 and not runs[-1].extent % 2 else 1

        def fetch_and_multiply(
            offsets: Sequence[Index], sums: Sequence[SSAValue]
        ) -> Sequence[SSAValue]:
            code.emit(kernel.PrefetchOp(self.rhs, code.value(offsets[-1])))
            for turn in range(shared):
                own = [at + turn * n for at, n in zip(offsets, runs[-1].strides, strict=False)]
                sums = multiply(code, steps, own, sums)
            return sums

        def sum_runs(offsets: Sequence[Index]) -> Sequence[SSAValue]:
            if self.ahead is None:
                return fold_runs(code, runs, offsets, initial, partial(multiply, code, steps))
            (start, turns), longer = self.ahead, _in_longer_turns(runs, shared)
            slowly = [Run(extent, (*strides, strides[0] // turns)) for extent, strides in longer]
            return fold_runs(code, slowly, [*offsets, start], initial, fetch_and_multiply)

        def add_wide(offsets: Sequence[Index], sums: Sequence[SSAValue]) -> list[SSAValue]:
            wide = (code.emit(kernel.CastOp("sext", part, i64)) for part in sum_runs(offsets))
            return [code.emit(arith.AddiOp(*pair)) for pair in zip(sums, wide, strict=True)]

        if self.wide_runs is None:
            return sum_runs(offsets)
        outer = for_each_row(self.wide_runs)
        return fold_runs(code, outer, offsets, zeros(IntegerAttr(0, i64)), add_wide)

    def _steps(self) -> int:
        """As many steps for each turn of the loop as the instruction and the depth allow."""
        depth, steps, runs = self.instruction.depth, self.instruction.steps, self.runs
        is_dense = runs[-1].strides == (self.columns * depth, depth)
        while steps > 1 and (not is_dense or runs[-1].extent % steps):
            steps //= 2
        return steps * self.joined

    def _weights(self, code: Code, panel: Index, step: Index) -> list[SSAValue]:
        """Widened, if they are stored narrower than the instruction takes them."""
        instruction, start = self.instruction, panel + step * self.columns * self.instruction.depth
        size = instruction.lanes * instruction.depth
        narrow = (
            vectors.load(code, self.rhs, start + offset, 1, size)
            for offset in range(0, self.columns * instruction.depth, size)
        )
        return [vectors.widen(code, each, self.rhs_dtype, instruction.rhs) for each in narrow]

    def _multiply_narrow(
        self, code: Code, steps: int, offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        (panel, *rows), depth, totals = offsets, self.instruction.depth, iter(sums)
        weights = [self._weights(code, panel, step) for step in range(steps)]
        updated: list[SSAValue] = []
        for row in rows:
            words = [vectors.load(code, self.lhs, row + n * depth, 1, depth) for n in range(steps)]
            inputs = [shuffles.repeat_word(code, word, self.instruction.lanes) for word in words]
            for column in zip(*weights, strict=True):
                updated.append(_sum_narrow(code, self.instruction, next(totals), inputs, column))
        return updated

    def _multiply_in_turn(
        self, code: Code, steps: int, offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """A loop over the joined steps carries 16-bit sums."""
        (panel, *rows), instruction = offsets, self.instruction
        assert instruction.widened_by is not None
        zeros, ones = (code.splat(IntegerAttr(n, i16), 2 * instruction.lanes) for n in (0, 1))

        def add_step(step: Index, narrow: Sequence[SSAValue]) -> list[SSAValue]:
            weights = self._weights(code, panel, step)
            depth = instruction.depth
            words = (vectors.load(code, self.lhs, row + step * depth, 1, depth) for row in rows)
            inputs = (shuffles.repeat_word(code, word, instruction.lanes) for word in words)
            pairs = ((input, each) for input in inputs for each in weights)
            return [
                code.make(kernel.DotOp, instruction.name, total, *pair)
                for total, pair in zip(narrow, pairs, strict=True)
            ]

        first = add_step(0, [zeros] * len(sums))
        narrow = code.fold(steps - 1, first, lambda step, own: add_step(step + 1, own))
        pairs = zip(sums, narrow, strict=True)
        return [code.make(kernel.DotOp, instruction.widened_by.name, *pair, ones) for pair in pairs]

    def _multiply(
        self, code: Code, steps: int, offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        instruction, (panel, *rows), sums = self.instruction, offsets, list(sums)
        width = self.columns // instruction.lanes
        loaded = [vectors.load(code, self.lhs, row, 1, steps * instruction.depth) for row in rows]
        for step in range(steps):
            weights = self._weights(code, panel, step)
            for group in range(len(rows) // instruction.rows):
                parts = loaded[group * instruction.rows :][: instruction.rows]
                inputs = self._inputs(code, parts, step, steps)
                for index, each in enumerate(weights, group * width):
                    sums[index] = code.make(
                        kernel.DotOp, instruction.name, sums[index], inputs, each
                    )
        return sums

    def _inputs(self, code: Code, rows: Sequence[SSAValue], step: int, steps: int) -> SSAValue:
        """One step's lhs, out of what was loaded for each of the instruction's rows."""
        instruction = self.instruction
        if steps == len(rows) == 1:
            return rows[0]
        # As whole words, so that LLVM sees an instruction's lane operand, or one interleave.
        dtype, count = dtype_of(rows[0]), instruction.lanes
        word = IntegerType(8 * instruction.depth * dtype.itemsize)
        words = [code.emit(vector.BitcastOp(row, vector_type(word, steps))) for row in rows]
        order = [lane % len(rows) * steps + step for lane in range(count)]
        chosen = shuffles.shuffle(code, words, order)
        type = vector_type(element_type(dtype), count * instruction.depth)
        return code.emit(vector.BitcastOp(chosen, type))


def _in_longer_turns(runs: list[Run], steps: int) -> list[Run]:
    *outer, (extent, strides) = runs
    return [*outer, Run(extent // steps, tuple(each * steps for each in strides))]


def _sum_narrow(
    code: Code,
    instruction: DotProduct,
    total: SSAValue,
    inputs: Sequence[SSAValue],
    weights: Sequence[SSAValue],
) -> SSAValue:
    """Add products to `total` by way of 16-bit sums, which the weights must be proven to fit."""
    assert instruction.widened_by is not None
    narrow, ones = (code.splat(IntegerAttr(n, i16), 2 * instruction.lanes) for n in (0, 1))
    for pair in zip(inputs, weights, strict=True):
        narrow = code.make(kernel.DotOp, instruction.name, narrow, *pair)
    return code.make(kernel.DotOp, instruction.widened_by.name, total, narrow, ones)
