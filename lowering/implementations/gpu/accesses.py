"""Reading and writing global memory in the widest pieces that are sure to be aligned."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from qnnc.codegen.gpu.hardware import WIDEST_ACCESS
from qnnc.dialects.tensors import Shape, dtype_of
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.threads import ThreadCode


def widest_lanes(stream: Stream) -> int:
    return WIDEST_ACCESS // dtype_of(stream.buffer).itemsize


def lanes_dividing(sizes: Sequence[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides them all whatever the inputs."""
    return next(n for n in (16, 8, 4, 2, 1) if n <= most and all(size % n == 0 for size in sizes))


@dataclass(frozen=True)
class Strip:
    """The `lanes` adjacent columns that one thread computes. They start at a multiple of that."""

    code: ThreadCode
    plane: Plane
    lanes: int
    reduction: Shape = ()

    def load(self, stream: Stream, offset: Index) -> SSAValue:
        code, width = self.code, self._aligned_lanes(stream)
        if width == 1:
            stride = self.plane.column_stride(stream)
            return vectors.load(
                code, stream.buffer, offset, 0 if self.lanes == 1 else stride, self.lanes
            )
        starts = range(0, self.lanes, width)
        pieces = [code.load(stream.buffer, offset + start, width) for start in starts]
        return shuffles.shuffle(code, pieces, range(self.lanes))

    def store(self, value: SSAValue, stream: Stream, offset: Index) -> None:
        code, width = self.code, self._aligned_lanes(stream)
        if width == 1:
            vectors.store(code, value, stream.buffer, offset, self.plane.column_stride(stream))
        elif width == self.lanes:
            code.store(value, stream.buffer, offset)
        else:
            for start in range(0, self.lanes, width):
                piece = shuffles.shuffle(code, [value], range(start, start + width))
                code.store(piece, stream.buffer, offset + start)

    def finish(self, layer: Layer, row: Index, column: Index, reduced: SSAValue | None) -> None:
        """Run the epilogue on the reduction's results, if there are any, and store."""
        arguments = [
            self.load(stream, self.plane.offset(stream, row, column)) if stream else reduced
            for stream in layer.epilogue.inputs
        ]
        value = vectors.apply(self.code, layer.epilogue.body, arguments, self.lanes, column)
        self.store(value, layer.output, self.plane.offset(layer.output, row, column))

    def _aligned_lanes(self, stream: Stream) -> int:
        plane, offset = self.plane, stream.offset
        if plane.column_stride(stream) != 1 or stream.shift != 0 or stream.is_on_stack:
            return 1
        extents = enumerate(plane.shape + self.reduction)
        moving = (dim for dim, extent in extents if extent != 1 and dim not in plane.columns)
        steps = [offset.constant, *map(stream.stride, moving), *(each for each, _ in offset.terms)]
        return lanes_dividing(steps, min(self.lanes, widest_lanes(stream)))
