"""The output half of every implementation: run the epilogue over a block, and store."""

from collections.abc import Callable, Iterator, Sequence
from math import gcd

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Stream

_NARROW_LANES = 8

Results = Callable[[Index, Index, int], SSAValue]
"""The reduction's results at a row and a column, for so many lanes."""


def vectorize_epilogue(code: Code, block: LayerBlock, results: Results | None) -> None:
    layer, plane, woven = block.layer, block.plane, block.plane.woven
    inputs: Sequence[Stream | None] = layer.epilogue.inputs
    has_invariants = any(each and not any(map(each.stride, plane.rows)) for each in inputs)
    with code.loop(*block.rows) as row:
        starts = [stream and plane.row_offset(stream, row) for stream in (*inputs, layer.output)]

        def place(
            stream: Stream, start: Index | None, column: Index
        ) -> tuple[SSAValue, Index, int]:
            offset = (start or 0) + plane.column_offset(stream, row, column)
            return stream.buffer, offset, plane.column_stride(stream)

        def compute(column: Index, lanes: int, way: int, reduced: SSAValue | None) -> SSAValue:
            arguments = list[SSAValue | None]()
            for stream, start in zip(inputs, starts, strict=False):
                if stream and start is not None and woven is not None:
                    start += way * stream.stride(woven)
                loaded = stream and vectors.load(code, *place(stream, start, column), lanes)
                arguments.append(loaded or reduced)
            return vectors.apply(code, layer.epilogue.body, arguments, lanes, column)

        def emit_vector(column: Index, lanes: int) -> None:
            reduced = results and results(row, column, lanes)
            for part in _whole_registers(code, lanes) if has_invariants else [range(lanes)]:
                own = reduced and shuffles.shuffle(code, [reduced], part)
                emit_part(column + part.start, len(part), own)

        def emit_part(column: Index, lanes: int, reduced: SSAValue | None) -> None:
            buffer, offset, stride = place(layer.output, starts[-1], column)
            if woven is None:
                value = compute(column, lanes, 0, reduced)
                return vectors.store(code, value, buffer, offset, stride)
            ways = [compute(column, lanes, way, reduced) for way in range(stride)]
            vectors.store(code, shuffles.weave(code, ways), buffer, offset, 1)

        for_each_vector(code, block.columns, plane.column_count, block.blocking.lanes, emit_vector)


def _whole_registers(code: Code, lanes: int) -> Iterator[range]:
    """Powers of 2, and then what fits one register.

    A vector of any other length that LLVM moves out of the loop over rows is kept lane by lane.
    """
    start, register = 0, max(code.target.vector_bytes // 4, _NARROW_LANES)
    while rest := lanes - start:
        count = rest if rest <= register else 1 << rest.bit_length() - 1
        yield range(start, start + count)
        start += count


def for_each_vector(
    code: Code, columns: Span, count: int, lanes: int, emit: Callable[[Index, int], None]
) -> None:
    """Call `emit(column, lanes)` along a span of the `count` columns.

    The edge gets shorter vectors of its own, so that nothing is read past a buffer's end.
    """

    def emit_vectors(start: Index, end: int, lanes: int) -> None:
        stop = columns.stop if end == count else code.minimum(columns.stop, end)
        with code.loop(start, stop, lanes) as column:
            emit(column, lanes)

    if (done := count - count % lanes) != 0:
        emit_vectors(columns.start, done, lanes)
    if not is_fixed(count):
        for narrower in (gcd(lanes, _NARROW_LANES), 1):
            if (end := count - count % narrower) != done:
                emit_vectors(done, end, narrower)
            done = end
    elif done != count:
        with code.when_less(done, columns.stop):
            emit(done, count - done)
