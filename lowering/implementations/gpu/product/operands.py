"""Copying a product's operands to shared memory, while earlier steps are multiplied."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import VectorType, i32
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import may_be_empty
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.gpu.product.swizzle import Cursor
from qnnc.lowering.implementations.gpu.product.tiles import STEP_BYTES
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels.layers import Stream
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.threads import ThreadCode

STEP_WORDS = STEP_BYTES // 4

Sums = Sequence[SSAValue]
Multiply = Callable[[Index, Index, Sums], Sums]
"""Adds the products of the stage that starts at a word of shared memory, and has so many bytes."""


@dataclass(frozen=True)
class Operand:
    stream: Stream
    rows: int
    """Of its tile. The rows of the rhs are the product's columns."""
    start_of: Callable[[Index], Index]
    """Where a row of the tile starts in the buffer."""


@dataclass(frozen=True)
class _Chunk:
    """What one thread copies of one row of a tile, at each step."""

    stream: Stream
    is_rhs: bool
    source: Index
    destination: Index
    copiers: int
    """Only the threads below this have such a chunk."""


class Stages:
    """A ring of stages in shared memory. Each holds one step of the lhs, and then of the rhs."""

    def __init__(
        self,
        code: ThreadCode,
        nest: Nest,
        shared: SSAValue,
        operands: tuple[Operand, Operand],
        chunk_bytes: int,
    ) -> None:
        self._code, self._shared, self._chunk_bytes = code, shared, chunk_bytes
        extents = nest.shape + nest.reduction
        self._reduction = Plane(extents, tuple(range(len(nest.shape), len(extents))), ())
        self._itemsize = dtype_of(operands[0].stream.buffer).itemsize
        self._length = prod(nest.reduction) * self._itemsize
        self._may_be_empty = may_be_empty(nest.reduction)
        self._steps = -(-self._length // STEP_BYTES)
        self._stage_words = sum(operand.rows for operand in operands) * STEP_WORDS

        across = STEP_BYTES // chunk_bytes
        self._first_byte = code.thread % across * chunk_bytes
        cursor, first_row = Cursor.at(code, code.thread * (chunk_bytes // 4)), code.thread // across
        self._chunks = [
            _Chunk(
                operand.stream,
                is_rhs,
                operand.start_of(first_row + row),
                cursor.plus(row * STEP_WORDS, is_rhs * operands[0].rows * STEP_WORDS),
                operand.rows * across,
            )
            for is_rhs, operand in zip((False, True), operands, strict=True)
            for row in range(0, operand.rows, BLOCK_THREADS // across)
        ]

    def through_registers(self, sums: Sums, multiply: Multiply) -> Sums:
        """Two stages. The next step's loads are under way while this one is multiplied."""
        code = self._code

        def step(index: Index, sums: Sums) -> Sums:
            code.barrier()
            loaded = self._load(code.minimum(index + 1, self._steps - 1))
            sums = multiply(index % 2 * self._stage_words, self._filled(index), sums)
            self._store(loaded, (index + 1) % 2)
            return sums

        with code.when_less(0, self._length) if self._may_be_empty else nullcontext():
            self._store(self._load(0), 0)
        if self._steps != 1:
            return code.fold(self._steps, sums, step)
        code.barrier()
        return multiply(0, self._filled(0), sums)

    def asynchronously(self, count: int, sums: Sums, multiply: Multiply) -> Sums:
        """`count` stages, all but one of which are being filled at any time."""
        code = self._code

        def start(index: Index) -> None:
            with code.when_less(index, self._steps):
                self._copy(index, index % count)
            code.emit(kernel.CommitCopiesOp())  # an empty group too, to keep the count

        def step(index: Index, sums: Sums) -> Sums:
            code.emit(kernel.AwaitCopiesOp(count - 2))
            code.barrier()
            start(index + (count - 1))
            return multiply(index % count * self._stage_words, self._filled(index), sums)

        with code.loop(0, count - 1) as index:
            start(index)
        return code.fold(self._steps, sums, step)

    def _filled(self, step: Index) -> Index:
        if self._length % STEP_BYTES == 0 or self._itemsize == 1:  # zeros follow the last bytes
            return STEP_BYTES
        return self._code.minimum(self._length - step * STEP_BYTES, STEP_BYTES)

    def _sources(self, step: Index) -> tuple[list[Index], Index]:
        """Where each chunk is at that step, and 0 if that is past the reduction's end, else 1."""
        code, byte, is_inside = self._code, step * STEP_BYTES + self._first_byte, 1
        if self._length % STEP_BYTES != 0:
            is_inside = code.minimum(self._length - code.minimum(byte, self._length), 1)
            byte *= is_inside
        streams = {chunk.is_rhs: chunk.stream for chunk in self._chunks}
        moves = {
            is_rhs: self._reduction.row_offset(stream, byte // self._itemsize)
            - stream.offset.constant
            for is_rhs, stream in streams.items()
        }
        return [chunk.source + moves[chunk.is_rhs] for chunk in self._chunks], is_inside

    def _copying(self, chunk: _Chunk) -> AbstractContextManager[None]:
        if chunk.copiers >= BLOCK_THREADS:
            return nullcontext()
        return self._code.when_less(self._code.thread, chunk.copiers)

    def _load(self, step: Index) -> list[SSAValue]:
        """Past the end the rhs is zeros, so the lhs may be anything."""
        code, words, loaded = self._code, self._chunk_bytes // 4, list[SSAValue]()
        sources, is_inside = self._sources(step)
        type, factor = VectorType(i32, [words]), None
        if is_inside != 1:
            scalar = code.emit(arith.IndexCastOp(code.value(is_inside), i32))
            factor = code.emit(vector.BroadcastOp(scalar, type))
        for chunk, source in zip(self._chunks, sources, strict=True):
            value = code.load(chunk.stream.buffer, source, self._chunk_bytes // self._itemsize)
            value = code.emit(vector.BitcastOp(value, type))
            loaded.append(
                code.emit(arith.MuliOp(value, factor)) if chunk.is_rhs and factor else value
            )
        return loaded

    def _store(self, loaded: Sequence[SSAValue], stage: Index) -> None:
        start = stage * self._stage_words
        for chunk, value in zip(self._chunks, loaded, strict=True):
            with self._copying(chunk):
                self._code.store(value, self._shared, chunk.destination + start)

    def _copy(self, step: Index, stage: Index) -> None:
        code, size, start = self._code, self._chunk_bytes, stage * self._stage_words
        sources, is_inside = self._sources(step)
        read = code.value(is_inside * size)
        for chunk, source in zip(self._chunks, sources, strict=True):
            with self._copying(chunk):
                origin = chunk.stream.buffer, code.value(source)
                place = self._shared, code.value(chunk.destination + start)
                code.emit(kernel.CopyAsyncOp(size, *origin, *place, read))
