"""The bodies of the routines `suppress` and `list_kept`."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f32, i32
from xdsl.ir import Block, SSAValue

from qnnc.dialects.tensors import BOOL, FLOAT32, shape_of
from qnnc.lowering.expressions import Expr, at_least, at_most, to_body
from qnnc.lowering.routines import BOX_LANES, NO_CANDIDATE, Routine
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.heap import Entry, Heap, for_each_above
from qnnc.lowering.to_loops.scalars import Cell, Row, any_lane, compare


def emit_suppress(code: Code, routine: Routine, buffers: Sequence[SSAValue], task: Index) -> int:
    """A task is one class of one image. A heap yields its candidates only as they are needed."""
    images, classes, size = shape_of(routine.inputs[0])
    capacity, column = shape_of(routine.results[0])[-1], shape_of(routine.results[-1])[-1]
    keys, boxes, limits, thresholds, all_kept, counts, heap_keys, heap_positions, corners = buffers
    start = task * size
    heap = Heap(code, Row(code, heap_keys, start), Row(code, heap_positions, start), True)
    waiting, count = Cell(code, 0), Cell(code, 0)

    def admit(entry: Entry) -> None:
        heap[waiting.get()] = entry
        waiting.set(waiting.get() + 1)

    lowest = code.constant(IntegerAttr(NO_CANDIDATE, i32))
    for_each_above(code, Row(code, keys, start), 0, size, lambda: lowest, admit)
    heap.arrange(waiting.get())

    limit, threshold = (
        Row(code, limits).load_index(0),
        vectors.load(code, thresholds, 0, 0, BOX_LANES),
    )
    kept, first_box = Row(code, all_kept, task * capacity), task // classes * size
    columns = [Row(code, corners, (task * 4 + each) * column) for each in range(4)]

    def goes_on() -> SSAValue:
        has_room = compare(code, "ult", count.get(), limit)
        return code.emit(arith.AndIOp(has_room, compare(code, "ne", waiting.get(), 0)))

    with code.repeat(goes_on):
        position = heap.pop(waiting.get()).position
        waiting.set(waiting.get() - 1)
        box = Row(code, boxes, (first_box + position) * 4)
        with code.when(_is_clear(code, box, columns, count.get(), threshold)):
            kept.store_index(count.get(), position)
            # The lanes past the last kept box hold empty boxes, which overlap nothing.
            zeros = code.splat(FloatAttr(0, f32), BOX_LANES)
            for index, each in enumerate(columns):
                padded = code.emit(vector.InsertOp(box[index], zeros, [0]))
                vectors.store(code, padded, corners, each.start + count.get(), 1)
            count.set(count.get() + 1)
    Row(code, counts).store_index(task, count.get())
    return images * classes


def _is_clear(
    code: Code, box: Row, columns: Sequence[Row], count: Index, threshold: SSAValue
) -> SSAValue:
    """Whether a box overlaps none of the first `count` in `columns` too much."""
    own = [vectors.load(code, box.buffer, box.start + each, 0, BOX_LANES) for each in range(4)]
    checked, end = Cell(code, 0), Cell(code, count)
    with code.repeat(lambda: compare(code, "ult", checked.get(), end.get())):
        first = checked.get()
        others = [
            vectors.load(code, each.buffer, each.start + first, 1, BOX_LANES) for each in columns
        ]
        overlaps = vectors.apply(code, _overlap_test(), [*own, *others, threshold], BOX_LANES)
        checked.set(first + BOX_LANES)
        with code.when(any_lane(code, overlaps)):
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


def emit_list_kept(code: Code, routine: Routine, buffers: Sequence[SSAValue], task: Index) -> int:
    """Where a class's rows go depends on all those before it, so there is one task."""
    images, classes, capacity = shape_of(routine.inputs[0])
    kept, counts, selected, total = (Row(code, buffer) for buffer in buffers)
    listed = Cell(code, 0)
    with code.loop(0, images) as image, code.loop(0, classes) as category:
        group = image * classes + category
        with code.loop(0, counts.load_index(group)) as rank:
            row = image, category, kept.load_index(group * capacity + rank)
            for index, value in enumerate(row):
                selected.store_index(listed.get() * 3 + index, value)
            listed.set(listed.get() + 1)
    total.store_index(0, listed.get())
    with code.loop(listed.get() * 3, images * classes * capacity * 3) as position:
        selected.store_index(position, 0)
    return 1
