"""Ops that keep the places where a mask holds. The data decides how many those are."""

from math import prod

from onnx import AttributeProto

from qnnc.dialects.base import check_axis, check_rank, with_extent
from qnnc.dialects.tensors import shape_of
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty
from qnnc.frontend.emit.masks import true_coordinates, true_positions
from qnnc.frontend.onnx.node import Node, converts


@converts("NonZero")
def non_zero(node: Node) -> Value:
    return true_coordinates(node, node.value(0))


@converts("Compress")
def compress(node: Node) -> Value:
    check_rank("its condition", node.input(1), 1, "a vector")
    data, positions = node.input(0), true_positions(node, node.value(1))
    if (axis := node.attribute("axis", AttributeProto.INT, None)) is None:
        data, axis = node.reshape(data, [prod(shape_of(data))]), 0
    shape, axis = shape_of(data), check_axis(axis, shape_of(data))
    if is_empty(positions):
        return empty(with_extent(shape, axis, 0), node.dtype(0))
    positions = node.materialize(positions)
    if node.shape(1) != (shape[axis],):
        positions = checked_indices(node, positions, 0, shape[axis] - 1)
    return node.gather(data, positions, axis)
