"""The reduction of whole rows, with vectors along each row.

Every target takes the steps in this order, so a float sum has the same bits everywhere: element
`i` of each whole run of 16 goes into partial result `i`; the upper half of the partial results is
folded onto the lower until one is left; and the elements after the last whole run follow in turn.
"""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate
from qnnc.lowering.linalg.implementations import ROW_LANES
from qnnc.lowering.nest import build_body, yielded
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Reduction
from qnnc.lowering.to_loops.plain_loops import SCALAR_OPS_PER_TASK
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span


def schedule_rows(layer: Layer, target: Target) -> Schedule:
    reduction = layer.reduction
    if reduction is None or len(reduction.nest.reduction) != 1:
        raise PassFailedException("only a reduction along one axis can be taken by rows")
    loops = layer.row_blocks.loops if layer.row_blocks else tuple(range(len(layer.shape)))
    plane = Plane(layer.shape, loops, ())
    work = reduction.cost * estimate(reduction.nest.reduction[0])
    grid = Grid(1, plane.row_count, 1, max(1, SCALAR_OPS_PER_TASK // work), 1)

    def emit_block(code: Code, rows: Span, columns: Span) -> None:
        def result(row: Index, column: Index, lanes: int) -> SSAValue:
            return _reduce_row(code, reduction, plane, row)

        emit_epilogue(code, layer, plane, rows, columns, 1, result)

    return Schedule(grid, emit_block)


def _reduce_row(code: Code, reduction: Reduction, plane: Plane, row: Index) -> SSAValue:
    (length,), along = reduction.nest.reduction, len(plane.shape)
    starts = [stream and plane.offset(stream, row, 0) for stream in reduction.inputs]

    def fold(total: SSAValue, first: int, count: int, lanes: int) -> SSAValue:
        def step(index: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            position, arguments = index * lanes + first, list[SSAValue | None]()
            for stream, start in zip(reduction.inputs, starts, strict=True):
                stride = stream.stride(along) if stream else 0
                offset = (start or 0) + position * stride
                arguments.append(
                    stream and vectors.load(code, stream.buffer, offset, stride, lanes)
                )
            return [vectors.apply(code, reduction.body, [*arguments, *totals], lanes)]

        return code.fold(count, [total], step)[0] if count else total

    runs, rest = divmod(length, ROW_LANES)
    total = fold(code.splat(reduction.nest.initial, ROW_LANES), 0, runs, ROW_LANES)
    combine, lanes = combiner(reduction.body), ROW_LANES
    while lanes := lanes // 2:
        upper = vectors.shuffle(code, [total, total], range(lanes, 2 * lanes))
        lower = vectors.shuffle(code, [total, total], range(lanes))
        total = vectors.apply(code, combine, [upper, lower], lanes)
    return fold(total, runs * ROW_LANES, rest, 1)


def combiner(body: Block) -> Block:
    """The last ops of a reduction's body, which join one element to the result so far."""
    so_far = body.args[-1]
    dependent: set[SSAValue] = {so_far}
    for op in body.ops:
        if not dependent.isdisjoint(op.operands):
            dependent.update(op.results)
    ops = [op for op in body.ops if not dependent.isdisjoint(op.results)]
    elements = {operand for op in ops for operand in op.operands} - dependent
    if [element.type for element in elements] != [so_far.type]:
        raise PassFailedException("a reduction by rows must combine one element at each step")

    def combine(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
        values: dict[SSAValue, SSAValue] = dict(zip([*elements, so_far], arguments, strict=True))
        for op in ops:
            builder.insert(op.clone(values))
        return values[yielded(body)]

    return build_body([so_far.type] * 2, combine)
