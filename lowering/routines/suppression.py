"""Non-maximum suppression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f32, i32
from xdsl.ir import Block, SSAValue

from qnnc.dialects.tensors import BOOL, FLOAT32
from qnnc.lowering.ir.expressions import Expr, at_least, at_most, to_body
from qnnc.lowering.ir.scalars import Cell, Row, any_of, compare
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors
from qnnc.lowering.routines.heap import Entry, Heap, for_each_above

NO_CANDIDATE = np.iinfo(np.int32).min
"""The key of a box that its score rules out."""
_BOXES_AT_ONCE = 8
"""How many kept boxes a candidate is compared with at once."""


@dataclass(frozen=True)
class Suppress(Routine):
    """From keys, boxes, a limit and a threshold to the boxes that each class keeps, and how many
    they are. The rest is scratch: a heap's keys and indices, and the kept corners.
    """

    NAME = "suppress"

    images: int
    classes: int
    size: int
    capacity: int

    @property
    def inputs(self) -> Tensors:
        keys, boxes = (self.tasks, self.size), (self.images, self.size, 4)
        return [(keys, np.int32), (boxes, np.float32), ((), np.int64), ((), np.float32)]

    @property
    def results(self) -> Tensors:
        groups, heap = (self.images, self.classes), (self.tasks, self.size)
        kept = ((*groups, self.capacity), np.int64), (groups, np.int64)
        corners = (self.tasks, 4, self.capacity + _BOXES_AT_ONCE)
        return [*kept, (heap, np.int32), (heap, np.int64), (corners, np.float32)]

    @property
    def tasks(self) -> int:
        return self.images * self.classes

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        """A task is one class of one image. A heap yields its candidates as they are needed."""
        keys, boxes, limits, thresholds, kept, counts, heap_keys, positions, corners = buffers
        start, length = task * self.size, self.capacity + _BOXES_AT_ONCE
        heap = Heap(code, heap_keys.after(start), positions.after(start), True)
        waiting, count = Cell(code, 0), Cell(code, 0)

        def admit(entry: Entry) -> None:
            heap[waiting.get()] = entry
            waiting.set(waiting.get() + 1)

        lowest = code.constant(IntegerAttr(NO_CANDIDATE, i32))
        for_each_above(keys.after(start), 0, self.size, lambda: lowest, admit)
        heap.arrange(waiting.get())

        # The places past the last kept box hold empty boxes, which overlap nothing.
        columns = [corners.after((task * 4 + each) * length) for each in range(4)]
        zero, limit, threshold = (
            code.constant(FloatAttr(0, f32)),
            limits.load_index(0),
            thresholds[0],
        )
        with code.loop(0, _BOXES_AT_ONCE) as place:
            for column in columns:
                column[place] = zero

        def goes_on() -> SSAValue:
            has_room = compare(code, "ult", count.get(), limit)
            return code.make(arith.AndIOp, has_room, compare(code, "ne", waiting.get(), 0))

        with code.repeat(goes_on):
            position = heap.pop(waiting.get()).position
            waiting.set(waiting.get() - 1)
            first, slot = (task // self.classes * self.size + position) * 4, count.get()
            box = [boxes[first + each] for each in range(4)]
            with code.when(_is_clear(code, box, columns, slot, threshold)):
                kept.store_index(task * self.capacity + slot, position)
                for column, coordinate in zip(columns, box, strict=True):
                    column[slot], column[slot + _BOXES_AT_ONCE] = coordinate, zero
                count.set(slot + 1)
        counts.store_index(task, count.get())


def _is_clear(
    code: ScalarCode, box: Sequence[SSAValue], columns: Sequence[Row], count: Index, most: SSAValue
) -> SSAValue:
    """Whether a box overlaps none of the first `count` in `columns` by more than `most`."""
    checked, end = Cell(code, 0), Cell(code, count)
    with code.repeat(lambda: compare(code, "ult", checked.get(), end.get())):
        first = checked.get()
        others = [column.after(first) for column in columns]

        def overlaps(lane: Index) -> SSAValue:
            return code.inline(_overlap_test(), [*box, *(each[lane] for each in others), most])

        checked.set(first + _BOXES_AT_ONCE)
        with code.when(any_of(code, _BOXES_AT_ONCE, overlaps)):
            end.set(0)
    return compare(code, "eq", end.get(), count)


@cache
def _overlap_test() -> Block:
    """Takes two boxes, and a threshold that is not negative."""
    *corners, threshold = parameters = [Expr((), FLOAT32) for _ in range(9)]
    ours, theirs = corners[:4], corners[4:]

    def shared_side(axis: int) -> Expr:
        low, high = at_least(ours[axis], theirs[axis]), at_most(ours[axis + 2], theirs[axis + 2])
        return at_least(high - low, 0)

    def area(box: Sequence[Expr]) -> Expr:
        return (box[2] - box[0]) * (box[3] - box[1])

    shared = shared_side(0) * shared_side(1)
    overlaps = shared / (area(ours) + area(theirs) - shared) > threshold
    return to_body([*parameters, Expr((), BOOL)], overlaps)


@dataclass(frozen=True)
class ListKept(Routine):
    """From the first two results of `Suppress` to those of `nn.non_max_suppression`."""

    NAME = "list_kept"

    images: int
    classes: int
    capacity: int

    @property
    def inputs(self) -> Tensors:
        groups = self.images, self.classes
        return [((*groups, self.capacity), np.int64), (groups, np.int64)]

    @property
    def results(self) -> Tensors:
        return [((self.images * self.classes * self.capacity, 3), np.int64), ((), np.int64)]

    @property
    def tasks(self) -> int:
        """Where a class's rows go depends on all those before it."""
        return 1

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        (kept, counts, selected, total), listed = buffers, Cell(code, 0)
        with code.loop(0, self.images) as image, code.loop(0, self.classes) as category:
            group = image * self.classes + category
            with code.loop(0, counts.load_index(group)) as rank:
                row = image, category, kept.load_index(group * self.capacity + rank)
                for index, value in enumerate(row):
                    selected.store_index(listed.get() * 3 + index, value)
                listed.set(listed.get() + 1)
        total.store_index(0, listed.get())
        with code.loop(listed.get() * 3, self.images * self.classes * self.capacity * 3) as place:
            selected.store_index(place, 0)
