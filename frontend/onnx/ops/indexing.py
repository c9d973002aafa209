"""Ops that pick elements, or join or pad tensors."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from qnnc.artifact.sizes import (
    MAX_SIZE,
    OR_0,
    Size,
    always_holds,
    bounds,
    count_of,
    is_fixed,
    may_be_0,
    may_hold,
    sized_range,
    whole_range,
)
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axes, check_axis, check_tensor_type, with_extent
from qnnc.dialects.tensors import FLOAT32, constant_value, shape_of, tensor_type
from qnnc.errors import ModelError
from qnnc.frontend.emit.formulas import number, positions, value_of
from qnnc.frontend.emit.lazy_constants import Value, is_empty, shape_of_value
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.scope import StartsEmpty

_LENGTH_LIMIT = 256
"""A slice of a symbolic axis that ends here or later is taken to be a cap on the length."""
_Unchanged = nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.GatherOp | nn.CastOp | qnn.ScaledOp
_MOST_SLACK = 256
"""A symbolic pad that could cut off more cells than this is taken to cut off none."""


def take_range(node: Node, input: SSAValue, axis: int, taken: range) -> SSAValue:
    ranges = list(map(whole_range, shape_of(input)))
    ranges[axis] = taken
    return node.emit(nn.SliceOp(input, ranges))


def row_at(node: Node, input: SSAValue, position: int) -> SSAValue:
    """`input[position]`."""
    return node.reshape(take_range(node, input, 0, sized_range(position, 1)), shape_of(input)[1:])


def reverse(node: Node, input: SSAValue) -> SSAValue:
    """`input[::-1]`."""
    size = shape_of(input)[0]
    return take_range(node, input, 0, sized_range(size - 1, size, -1))


def _take(node: Node, ranges: list[range]) -> Value:
    if not all(ranges):
        return node.empty(list(map(count_of, ranges)), node.dtype(0))
    return node.emit(nn.SliceOp(node.input(0), ranges))


def _symbolic_range(node: Node, start: int, end: int, step: int, size: int) -> range:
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
    node: Node, start: int | Element, end: int | Element, step: int, size: int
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


@converts("Slice", constants=[1, 2, 3, 4])
def slice_(node: Node) -> Value:
    shape = node.shape(0)
    starts, ends = (
        node.traced(index, name) if node.has_input(index) else node.listed(index, name)
        for index, name in ((1, "starts"), (2, "ends"))
    )
    axes, steps = node.listed(3, "axes", range(len(starts))), node.listed(4, "steps", ())
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ModelError(
            f"starts {starts}, ends {ends}, axes {axes} and steps {steps} "
            "must be equally long, and no step may be 0"
        )
    check_axes(axes, shape)
    ranges = list(map(whole_range, shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        limits: Any = start, end, step, shape[axis]
        if Element in map(type, limits) or node.scope.decides(*limits):
            ranges[axis] = _decided_range(node, *limits)
        elif is_fixed(*limits):
            ranges[axis] = _clamped_range(*limits)
        else:
            ranges[axis] = _symbolic_range(node, *limits)
    return _take(node, ranges)


@converts("Split", constants=[1])
def split(node: Node) -> list[Result]:
    shape, count = node.shape(0), len(node.proto.output)
    axis = check_axis(node.integer("axis", 0), shape)
    size = shape[axis]
    if (stated := node.integer("num_outputs", count)) != count:
        raise ModelError(f"num_outputs is {stated}, but it has {count} outputs")
    share = -(-size // count)
    sizes = node.sizes(1, "split") if node.has_input(1) else node.listed(1, "split", ())
    sizes = sizes or [*[share] * (count - 1), size - share * (count - 1)]
    if len(sizes) != count or not all(map(may_hold, sizes)) or sum(sizes) != size:
        raise ModelError(f"sizes {sizes} do not split axis {axis} of {shape} into {count} outputs")
    whole = list(map(whole_range, shape))
    return [
        _take(node, [*whole[:axis], sized_range(start, stop - start), *whole[axis + 1 :]])
        for start, stop in pairwise(accumulate(sizes, initial=0))
    ]


@converts("Concat")
def concat(node: Node) -> Value:
    values, axis = node.values(), node.integer("axis")
    if values[1:]:
        let_start_empty(node, values[0], axis)
    if filled := [node.materialize(each) for each in values if not is_empty(each)]:
        return node.emit(nn.ConcatenateOp(filled, axis))
    size = sum(shape[check_axis(axis, shape)] for shape in map(shape_of_value, values))
    return node.empty(
        with_extent(node.shape(0), check_axis(axis, node.shape(0)), size), node.dtype(0)
    )


def let_start_empty(node: Node, value: Value, axis: int) -> None:
    """An input that the node appends to along that axis may have a length of 0."""
    if isinstance(value, SSAValue) and _is_from_input(value):
        name = getattr(shape_of(value)[check_axis(axis, shape_of(value))], "name", None)
        if name in node.scope.given and not name.endswith(OR_0):
            raise StartsEmpty(name)


def _is_from_input(value: SSAValue) -> bool:
    while isinstance(value.owner, _Unchanged):
        value = value.owner.operands[0]
    return isinstance(value.owner, Block)


@converts("Gather")
def gather(node: Node) -> Value:
    shape = node.shape(0)
    axis = check_axis(node.integer("axis", 0), shape)
    if 0 in (gathered := (*shape[:axis], *node.shape(1), *shape[axis + 1 :])):
        return node.empty(gathered, node.dtype(0))
    data, indices, size = node.input(0), node.input(1), shape[axis]
    if (place := _place_of_step(node, indices)) is not None:
        return node.reshape(take_range(node, data, axis, sized_range(place, 1)), gathered)
    if (span := _span_of_range(indices)) is not None:
        node.assume(size - 1 - span[1])  # a table of positions limits the length
    if span is None or span[0] < 0:
        indices = checked_indices(node, indices, -size, size - 1)
    return node.gather(data, indices, axis)


def _place_of_step(node: Node, indices: SSAValue) -> int | None:
    """An index such as a loop's own, by which a slice takes whole runs at once."""
    if not isinstance(op := indices.owner, nn.SizesOp) or op.values.size != 1:
        return None
    place = op.values.item()
    return place if node.scope.decides(place) and always_holds(place) else None


def checked_indices(node: Node, indices: SSAValue, first: int, last: int) -> SSAValue:
    """The same indices, but a run fails unless they are in that range. Constants are left alone."""
    if constant_value(indices) is not None:
        return indices
    ends = (node.scalar(end, np.dtype(np.int64)) for end in (first, last))
    return node.emit(nn.CheckIndicesOp(indices, *ends))


def _span_of_range(indices: SSAValue) -> tuple[int, int] | None:
    """The first and the last of indices that count up."""
    shift = 0
    while not isinstance(op := indices.owner, nn.RangeOp):
        if isinstance(op, nn.ReshapeOp | nn.BroadcastOp | nn.CastOp):
            indices = op.input
            continue
        if not isinstance(op, nn.AddOp):
            return None
        indices, constant = op.operands if constant_value(op.lhs) is None else op.operands[::-1]
        if (offset := constant_value(constant)) is None or offset.size != 1:
            return None
        shift += int(offset.item())
    return shift, shift + shape_of(indices)[0] - 1


@converts("Trilu")
def trilu(node: Node) -> Value:
    if len(shape := node.shape(0)) < 2:
        raise ModelError(f"its input must have rank 2 or more, not shape {shape}")
    if is_empty(node.value(0)):
        return node.value(0)
    diagonals = node.subtract(
        node.count(0, shape[-1]), node.reshape(node.count(0, shape[-2]), (-1, 1))
    )
    limit = node.input(1) if node.has_input(1) else 0
    is_upper = node.integer("upper", 1)
    dropped = node.less(diagonals, limit) if is_upper else node.less(limit, diagonals)
    return node.select(dropped, 0, node.input(0))


@converts("Pad", constants=[1, 3])
def pad(node: Node) -> Value:
    shape = node.shape(0)
    pads = node.traced(1, "pads") if node.has_input(1) else node.listed(1, "pads")
    axes = node.listed(3, "axes", range(len(shape)))
    if len(pads) != 2 * len(check_axes(axes, shape)):
        raise ModelError(f"pads {pads} must have two entries for each of the axes {axes}")
    widths = [*zip(axes, pads, pads[len(axes) :], strict=False)]
    padded = _padded(node, widths)
    # Otherwise each such pad would lengthen the formulas of all the layers after it.
    for axis, before, after in widths:
        if isinstance(padded, SSAValue) and Element in (type(before), type(after)):
            size = node.add(node.add(node.number(before), node.number(after)), shape[axis])
            padded = take_range(node, padded, axis, whole_range(node.decide(size)))
    return padded


def _padded(node: Node, widths: Sequence[tuple[int, int | Element, int | Element]]) -> Value:
    """`widths` has an axis, and what comes before and after it."""
    shape = node.shape(0)
    low, high, first_cut, last_cut = ([0] * len(shape) for _ in range(4))
    for axis, before, after in widths:
        low[axis], first_cut[axis] = _added_and_cut(node, before)
        high[axis], last_cut[axis] = _added_and_cut(node, after)
    left = [size - a - b for size, a, b in zip(shape, first_cut, last_cut, strict=True)]
    padded = list(map(sum, zip(low, left, high, strict=True)))
    if not all(may_hold(size - 1) for size in padded):
        return node.empty(padded, node.dtype(0))
    check_tensor_type(tensor_type(padded, FLOAT32))

    kept = _take(node, [*map(sized_range, first_cut, left)])
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode != "constant":
        return _pad_with_own_cells(node, node.materialize(kept), low, high, mode)
    if node.has_input(2) and not is_empty(node.value(2)):
        filler = node.reshape(node.input(2), ())
    else:
        filler = node.scalar(node.real("value", 0), node.dtype(0))
    if is_empty(kept):
        return node.emit(nn.BroadcastOp(filler, padded))
    return _pad_or_cut(node, node.materialize(kept), filler, low, high)


def _added_and_cut(node: Node, width: int | Element) -> tuple[int, int]:
    """A negative pad cuts cells off. One that the inputs' sizes may make so is left for later."""
    if not isinstance(width, Element):
        if not may_hold(width):
            return 0, -width
        if always_holds(width) or not node.scope.decides(width):
            return width, 0
    number, key = node.number(width), width.key if isinstance(width, Element) else width
    added, cut = (
        node.decide(node.binary(nn.MaximumOp, node.mul(number, sign), 0), key=("pad", sign, key))
        for sign in (1, -1)
    )
    return added, cut


def _pad_or_cut(
    node: Node, input: SSAValue, filler: SSAValue, low: list[int], high: list[int]
) -> SSAValue:
    """A width that may be slightly negative is widened until it cannot be, and then cut back."""

    def slack(width: int) -> int:
        least = bounds(width)[0]
        return -least if -_MOST_SLACK <= least < 0 else 0

    wider = ([width + slack(width) for width in side] for side in (low, high))
    sizes = map(sum, zip(low, shape_of(input), high, strict=True))
    padded = node.emit(nn.PadOp(input, filler, *wider))
    return node.emit(nn.SliceOp(padded, [*map(sized_range, map(slack, low), sizes)]))


def _pad_with_own_cells(
    node: Node, input: SSAValue, low: list[int], high: list[int], mode: Any
) -> SSAValue:
    for axis, (before, after) in enumerate(zip(low, high, strict=True)):
        if not before and not after:
            continue
        if is_fixed(size := shape_of(input)[axis], before, after):
            node.allowance.check([before + size + after], 4)
            cells = np.pad(np.arange(size, dtype=np.int32), (before, after), mode)
        else:
            cells = value_of(_own_cells(node, size, before, after, mode))
        input = node.gather(input, cells, axis)
    return input


def _own_cells(node: Node, size: int, before: int, after: int, mode: str) -> Any:
    """The padding must not be wider than what it repeats."""
    for width in (before, after):
        node.assume(width)
        node.assume(0 if mode == "edge" else size - (mode == "reflect") - width)
    cells = positions(node, before + size + after, np.int32, size, before)
    cells, last = cells - number(cells, before), number(cells, size - 1)
    if mode == "edge":
        return cells.clip(0, last)
    if mode == "reflect":
        return last - abs(last - abs(cells))
    return np.where(cells > last, cells - last - 1, cells)  # a negative one counts from the end
