"""The implementation that applies to every layer: each thread computes a few adjacent results.

Neighbouring threads write neighbouring memory. A thread takes each sum alone and in order, so
floats come out as on a CPU. Where rows share weights, as in a depthwise layer, it takes several.
"""

from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import Shape
from qnnc.lowering.implementations import rows as by_rows
from qnnc.lowering.implementations.choice import LOOPS, Choice
from qnnc.lowering.implementations.gpu import transposing
from qnnc.lowering.implementations.gpu.accesses import (
    Strip,
    common_lanes,
    lanes_dividing,
    widest_lanes,
)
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
_MOST_ROWS = 7


def _pack(nest: Nest, packing: Packing) -> SSAValue | None:
    """Only the layout, which follows the choice, tells whether a long reduction reads runs."""
    read = [each for each, at in zip(nest.inputs, nest.body.args, strict=False) if at.first_use]
    if not by_rows.keeps_result(nest) or len(read) != 1 or not by_rows.reads_runs(nest, *read):
        return None
    if estimate(nest.reduction[0]) < 2 * LANES:
        return None
    return replace(nest, attributes=Choice(by_rows.NAME).on(nest)).emit(packing.builder)


def _divide(layer: Layer, target: GpuTarget, chain_rows: ChainRows) -> Grid:
    if chain_rows is not None:
        plane = Plane(layer.shape, chain_rows, (len(layer.shape) - 1,))
        lanes = common_lanes(plane, layer.streams, _reduced_extents(layer))
        lanes = 1 if plane.column_count == 1 else lanes
        return Grid(Blocking(plane, 1, lanes, lanes), is_per_thread=True)
    plane = _choose_plane(layer)
    if tiles := transposing.choose_tiles(layer, plane, target):
        return Grid(tiles)
    lanes = _choose_lanes(layer, plane, target)
    height = _choose_height(layer, plane, lanes, target)
    return Grid(Blocking(plane, height, lanes, lanes), is_per_thread=True)


def _reduced_extents(layer: Layer) -> Shape:
    return layer.reduction.nest.reduction if layer.reduction else ()


def _vectorize(code: ThreadCode, block: LayerBlock) -> None:
    layer, plane, blocking, reduced = block.layer, block.plane, block.blocking, None
    if not layer.reduction and blocking.height > 1:
        return transposing.emit_tile(code, block)
    is_whole = blocking.height in _heights(layer, plane)
    if not is_whole or blocking.width != blocking.lanes or plane.woven is not None:
        raise PassFailedException("a thread's block must be one vector")
    strip = Strip(code, plane, blocking.lanes, _reduced_extents(layer), blocking.height)
    row, column = block.rows.start, block.columns.start
    if reduction := layer.reduction:
        starts = [plane.offset(stream, row, column) for stream in reduction.streams]
        reduced = Reducer(code, reduction, starts, strip.load).across(strip.height * strip.lanes)
    strip.finish(layer, row, column, reduced)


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


def _choose_lanes(layer: Layer, plane: Plane, target: GpuTarget) -> int:
    """One widest access to the widest tensor, unless that idles the device or rows can share."""
    tensors = [
        each for each in layer.streams if plane.row_count == 1 or _varies_by_row(plane, each)
    ]
    moving = [each for each in tensors if plane.column_stride(each) != 0]
    if plane.column_stride(layer.output) != 1:
        return 1  # so that neighbouring threads write as near to each other as they can
    if _shares_operand(layer, plane) or any(plane.column_stride(each) != 1 for each in moving):
        return lanes_dividing([plane.column_count], _FEWEST_LANES)
    plenty = estimate(prod(plane.shape)) // (target.multiprocessors * BLOCK_THREADS)
    most = min([plenty, *map(widest_lanes, moving)])
    return lanes_dividing([plane.column_count], max(most, _FEWEST_LANES))


def _heights(layer: Layer, plane: Plane) -> list[int]:
    """Those that divide the rows' last loop."""
    if not plane.rows or not layer.is_regular(last := plane.rows[-1]):
        return [1]
    return [each for each in range(1, _MOST_ROWS + 1) if plane.shape[last] % each == 0]


def _shares_operand(layer: Layer, plane: Plane) -> bool:
    """Whether neighbouring rows read the same elements in their reduction, such as weights."""
    if not plane.rows or not layer.reduction or layer.reduction.nest.is_split:
        return False
    return any(each.stride(plane.rows[-1]) == 0 for each in layer.reduction.streams)


def _choose_height(layer: Layer, plane: Plane, lanes: int, target: GpuTarget) -> int:
    """As many rows as can share an operand, unless that leaves the device idle."""
    if not _shares_operand(layer, plane):
        return 1
    plenty = estimate(prod(plane.shape)) // (lanes * target.multiprocessors * BLOCK_THREADS)
    return max(each for each in _heights(layer, plane) if each <= max(plenty, 1))


def _varies_by_row(plane: Plane, stream: Stream) -> bool:
    return any(stream.stride(dim) != 0 for dim in plane.rows)
