"""A reduction in registers, in the order that its nest states, whatever the vectors' width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue

from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.bodies import build_body, joined_element, yielded
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Reduction, Stream
from qnnc.lowering.kernels.plane import fold_runs, merge_loops

Load = Callable[[Stream, Index], SSAValue]
"""The vector that starts at an offset."""


@dataclass(frozen=True)
class Reducer:
    code: Code
    reduction: Reduction
    starts: Sequence[Index]
    """In each of the reduction's streams."""
    load: Load

    def across(self, lanes: int) -> SSAValue:
        """A result in each lane."""
        code, nest = self.code, self.reduction.nest
        if nest.is_split:
            return self.across_in_runs(lanes)
        loops = range(len(nest.shape), len(nest.extents))
        runs = merge_loops(nest.extents, loops, self.reduction.streams)
        initial = [code.splat(nest.initial, lanes)]
        return fold_runs(code, runs, self.starts, initial, lambda at, t: [self._step(t[0], at)])[0]

    def across_in_runs(self, lanes: int) -> SSAValue:
        """In a split sum's order. Each partial result is a vector."""

        def take_run(run: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            places = (self._offsets(run * LANES + place) for place in range(LANES))
            return [*map(self._step, totals, places)]

        totals = [self.code.splat(self.reduction.nest.initial, lanes)] * LANES
        if runs := self.reduction.nest.reduction[0] // LANES:
            totals = self.code.fold(runs, totals, take_run)
        combine = _combiner(self.reduction.body)
        while half := len(totals) // 2:
            pairs = zip(totals[half:], totals[:half], strict=True)
            totals = [vectors.apply(self.code, combine, pair, lanes) for pair in pairs]
        return self.rest(totals[0])

    def whole_runs(self, lanes: int, first: Index = 0) -> SSAValue:
        """A split sum's partial results from `first` on, a lane for each."""
        initial = self.code.splat(self.reduction.nest.initial, lanes)
        return self._fold(initial, first, LANES, self.reduction.nest.reduction[0] // LANES)

    def in_any_order(self, lanes: int, share: Index) -> SSAValue:
        """The partial result of every 16th vector of the row, from number `share` on."""
        count = (self.reduction.nest.reduction[0] // lanes + (LANES - 1) - share) // LANES
        initial = self.code.splat(self.reduction.nest.initial, lanes)
        totals = self._fold(initial, share * lanes, LANES * lanes, count)
        return fold_lanes(self.code, self.reduction.body, totals)

    def rest(self, total: SSAValue) -> SSAValue:
        """Take in what follows the last whole run."""
        runs, rest = divmod(self.reduction.nest.reduction[0], LANES)
        return self._fold(total, runs * LANES, 1, rest)

    def _fold(self, total: SSAValue, first: Index, step: int, count: Index) -> SSAValue:
        def take(index: Index, totals: Sequence[SSAValue]) -> list[SSAValue]:
            return [self._step(totals[0], self._offsets(index * step + first))]

        return self.code.fold(count, [total], take)[0] if count else total

    def _offsets(self, position: Index) -> list[Index]:
        along, streams = len(self.reduction.nest.shape), self.reduction.streams
        pairs = zip(streams, self.starts, strict=True)
        return [start + position * stream.stride(along) for stream, start in pairs]

    def _step(self, total: SSAValue, offsets: Sequence[Index]) -> SSAValue:
        loaded = map(self.load, self.reduction.streams, offsets)
        arguments = [stream and next(loaded) for stream in self.reduction.inputs]
        return vectors.apply(self.code, self.reduction.body, [*arguments, total], *shape_of(total))


def fold_lanes(code: Code, body: Block, partials: SSAValue) -> SSAValue:
    """Fold the upper half of a row's partial results onto the lower, until one is left."""
    combine, (lanes,) = _combiner(body), shape_of(partials)
    while lanes := lanes // 2:
        upper = shuffles.shuffle(code, [partials], range(lanes, 2 * lanes))
        lower = shuffles.shuffle(code, [partials], range(lanes))
        partials = vectors.apply(code, combine, [upper, lower], lanes)
    return partials


def _combiner(body: Block) -> Block:
    """The last ops of a reduction's body, which join one element to the result so far."""
    element, so_far = joined_element(body), body.args[-1]
    assert element is not None

    def combine(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
        values = dict(zip([element, so_far], arguments, strict=True))
        for op in body.ops:
            if so_far in op.operands:
                builder.insert(op.clone(values))
        return values[yielded(body)]

    return build_body([so_far.type] * 2, combine)
