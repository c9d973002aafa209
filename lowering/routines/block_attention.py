"""Attention on a GPU, where a task is a block of threads and each warp takes one query.

For the scores its threads are keys, which pass through shared memory once for all the queries. For
the values they are features. Each sum keeps the order of a CPU's tile, and so its bits.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import FloatAttr, f32, i32
from xdsl.ir import Attribute, SSAValue

from qnnc.codegen.gpu.hardware import BLOCK_THREADS, WARP_THREADS, WIDEST_ACCESS
from qnnc.lowering.ir.expressions import at_least, fma
from qnnc.lowering.ir.scalars import Row, apply
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines.attention import LOWEST, Attention, Task, row_offset

WARPS = BLOCK_THREADS // WARP_THREADS
_SLAB = 64
"""So many features of each key are in shared memory at once."""
_PITCH = _SLAB + 1  # so that each thread's key starts in a bank of its own


@dataclass(frozen=True)
class BlockAttention(Attention):
    """Its `lanes` are the warps."""

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        _Block(self, code, buffers, *self.place_of(task)).emit()


class _Thread(NamedTuple):
    number: Index
    warp: Index
    lane: Index


class _Block(Task):
    def __init__(
        self, routine: Attention, code: ScalarCode, buffers: Sequence[Row], sheet: Index, top: Index
    ) -> None:
        super().__init__(routine, code, buffers, sheet, top)
        self.zero = code.constant(FloatAttr(0, f32))

        self.features, self.near_keys = map(self._shared, (WARPS * _SLAB, WARP_THREADS * _PITCH))
        self.scores = self._shared(WARPS * routine.held_keys)
        self.largest, self.peak, self.total = (self._shared(BLOCK_THREADS) for _ in range(3))
        """For each thread: the largest of its own scores, that of its query's, and their powers."""
        self.first, self.end = (self._shared(WARPS, i32) for _ in range(2))

    def emit(self) -> None:
        code, held = self.code, self.routine.held_keys
        first, end = self._start()
        with code.loop(first, end, held) as start:
            self._score(start, code.minimum(start + held, end))
        with self._threads() as thread:
            others = self.largest.after(thread.warp * WARP_THREADS)
            self.peak[thread.number] = self._fold(
                WARP_THREADS, others[0], lambda n, peak: apply(code, at_least, others[n], peak)
            )
        with code.loop(first, end, held) as start:
            stop = code.minimum(start + held, end)
            with code.when_less(first + held, end):
                self._score(start, stop)
            self._mix(start, stop)
        with self._threads() as thread:
            total = self.total[thread.number]
            total = code.make(arith.AddfOp, total, self._power(self._sink(thread), thread))
            total = apply(code, lambda total: at_least(total, 1), total)
            with self._own_results(thread) as (result, _):
                result[0] = code.make(arith.DivfOp, result[0], total)

    def _shared(self, count: int, element: Attribute = f32) -> Row:
        buffer = memref.AllocaOp.get(element, WIDEST_ACCESS, [count])
        return Row(self.code, self.code.for_whole_task(buffer))

    @contextmanager
    def _threads(self) -> Iterator[_Thread]:
        with self.code.lanes(BLOCK_THREADS) as number:
            yield _Thread(number, number // WARP_THREADS, number % WARP_THREADS)

    def _fold(
        self, count: Index, initial: SSAValue, step: Callable[[Index, SSAValue], SSAValue]
    ) -> SSAValue:
        return self.code.fold(count, [initial], lambda index, so_far: [step(index, *so_far)])[0]

    def _sink(self, thread: _Thread) -> SSAValue:
        return self.sinks[self._query(thread.warp)[1]]

    def _power(self, score: SSAValue, thread: _Thread) -> SSAValue:
        below = self.code.make(arith.SubfOp, score, self.peak[thread.number])
        return apply(self.code, self.routine.power, below)

    @contextmanager
    def _own_results(self, thread: _Thread) -> Iterator[tuple[Row, Index]]:
        """Each, with its feature. A warp past the last query has none."""
        code, start = self.code, row_offset(self.routine.results[0][0], *self._query(thread.warp))
        with (
            code.when_less(self.top + thread.warp, self.routine.rows),
            code.loop(thread.lane, self.width, WARP_THREADS) as feature,
        ):
            yield self.results.after(start + feature), feature

    def _start(self) -> tuple[Index, Index]:
        """Returns the span of keys that any of the queries sees."""
        code = self.code
        with self._threads() as thread:
            sequence, _, token = self._query(thread.warp)
            with code.when_less(thread.lane, 1):
                for own, given in zip((self.first, self.end), self.spans, strict=True):
                    own[thread.warp] = given[sequence * self.routine.queries[2] + token]
            self.largest[thread.number] = apply(
                code, lambda n: at_least(n, LOWEST), self._sink(thread)
            )
            self.total[thread.number] = self.zero
            with self._own_results(thread) as (result, _):
                result[0] = self.zero
        firsts, ends = (
            [each.load_index(n) for n in range(WARPS)] for each in (self.first, self.end)
        )
        return reduce(code.minimum, firsts), reduce(code.maximum, ends)

    def _score(self, start: Index, stop: Index) -> None:
        code, routine = self.code, self.routine

        @contextmanager
        def each_score(near: Index) -> Iterator[tuple[_Thread, Row]]:
            with self._threads() as thread, code.when_less(near + thread.lane, stop):
                place = thread.warp * routine.held_keys + (near - start) + thread.lane
                yield thread, self.scores.after(place)

        with code.loop(start, stop, WARP_THREADS) as near:
            with each_score(near) as (_, score):
                score[0] = self.zero
            with code.loop(0, self.depth, _SLAB) as slab:
                count = code.minimum(self.depth - slab, _SLAB)
                self._stage(near, code.minimum(stop - near, WARP_THREADS), slab, count)
                with each_score(near) as (thread, score):
                    query = self.features.after(thread.warp * _SLAB)
                    key = self.near_keys.after(thread.lane * _PITCH)
                    score[0] = self._fold(
                        count, score[0], lambda n, sum: apply(code, fma, query[n], key[n], sum)
                    )
            with each_score(near) as (thread, score):
                self._finish_score(thread, score, near + thread.lane)

    def _stage(self, near: Index, keys: Index, slab: Index, features: Index) -> None:
        code = self.code
        with self._threads() as thread, code.loop(thread.lane, features, WARP_THREADS) as feature:
            query = self.queries.after(row_offset(self.routine.queries, *self._query(thread.warp)))
            self.features[thread.warp * _SLAB + feature] = query[slab + feature]
            with code.loop(thread.warp, keys, WARPS) as key:
                given = self.keys.after((near + key) * self.depth + slab)
                self.near_keys[key * _PITCH + feature] = given[feature]

    def _finish_score(self, thread: _Thread, score: Row, key: Index) -> None:
        code, shape = self.code, self.routine.bias
        first, end = self.first.load_index(thread.warp), self.end.load_index(thread.warp)
        with code.when_less(first, key + 1), code.when_less(key, end):
            value = apply(code, self.routine.score, score[0])
            if self.bias and shape:
                row = self.bias.after(row_offset(shape, *self._query(thread.warp)))
                value = code.make(arith.AddfOp, value, row[key * (shape[3] != 1)])
            score[0] = value
            self.largest[thread.number] = apply(code, at_least, value, self.largest[thread.number])

    def _mix(self, start: Index, stop: Index) -> None:
        code = self.code

        def seen(thread: _Thread) -> tuple[Row, Index, Index]:
            """The scores of the keys that its query sees, the first of those, and their count."""
            first = code.maximum(self.first.load_index(thread.warp), start)
            end = code.maximum(code.minimum(self.end.load_index(thread.warp), stop), first)
            place = thread.warp * self.routine.held_keys + (first - start)
            return self.scores.after(place), first, end - first

        with self._threads() as thread:
            scores, _, count = seen(thread)
            with code.loop(thread.lane, count, WARP_THREADS) as key:
                scores[key] = self._power(scores[key], thread)
        with self._threads() as thread:
            powers, first, count = seen(thread)
            self.total[thread.number] = self._fold(
                count,
                self.total[thread.number],
                lambda n, sum: code.make(arith.AddfOp, sum, powers[n]),
            )
            with self._own_results(thread) as (result, feature):
                values = self.values.after(first * self.width + feature)
                result[0] = self._fold(
                    count,
                    result[0],
                    lambda n, sum: apply(code, fma, powers[n], values[n * self.width], sum),
                )
