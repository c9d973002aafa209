"""The implementation that applies to every layer: loops, with vectors along the best of them.

A vector holds different results, never parts of one sum. So every sum is taken in the same order
whatever the vector's width, and floats come out the same on every CPU.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from xdsl.dialects import memref
from xdsl.ir import SSAValue

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.symbolic import INDEX
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Reduction, Stream
from qnnc.lowering.to_loops.lookups import is_shuffled
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span, fold_runs, merge_loops

SCALAR_OPS_PER_TASK = 100_000  # a few microseconds
_LONGEST_RUN = 256
_FEW = 12  # what a symbolic size counts as, so that a long fixed axis is preferred to it
_STRIDED_LANES = 8  # a strided access is unrolled lane by lane
_WOVEN_SIZES = (2, 3, 4)


def schedule_plain_loops(layer: Layer, target: Target) -> Schedule:
    plane = _choose_plane(layer, _widest_lanes(layer, target))
    work = layer.epilogue.cost * (1 if plane.woven is None else layer.shape[plane.woven])
    if layer.reduction:
        work += layer.reduction.cost * estimate(prod(layer.reduction.nest.reduction))
    lanes = _lanes(layer, plane, _widest_lanes(layer, target))

    block_columns = max(1, SCALAR_OPS_PER_TASK // (work * lanes)) * lanes
    block_rows = max(1, SCALAR_OPS_PER_TASK // (work * estimate(plane.column_count)))
    run = _run_of_rows(layer, plane, lanes)
    grid = Grid(1, plane.row_count, plane.column_count, -(-block_rows // run) * run, block_columns)

    def emit_rows(code: Code, layer: Layer, rows: Span, columns: Span) -> None:
        def results(row: Index, column: Index, lanes: int) -> SSAValue:
            assert layer.reduction is not None
            return _reduce(code, layer.reduction, plane, row, column, lanes)

        emit_epilogue(code, layer, plane, rows, columns, lanes, layer.reduction and results)

    def emit_block(code: Code, rows: Span, columns: Span) -> None:
        if run == 1:
            return emit_rows(code, layer, rows, columns)
        with code.loop(*rows, run) as first, code.loop(0, run) as step:
            moved = layer.with_streams(
                lambda each: replace(each, origin=0 - step * each.stride(plane.rows[-1]))
            )
            emit_rows(code, moved, Span(first, first + 1), columns)

    return Schedule(grid, emit_block)


def _run_of_rows(layer: Layer, plane: Plane, lanes: int) -> int:
    """How many rows are reached by steps from the first of them.

    Finding a row from its number takes divisions, which cost more than a row of one vector does.
    """
    if layer.row_blocks or len(plane.rows) < 2 or plane.column_count != lanes:
        return 1
    streams, extent = _streams(layer), layer.shape[plane.rows[-1]]
    is_regular = not any(plane.rows[-1] in stream.offset.irregular_dims for stream in streams)
    needs_divisions = len(merge_loops(layer.shape, plane.rows, streams)) > 1
    return (
        extent
        if is_regular and needs_divisions and is_fixed(extent) and extent <= _LONGEST_RUN
        else 1
    )


def _streams(layer: Layer) -> list[Stream]:
    reduced = layer.reduction.streams if layer.reduction else []
    return [*reduced, *layer.epilogue.streams, layer.output]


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
    is_strided = any(_is_strided(layer, plane, stream) for stream in _streams(layer))
    lanes = _STRIDED_LANES if is_strided else widest
    return min(plane.column_count, lanes) if is_fixed(plane.column_count) else lanes


def _choose_plane(layer: Layer, widest: int) -> Plane:
    streams, shape = _streams(layer), layer.shape
    if layer.row_blocks:
        return Plane(shape, layer.row_blocks.loops, (len(shape) - 1,))
    irregular = {dim for stream in streams for dim in stream.offset.irregular_dims}
    regular = [dim for dim in range(len(shape)) if shape[dim] != 1 and dim not in irregular]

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
        return Plane(shape, tuple(sorted(rows, key=output_stride)[::-1]), tuple(columns), woven)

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


def _reduce(
    code: Code, reduction: Reduction, plane: Plane, row: Index, column: Index, lanes: int
) -> SSAValue:
    streams, extents = reduction.streams, plane.shape + reduction.nest.reduction

    def step(offsets: Sequence[Index], totals: Sequence[SSAValue]) -> list[SSAValue]:
        loaded = (
            vectors.load(code, stream.buffer, offset, plane.column_stride(stream), lanes)
            for stream, offset in zip(streams, offsets, strict=True)
        )
        arguments = [stream and next(loaded) for stream in reduction.inputs]
        return [vectors.apply(code, reduction.body, [*arguments, *totals], lanes)]

    runs = merge_loops(extents, range(len(plane.shape), len(extents)), streams)
    offsets = [plane.offset(stream, row, column) for stream in streams]
    initial = code.splat(reduction.nest.initial, lanes)
    return fold_runs(code, runs, offsets, [initial], step)[0]
