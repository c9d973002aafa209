"""Indices that come from the data: checking them, and fetching elements by them."""

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import may_hold
from qnnc.dialects import nn
from qnnc.dialects.base import check_dtype, with_extent
from qnnc.dialects.tensors import ACCUMULATORS, Shape, constant_value, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.node import BaseNode
from qnnc.frontend.emit.ranges import take_range

_INT32 = np.dtype(np.int32)


def checked_indices(node: BaseNode, indices: SSAValue, first: int, last: int) -> SSAValue:
    """The same indices, but a run fails unless they are in that range. Constants are left alone."""
    if constant_value(indices) is not None:
        return indices
    ends = (node.scalar(end, np.dtype(np.int64)) for end in (first, last))
    return node.emit(nn.CheckIndicesOp(indices, *ends))


def own_index(node: BaseNode, shape: Shape, axis: int) -> SSAValue:
    """Each element's index along `axis`, to be broadcast to `shape`."""
    size = shape[axis]
    return node.reshape(
        node.count(0, size, dtype=_INT32), with_extent((1,) * len(shape), axis, size)
    )


def from_front(node: BaseNode, indices: SSAValue, size: int) -> SSAValue:
    """As int32. A run goes on after a failed check, so they are clamped too."""
    check_dtype("its indices", indices, ACCUMULATORS)
    array = constant_value(indices)
    if array is not None:
        low, high = int(array.min()), int(array.max())
        if not may_hold(room := size - max(-low, high + 1)):
            raise ModelError(f"indices from {low} to {high} leave an axis of {size}")
        node.assume(room)
    indices = checked_indices(node, indices, -size, size - 1)
    wrapped = node.select(node.less(indices, 0), node.add(indices, size), indices)
    return node.cast(node.clamp(wrapped, 0, size - 1), _INT32)


def flat_position(node: BaseNode, shape: Shape, coordinates: Sequence[SSAValue | None]) -> SSAValue:
    """Among the first axes of `shape`, one for each coordinate. None stands for zeros."""
    position = None
    for axis, coordinate in enumerate(coordinates):
        if coordinate is not None:
            stride = prod(shape[axis + 1 : len(coordinates)])
            offset = coordinate if stride == 1 else node.mul(coordinate, stride)
            position = offset if position is None else node.add(position, offset)
    assert position is not None
    return position


def take_at(node: BaseNode, data: SSAValue, coordinates: Sequence[SSAValue | None]) -> SSAValue:
    """`data[*coordinates]`, as NumPy has it."""
    shape, rank = shape_of(data), len(coordinates)
    position = flat_position(node, shape, coordinates)
    return node.gather(node.reshape(data, (prod(shape[:rank]), *shape[rank:])), position, 0)


def coordinates_along(node: BaseNode, indices: SSAValue, axis: int) -> list[SSAValue | None]:
    """`indices` are int32, and within the axis. Along the others, each stays in its place."""
    shape = shape_of(indices)
    return [
        indices if each == axis else None if size == 1 else own_index(node, shape, each)
        for each, size in enumerate(shape)
    ]


def coordinates_in_tuples(node: BaseNode, tuples: SSAValue, sizes: Shape) -> list[SSAValue]:
    """The last axis of `tuples` has an index for each of `sizes`."""
    places = shape_of(tuples)[:-1]
    columns = (take_range(node, tuples, len(places), range(n, n + 1)) for n in range(len(sizes)))
    return [
        from_front(node, node.reshape(column, places), size)
        for column, size in zip(columns, sizes, strict=True)
    ]
