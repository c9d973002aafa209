"""The innermost loops of a dot product, which sum one tile in registers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, i32, i64
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.layers import Stream
from qnnc.lowering.to_loops.plane import Run, fold_runs, merge_loops


@dataclass(frozen=True)
class Microkernel:
    contraction: Contraction
    instruction: DotProduct
    columns: int
    lhs: Stream
    rhs: Stream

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
                yield top * group + row, column, vectors.shuffle(code, parts, order)

    def _sum(self, code: Code, offsets: Sequence[Index]) -> Sequence[SSAValue]:
        nest, instruction = self.contraction.nest, self.instruction
        extents, height = nest.shape + nest.reduction, len(offsets) - 1
        lanes, streams = instruction.rows * instruction.lanes, [self.rhs, *[self.lhs] * height]
        count = height * self.columns // lanes
        *outer, depth, _ = range(len(nest.shape), len(extents))
        initial = [vectors.splat(code, nest.initial, lanes)] * count
        if dtype_of(nest.element_type) != np.int64:
            runs = merge_loops(extents, [*outer, depth], streams)
            return self._fold(code, runs, offsets, initial)

        def add_one_run(offsets: Sequence[Index], sums: Sequence[SSAValue]) -> list[SSAValue]:
            zeros = [vectors.splat(code, IntegerAttr(0, i32), lanes)] * count
            parts = self._fold(code, merge_loops(extents, [depth], streams), offsets, zeros)
            wide = (code.emit(kernel.CastOp("sext", part, i64)) for part in parts)
            return [code.emit(arith.AddiOp(*pair)) for pair in zip(sums, wide, strict=True)]

        return fold_runs(code, merge_loops(extents, outer, streams), offsets, initial, add_one_run)

    def _fold(
        self, code: Code, runs: list[Run], offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        """Take as many steps for each load of the lhs as the instruction and the depth allow."""
        depth, steps = self.instruction.depth, self.instruction.steps
        is_dense = bool(runs) and runs[-1].strides[:2] == (self.columns * depth, depth)
        while steps > 1 and (not is_dense or runs[-1].extent % steps):
            steps //= 2
        if steps > 1:
            extent, strides = runs[-1]
            runs = [*runs[:-1], Run(extent // steps, tuple(each * steps for each in strides))]
        return fold_runs(code, runs, offsets, sums, partial(self._multiply, code, steps))

    def _multiply(
        self, code: Code, steps: int, offsets: Sequence[Index], sums: Sequence[SSAValue]
    ) -> list[SSAValue]:
        instruction, (panel, *rows), sums = self.instruction, offsets, list(sums)
        size, width = instruction.lanes * instruction.depth, self.columns // instruction.lanes
        loaded = [
            vectors.load(code, self.lhs.buffer, row, 1, steps * instruction.depth) for row in rows
        ]
        for step in range(steps):
            # Weights stay narrow in memory, which halves what the kernel has to stream.
            narrow = (
                vectors.load(code, self.rhs.buffer, panel + (step * width + index) * size, 1, size)
                for index in range(width)
            )
            dtypes = self.contraction.rhs_dtype, instruction.rhs
            weights = [vectors.widen(code, each, *dtypes) for each in narrow]
            for group in range(len(rows) // instruction.rows):
                parts = loaded[group * instruction.rows :][: instruction.rows]
                inputs = self._inputs(code, parts, step, steps)
                for index, each in enumerate(weights, group * width):
                    sums[index] = code.emit(
                        kernel.DotOp(instruction.name, sums[index], inputs, each)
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
        words = [code.emit(vector.BitcastOp(row, VectorType(word, [steps]))) for row in rows]
        order = [lane % len(rows) * steps + step for lane in range(count)]
        chosen = vectors.shuffle(code, words * (2 // len(words)), order)
        type = VectorType(element_type(dtype), [count * instruction.depth])
        return code.emit(vector.BitcastOp(chosen, type))
