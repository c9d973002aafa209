"""Ops that pick elements, or put them in place."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import MAX_SIZE, count_of, may_hold, sized_range, whole_range
from qnnc.dialects import nn
from qnnc.dialects.base import check_axes, check_axis, check_dtype, with_extent
from qnnc.dialects.tensors import ACCUMULATORS, FLOAT32, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.indices import (
    checked_indices,
    coordinates_in_tuples,
    flat_position,
    from_front,
    own_index,
    take_at,
)
from qnnc.frontend.emit.lazy_constants import Value
from qnnc.frontend.emit.masks import true_coordinates
from qnnc.frontend.emit.ranges import slice_range, take_range, take_ranges
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.tflite.node import Node, converts

_INT32 = np.dtype(np.int32)


@converts("SLICE", moves_elements=True)
def slice_(node: Node) -> Value:
    shape, starts, counts = node.shape(0), node.sizes(1, "starts"), node.sizes(2, "sizes")
    if not len(starts) == len(counts) == len(shape):
        raise ModelError(f"starts {starts} and sizes {counts} must suit shape {shape}")
    ranges = zip(starts, counts, shape, strict=True)
    return take_ranges(node, [sized_range(a, size - a if n == -1 else n) for a, n, size in ranges])


def _single(node: Node, index: int | Element, size: int) -> range:
    if isinstance(index, Element):
        number = node.wrap(node.number(index))
        return sized_range(node.decide(np.where(number < 0, number + size, number).value), 1)
    return sized_range(index if may_hold(index) else index + size, 1)


@converts("STRIDED_SLICE", moves_elements=True)
def strided_slice(node: Node) -> Value:
    """As Python's `x[...]`. Bit `n` of each mask is about entry `n` of the indices."""
    shape, steps = node.shape(0), node.constant_ints(3, "strides")
    starts, ends = node.traced(1, "starts"), node.traced(2, "ends")
    if not len(starts) == len(ends) == len(steps) or 0 in steps:
        raise ModelError(f"it needs a start and an end for each of {steps}, and no stride of 0")

    def has(mask: str, entry: int) -> bool:
        return bool(node.option(f"{mask}_mask", 0) >> entry & 1)

    indexed = sum(not (has("ellipsis", n) or has("new_axis", n)) for n in range(len(steps)))
    ranges, result = list[range](), list[int]()
    for entry, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        if has("ellipsis", entry):
            skipped = shape[len(ranges) :][: max(len(shape) - indexed, 0)]
            ranges, result = [*ranges, *map(whole_range, skipped)], [*result, *skipped]
        elif has("new_axis", entry):
            result.append(1)
        elif len(ranges) == len(shape):
            raise ModelError(f"it has more indices than shape {shape} has axes")
        elif has("shrink_axis", entry):
            ranges.append(_single(node, 0 if has("begin", entry) else start, shape[len(ranges)]))
        else:
            if node.option("offset", False):
                end = node.sizes(1, "starts")[entry] + node.sizes(2, "ends")[entry]
            first, last = (0, MAX_SIZE) if step > 0 else (-1, -MAX_SIZE - 1)
            limits = first if has("begin", entry) else start, last if has("end", entry) else end
            ranges.append(slice_range(node, *limits, step, shape[len(ranges)]))
            result.append(count_of(ranges[-1]))
    rest = shape[len(ranges) :]
    if 0 in result:
        return node.empty([*result, *rest], node.dtype(0))
    taken = node.emit(nn.SliceOp(node.input(0), [*ranges, *map(whole_range, rest)]))
    return node.reshape(taken, [*result, *rest])


def _parts(node: Node, index: int, axis: int, sizes: list[int]) -> list[Any]:
    shape = node.shape(index)
    if sum(sizes) != shape[axis] or not all(map(may_hold, sizes)):
        raise ModelError(f"sizes {sizes} do not split axis {axis} of {shape}")
    return [
        take_range(node, node.input(index), axis, sized_range(start, stop - start))
        if start != stop
        else node.empty(with_extent(shape, axis, 0), node.dtype(index))
        for start, stop in pairwise(accumulate(sizes, initial=0))
    ]


@converts("SPLIT")
def split(node: Node) -> list[Any]:
    axis = check_axis(node.constant_int(0, "axis"), node.shape(1))
    count = max(len(node.operator.outputs), 1)
    return _parts(node, 1, axis, [node.shape(1)[axis] // count] * count)


@converts("SPLIT_V")
def split_by_sizes(node: Node) -> list[Any]:
    axis, sizes = check_axis(node.constant_int(2, "axis"), node.shape(0)), node.sizes(1, "sizes")
    left = node.shape(0)[axis] - sum(sizes) - 1
    return _parts(node, 0, axis, [left if size == -1 else size for size in sizes])


@converts("UNPACK", moves_elements=True)
def unpack(node: Node) -> list[Any]:
    shape = node.shape(0)
    axis = check_axis(node.option("axis", 0), shape)
    parts = _parts(node, 0, axis, [1] * len(node.operator.outputs))
    return [node.reshape(part, (*shape[:axis], *shape[axis + 1 :])) for part in parts]


@converts("REVERSE_V2", moves_elements=True)
def reverse(node: Node) -> Value:
    ranges = list(map(whole_range, shape := node.shape(0)))
    for axis in check_axes(node.constant_ints(1, "axes"), shape):
        ranges[axis] = sized_range(shape[axis] - 1, shape[axis], -1)
    return take_ranges(node, ranges)


@converts("GATHER", moves_elements=True)
def gather(node: Node) -> SSAValue:
    shape, places, indices = node.shape(0), node.shape(1), node.input(1)
    axis, batch = check_axis(node.option("axis", 0), shape), node.option("batch_dims", 0)
    batch += len(places) if batch < 0 else 0
    if not batch:
        return node.gather(node.input(0), checked_indices(node, indices, 0, shape[axis] - 1), axis)
    if not 0 < batch <= axis or shape[:batch] != places[:batch]:
        raise ModelError(f"shapes {shape} and {places} must share {batch} sizes before the axis")
    spread = (*places[:batch], *[1] * (axis - batch), *places[batch:])
    frame = (*shape[:axis], *places[batch:])
    coordinates = [own_index(node, frame, each) for each in range(axis)]
    inside = from_front(node, node.reshape(indices, spread), shape[axis])
    return take_at(node, node.input(0), [*coordinates, inside])


def _depth(node: Node, index: int, shape: tuple[int, ...]) -> int:
    if not node.shape(index) or not 1 <= (depth := int(node.shape(index)[-1])) <= len(shape):
        raise ModelError(f"indices of shape {node.shape(index)} do not fit data of shape {shape}")
    return depth


@converts("GATHER_ND", moves_elements=True)
def gather_nd(node: Node) -> SSAValue:
    sizes = node.shape(0)[: _depth(node, 1, node.shape(0))]
    return take_at(node, node.input(0), coordinates_in_tuples(node, node.input(1), sizes))


@converts("WHERE")
def where(node: Node) -> SSAValue:
    return node.transpose(node.maybe_empty(true_coordinates(node, node.value(0))), (1, 0))


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node) -> Any:
    """Rows of integers are dequantized after they are picked."""
    shape = node.shape(1)
    indices = checked_indices(node, node.input(0), 0, shape[check_axis(0, shape)] - 1)
    rows = node.wrap(node.gather(node.input(1), indices, 0))
    if rows.dtype == node.output.dtype:
        return rows
    scales = node.materialize(node.tensor(1).channel_scales(shape[0]))
    if shape_of(scales) != (1,):
        scales = node.gather(scales, indices, 0)
        scales = node.reshape(scales, (*shape_of(scales), *[1] * (len(shape) - 1)))
    return rows.astype(np.int8).astype(FLOAT32) * node.wrap(scales)  # old files say uint8


@converts("ONE_HOT")
def one_hot(node: Node) -> SSAValue:
    shape, depth = node.shape(0), node.positive_size(1, "depth")
    axis = check_axis(node.option("axis", 0), (*shape, 1))
    check_dtype("its indices", node.input(0), ACCUMULATORS)
    classes = own_index(node, (*shape[:axis], depth, *shape[axis:]), axis)
    indices = node.reshape(node.input(0), (*shape[:axis], 1, *shape[axis:]))
    is_hot = node.equal(indices, node.cast(classes, node.dtype(0)))
    return node.select(is_hot, *(node.reshape(node.input(index), ()) for index in (2, 3)))


@converts("SCATTER_ND")
def scatter_nd(node: Node) -> SSAValue:
    shape = tuple(node.sizes(2, "shape"))
    depth = _depth(node, 0, shape)
    positions = flat_position(
        node, shape, coordinates_in_tuples(node, node.input(0), shape[:depth])
    )
    rows, columns = prod(shape[:depth]), prod(shape[depth:])
    zeros = node.emit(nn.BroadcastOp(node.scalar(0, node.dtype(1)), (rows, columns)))
    operands = node.reshape(positions, [-1]), node.reshape(node.input(1), (-1, columns))
    return node.reshape(node.emit(nn.ScatterOp(zeros, *operands, "add")), shape)


@converts("DYNAMIC_UPDATE_SLICE")
def update_slice(node: Node) -> SSAValue:
    """The starts are clamped so that the update fits. Its trailing whole axes move as rows."""
    shape, part = node.shape(0), node.shape(1)
    fits = all(may_hold(size - own) for size, own in zip(shape, part, strict=False))
    if len(part) != len(shape) or node.shape(2) != (len(shape),) or not fits:
        raise ModelError(
            f"an update of shape {part} at {node.shape(2)} starts does not fit {shape}"
        )
    depth = max((axis + 1 for axis in range(len(shape)) if part[axis] != shape[axis]), default=0)
    if not depth:
        return node.input(1)
    coordinates = []
    for axis in range(depth):
        start = take_range(node, node.input(2), 0, range(axis, axis + 1))
        start = node.cast(node.clamp(start, 0, shape[axis] - part[axis]), _INT32)
        coordinates.append(node.add(own_index(node, part[:depth], axis), start))
    positions = node.reshape(flat_position(node, shape, coordinates), [-1])
    data, update = (node.reshape(node.input(n), (-1, prod(shape[depth:]))) for n in range(2))
    return node.reshape(node.emit(nn.ScatterOp(data, positions, update, "set")), shape)
