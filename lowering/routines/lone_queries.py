"""Attention for a step of a decoder whose heads share no keys, where one query has no company.

It would fill one lane of a tile. Here the lanes are keys for the powers, and features for the
values. Each sum keeps the tile's order, and so its bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import may_hold
from qnnc.lowering.ir.expressions import at_least, fma
from qnnc.lowering.ir.scalars import Row, apply
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines.attention import LOWEST, Attention, row_offset

_KEYS_AT_ONCE = 8
"""So many products hide each other's latency."""
_KEYS_IN_CACHE = 32
_MOST_VECTORS = 5
_LINE, _AHEAD = 16, 1024
"""In floats."""


@dataclass(frozen=True)
class LoneQueries(Attention):
    """It looks if there is just one token, and else goes by tiles."""

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        with code.when_less(self.rows, 2):
            _Query(self, code, buffers, task).emit()
        if may_hold(self.rows - 2):
            with code.when_less(1, self.rows):
                super().emit_task(code, task, buffers)


class _Query:
    def __init__(
        self, routine: Attention, code: ScalarCode, buffers: Sequence[Row], sheet: Index
    ) -> None:
        self.routine, self.code, self.zero = routine, code, code.constant(FloatAttr(0, f32))
        queries, self.keys, self.values, first, end, sinks = buffers[:6]
        self.depth, (_, heads, count, self.width) = routine.queries[3], routine.values
        sequence, head, self.top = sheet // heads, sheet % heads, sheet * count
        self.query = queries.after(sheet * self.depth)
        self.result = buffers[-1].after(sheet * self.width)
        shape = routine.bias
        self.bias = buffers[6].after(row_offset(shape, sequence, head)) if shape else None
        self.first, self.end = first.load_index(sequence), end.load_index(sequence)
        self.sink = sinks[head]
        self.scores = self._scratch(routine.held_keys + routine.lanes)
        self.largest, self.total = self._scratch(1), self._scratch(1)

    def emit(self) -> None:
        code, held, first, end = self.code, self.routine.held_keys, self.first, self.end
        self.largest[0] = apply(code, lambda sink: at_least(sink, LOWEST), self.sink)
        self.total[0] = self.zero
        with code.loop(0, self.width) as feature:
            self.result[feature] = self.zero
        with code.loop(first, end, held) as start:
            self._score(start, code.minimum(start + held, end))
        with code.loop(first, end, held) as start:
            stop = code.minimum(start + held, end)
            with code.when_less(first + held, end):
                self._score(start, stop)
            with code.loop(start, stop, _KEYS_IN_CACHE) as near:
                count = code.minimum(stop - near, _KEYS_IN_CACHE)
                self._mix(self.scores.after(near - start), near, count)
        total = code.make(arith.AddfOp, self.total[0], self._power(self.sink))
        total = apply(code, lambda total: at_least(total, 1), total)
        with code.loop(0, self.width) as feature:
            self.result[feature] = code.make(arith.DivfOp, self.result[feature], total)

    def _scratch(self, count: int) -> Row:
        buffer = memref.AllocaOp.get(f32, 4 * self.routine.lanes, [count])
        return Row(self.code, self.code.for_whole_task(buffer))

    def _fetch_ahead(self, rows: Row, width: int, key: Index, skipped: Index, count: int) -> None:
        """So many elements, well past that place."""
        ahead, end = (
            (self.top + key) * width + skipped + _AHEAD,
            prod(self.routine.values[:3]) * width,
        )
        with self.code.when_less(ahead + count, end):
            for place in range(0, count, _LINE):
                rows.after(ahead).fetch_ahead(place)

    def _score(self, start: Index, stop: Index) -> None:
        code, sums, places = self.code, self._scratch(_KEYS_AT_ONCE), range(_KEYS_AT_ONCE)
        with code.loop(start, stop, _KEYS_AT_ONCE) as key:
            taken = (self.top + code.minimum(key + each, stop - 1) for each in places)
            keys = [self.keys.after(each * self.depth) for each in taken]
            for each in places:
                sums[each] = self.zero
            with code.loop(0, self.depth, step := gcd(self.depth, 4)) as first:
                self._fetch_ahead(self.keys, self.depth, key, first * len(keys), step * len(keys))
                for feature in (first + each for each in range(step)):
                    shared = self.query[feature]
                    for each in places:
                        sums[each] = apply(code, fma, shared, keys[each][feature], sums[each])
            for each in places:
                self.scores[key - start + each] = sums[each]
        with code.loop(start, stop) as key:
            score = apply(code, self.routine.score, self.scores[key - start])
            if self.bias and self.routine.bias:
                score = code.make(arith.AddfOp, score, self.bias[key * (self.routine.bias[3] != 1)])
            self.scores[key - start] = score
            self.largest[0] = apply(code, at_least, score, self.largest[0])
        with code.lanes(self.routine.lanes) as lane:  # the powers are taken by whole vectors
            self.scores[stop - start + lane] = self.zero

    def _power(self, score: SSAValue) -> SSAValue:
        below = self.code.make(arith.SubfOp, score, self.largest[0])
        return apply(self.code, self.routine.power, below)

    def _mix(self, scores: Row, first: Index, count: Index) -> None:
        code, lanes = self.code, self.routine.lanes
        with code.loop(0, count, lanes) as key, code.lanes(lanes) as lane:
            scores[key + lane] = self._power(scores[key + lane])
        with code.loop(0, count) as key:
            self.total[0] = code.make(arith.AddfOp, self.total[0], scores[key])

        lanes = gcd(self.width, lanes)
        step = max(n * lanes for n in range(1, _MOST_VECTORS + 1) if self.width % (n * lanes) == 0)
        sums, places = self._scratch(step), range(0, step, lanes)

        def move(source: Row, destination: Row) -> None:
            with code.lanes(lanes) as lane:
                for place in places:
                    destination[place + lane] = source[place + lane]

        with code.loop(0, self.width, step) as feature:
            move(self.result.after(feature), sums)
            with code.loop(0, count) as key:
                self._fetch_ahead(self.values, self.width, first + key, feature, step)
                value = self.values.after((self.top + first + key) * self.width + feature)
                share = scores[key]
                with code.lanes(lanes) as lane:
                    for place in (each + lane for each in places):
                        sums[place] = apply(code, fma, share, value[place], sums[place])
            move(sums, self.result.after(feature))
