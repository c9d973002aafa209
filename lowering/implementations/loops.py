"""The implementation that applies to every layer: loops, with vectors along the best of them.

A vector holds different results, never parts of one sum. So every sum is taken in the same order
whatever the vector's width, and floats come out the same on every CPU.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

from xdsl.dialects import memref
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.choice import LOOPS, Choice
from qnnc.lowering.implementations.record import ChainRows, Implementation, Option
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.epilogue import vectorize_epilogue
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.lookups import is_shuffled
from qnnc.lowering.kernels.plane import Plane, merge_loops
from qnnc.lowering.kernels.reductions import Reducer

SCALAR_OPS_PER_TASK = 100_000  # a few microseconds
_LONGEST_RUN = 256
_FEW = 12  # what a symbolic size counts as, so that a long fixed axis is preferred to it
_STRIDED_LANES = 8  # a strided access is unrolled lane by lane
_WOVEN_SIZES = (2, 3, 4)


def always(nest: Nest, target: Target) -> list[Option]:
    return [Option(inf, Choice())]


def _divide(layer: Layer, target: Target, chain_rows: ChainRows) -> Grid:
    widest = _widest_lanes(layer, target)
    if chain_rows:
        plane = Plane(layer.shape, chain_rows, (len(layer.shape) - 1,))
    else:
        plane = _choose_plane(layer, widest)
    work = layer.epilogue.cost * (1 if plane.woven is None else layer.shape[plane.woven])
    if layer.reduction:
        work += layer.reduction.cost * estimate(prod(layer.reduction.nest.reduction))
    lanes = _lanes(layer, plane, widest)

    width = max(1, SCALAR_OPS_PER_TASK // (work * lanes)) * lanes
    height = max(1, SCALAR_OPS_PER_TASK // (work * estimate(plane.column_count)))
    run = _run_of_rows(layer, plane, lanes)
    return Grid(Blocking(plane, height + -height % run, width, lanes, run))


def _vectorize(code: Code, block: LayerBlock) -> None:
    plane, run = block.plane, block.blocking.run
    if run == 1:
        return _emit_rows(code, block)
    with code.loop(*block.rows, run) as first, code.loop(0, run) as step:
        moved = block.layer.with_streams(
            lambda each: replace(each, shift=each.shift + step * each.stride(plane.rows[-1]))
        )
        _emit_rows(code, replace(block, layer=moved, rows=Span(first, first + 1)))


def _emit_rows(code: Code, block: LayerBlock) -> None:
    plane = block.plane

    def results(row: Index, column: Index, lanes: int) -> SSAValue:
        def load(stream: Stream, offset: Index) -> SSAValue:
            return vectors.load(code, stream.buffer, offset, plane.column_stride(stream), lanes)

        starts = [plane.offset(stream, row, column) for stream in block.reduction.streams]
        return Reducer(code, block.reduction, starts, load).across(lanes)

    vectorize_epilogue(code, block, block.layer.reduction and results)


PLAIN_LOOPS = Implementation(
    name=LOOPS, priority=0, options=always, divide=_divide, vectorize=_vectorize
)


def _run_of_rows(layer: Layer, plane: Plane, lanes: int) -> int:
    """How many rows are reached by steps from the first of them.

    Finding a row from its number takes divisions, which cost more than a row of one vector does.
    """
    if len(plane.rows) < 2 or plane.column_count != lanes:
        return 1
    streams, extent = layer.streams, layer.shape[plane.rows[-1]]
    is_regular = layer.is_regular(plane.rows[-1])
    needs_divisions = len(merge_loops(layer.shape, plane.rows, streams)) > 1
    return (
        extent
        if is_regular and needs_divisions and is_fixed(extent) and extent <= _LONGEST_RUN
        else 1
    )


def _widest_lanes(layer: Layer, target: Target) -> int:
    """Two registers of the widest type, which gives the CPU independent work."""
    bodies = [formula.body for formula in (layer.reduction, layer.epilogue) if formula]
    values = [
        value for body in bodies for op in body.ops for value in op.operands if value.type != INDEX
    ]
    tables = (op.memref for body in bodies for op in body.ops if isinstance(op, memref.LoadOp))
    if any(is_shuffled(table, target) for table in tables):
        return target.vector_bytes  # half a register of indices would cost as much as a whole
    return 2 * target.vector_bytes // max(dtype_of(value).itemsize for value in values)


def _is_strided(layer: Layer, plane: Plane, stream: Stream) -> bool:
    is_woven = stream is layer.output and plane.woven is not None
    return not is_woven and plane.column_stride(stream) not in (0, 1)


def _lanes(layer: Layer, plane: Plane, widest: int) -> int:
    if not all(map(layer.is_regular, plane.columns)):
        return 1
    is_strided = any(_is_strided(layer, plane, stream) for stream in layer.streams)
    lanes = _STRIDED_LANES if is_strided else widest
    return min(plane.column_count, lanes) if is_fixed(plane.column_count) else lanes


def _choose_plane(layer: Layer, widest: int) -> Plane:
    streams, shape = layer.streams, layer.shape
    regular = [dim for dim in range(len(shape)) if shape[dim] != 1 and layer.is_regular(dim)]

    def output_stride(dim: int) -> int:
        return estimate(layer.output.stride(dim))

    def fills_gaps(dim: int, column: int) -> bool:
        strides = layer.output.stride(dim), layer.output.stride(column)
        return not layer.reduction and shape[dim] in _WOVEN_SIZES and strides == (1, shape[dim])

    def plane_along(columns: list[int]) -> Plane:
        for dim in sorted(regular, key=output_stride):
            if columns and len(merge_loops(shape, [dim, *columns], streams)) == 1:
                columns = [dim, *columns]
        woven = next((dim for dim in regular if columns and fills_gaps(dim, columns[-1])), None)
        rows = [dim for dim in range(len(shape)) if dim not in (*columns, woven)]
        return Plane(shape, tuple(sorted(rows, key=output_stride)[::-1]), tuple(columns))

    def accesses_per_element(plane: Plane) -> float:
        per_vector = 1 / min(_lanes(layer, plane, widest), estimate(plane.column_count, _FEW))

        def cost(streams: Sequence[Stream]) -> float:
            are_strided = (_is_strided(layer, plane, stream) for stream in streams)
            return per_vector + sum(1 if is_strided else per_vector for is_strided in are_strided)

        total = cost([*layer.epilogue.streams, layer.output])
        if layer.reduction:
            steps = estimate(prod(layer.reduction.nest.reduction))
            total += steps * cost(layer.reduction.streams)
        return total

    candidates = [plane_along([dim]) for dim in reversed(regular)] or [plane_along([])]
    return min(candidates, key=accesses_per_element)
