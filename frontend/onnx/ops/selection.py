"""Ops that choose elements by their rank, and that fetch elements by such a choice."""

from math import prod
from operator import sub

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import MAX_SIZE, is_fixed, may_hold, whole_range
from qnnc.dialects import nn
from qnnc.dialects.base import check_axis, check_dtype, check_rank, require_equal, with_extent
from qnnc.dialects.tensors import FLOAT32, DType, constant_value, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.indices import (
    checked_indices,
    coordinates_along,
    coordinates_in_tuples,
    from_front,
    own_index,
    take_at,
)
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty, known
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, Result, converts

_FEW_BOXES = 1024
_INT32, _INT64 = map(np.dtype, ("int32", "int64"))


def _take_along(node: Node, data: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
    return take_at(node, data, coordinates_along(node, indices, axis))


def checked_axis_of_elements(node: Node) -> int:
    """Along the other axes, the indices must be no longer than the data."""
    shape, taken = node.shape(0), node.shape(1)
    axis = check_axis(node.integer("axis", 0), shape)
    rooms = with_extent(tuple(map(sub, shape, taken)), axis, 0)
    if len(taken) != len(shape) or not all(map(may_hold, rooms)):
        raise ModelError(f"indices of shape {taken} do not fit data of shape {shape}")
    for room in rooms:
        node.assume(room)
    return axis


@converts("GatherElements")
def gather_elements(node: Node) -> Value:
    shape, taken, axis = node.shape(0), node.shape(1), checked_axis_of_elements(node)
    if 0 in taken:
        return empty(taken, node.dtype(0))
    return _take_along(node, node.input(0), from_front(node, node.input(1), shape[axis]), axis)


@converts("GatherND")
def gather_nd(node: Node) -> Value:
    shape, tuples, batch = node.shape(0), node.shape(1), node.integer("batch_dims", 0)
    if not 0 <= batch < len(tuples) or not 1 <= int(tuples[-1]) <= len(shape) - batch:
        raise ModelError(
            f"with batch_dims {batch}, indices of shape {tuples} do not fit data of shape {shape}"
        )
    for difference in map(sub, shape[:batch], tuples):
        if not may_hold(difference) or not may_hold(-difference):
            raise ModelError(f"shapes {shape} and {tuples} must share their first {batch} sizes")
        node.assume(difference)
        node.assume(-difference)
    places, depth = tuples[:-1], int(tuples[-1])
    if 0 in (gathered := (*places, *shape[batch + depth :])):
        return empty(gathered, node.dtype(0))
    coordinates = [own_index(node, places, axis) for axis in range(batch)]
    coordinates += coordinates_in_tuples(node, node.input(1), shape[batch : batch + depth])
    return take_at(node, node.input(0), coordinates)


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Value:
    shape, time, batch = node.shape(0), node.integer("time_axis", 0), node.integer("batch_axis", 1)
    if {time, batch} != {0, 1} or len(shape) < 2:
        raise ModelError(f"its axes must be the first two of {shape}, not {time} and {batch}")
    if 0 in shape:
        return node.value(0)
    check_dtype("its lengths", lengths := node.input(1), [_INT64])
    (count,) = check_rank("its lengths", lengths, 1, "a vector")
    require_equal(count, shape[batch], f"it has {count} lengths for a batch of {shape[batch]}")
    if (array := constant_value(lengths)) is not None:
        if array.min() < 0 or not may_hold(room := shape[time] - int(array.max())):
            raise ModelError(f"its lengths must be from 0 to {shape[time]}")
        node.assume(room)
    lengths = node.cast(checked_indices(node, lengths, 0, shape[time]), _INT32)
    lengths = node.reshape(lengths, with_extent((1, 1), batch, count))
    steps = own_index(node, shape[:2], time)
    mirrored = node.subtract(node.subtract(lengths, 1), steps)
    return _take_along(
        node, node.input(0), node.select(node.less(steps, lengths), mirrored, steps), time
    )


@converts("TopK", constants=[1])
def top_k(node: Node) -> list[Result]:
    shape, (k, *others) = node.shape(0), node.sizes(1, "K") or [-1]
    if others:
        raise ModelError(f"its K must be one integer, not {1 + len(others)}")
    axis = check_axis(node.integer("axis", -1), shape)
    if 0 in (ranked := with_extent(shape, axis, k)):
        return [empty(ranked, node.dtype(0)), Tensor(empty(ranked, _INT64), _INT64)]
    indices = node.emit(nn.TopKOp(node.input(0), k, axis, not node.integer("largest", 1)))
    return [_take_along(node, node.input(0), node.cast(indices, _INT32), axis), indices]


def _scalar(node: Node, index: int, role: str, dtype: DType) -> SSAValue | None:
    if not node.has_input(index) or is_empty(node.value(index)):
        return None
    if prod(node.shape(index)) != 1 or node.dtype(index) != dtype:
        raise ModelError(
            f"its {role} must be one {dtype}, not {node.dtype(index)} of shape {node.shape(index)}"
        )
    return node.reshape(node.input(index), ())


def _corners(node: Node, boxes: SSAValue) -> SSAValue:
    """Each box as its lower corner and then its upper one."""
    if check_rank("its boxes", boxes, 3, "images, boxes, coordinates")[2] != 4:
        raise ModelError(f"a box has 4 coordinates, but its boxes have shape {shape_of(boxes)}")
    first, second = (take_range(node, boxes, 2, half) for half in (range(2), range(2, 4)))
    form = node.integer("center_point_box", 0)
    if form == 0:
        corners = [node.binary(kind, first, second) for kind in (nn.MinimumOp, nn.MaximumOp)]
    elif form == 1:
        reach = node.mul(second, 0.5)
        corners = [node.subtract(first, reach), node.add(first, reach)]
    else:
        raise ModelError(f"center_point_box must be 0 or 1, not {form}")
    return node.emit(nn.ConcatenateOp(corners, 2))


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> SSAValue:
    selected, count = suppress(node)
    return take_range(node, selected, 0, whole_range(node.decide(count, shape_of(selected)[0])))


def suppress(node: Node) -> tuple[SSAValue, SSAValue]:
    """The selected rows with their padding, and their count."""
    limit = _scalar(node, 2, "max_output_boxes_per_class", _INT64) or node.scalar(0, _INT64)
    iou_threshold = _scalar(node, 3, "iou_threshold", FLOAT32) or node.scalar(0, FLOAT32)
    score_threshold = _scalar(node, 4, "score_threshold", FLOAT32)
    if (overlap := known(iou_threshold)) is not None and not 0 <= overlap <= 1:
        raise ModelError(f"its iou_threshold must be from 0 to 1, not {overlap}")

    boxes = _corners(node, node.floats(0))
    count, most = shape_of(boxes)[1], known(limit)
    capacity = MAX_SIZE if most is None else max(int(most), 1)
    if is_fixed(count):
        capacity = min(count, capacity)
    elif capacity > _FEW_BOXES:
        capacity = -1
    op = nn.NonMaxSuppressionOp(
        boxes, node.floats(1), limit, iou_threshold, score_threshold, capacity
    )
    node.label(node.builder.insert(op))
    return op.selected, op.count
