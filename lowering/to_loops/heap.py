"""Code that finds the best elements of a row of integer keys."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.scalars import Cell, Row, any_lane, compare


class Entry(NamedTuple):
    key: SSAValue
    position: Index


@dataclass(frozen=True)
class Heap:
    """A binary heap. A larger key is better, and among equal keys a lower position."""

    code: Code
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
    code: Code,
    keys: Row,
    start: Index,
    stop: Index,
    bar: Callable[[], SSAValue],
    visit: Callable[[Entry], None],
) -> None:
    """Visit in order the keys above a bar that may rise. Few are, so vectors skip the rest."""
    lanes = 2 * code.target.vector_bytes // dtype_of(keys.buffer).itemsize
    blocks = (stop - start) // lanes
    with code.loop(0, blocks + 1) as block:
        first = start + block * lanes
        last = Cell(code, stop)
        with code.when(compare(code, "ult", block, blocks)):
            loaded = vectors.load(code, keys.buffer, keys.start + first, 1, lanes)
            level = bar()
            bars = code.emit(vector.BroadcastOp(level, VectorType(level.type, [lanes])))
            last.set(first)
            with code.when(any_lane(code, code.emit(kernel.CompareOp("sgt", loaded, bars)))):
                last.set(first + lanes)
        with code.loop(first, last.get()) as position:
            key = keys[position]
            with code.when(compare(code, "sgt", key, bar())):
                visit(Entry(key, position))
