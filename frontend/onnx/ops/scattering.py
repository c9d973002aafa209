"""Ops that write to the places that indices name."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, check_axis, check_dtype
from qnnc.dialects.tensors import BOOL, Shape, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.exact_remainder import floored_remainder
from qnnc.frontend.emit.indices import (
    coordinates_along,
    coordinates_in_tuples,
    flat_position,
    from_front,
)
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.selection import checked_axis_of_elements

_INT32, _INT64 = map(np.dtype, ("int32", "int64"))


def _check_updates(node: Node, expected: Shape) -> None:
    actual = node.shape(2)
    differing = [pair for pair in zip(actual, expected, strict=False) if pair[0] != pair[1]]
    if len(actual) != len(expected) or any(is_fixed(*pair) for pair in differing):
        raise ModelError(f"indices {node.shape(1)} and updates {actual} do not fit {node.shape(0)}")
    if differing:
        raise SizesDiffer.between(*differing[0])


def _reduction(node: Node) -> str:
    reduction = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    return "set" if reduction == "none" else reduction


def _scatter(node: Node, positions: SSAValue, depth: int, reduction: str) -> SSAValue:
    """`positions` count through the first `depth` axes of the data."""
    shape, count = node.shape(0), prod(shape_of(positions))
    rows, columns = prod(shape[:depth]), prod(shape[depth:])
    check_dtype("its updates", node.input(2), [node.dtype(0)])
    data, positions = node.reshape(node.input(0), (rows, columns)), node.reshape(positions, [count])
    updates = node.reshape(node.input(2), (count, columns))
    if reduction == "mean":
        result = _mean(node, data, positions, updates)
    elif node.dtype(0) == BOOL:
        data, updates = (node.cast(each, _INT32) for each in (data, updates))
        result = node.cast(node.emit(nn.ScatterOp(data, positions, updates, reduction)), BOOL)
    else:
        result = node.emit(nn.ScatterOp(data, positions, updates, reduction))
    return node.reshape(result, shape)


def _mean(node: Node, data: SSAValue, positions: SSAValue, updates: SSAValue) -> SSAValue:
    """Of each row and its updates."""
    one = node.scalar(1, _INT32)
    own, added = (
        node.emit(nn.BroadcastOp(one, (shape_of(each)[0], 1))) for each in (data, updates)
    )
    counts = node.cast(node.emit(nn.ScatterOp(own, positions, added, "add")), node.dtype(0))
    sums = node.emit(nn.ScatterOp(data, positions, updates, "add"))
    if node.dtype(0).kind != "f":  # it rounds down
        sums = node.subtract(sums, floored_remainder(node, sums, counts))
    return node.divide(sums, counts)


@converts("ScatterND")
def scatter_nd(node: Node) -> Value:
    shape, tuples, reduction = node.shape(0), node.shape(1), _reduction(node)
    if not tuples or (depth := int(tuples[-1])) > len(shape):
        raise ModelError(f"indices of shape {tuples} do not fit data of shape {shape}")
    _check_updates(node, tuples[:-1] + shape[depth:])
    if is_empty(node.value(2)):
        return node.value(0)
    if depth == 0:  # each update is the whole tensor
        positions = node.emit(nn.BroadcastOp(node.scalar(0, _INT32), tuples[:-1]))
    else:
        coordinates = coordinates_in_tuples(node, node.input(1), shape[:depth])
        positions = flat_position(node, shape, coordinates)
    return _scatter(node, positions, depth, reduction)


@converts("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Value:
    shape, axis, reduction = node.shape(0), checked_axis_of_elements(node), _reduction(node)
    _check_updates(node, node.shape(1))
    if is_empty(node.value(2)):
        return node.value(0)
    coordinates = coordinates_along(node, from_front(node, node.input(1), shape[axis]), axis)
    return _scatter(node, flat_position(node, shape, coordinates), len(shape), reduction)


def _depth(node: Node) -> int:
    """It may be a float, whose fraction is dropped."""
    if node.dtype(1).kind != "f":
        return node.positive_size(1, "depth")
    depth = node.constant(1, "depth")
    if depth.size != 1 or not 1 <= depth.item() < np.inf:
        raise ModelError(f"its depth must be one positive number, not {depth}")
    return int(depth.item())


@converts("OneHot", constants=[1])
def one_hot(node: Node) -> Tensor:
    """An index out of range is no error here: it turns nothing on."""
    shape, depth, stated = node.shape(0), _depth(node), node.tensor(2).stated
    axis = check_axis(node.integer("axis", -1), (*shape, 1))
    if prod(node.shape(2)) != 2:
        raise ModelError(f"its values must be two, off and on, not of shape {node.shape(2)}")
    if is_empty(node.value(0)):
        return Tensor(empty((*shape[:axis], depth, *shape[axis:]), node.dtype(2)), stated)
    indices = node.reshape(node.cast(node.input(0), _INT64), (*shape[:axis], 1, *shape[axis:]))
    indices = node.select(node.less(indices, 0), node.add(indices, depth), indices)
    classes = node.reshape(node.count(0, depth), (depth, *[1] * len(shape[axis:])))
    values = node.reshape(node.input(2), [2])
    off, on = (node.gather(values, np.array(each), 0) for each in range(2))
    return Tensor(node.select(node.equal(indices, classes), on, off), stated)
