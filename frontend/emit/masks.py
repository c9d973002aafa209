"""The places where a mask holds. The data decides how many those are."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import BOOL, shape_of
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty, known, shape_of_value
from qnnc.frontend.emit.node import BaseNode

_INT32, _INT64 = map(np.dtype, ("int32", "int64"))


def true_positions(node: BaseNode, mask: Value) -> Value:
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


def true_coordinates(node: BaseNode, mask: Value) -> Value:
    """Of those elements, as int64, with a row for each axis."""
    shape, positions = shape_of_value(mask), true_positions(node, mask)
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
