"""The implementation that applies to every layer: each thread computes a few adjacent results.

Neighbouring threads write neighbouring memory. A thread takes each sum alone and in order, so
floats come out as on a CPU.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.lowering.implementations import rows as by_rows
from qnnc.lowering.implementations.choice import LOOPS, Choice
from qnnc.lowering.implementations.gpu.accesses import Strip, lanes_dividing, widest_lanes
from qnnc.lowering.implementations.loops import always
from qnnc.lowering.implementations.record import ChainRows, Implementation, Packing
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane, merge_loops
from qnnc.lowering.kernels.reductions import Reducer
from qnnc.lowering.kernels.threads import ThreadCode

_FEWEST_LANES = 4  # a word of bytes


def _pack(nest: Nest, packing: Packing) -> SSAValue | None:
    """Only the layout, which follows the choice, tells whether a long reduction reads runs."""
    read = [each for each, at in zip(nest.inputs, nest.body.args, strict=False) if at.first_use]
    if not by_rows.keeps_result(nest) or len(read) != 1 or not by_rows.reads_runs(nest, *read):
        return None
    if estimate(nest.reduction[0]) < 2 * LANES:
        return None
    return replace(nest, attributes=Choice(by_rows.NAME).on(nest)).emit(packing.builder)


def _divide(layer: Layer, target: GpuTarget, _: ChainRows) -> Grid:
    plane = _choose_plane(layer)
    lanes = _choose_lanes(plane, layer.streams, target)
    return Grid(Blocking(plane, 1, lanes, lanes), is_per_thread=True)


def _vectorize(code: ThreadCode, block: LayerBlock) -> None:
    blocking, reduction, reduced = block.blocking, block.layer.reduction, None
    if (blocking.height, blocking.width) != (1, blocking.lanes) or block.plane.woven is not None:
        raise PassFailedException("a thread's block must be one vector")
    strip = Strip(code, block.plane, blocking.lanes, reduction.nest.reduction if reduction else ())
    row, column = block.rows.start, block.columns.start
    if reduction:
        starts = [block.plane.offset(stream, row, column) for stream in reduction.streams]
        reduced = Reducer(code, reduction, starts, strip.load).across(strip.lanes)
    strip.finish(block.layer, row, column, reduced)


PLAIN_LOOPS = Implementation(
    name=LOOPS, priority=0, options=always, pack=_pack, divide=_divide, vectorize=_vectorize
)


def _choose_plane(layer: Layer) -> Plane:
    """The columns are the output's innermost loops, as far as they act as one."""
    rows = sorted(
        range(len(layer.shape)),
        key=lambda dim: (layer.shape[dim] != 1, -estimate(layer.output.stride(dim))),
    )
    columns: list[int] = []
    while rows and layer.is_regular(rows[-1]):
        if len(merge_loops(layer.shape, [rows[-1], *columns], layer.streams)) != 1:
            break
        columns.insert(0, rows.pop())
    return Plane(layer.shape, tuple(rows), tuple(columns))


def _choose_lanes(plane: Plane, streams: Sequence[Stream], target: GpuTarget) -> int:
    """One widest access to the widest tensor, unless that leaves multiprocessors idle."""
    tensors = [each for each in streams if plane.row_count == 1 or _varies_by_row(plane, each)]
    moving = [each for each in tensors if plane.column_stride(each) != 0]
    if any(plane.column_stride(each) != 1 for each in moving):
        return lanes_dividing([plane.column_count], _FEWEST_LANES)
    plenty = estimate(prod(plane.shape)) // (target.multiprocessors * BLOCK_THREADS)
    most = min([plenty, *map(widest_lanes, moving)])
    return lanes_dividing([plane.column_count], max(most, _FEWEST_LANES))


def _varies_by_row(plane: Plane, stream: Stream) -> bool:
    return any(stream.stride(dim) != 0 for dim in plane.rows)
