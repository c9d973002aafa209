"""Attention for a step of a decoder, in which each head has one query, and few share their keys.

They would fill a part of a tile's lanes. Here the lanes are keys for the powers, and features for
the values. Each sum keeps the tile's order, and so its bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd, prod

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import may_hold
from qnnc.lowering.ir.expressions import at_least, fma
from qnnc.lowering.ir.scalars import Row, apply
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines.attention import LOWEST, Attention, row_offset

MOST_SHARING = 4
_KEYS_AT_ONCE = 8
"""So many products hide each other's latency."""
_KEYS_IN_CACHE = 32
_MOST_VECTORS = 6
_LINE, _AHEAD = 16, 2048
"""In floats."""


@dataclass(frozen=True)
class LoneQueries(Attention):
    """It looks if there is just one token, and else goes by tiles."""

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        tokens = self.queries[2]
        with code.when_less(tokens, 2):
            _Step(self, code, buffers, task).emit()
        if may_hold(tokens - 2):
            with code.when_less(1, tokens):
                super().emit_task(code, task, buffers)


class _Step:
    """The heads that share one sheet of keys. `head` counts among those."""

    def __init__(
        self, routine: Attention, code: ScalarCode, buffers: Sequence[Row], sheet: Index
    ) -> None:
        self.routine, self.code, self.zero = routine, code, code.constant(FloatAttr(0, f32))
        queries, self.keys, self.values, first, end, sinks = buffers[:6]
        self.depth, (_, groups, count, self.width) = routine.queries[3], routine.values
        self.share, self.top, self.sequence = routine.share, sheet * count, sheet // groups
        self.first_head = sheet % groups * self.share
        self.queries = queries.after(sheet * (self.share * self.depth))
        self.results = buffers[-1].after(sheet * (self.share * self.width))
        self.bias, self.sinks = buffers[6] if routine.bias else None, sinks.after(self.first_head)
        self.first, self.end = first.load_index(self.sequence), end.load_index(self.sequence)
        self.pitch = routine.held_keys + routine.lanes
        self.scores = self._scratch(self.share * self.pitch)
        self.largest, self.totals = self._scratch(self.share), self._scratch(self.share)

    def emit(self) -> None:
        code, held, first, end = self.code, self.routine.held_keys, self.first, self.end
        with code.loop(0, self.share) as head:
            self.largest[head] = apply(code, lambda n: at_least(n, LOWEST), self.sinks[head])
            self.totals[head] = self.zero
        with code.loop(0, self.share * self.width) as place:
            self.results[place] = self.zero
        with code.loop(first, end, held) as start:
            self._score(start, code.minimum(start + held, end))
        with code.loop(first, end, held) as start:
            stop = code.minimum(start + held, end)
            with code.when_less(first + held, end):
                self._score(start, stop)
            with code.loop(start, stop, _KEYS_IN_CACHE) as near:
                count = code.minimum(stop - near, _KEYS_IN_CACHE)
                self._take_powers(self.scores.after(near - start), count)
                self._mix(self.scores.after(near - start), near, count)
        with code.loop(0, self.share) as head:
            total = code.make(arith.AddfOp, self.totals[head], self._power(self.sinks[head], head))
            total = apply(code, lambda total: at_least(total, 1), total)
            result, lanes = self.results.after(head * self.width), gcd(self.width, _LINE)
            with code.loop(0, self.width, lanes) as feature, code.lanes(lanes) as lane:
                result[feature + lane] = code.make(arith.DivfOp, result[feature + lane], total)

    def _scratch(self, count: int) -> Row:
        buffer = memref.AllocaOp.get(f32, 4 * self.routine.lanes, [count])
        return Row(self.code, self.code.for_whole_task(buffer))

    def _fetch_ahead(self, rows: Row, width: int, key: Index, skipped: Index, count: int) -> None:
        """So many elements, well past that place."""
        ahead = (self.top + key) * width + skipped + _AHEAD
        with self.code.when_less(ahead + count, prod(self.routine.values[:3]) * width):
            for place in range(0, count, _LINE):
                rows.after(ahead).fetch_ahead(place)

    def _score(self, start: Index, stop: Index) -> None:
        code, shape = self.code, self.routine.bias
        self._multiply_keys(start, stop)
        with code.loop(start, stop) as key:
            for head in range(self.share):
                place = head * self.pitch + key - start
                score = apply(code, self.routine.score, self.scores[place])
                if self.bias and shape:
                    row = self.bias.after(row_offset(shape, self.sequence, self.first_head + head))
                    score = code.make(arith.AddfOp, score, row[key * (shape[3] != 1)])
                self.scores[place] = score
                self.largest[head] = apply(code, at_least, score, self.largest[head])
        with code.loop(0, self.share) as head, code.lanes(self.routine.lanes) as lane:
            # The powers are taken by whole vectors.
            self.scores[head * self.pitch + stop - start + lane] = self.zero

    def _multiply_keys(self, start: Index, stop: Index) -> None:
        """Each lane is a head."""
        code, places = self.code, range(_KEYS_AT_ONCE)
        lanes = 1 << (self.share - 1).bit_length()
        features, sums = self._scratch(self.depth * lanes), self._scratch(_KEYS_AT_ONCE * lanes)
        with code.loop(0, self.depth) as feature:
            for lane in range(lanes):
                query = self.queries.after(lane % self.share * self.depth)
                features[feature * lanes + lane] = query[feature]
        with code.loop(start, stop, _KEYS_AT_ONCE) as key:
            taken = (self.top + code.minimum(key + each, stop - 1) for each in places)
            keys = [self.keys.after(each * self.depth) for each in taken]
            with code.lanes(lanes) as lane:
                for each in places:
                    sums[each * lanes + lane] = self.zero
            with code.loop(0, self.depth, step := gcd(self.depth, 4)) as first:
                self._fetch_ahead(self.keys, self.depth, key, first * len(keys), step * len(keys))
                for feature in (first + each for each in range(step)):
                    factors = [each[feature] for each in keys]
                    with code.lanes(lanes) as lane:
                        shared = features[feature * lanes + lane]
                        for each, factor in enumerate(factors):
                            place = each * lanes + lane
                            sums[place] = apply(code, fma, shared, factor, sums[place])
            for head, each in product(range(self.share), places):
                self.scores[head * self.pitch + key - start + each] = sums[each * lanes + head]

    def _power(self, score: SSAValue, head: Index) -> SSAValue:
        below = self.code.make(arith.SubfOp, score, self.largest[head])
        return apply(self.code, self.routine.power, below)

    def _take_powers(self, scores: Row, count: Index) -> None:
        code, lanes = self.code, self.routine.lanes
        with code.loop(0, self.share) as head, code.loop(0, count, lanes) as key:
            own = scores.after(head * self.pitch + key)
            with code.lanes(lanes) as lane:
                own[lane] = self._power(own[lane], head)
        with code.loop(0, count) as key:
            for head in range(self.share):
                power = scores[head * self.pitch + key]
                self.totals[head] = code.make(arith.AddfOp, self.totals[head], power)

    def _mix(self, powers: Row, first: Index, count: Index) -> None:
        code, lanes, heads = self.code, gcd(self.width, self.routine.lanes), range(self.share)
        steps = range(lanes, _MOST_VECTORS // self.share * lanes + 1, lanes)
        step = max(each for each in steps if self.width % each == 0)
        sums, places = self._scratch(self.share * step), range(0, step, lanes)

        def move(source: Row, source_pitch: int, destination: Row, pitch: int) -> None:
            with code.lanes(lanes) as lane:
                for head, place in product(heads, (each + lane for each in places)):
                    destination[head * pitch + place] = source[head * source_pitch + place]

        with code.loop(0, self.width, step) as feature:
            move(self.results.after(feature), self.width, sums, step)
            with code.loop(0, count) as key:
                self._fetch_ahead(self.values, self.width, first + key, feature, step)
                value = self.values.after((self.top + first + key) * self.width + feature)
                factors = [powers[head * self.pitch + key] for head in heads]
                with code.lanes(lanes) as lane:
                    for place, head in product((each + lane for each in places), heads):
                        own = head * step + place
                        sums[own] = apply(code, fma, factors[head], value[place], sums[own])
            move(sums, step, self.results.after(feature), self.width)
