"""The reduction of whole rows, with vectors along each row, or across rows that lie side by side.

Every target takes the steps in this order, so a float sum has the same bits everywhere: element
`i` of each whole run of 16 goes into partial result `i`; the upper half of the partial results is
folded onto the lower until one is left; and the elements after the last whole run follow in turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.linalg.implementations import ROW_LANES
from qnnc.lowering.nest import build_body, yielded
from qnnc.lowering.to_loops import shuffles, vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Reduction
from qnnc.lowering.to_loops.plain_loops import SCALAR_OPS_PER_TASK
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span

_LANES_ACROSS = 16  # a cache line of floats
_FEWEST_ACROSS = 4


def schedule_rows(layer: Layer, target: Target) -> Schedule:
    reduction = layer.reduction
    if reduction is None or len(reduction.nest.reduction) != 1:
        raise PassFailedException("only a reduction along one axis can be taken by rows")
    loops = layer.row_blocks.loops if layer.row_blocks else tuple(range(len(layer.shape)))
    across = None if layer.row_blocks else _loop_across(layer, reduction)
    columns, lanes = ((), 1) if across is None else ((across,), _LANES_ACROSS)
    plane = Plane(layer.shape, tuple(dim for dim in loops if dim != across), columns)
    work = reduction.cost * estimate(reduction.nest.reduction[0]) * lanes
    grid = Grid(1, plane.row_count, plane.column_count, max(1, SCALAR_OPS_PER_TASK // work), lanes)

    def emit_block(code: Code, rows: Span, columns: Span) -> None:
        def results(row: Index, column: Index, lanes: int) -> SSAValue:
            starts = [stream and plane.offset(stream, row, column) for stream in reduction.inputs]
            reducer = _Reducer(code, reduction, starts)
            return reducer.along() if across is None else reducer.across(across, lanes)

        emit_epilogue(code, layer, plane, rows, columns, lanes, results)

    return Schedule(grid, emit_block)


def _loop_across(layer: Layer, reduction: Reduction) -> int | None:
    """The loop whose rows lie side by side, if the elements of one row do not."""

    def is_dense(dim: int) -> bool:
        return all(stream.stride(dim) in (0, 1) for stream in reduction.streams)

    streams = [*reduction.streams, *layer.epilogue.streams]
    if is_dense(len(layer.shape)) or any(stream.offset.terms for stream in streams):
        return None
    wide = (
        dim for dim, size in enumerate(layer.shape) if is_fixed(size) and size >= _FEWEST_ACROSS
    )
    return next(filter(is_dense, wide), None)


@dataclass(frozen=True)
class _Reducer:
    code: Code
    reduction: Reduction
    starts: Sequence[Index | None]

    def along(self) -> SSAValue:
        """One row. Each partial result is a lane."""
        code, along = self.code, len(self.reduction.nest.shape)

        def take_run(first: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            return [self._step(totals[0], first, along)]

        (total,) = self._whole_runs([code.splat(self.reduction.nest.initial, ROW_LANES)], take_run)
        return self._rest(fold_lanes(code, self.reduction.body, total), along)

    def across(self, dim: int, lanes: int) -> SSAValue:
        """A row in each lane. Each partial result is a vector."""
        code, combine = self.code, _combiner(self.reduction.body)

        def take_run(first: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            return [self._step(total, first + place, dim) for place, total in enumerate(totals)]

        initial = code.splat(self.reduction.nest.initial, lanes)
        totals = self._whole_runs([initial] * ROW_LANES, take_run)
        while half := len(totals) // 2:
            pairs = zip(totals[half:], totals[:half], strict=True)
            totals = [vectors.apply(code, combine, pair, lanes) for pair in pairs]
        return self._rest(totals[0], dim)

    def _whole_runs(
        self,
        totals: Sequence[SSAValue],
        take_run: Callable[[Index, Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        if not (runs := self.reduction.nest.reduction[0] // ROW_LANES):
            return totals
        return self.code.fold(runs, totals, lambda run, totals: take_run(run * ROW_LANES, totals))

    def _rest(self, total: SSAValue, dim: int) -> SSAValue:
        runs, rest = divmod(self.reduction.nest.reduction[0], ROW_LANES)

        def step(index: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            return [self._step(totals[0], index + runs * ROW_LANES, dim)]

        return self.code.fold(rest, [total], step)[0] if rest else total

    def _step(self, total: SSAValue, position: Index, dim: int) -> SSAValue:
        """Take in the vector that starts at that position in the row, and lies along `dim`."""
        (lanes,), arguments = shape_of(total), list[SSAValue | None]()
        for stream, start in zip(self.reduction.inputs, self.starts, strict=True):
            stride = stream.stride(len(self.reduction.nest.shape)) if stream else 0
            offset = (start or 0) + position * stride
            arguments.append(
                stream and vectors.load(self.code, stream.buffer, offset, stream.stride(dim), lanes)
            )
        return vectors.apply(self.code, self.reduction.body, [*arguments, total], lanes)


def fold_lanes(code: Code, body: Block, partials: SSAValue) -> SSAValue:
    """Fold the upper half of a row's partial results onto the lower, until one is left."""
    combine, lanes = _combiner(body), ROW_LANES
    while lanes := lanes // 2:
        upper = shuffles.shuffle(code, [partials], range(lanes, 2 * lanes))
        lower = shuffles.shuffle(code, [partials], range(lanes))
        partials = vectors.apply(code, combine, [upper, lower], lanes)
    return partials


def _combiner(body: Block) -> Block:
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
