"""The reduction of whole rows, with 16 threads to a row.

Each thread is one lane of the vector that a CPU takes along the row, and the first of them then
folds the partial results as a CPU does. So a float sum has the same bits on both.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, WIDEST_ACCESS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.sizes import estimate
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.linalg.implementations import ROW_LANES
from qnnc.lowering.to_gpu.accesses import Strip
from qnnc.lowering.to_gpu.threads import Schedule, ThreadCode
from qnnc.lowering.to_loops import shuffles, vectors
from qnnc.lowering.to_loops.code import Index
from qnnc.lowering.to_loops.layers import Layer, Reduction
from qnnc.lowering.to_loops.plane import Plane
from qnnc.lowering.to_loops.rows import fold_lanes

_BLOCK_ROWS = BLOCK_THREADS // ROW_LANES


def suits_rows(layer: Layer) -> bool:
    """Whether it reduces long runs of integers, for which any order gives the same result."""
    reduction = layer.reduction
    if reduction is None or len(reduction.nest.reduction) != 1 or len(reduction.streams) != 1:
        return False
    is_integer = dtype_of(reduction.nest.element_type).kind != "f"
    is_long = estimate(reduction.nest.reduction[0]) >= 2 * ROW_LANES
    return is_integer and is_long and reduction.streams[0].stride(len(layer.shape)) == 1


def schedule_rows(layer: Layer, target: GpuTarget) -> Schedule:
    reduction = layer.reduction
    if reduction is None or len(reduction.nest.reduction) != 1:
        raise PassFailedException("only a reduction along one axis can be taken by rows")
    plane = Plane(layer.shape, tuple(range(len(layer.shape))), ())
    runs, rest = divmod(reduction.nest.reduction[0], ROW_LANES)

    def emit_block(code: ThreadCode, block: Index) -> None:
        own_row, lane = block * _BLOCK_ROWS + code.thread // ROW_LANES, code.thread % ROW_LANES
        row = code.minimum(own_row, plane.row_count - 1)  # all threads must reach the barrier
        starts = [stream and plane.offset(stream, row, 0) for stream in reduction.inputs]

        def fold(total: SSAValue, first: Index, step: int, count: int) -> SSAValue:
            def add(index: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
                position, arguments = index * step + first, list[SSAValue | None]()
                for stream, start in zip(reduction.inputs, starts, strict=True):
                    offset = stream and position * stream.stride(len(plane.shape)) + (start or 0)
                    arguments.append(stream and code.load(stream.buffer, offset or 0, 1))
                return [vectors.apply(code, reduction.body, [*arguments, *totals], 1)]

            return code.fold(count, [total], add)[0] if count else total

        initial = code.splat(reduction.nest.initial, 1)
        shared = _share(code, fold(initial, lane, ROW_LANES, runs))
        with code.when_less(lane, 1), code.when_less(own_row, plane.row_count):
            total = fold(_combine(code, reduction, shared), runs * ROW_LANES, 1, rest)
            Strip(code, plane, 1).finish(layer, row, 0, total)

    return Schedule(-(-plane.row_count // _BLOCK_ROWS), emit_block)


def _share(code: ThreadCode, partial: SSAValue) -> SSAValue:
    """A buffer with every thread's partial result, each in a word or two of its own."""
    if dtype_of(partial).itemsize < 4:
        partial = code.emit(kernel.CastOp("zext", partial, i32))
    shared = code.shared(element_type(dtype_of(partial)), BLOCK_THREADS)
    code.store(partial, shared, code.thread)
    code.barrier()
    return shared


def _combine(code: ThreadCode, reduction: Reduction, shared: SSAValue) -> SSAValue:
    width = WIDEST_ACCESS // dtype_of(shared).itemsize
    pieces = [code.load(shared, code.thread + start, width) for start in range(0, ROW_LANES, width)]
    total = shuffles.shuffle(code, pieces, range(ROW_LANES))
    if dtype_of(total) != dtype_of(reduction.nest.element_type):
        total = code.emit(kernel.CastOp("trunc", total, reduction.nest.element_type))
    return fold_lanes(code, reduction.body, total)
