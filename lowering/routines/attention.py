"""Attention, a few queries at a time, whose scores stay on the task's stack.

Each lane is a query, so every sum is taken in order whatever the vectors' width. The queries of
the heads that share their keys lie side by side, and so read each key once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import gcd, prod

import numpy as np
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import FloatAttr, f32, i32
from xdsl.ir import Attribute, SSAValue

from qnnc.artifact.sizes import always_holds, may_hold
from qnnc.dialects.tensors import Shape
from qnnc.lowering.ir.expressions import Expr, at_least, fma, where
from qnnc.lowering.ir.scalars import Cell, Row, apply
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors

Formula = Callable[[Expr], Expr]

_SUMS = 64
"""So many are in registers at once."""
_KEYS_IN_CACHE = 32
_KEYS_AHEAD = 16
LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Attention(Routine):
    """From the operands of `nn.attention`, whose `first` and `end` are whole and among the keys."""

    NAME = "attention"

    queries: Shape
    values: Shape
    bias: Shape | None
    """With all four axes."""
    score: Formula
    """Of a product."""
    power: Formula
    lanes: int
    held_keys: int
    """The scores of more are computed twice: for the largest of them, and then for their powers."""

    @property
    def inputs(self) -> Tensors:
        (batch, heads, count, depth), real = self.queries, np.float32
        operands = [(each, real) for each in (self.queries, (*self.values[:3], depth), self.values)]
        spans, bias = [((batch, count), np.int32)] * 2, [(self.bias, real)] if self.bias else []
        return [*operands, *spans, ((heads,), real), *bias]

    @property
    def results(self) -> Tensors:
        return [((*self.queries[:3], self.values[3]), np.float32)]

    @property
    def share(self) -> int:
        """How many heads have the same keys."""
        return self.queries[1] // self.values[1]

    @property
    def rows(self) -> int:
        """The queries of those heads."""
        return self.share * self.queries[2]

    @property
    def tasks(self) -> int:
        return prod(self.values[:2]) * -(-self.rows // self.lanes)

    def place_of(self, task: Index) -> tuple[Index, Index]:
        """Its sheet and its first row. In a decoder the last see the most keys, so they start."""
        tiles = -(-self.rows // self.lanes)
        return task // tiles, (tiles - 1 - task % tiles) * self.lanes

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        place, half = self.place_of(task), self.lanes // 2
        if not half or not may_hold(half - self.rows):
            return _Tile(self, code, buffers, *place, self.lanes).emit()
        with code.when_less(self.rows, half + 1):
            _Tile(self, code, buffers, *place, half).emit()
        if not always_holds(half - self.rows):
            with code.when_less(half, self.rows):
                _Tile(self, code, buffers, *place, self.lanes).emit()


class Task:
    """The operands of the queries from row `top` on, which share a sheet of keys and values."""

    def __init__(
        self, routine: Attention, code: ScalarCode, buffers: Sequence[Row], sheet: Index, top: Index
    ) -> None:
        self.routine, self.code, self.sheet, self.top = routine, code, sheet, top
        self.queries, keys, values, *self.spans, self.sinks = buffers[:6]
        self.bias, self.results = buffers[6] if routine.bias else None, buffers[-1]
        self.depth, (_, _, count, self.width) = routine.queries[3], routine.values
        self.keys = keys.after(sheet * (count * self.depth))
        self.values = values.after(sheet * (count * self.width))

    def _query(self, number: Index) -> tuple[Index, Index, Index]:
        """Its sequence, its head and its token. Those past the last query repeat it."""
        routine, groups = self.routine, self.routine.values[1]
        row = self.code.minimum(self.top + number, routine.rows - 1)
        head = self.sheet % groups * routine.share + row % routine.share
        return self.sheet // groups, head, row // routine.share


class _Tile(Task):
    """Its buffers on the stack have a lane for each query."""

    def __init__(
        self,
        routine: Attention,
        code: ScalarCode,
        buffers: Sequence[Row],
        sheet: Index,
        top: Index,
        lanes: int,
    ) -> None:
        super().__init__(routine, code, buffers, sheet, top)
        self.lanes = lanes
        self.unrolled = _SUMS // lanes if lanes > 1 else 1

        self.features, self.mixed = self._scratch(self.depth), self._scratch(self.width)
        self.scores = self._scratch(routine.held_keys + self.unrolled)
        self.sums = self._scratch(self.unrolled)
        self.sink, self.largest, self.total = (self._scratch(1) for _ in range(3))
        self.first, self.end = (self._scratch(1, i32) for _ in range(2))

    def emit(self) -> None:
        code, held = self.code, self.routine.held_keys
        first, end = self._load_queries()
        with code.loop(first, end, held) as start:
            self._score(start, code.minimum(start + held, end))
        with code.loop(first, end, held) as start:
            stop = code.minimum(start + held, end)
            with code.when_less(first + held, end):
                self._score(start, stop)
            with code.loop(start, stop, _KEYS_IN_CACHE) as near:
                scores = self.scores.after((near - start) * self.lanes)
                self._mix(scores, near, code.minimum(stop - near, _KEYS_IN_CACHE))
        self._store_results()

    def _scratch(self, count: int, element: Attribute = f32) -> Row:
        buffer = memref.AllocaOp.get(element, 4 * self.lanes, [count * self.lanes])
        return Row(self.code, self.code.for_whole_task(buffer))

    @contextmanager
    def _each(self, count: Index) -> Iterator[Index]:
        """The places of so many vectors."""
        with self.code.loop(0, count) as number, self.code.lanes(self.lanes) as lane:
            yield number * self.lanes + lane

    def _load_queries(self) -> tuple[Index, Index]:
        """Returns the span of keys that any of them sees."""
        code, routine, zero = self.code, self.routine, self.code.constant(FloatAttr(0, f32))
        first, end = Cell(code, routine.values[2]), Cell(code, 0)
        with code.loop(0, self.lanes) as lane:
            sequence, head, token = query = self._query(lane)
            features = self.queries.after(row_offset(routine.queries, *query))
            with code.loop(0, self.depth) as feature:
                self.features[feature * self.lanes + lane] = features[feature]
            self.sink[lane] = self.sinks[head]
            for own, given in zip((self.first, self.end), self.spans, strict=True):
                own[lane] = given[sequence * routine.queries[2] + token]
            with code.when_less(self.first.load_index(lane), self.end.load_index(lane)):
                first.set(code.minimum(first.get(), self.first.load_index(lane)))
                end.set(code.maximum(end.get(), self.end.load_index(lane)))
        with code.lanes(self.lanes) as lane:
            self.largest[lane] = apply(code, lambda sink: at_least(sink, LOWEST), self.sink[lane])
            self.total[lane] = zero
        with self._each(self.width) as place:
            self.mixed[place] = zero
        return first.get(), end.get()

    def _score(self, start: Index, stop: Index) -> None:
        code, lanes, places = (
            self.code,
            self.lanes,
            range(0, self.unrolled * self.lanes, self.lanes),
        )
        with code.loop(start, stop, self.unrolled) as key:
            taken = (code.minimum(key + each, stop - 1) for each in range(self.unrolled))
            keys = [self.keys.after(each * self.depth) for each in taken]
            with code.lanes(lanes) as lane:
                for place in places:
                    self.sums[place + lane] = code.constant(FloatAttr(0, f32))
            with code.loop(0, self.depth) as feature:
                self._fetch_ahead(self.keys, self.depth, key + _KEYS_AHEAD, feature * self.unrolled)
                self._multiply(self.features.after(feature * lanes), [n[feature] for n in keys])
            with code.lanes(lanes) as lane:
                for place in places:
                    self.scores[(key - start) * lanes + place + lane] = self.sums[place + lane]
        with self._each(stop - start) as place:
            self.scores[place] = apply(code, self.routine.score, self.scores[place])
        self._add_bias(start, stop)
        with code.loop(start, stop) as key:
            position = code.emit(arith.IndexCastOp(code.value(key), i32))
            with code.lanes(lanes) as lane:
                place = (key - start) * lanes + lane
                score = apply(
                    code, _if_seen, self.scores[place], position, self.first[lane], self.end[lane]
                )
                self.scores[place] = score
                self.largest[lane] = apply(code, at_least, score, self.largest[lane])

    def _add_bias(self, start: Index, stop: Index) -> None:
        code, shape = self.code, self.routine.bias
        if self.bias is None or shape is None:
            return
        is_shared = shape[1:3] == (1, 1)
        with code.loop(0, 1 if is_shared else self.lanes) as own:
            row = self.bias.after(row_offset(shape, *self._query(own)))
            with code.loop(start, stop) as key:
                bias = row[key * (shape[3] != 1)]
                with code.lanes(self.lanes if is_shared else 1) as lane:
                    place = (key - start) * self.lanes + own + lane
                    self.scores[place] = code.make(arith.AddfOp, self.scores[place], bias)

    def _multiply(self, vector: Row, factors: Sequence[SSAValue]) -> None:
        """Each of the sums gains the vector times its own factor."""
        with self.code.lanes(self.lanes) as lane:
            shared = vector[lane]
            for number, factor in enumerate(factors):
                place = number * self.lanes + lane
                self.sums[place] = apply(self.code, fma, shared, factor, self.sums[place])

    def _fetch_ahead(self, rows: Row, width: int, key: Index, place: Index) -> None:
        """A step of a decoder has few queries, and waits for a cache that it reads out of order."""
        if self.lanes < self.routine.lanes:
            last = self.routine.values[2] * width - 1
            rows.fetch_ahead(self.code.minimum(key * width + place, last))

    def _power(self, score: SSAValue, lane: Index) -> SSAValue:
        below = self.code.make(arith.SubfOp, score, self.largest[lane])
        return apply(self.code, self.routine.power, below)

    def _mix(self, scores: Row, first: Index, count: Index) -> None:
        code, lanes, step = self.code, self.lanes, gcd(self.width, self.unrolled)
        with code.loop(0, count) as key, code.lanes(lanes) as lane:
            scores[key * lanes + lane] = power = self._power(scores[key * lanes + lane], lane)
            self.total[lane] = code.make(arith.AddfOp, self.total[lane], power)

        def move(source: Row, destination: Row) -> None:
            with code.lanes(lanes) as lane:
                for place in range(0, step * lanes, lanes):
                    destination[place + lane] = source[place + lane]

        with code.loop(0, self.width, step) as feature:
            move(mixed := self.mixed.after(feature * lanes), self.sums)
            with code.loop(0, count) as key:
                ahead = feature * _KEYS_IN_CACHE + key * step
                self._fetch_ahead(self.values, self.width, first + _KEYS_IN_CACHE, ahead)
                value = self.values.after((first + key) * self.width + feature)
                self._multiply(scores.after(key * lanes), [value[each] for each in range(step)])
            move(self.sums, mixed)

    def _store_results(self) -> None:
        code, routine, lanes = self.code, self.routine, self.lanes
        with code.lanes(lanes) as lane:
            total = code.make(arith.AddfOp, self.total[lane], self._power(self.sink[lane], lane))
            # The largest term is 1, so this changes only a sum of no terms.
            self.total[lane] = apply(code, lambda total: at_least(total, 1), total)
        with code.loop(0, self.width) as feature, code.lanes(lanes) as lane:
            place = feature * lanes + lane
            self.mixed[place] = code.make(arith.DivfOp, self.mixed[place], self.total[lane])
        with code.loop(0, code.minimum(routine.rows - self.top, lanes)) as lane:
            result = self.results.after(row_offset(routine.results[0][0], *self._query(lane)))
            with code.loop(0, self.width) as feature:
                result[feature] = self.mixed[feature * lanes + lane]


def row_offset(shape: Shape, *indices: Index) -> Index:
    """Of a row, in a tensor that may be broadcast."""
    moving = ((axis, index) for axis, index in enumerate(indices) if shape[axis] != 1)
    return sum(index * prod(shape[axis + 1 :]) for axis, index in moving)


def _if_seen(score: Expr, position: Expr, first: Expr, end: Expr) -> Expr:
    return where(position < first, -np.inf, where(position < end, score, -np.inf))
