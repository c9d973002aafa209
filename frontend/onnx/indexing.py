"""Ops that pick elements, or join or pad tensors."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_axes, check_axis, check_tensor_type, with_extent
from qnnc.dialects.tensors import FLOAT32, shape_of, tensor_type
from qnnc.errors import ModelError
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.values import Value, empty, is_empty, shape_of_value


def take_range(node: Node, input: SSAValue, axis: int, taken: range) -> SSAValue:
    ranges = [range(size) for size in shape_of(input)]
    ranges[axis] = taken
    return node.emit(nn.SliceOp(input, ranges))


def _take(node: Node, ranges: list[range]) -> Value:
    if not all(ranges):
        return empty(list(map(len, ranges)), node.dtype(0))
    return node.emit(nn.SliceOp(node.input(0), ranges))


def _clamped_range(start: int, end: int, step: int, size: int) -> range:
    """Unlike Python, ONNX moves a start before the first element onto it when stepping back."""
    start, end = (index + size if index < 0 else index for index in (start, end))
    if step > 0:
        return range(max(start, 0), min(end, size), step)
    return range(min(max(start, 0), size - 1), max(end, -1), step)


@converts("Slice", constants=[1, 2, 3, 4])
def slice_(node: Node) -> Value:
    shape, starts, ends = node.shape(0), node.listed(1, "starts"), node.listed(2, "ends")
    axes, steps = node.listed(3, "axes", range(len(starts))), node.listed(4, "steps", ())
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ModelError(
            f"starts {starts}, ends {ends}, axes {axes} and steps {steps} "
            "must be equally long, and no step may be 0"
        )
    check_axes(axes, shape)
    ranges = [range(size) for size in shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = _clamped_range(start, end, step, shape[axis])
    return _take(node, ranges)


@converts("Split", constants=[1])
def split(node: Node) -> list[Result]:
    shape, count = node.shape(0), len(node.proto.output)
    axis = check_axis(node.integer("axis", 0), shape)
    size = shape[axis]
    share = -(-size // count)
    sizes = node.listed(1, "split", ()) or [*[share] * (count - 1), size - share * (count - 1)]
    if len(sizes) != count or min(sizes) < 0 or sum(sizes) != size:
        raise ModelError(f"sizes {sizes} do not split axis {axis} of {shape} into {count} outputs")
    whole = [range(size) for size in shape]
    return [
        _take(node, [*whole[:axis], range(*bounds), *whole[axis + 1 :]])
        for bounds in pairwise(accumulate(sizes, initial=0))
    ]


@converts("Concat")
def concat(node: Node) -> Value:
    values, axis = node.values(), node.integer("axis")
    if filled := [node.materialize(each) for each in values if not is_empty(each)]:
        return node.emit(nn.ConcatenateOp(filled, axis))
    size = sum(shape[check_axis(axis, shape)] for shape in map(shape_of_value, values))
    return empty(with_extent(node.shape(0), check_axis(axis, node.shape(0)), size), node.dtype(0))


@converts("Gather")
def gather(node: Node) -> Value:
    shape = node.shape(0)
    axis = check_axis(node.integer("axis", 0), shape)
    if 0 in (gathered := (*shape[:axis], *node.shape(1), *shape[axis + 1 :])):
        return empty(gathered, node.dtype(0))
    return node.gather(node.input(0), node.input(1), axis)


@converts("Trilu")
def trilu(node: Node) -> Value:
    if len(shape := node.shape(0)) < 2:
        raise ModelError(f"its input must have rank 2 or more, not shape {shape}")
    if is_empty(node.value(0)):
        return node.value(0)
    diagonals = np.arange(shape[-1], dtype=np.int64) - np.arange(shape[-2])[:, None]
    limit = node.input(1) if node.has_input(1) else 0
    is_upper = node.integer("upper", 1)
    dropped = node.less(diagonals, limit) if is_upper else node.less(limit, diagonals)
    return node.select(dropped, 0, node.input(0))


@converts("Pad", constants=[1, 3])
def pad(node: Node) -> Value:
    shape, pads = node.shape(0), node.listed(1, "pads")
    axes = node.listed(3, "axes", range(len(shape)))
    if len(pads) != 2 * len(check_axes(axes, shape)):
        raise ModelError(f"pads {pads} must have two entries for each of the axes {axes}")
    low, high = [0] * len(shape), [0] * len(shape)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        low[axis], high[axis] = before, after
    padded = list(map(sum, zip(low, shape, high, strict=True)))
    if min(padded, default=1) <= 0:
        return empty(padded, node.dtype(0))
    check_tensor_type(tensor_type(padded, FLOAT32))

    # A negative pad cuts cells off.
    ends = zip(low, shape, high, strict=True)
    kept = _take(node, [range(max(-lo, 0), size + min(hi, 0)) for lo, size, hi in ends])
    low, high = [max(each, 0) for each in low], [max(each, 0) for each in high]
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode != "constant":
        return _pad_with_own_cells(node, node.materialize(kept), low, high, mode)
    if node.has_input(2) and not is_empty(node.value(2)):
        filler = node.reshape(node.input(2), ())
    else:
        filler = node.scalar(node.real("value", 0), node.dtype(0))
    if is_empty(kept):
        return node.emit(nn.BroadcastOp(filler, padded))
    return node.emit(nn.PadOp(node.materialize(kept), filler, low, high))


def _pad_with_own_cells(
    node: Node, input: SSAValue, low: list[int], high: list[int], mode: Any
) -> SSAValue:
    for axis, widths in enumerate(zip(low, high, strict=True)):
        if any(widths):
            cells = np.arange(shape_of(input)[axis], dtype=np.int32)
            input = node.gather(input, np.pad(cells, widths, mode), axis)
    return input
