"""Reading and writing memory in the widest pieces that are sure to be aligned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import gcd

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, WARP_THREADS, WIDEST_ACCESS
from qnnc.dialects.tensors import Shape, dtype_of
from qnnc.lowering.ir.size_values import known_size
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import Blocking, Span
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.threads import ThreadCode, is_shared


def widest_lanes(stream: Stream) -> int:
    return WIDEST_ACCESS // dtype_of(stream.buffer).itemsize


def lanes_dividing(sizes: Sequence[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides them all whatever the inputs."""
    return next(n for n in (16, 8, 4, 2, 1) if n <= most and all(size % n == 0 for size in sizes))


def aligned_lanes(stream: Stream, extents: Shape, along: Sequence[int]) -> int:
    """How many elements one access can take along those loops, from any multiple of that on."""
    is_private = stream.is_on_stack and not is_shared(stream.buffer)
    if not along or stream.stride(along[-1]) != 1 or is_private:
        return 1
    offset, shift = stream.offset, stream.shift
    moving = (dim for dim, extent in enumerate(extents) if extent != 1 and dim not in along)
    steps = [offset.constant, *map(stream.stride, moving), *(each for each, _ in offset.terms)]
    steps.append(_known_factor(shift.value) if isinstance(shift, Variable) else shift)
    return lanes_dividing(steps, widest_lanes(stream))


def _known_factor(index: SSAValue) -> int:
    match op := index.owner:
        case arith.MuliOp():
            return _known_factor(op.lhs) * _known_factor(op.rhs)
        case arith.AddiOp() | arith.SubiOp():
            return gcd(_known_factor(op.lhs), _known_factor(op.rhs))
    return size if type(size := known_size(index)) is int else 1


def common_lanes(plane: Plane, streams: Sequence[Stream], reduction: Shape = ()) -> int:
    """So many columns are one access to each stream that moves along them."""
    moving = (each for each in streams if plane.column_stride(each) != 0)
    extents = plane.shape + reduction
    return min((aligned_lanes(each, extents, plane.columns) for each in moving), default=1)


def spread(
    code: ThreadCode,
    blocking: Blocking,
    rows: Span,
    columns: Span,
    emit: Callable[[Index, Index, int], None],
) -> None:
    """Share a block out among its threads, along its rows. `emit` gets a row, a column and lanes.

    What is left of a row after its last whole vector goes one element to a thread.
    """
    lanes, count = blocking.lanes, blocking.plane.column_count
    whole = count // lanes * lanes

    def walk(start: Index, stop: Index, across: int, lanes: int) -> None:
        with code.loop(code.thread, (rows.stop - rows.start) * across, BLOCK_THREADS) as place:
            column = start + place % across * lanes
            with code.when_less(column, stop):
                emit(rows.start + place // across, column, lanes)

    if whole != 0:
        walk(columns.start, code.minimum(columns.stop, whole), blocking.width // lanes, lanes)
    if whole != count:
        walk(whole, columns.stop, WARP_THREADS if whole != 0 else lanes, 1)


@dataclass(frozen=True)
class Strip:
    """The `lanes` adjacent columns that one thread computes. They start at a multiple of that.

    With a `height`, a vector holds so many rows end to end, which lie along the rows' last loop.
    """

    code: ThreadCode
    plane: Plane
    lanes: int
    reduction: Shape = ()
    height: int = 1

    def load(self, stream: Stream, offset: Index) -> SSAValue:
        code, width = self.code, self._aligned_lanes(stream)
        stride = 0 if self.lanes == 1 else self.plane.column_stride(stream)

        @cache
        def piece(start: int) -> SSAValue:
            if width == 1:
                return vectors.load(code, stream.buffer, offset + start, stride, self.lanes)
            return code.load(stream.buffer, offset + start, width)

        pieces = [*map(piece, self._starts(stream))]
        return shuffles.shuffle(code, pieces, range(self.height * self.lanes))

    def store(self, value: SSAValue, stream: Stream, offset: Index) -> None:
        code, width = self.code, self._aligned_lanes(stream)
        starts, stride = self._starts(stream), self.plane.column_stride(stream)
        run = self.height * self.lanes // len(starts)
        for number, start in enumerate(starts):
            piece = shuffles.shuffle(code, [value], range(number * run, (number + 1) * run))
            if width == 1:
                vectors.store(code, piece, stream.buffer, offset + start, stride)
            else:
                code.store(piece, stream.buffer, offset + start)

    def finish(self, layer: Layer, row: Index, column: Index, reduced: SSAValue | None) -> None:
        """Run the epilogue on the reduction's results, if there are any, and store."""
        arguments = [
            self.load(stream, self.plane.offset(stream, row, column)) if stream else reduced
            for stream in layer.epilogue.inputs
        ]
        lanes = self.height * self.lanes
        value = vectors.apply(self.code, layer.epilogue.body, arguments, lanes, column)
        self.store(value, layer.output, self.plane.offset(layer.output, row, column))

    def _starts(self, stream: Stream) -> list[int]:
        """Of a vector's pieces: its aligned accesses, or else its rows."""
        width = self._aligned_lanes(stream)
        rows = (row and row * stream.stride(self.plane.rows[-1]) for row in range(self.height))
        columns = [0] if width == 1 else range(0, self.lanes, width)
        return [row + column for row in rows for column in columns]

    def _aligned_lanes(self, stream: Stream) -> int:
        extents = self.plane.shape + self.reduction
        return min(self.lanes, aligned_lanes(stream, extents, self.plane.columns))
