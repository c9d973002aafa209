"""The reduction of whole rows, with 16 threads to a row.

Each thread is one lane of the vector that a CPU takes along the row, and the first of them then
folds the partial results as a CPU does. So a float sum has the same bits on both.
"""

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, WIDEST_ACCESS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.implementations.gpu.accesses import Strip
from qnnc.lowering.implementations.record import ChainRows, Implementation
from qnnc.lowering.implementations.rows import NAME, checked_reduction, row_options
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.kernels import shuffles
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.layers import Layer, Reduction
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.reductions import Reducer, fold_lanes
from qnnc.lowering.kernels.threads import ThreadCode

_BLOCK_ROWS = BLOCK_THREADS // LANES


def _divide(layer: Layer, target: GpuTarget, _: ChainRows) -> Grid:
    checked_reduction(layer)
    return Grid(Blocking(Plane(layer.shape, tuple(range(len(layer.shape))), ()), _BLOCK_ROWS, 1))


def _vectorize(code: ThreadCode, block: LayerBlock) -> None:
    reduction, plane, rows = checked_reduction(block.layer), block.plane, block.rows
    own_row, lane = rows.start + code.thread // LANES, code.thread % LANES
    row = code.minimum(own_row, rows.stop - 1)  # all threads must reach the barrier
    starts = [plane.offset(stream, row, 0) for stream in reduction.streams]
    reducer = Reducer(code, reduction, starts, lambda stream, at: code.load(stream.buffer, at, 1))
    shared = _share(code, reducer.whole_runs(1, lane))
    with code.when_less(lane, 1), code.when_less(own_row, rows.stop):
        total = reducer.rest(_combine(code, reduction, shared))
        Strip(code, plane, 1).finish(block.layer, row, 0, total)


ROWS = Implementation(
    name=NAME, priority=1, options=row_options, divide=_divide, vectorize=_vectorize
)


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
    pieces = [code.load(shared, code.thread + start, width) for start in range(0, LANES, width)]
    total = shuffles.shuffle(code, pieces, range(LANES))
    if dtype_of(total) != dtype_of(reduction.nest.element_type):
        total = code.emit(kernel.CastOp("trunc", total, reduction.nest.element_type))
    return fold_lanes(code, reduction.body, total)
