"""Ops that keep the places where a mask holds. The data decides how many those are."""

from math import prod

import numpy as np
from onnx import AttributeProto
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_axis, check_rank, with_extent
from qnnc.dialects.tensors import BOOL, shape_of
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty, known, shape_of_value
from qnnc.frontend.onnx.node import Node, converts

_INT32, _INT64 = map(np.dtype, ("int32", "int64"))


def _positions(node: Node, mask: Value) -> Value:
    """Of the elements other than 0, in row-major order."""
    if (array := known(mask)) is not None:
        return np.flatnonzero(array).astype(np.int32)
    assert isinstance(mask, SSAValue)
    size = prod(shape_of(mask))
    holds = node.reshape(node.cast(mask, BOOL), [size])
    ones = node.cast(holds, _INT32)
    total = node.cast(node.reshape(node.emit(nn.ReduceSumOp(ones, [0])), ()), _INT64)
    count = node.decide(total, at_most=size, key=("nonzero", mask))
    places = node.select(holds, node.emit(nn.CumulativeSumOp(ones, 0, exclusive=True)), -1)
    blank = node.emit(nn.BroadcastOp(node.scalar(0, _INT32), (count, 1)))
    own = node.reshape(node.count(0, size, dtype=_INT32), (size, 1))
    return node.reshape(node.emit(nn.ScatterOp(blank, places, own, "set")), [count])


@converts("NonZero")
def non_zero(node: Node) -> Value:
    shape, positions = node.shape(0), _positions(node, node.value(0))
    if is_empty(positions):
        return empty((len(shape) or 1, 0), _INT64)
    left, coordinates = (
        node.reshape(node.materialize(positions), (1, *shape_of_value(positions))),
        [],
    )
    for size in shape[:0:-1]:
        outer = node.divide(left, size)
        coordinates.insert(0, node.subtract(left, node.mul(outer, size)))
        left = outer
    return node.cast(node.emit(nn.ConcatenateOp([left, *coordinates], 0)), _INT64)


@converts("Compress")
def compress(node: Node) -> Value:
    check_rank("its condition", node.input(1), 1, "a vector")
    data, positions = node.input(0), _positions(node, node.value(1))
    if (axis := node.attribute("axis", AttributeProto.INT, None)) is None:
        data, axis = node.reshape(data, [prod(shape_of(data))]), 0
    shape, axis = shape_of(data), check_axis(axis, shape_of(data))
    if is_empty(positions):
        return empty(with_extent(shape, axis, 0), node.dtype(0))
    positions = node.materialize(positions)
    if node.shape(1) != (shape[axis],):
        positions = checked_indices(node, positions, 0, shape[axis] - 1)
    return node.gather(data, positions, axis)
