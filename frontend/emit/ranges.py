"""Slices, whose ends may be numbers, symbolic sizes or data."""

from typing import Any

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import (
    MAX_SIZE,
    Size,
    always_holds,
    count_of,
    is_fixed,
    may_be_0,
    may_hold,
    sized_range,
    whole_range,
)
from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.frontend.emit.lazy_constants import Value
from qnnc.frontend.emit.node import BaseNode
from qnnc.frontend.emit.traced_integers import Element

_LENGTH_LIMIT = 256
"""A slice of a symbolic axis that ends here or later is taken to be a cap on the length."""


def take_range(node: BaseNode, input: SSAValue, axis: int, taken: range) -> SSAValue:
    ranges = list(map(whole_range, shape_of(input)))
    ranges[axis] = taken
    return node.emit(nn.SliceOp(input, ranges))


def row_at(node: BaseNode, input: SSAValue, position: int) -> SSAValue:
    """`input[position]`."""
    return node.reshape(take_range(node, input, 0, sized_range(position, 1)), shape_of(input)[1:])


def reverse(node: BaseNode, input: SSAValue) -> SSAValue:
    """`input[::-1]`."""
    size = shape_of(input)[0]
    return take_range(node, input, 0, sized_range(size - 1, size, -1))


def take_ranges(node: BaseNode, ranges: list[range]) -> Value:
    if not all(ranges):
        return node.empty(list(map(count_of, ranges)), node.dtype(0))
    return node.emit(nn.SliceOp(node.input(0), ranges))


def slice_range(
    node: BaseNode, start: int | Element, end: int | Element, step: int, size: int
) -> range:
    """What `[start:end:step]` takes of an axis of that size."""
    limits: Any = start, end, step, size
    if Element in map(type, limits) or node.scope.decides(*limits):
        return _decided_range(node, *limits)
    return _clamped_range(*limits) if is_fixed(*limits) else _symbolic_range(node, *limits)


def _symbolic_range(node: BaseNode, start: int, end: int, step: int, size: int) -> range:
    """Whether an index is clamped depends on the run, so each is assumed to be or not to be."""
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def place(index: int, lowest: int) -> int:
        if is_fixed(index) and abs(index) >= MAX_SIZE:
            return last if index > 0 else lowest
        if is_fixed(index) and not is_fixed(size) and index >= _LENGTH_LIMIT:
            node.assume(index - last)
            return last
        node.assume(index if may_hold(index) else 0)
        index += 0 if may_hold(index) else size
        if not may_hold(last - index):
            return last
        node.assume(index - lowest)
        node.assume(last - index)
        return index

    start, end = place(start, 0), place(end, first)
    count = -((start - end) // step)
    node.assume(count - (not may_be_0(count)) if may_hold(count - 1) else 0)
    return sized_range(start, count if may_hold(count - 1) else 0, step)


def _decided_range(
    node: BaseNode, start: int | Element, end: int | Element, step: int, size: int
) -> range:
    """The run clamps the indices, wherever their formulas leave it open whether that is needed."""
    if isinstance(start, Size) and start + 1 == end and step == 1 and always_holds(start):
        return sized_range(start, 1)  # a loop takes its steps so
    if step == 1 and start == 0 and isinstance(end, int) and always_holds(end - size):
        return whole_range(size)

    def place(index: int | Element, lowest: int) -> SSAValue:
        given = node.clamp(node.number(index), -MAX_SIZE - 1, MAX_SIZE)
        from_front = node.select(node.less(given, 0), node.add(given, size), given)
        return node.clamp(from_front, lowest, size if step > 0 else size - 1)

    first, last = place(start, 0), place(end, 0 if step > 0 else -1)
    span = node.subtract(last, first) if step > 0 else node.subtract(first, last)
    stride = min(abs(step), MAX_SIZE)
    count = node.divide(node.add(node.binary(nn.MaximumOp, span, 0), stride - 1), stride)
    key = *(each.key if isinstance(each, Element) else each for each in (start, end)), step, size
    if step < 0:  # on an empty axis it is -1, which is no size
        first = node.decide(node.add(first, 1), size, ("start", key)) - 1
    else:
        first = node.decide(first, size, ("start", key))
    count = node.decide(count, size, key)
    if _takes_one(start, end, step):
        node.scope.often_1.add(count)
    return sized_range(first, count, max(min(step, stride), -stride))


def _takes_one(start: int | Element, end: int | Element, step: int) -> bool:
    """If the axis is long enough, as `x[:1]` and `x[-1:]` do."""
    if type(start) is not int or type(end) is not int:
        return False
    return len(_clamped_range(start, min(end, MAX_SIZE), step, MAX_SIZE)) == 1


def _clamped_range(start: int, end: int, step: int, size: int) -> range:
    """Unlike Python, ONNX moves a start before the first element onto it when stepping back."""
    start, end = (index + size if index < 0 else index for index in (start, end))
    if step > 0:
        return range(max(start, 0), min(end, size), step)
    return range(min(max(start, 0), size - 1), max(end, -1), step)
