"""The reduction of whole rows, with 16 threads to a row.

Each thread is one lane of the vector that a CPU takes along the row, and the first of them then
folds the partial results as a CPU does. So a float sum has the same bits on both. Narrow integers,
whose order is free, are read a word at a time.
"""

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CHUNK_WORDS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.gpu.accesses import Strip, aligned_lanes, lanes_dividing
from qnnc.lowering.implementations.record import ChainRows, Implementation
from qnnc.lowering.implementations.rows import NAME, checked_reduction, row_options
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.layers import Layer, Reduction
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.reductions import Reducer, fold_lanes
from qnnc.lowering.kernels.threads import ThreadCode

BLOCK_ROWS = BLOCK_THREADS // LANES


def _divide(layer: Layer, target: GpuTarget, chain_rows: ChainRows) -> Grid:
    checked_reduction(layer)
    in_order = sorted(range(len(layer.shape)), key=lambda dim: -estimate(layer.output.stride(dim)))
    return Grid(Blocking(Plane(layer.shape, chain_rows or tuple(in_order), ()), BLOCK_ROWS, 1))


def _vectorize(code: ThreadCode, block: LayerBlock) -> None:
    reduction, plane, rows = checked_reduction(block.layer), block.plane, block.rows
    dtype, lane, lanes = (
        dtype_of(reduction.nest.element_type),
        code.thread % LANES,
        _lanes(reduction),
    )
    words = max(1, dtype.itemsize // 4)
    height, totals = block.blocking.height, BLOCK_THREADS * words
    shared = code.workspace(totals + height * words)

    def reducer(row: Index, lanes: int) -> Reducer:
        starts = [plane.offset(stream, rows.start + row, 0) for stream in reduction.streams]
        return Reducer(code, reduction, starts, lambda each, at: code.load(each.buffer, at, lanes))

    with code.loop(0, height, BLOCK_ROWS) as top:
        row = top + code.thread // LANES
        with code.when_less(rows.start + row, rows.stop):
            own = reducer(row, lanes)
            partial = own.whole_runs(1, lane) if lanes == 1 else own.in_any_order(lanes, lane)
            code.store(code.as_words(partial), shared, code.thread * words)
        code.barrier()
        with code.when_less(lane, 1), code.when_less(rows.start + row, rows.stop):
            starts = range(0, LANES * words, CHUNK_WORDS)
            pieces = [code.load(shared, code.thread * words + at, CHUNK_WORDS) for at in starts]
            partials = code.from_words(shuffles.shuffle(code, pieces, range(LANES * words)), dtype)
            total = fold_lanes(code, reduction.body, partials)
            total = reducer(row, 1).rest(total) if lanes == 1 else total
            code.store(code.as_words(total), shared, totals + row * words)
        code.barrier()
    with code.when_less(rows.start + code.thread, rows.stop):  # neighbours write the results
        total = code.from_words(code.load(shared, totals + code.thread * words, words), dtype)
        Strip(code, plane, 1).finish(block.layer, rows.start + code.thread, 0, total)


ROWS = Implementation(
    name=NAME, priority=1, options=row_options, divide=_divide, vectorize=_vectorize
)


def _lanes(reduction: Reduction) -> int:
    """Of one thread."""
    nest, streams = reduction.nest, reduction.streams
    if nest.is_split or not streams:
        return 1
    aligned = (aligned_lanes(each, nest.extents, [len(nest.shape)]) for each in streams)
    in_word = (4 // dtype_of(each.buffer).itemsize or 1 for each in streams)
    return lanes_dividing(nest.reduction, min(*aligned, *in_word))
