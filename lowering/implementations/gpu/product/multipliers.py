"""How the threads of a block share out a tile's sums, and add one step's products to them.

Either way a thread's rows are spread evenly down the tile, so that any half of the tile holds half
of each thread's sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from xdsl.dialects import vector
from xdsl.ir import SSAValue

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CHUNK_WORDS, WARP_THREADS, is_warp_wide
from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import kernel
from qnnc.dialects.tensors import FLOAT32
from qnnc.lowering.implementations.gpu.product.operands import STEP_WORDS, Sums
from qnnc.lowering.implementations.gpu.product.swizzle import Cursor
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels.threads import ThreadCode


class Place(NamedTuple):
    """Of a sum, from the thread's first."""

    row: int
    column: int


class Multiplier(ABC):
    first: tuple[Index, Index]
    """The row and column of the thread's first sum."""
    places: list[Place]
    adjacent: int
    """Runs of this many of the places lie side by side."""

    def __init__(
        self, code: ThreadCode, instruction: DotProduct, shared: SSAValue, rows: int
    ) -> None:
        self._code, self._instruction, self._shared = code, instruction, shared
        self._rhs_start = rows * STEP_WORDS

    @abstractmethod
    def multiply(self, stage: Index, size: Index, sums: Sums) -> Sums: ...

    def _dot(self, *operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return self._code.emit_all(kernel.DotWordsOp(self._instruction.name, *operands))


def multiplier_for(
    code: ThreadCode, instruction: DotProduct, shared: SSAValue, rows: int, columns: int
) -> Multiplier:
    kind = _TensorCores if is_warp_wide(instruction) else _Fma if instruction.is_float else _Dot4
    return kind(code, instruction, shared, rows, columns)


class _Dot4(Multiplier):
    """The threads stand 16 down by 8 across, and each loads its own rows and columns."""

    _DOWN, _ACROSS = 16, 8
    adjacent = 1

    def __init__(
        self, code: ThreadCode, instruction: DotProduct, shared: SSAValue, rows: int, columns: int
    ) -> None:
        super().__init__(code, instruction, shared, rows)
        self.first = code.thread // self._ACROSS, code.thread % self._ACROSS
        self._rows, self._columns = range(0, rows, self._DOWN), range(0, columns, self._ACROSS)
        self.places = [Place(*each) for each in product(self._rows, self._columns)]

    def multiply(self, stage: Index, size: Index, sums: Sums) -> Sums:
        code = self._code

        def load(first: Index, offsets: range, tile: Index, chunk: Index) -> dict[int, Sums]:
            cursor = Cursor.at(code, first * STEP_WORDS + chunk * CHUNK_WORDS)
            starts = {each: cursor.plus(each * STEP_WORDS, tile) for each in offsets}
            return {
                each: code.lanes_of(code.load(self._shared, start, CHUNK_WORDS))
                for each, start in starts.items()
            }

        def add_chunk(chunk: Index, sums: Sums) -> Sums:
            lhs = load(self.first[0], self._rows, stage, chunk)
            rhs = load(self.first[1], self._columns, stage + self._rhs_start, chunk)
            for word in range(CHUNK_WORDS):
                sums = [
                    self._dot([total], [lhs[row][word]], [rhs[column][word]])[0]
                    for total, (row, column) in zip(sums, self.places, strict=True)
                ]
            return sums

        return code.fold(size // (4 * CHUNK_WORDS), sums, add_chunk)


class _Fma(_Dot4):
    """Each word is a float, and each sum takes them in order."""

    def _dot(self, *operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        code = self._code
        total, lhs, rhs = (code.from_words(code.vector_of(each), FLOAT32) for each in operands)
        return code.lanes_of(code.as_words(code.emit(vector.FMAOp(lhs, rhs, total))))


class _TensorCores(Multiplier):
    """Each warp takes patches of 16 by 16 sums.

    The instructions are made of matrices of 8 rows. Of each, thread `4 * r + w` holds word `w` of
    an operand's row `r`, and the sums in row `r` and columns `2 * w` and `2 * w + 1`.
    """

    _PATCH, _MATRIX = 16, 8
    adjacent = 2

    def __init__(
        self, code: ThreadCode, instruction: DotProduct, shared: SSAValue, rows: int, columns: int
    ) -> None:
        super().__init__(code, instruction, shared, rows)
        patch, warps = self._PATCH, BLOCK_THREADS // WARP_THREADS
        across = warps if rows == patch else min(2, columns // patch)
        warp, lane = code.thread // WARP_THREADS, code.thread % WARP_THREADS
        corner = warp // across * patch, warp % across * patch
        self.first = corner[0] + lane // 4, corner[1] + lane % 4 * 2
        self._rows = range(0, rows, warps // across * patch)
        self._columns = range(0, columns, across * patch)
        self.places = [
            Place(row + down, column + right + pair)
            for row, column in product(self._rows, self._columns)
            for down, right, pair in product((0, self._MATRIX), (0, self._MATRIX), (0, 1))
        ]
        # One load brings a patch's 16 rows by 2 chunks.
        self._cursors = [
            Cursor.at(code, (start + lane % patch) * STEP_WORDS + lane // patch * CHUNK_WORDS)
            for start in corner
        ]

    def multiply(self, stage: Index, size: Index, sums: Sums) -> Sums:
        totals, matrix = dict(zip(self.places, sums, strict=True)), self._MATRIX
        height, chunks = self._instruction.rows, self._instruction.depth // (4 * CHUNK_WORDS)
        for word in range(0, STEP_WORDS, 2 * CHUNK_WORDS):
            lhs = self._load(self._cursors[0], self._rows, stage, word)
            rhs = self._load(self._cursors[1], self._columns, stage + self._rhs_start, word)
            tops = [row + down for row in self._rows for down in range(0, self._PATCH, height)]
            lefts = [column + right for column in self._columns for right in (0, matrix)]
            for first, top, left in product(range(0, 2, chunks), tops, lefts):
                rows, depth = range(top, top + height, matrix), range(first, first + chunks)
                places = [Place(row, left + pair) for row in rows for pair in (0, 1)]
                results = self._dot(
                    [totals[place] for place in places],
                    [lhs[row, chunk] for chunk in depth for row in rows],
                    [rhs[left, chunk] for chunk in depth],
                )
                totals.update(zip(places, results, strict=True))
        return list(totals.values())

    def _load(
        self, cursor: Cursor, patches: range, tile: Index, word: int
    ) -> dict[tuple[int, int], SSAValue]:
        """The matrices of two chunks from `word` on, by their first row and their chunk."""
        code, matrices = self._code, dict[tuple[int, int], SSAValue]()
        for patch in patches:
            start = code.value(cursor.plus(patch * STEP_WORDS + word, tile))
            keys = [(patch + down, chunk) for chunk in (0, 1) for down in (0, self._MATRIX)]
            words = code.emit_all(kernel.LoadMatricesOp(self._shared, start))
            matrices.update(zip(keys, words, strict=True))
        return matrices
