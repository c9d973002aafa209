"""Code that finds the best elements of a row of integer keys."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from qnnc.lowering.ir.scalars import Cell, Row, any_of, compare
from qnnc.lowering.ir.structured import Index, ScalarCode

_KEYS_AT_ONCE = 16


class Entry(NamedTuple):
    key: SSAValue
    position: Index


@dataclass(frozen=True)
class Heap:
    """A binary heap. A larger key is better, and among equal keys a lower position."""

    code: ScalarCode
    keys: Row
    positions: Row
    has_best_on_top: bool
    """Otherwise it has the worst."""

    def __getitem__(self, slot: Index) -> Entry:
        return Entry(self.keys[slot], self.positions.load_index(slot))

    def __setitem__(self, slot: Index, entry: Entry) -> None:
        self.keys[slot] = entry.key
        self.positions.store_index(slot, entry.position)

    def arrange(self, size: Index) -> None:
        """Make a heap of the first `size` entries."""
        parents = size // 2
        with self.code.loop(0, parents) as done:
            slot = parents - 1 - done
            self.sink(self[slot], slot, size)

    def pop(self, size: Index) -> Entry:
        top = self[0]
        self.sink(self[size - 1], 0, size - 1)
        return top

    def sink(self, entry: Entry, slot: Index, size: Index) -> None:
        """Put an entry in the place of the one at `slot`, and let it fall to where it belongs."""
        code = self.code
        hole, end = Cell(code, slot), Cell(code, size)
        with code.repeat(lambda: compare(code, "ult", 2 * hole.get() + 1, end.get())):
            left = 2 * hole.get() + 1
            right = code.minimum(left + 1, size - 1)
            child = Cell(code, left)
            with code.when(self._is_above(self[right], self[left])):
                child.set(right)
            risen = self[child.get()]
            end.set(0)
            with code.when(self._is_above(risen, entry)):
                self[hole.get()] = risen
                hole.set(child.get())
                end.set(size)
        self[hole.get()] = entry

    def _is_above(self, first: Entry, second: Entry) -> SSAValue:
        code = self.code
        better, worse = (first, second) if self.has_best_on_top else (second, first)
        is_larger, is_tie = (compare(code, each, better.key, worse.key) for each in ("sgt", "eq"))
        is_earlier = compare(code, "ult", better.position, worse.position)
        return code.emit(arith.OrIOp(is_larger, code.emit(arith.AndIOp(is_tie, is_earlier))))


def for_each_above(
    keys: Row, start: int, stop: int, bar: Callable[[], SSAValue], visit: Callable[[Entry], None]
) -> None:
    """Visit in order the keys above a bar that may rise. Few are, so whole runs are skipped."""
    code, runs = keys.code, (stop - start) // _KEYS_AT_ONCE
    with code.loop(0, runs + 1) as run:
        first = start + run * _KEYS_AT_ONCE
        last = Cell(code, stop)
        with code.when(compare(code, "ult", run, runs)):
            these, level = keys.after(first), bar()
            last.set(first)
            found = any_of(code, _KEYS_AT_ONCE, lambda at: compare(code, "sgt", these[at], level))
            with code.when(found):
                last.set(first + _KEYS_AT_ONCE)
        with code.loop(first, last.get()) as position:
            key = keys[position]
            with code.when(compare(code, "sgt", key, bar())):
                visit(Entry(key, position))
