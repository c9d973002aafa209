"""The implementation that applies to every layer: each thread computes a few adjacent results.

Neighbouring threads write neighbouring memory. A thread takes each sum alone and in order, so
floats come out as on a CPU.
"""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.sizes import estimate
from qnnc.lowering.to_gpu.accesses import Strip, lanes_dividing, widest_lanes
from qnnc.lowering.to_gpu.threads import Schedule, ThreadCode
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Index
from qnnc.lowering.to_loops.layers import Layer, Reduction, Stream
from qnnc.lowering.to_loops.plane import Plane, fold_runs, merge_loops

_FEWEST_LANES = 4  # a word of bytes


def schedule_plain_loops(layer: Layer, target: GpuTarget) -> Schedule:
    reduction = layer.reduction
    streams = [*(reduction.streams if reduction else ()), *layer.epilogue.streams, layer.output]
    plane = _choose_plane(layer, streams)
    lanes = _choose_lanes(plane, streams, target)
    across = plane.column_count // lanes
    threads = plane.row_count * across

    def emit_block(code: ThreadCode, block: Index) -> None:
        strip = Strip(code, plane, lanes, reduction.nest.reduction if reduction else ())
        index = block * BLOCK_THREADS + code.thread
        with code.when_less(index, threads):
            row, column = index // across, index % across * lanes
            strip.finish(layer, row, column, reduction and _reduce(strip, reduction, row, column))

    return Schedule(-(-threads // BLOCK_THREADS), emit_block)


def _choose_plane(layer: Layer, streams: Sequence[Stream]) -> Plane:
    """The columns are the output's innermost loops, as far as they act as one."""
    irregular = {dim for stream in streams for dim in stream.offset.irregular_dims}
    rows = sorted(
        range(len(layer.shape)),
        key=lambda dim: (layer.shape[dim] != 1, -estimate(layer.output.stride(dim))),
    )
    columns: list[int] = []
    while rows and rows[-1] not in irregular:
        if len(merge_loops(layer.shape, [rows[-1], *columns], streams)) != 1:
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


def _reduce(strip: Strip, reduction: Reduction, row: Index, column: Index) -> SSAValue:
    code, plane, streams = strip.code, strip.plane, reduction.streams

    def step(offsets: Sequence[Index], totals: Sequence[SSAValue]) -> list[SSAValue]:
        loaded = map(strip.load, streams, offsets)
        arguments = [stream and next(loaded) for stream in reduction.inputs]
        return [vectors.apply(code, reduction.body, [*arguments, *totals], strip.lanes)]

    extents = plane.shape + reduction.nest.reduction
    runs = merge_loops(extents, range(len(plane.shape), len(extents)), streams)
    offsets = [plane.offset(stream, row, column) for stream in streams]
    initial = code.splat(reduction.nest.initial, strip.lanes)
    return fold_runs(code, runs, offsets, [initial], step)[0]
