"""Moving quantize up, through ops that only move or choose values. All of it is exact."""

from itertools import accumulate, pairwise

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import constant_value, dtype_of, estimated_count, shape_of
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.float_paths import comes_from_integers, only_feeds
from qnnc.transforms.to_integer.movement_ops import (
    Clamp,
    Extreme,
    Layout,
    Movement,
    Selection,
    apply_to,
    axis_before,
    channel_shape,
)
from qnnc.transforms.to_integer.preconditions import require_positive, require_scalars
from qnnc.transforms.to_integer.sink_dequantize import parameters_at


def hoist_through_movement(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(move(y)) -> move(quantize(y))."""
    move = op.input.owner
    if not isinstance(move, Movement | Extreme) or not _dies_when_hoisted(move):
        return None
    if move.parent is not op.parent or _takes_part_by_size(move):
        return None  # in a loop, each step would quantize all that the move reads
    if isinstance(move, Extreme):
        if not comes_from_integers(move.input):
            return None
        require_positive(move, op.scale)
    elif estimated_count(move.result) < estimated_count(move.input) and not _absorbs(move.input):
        return None
    axis, parameters = op.channel_axis, op.quantization()
    if axis is not None:
        axis = axis_before(move, axis)
        if isinstance(move, nn.SliceOp):
            parameters = _spread(parameters, move, axis, rewrite)
    quantized = rewrite.emit(qnn.QuantizeOp(move.input, parameters, axis), op)
    return rewrite.emit(apply_to(move, quantized), move)


def _takes_part_by_size(move: Operation) -> bool:
    return isinstance(move, nn.SliceOp) and move.where is not None


def _spread(
    parameters: qnn.Quantization, move: nn.SliceOp, axis: int, rewrite: Rewrite
) -> qnn.Quantization:
    """Parameters for the whole axis. Channels that the slice drops borrow those of its first."""
    taken = move.ranges[axis]
    owners = np.zeros(shape_of(move.input)[axis], np.int32)
    owners[list(taken)] = np.arange(len(taken))
    indices = rewrite.constant(owners)
    return qnn.Quantization._make(
        each if qnn.is_scalar(each) else rewrite.emit(nn.GatherOp(each, indices, 0), move)
        for each in parameters
    )


def hoist_through_concatenate(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(concatenate(a, b)) -> concatenate(quantize(a), quantize(b))."""
    join = op.input.owner
    if not isinstance(join, nn.ConcatenateOp) or not _dies_when_hoisted(join):
        return None
    axis = join.axis.value.data % len(shape_of(join.result))
    edges = accumulate((shape_of(input)[axis] for input in join.inputs), initial=0)
    parts: list[SSAValue] = []
    for input, (start, stop) in zip(join.inputs, pairwise(edges), strict=True):
        parameters = op.quantization()
        if op.channel_axis == axis:
            parameters = parameters_at(parameters, range(start, stop), rewrite, join)
        parts.append(rewrite.emit(qnn.QuantizeOp(input, parameters, op.channel_axis), op))
    return rewrite.emit(apply_to(join, *parts), join)


def hoist_through_pad(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(pad(y, v)) -> pad(quantize(y), quantize(v))."""
    pad = op.input.owner
    if not isinstance(pad, nn.PadOp) or not _dies_when_hoisted(pad):
        return None
    require_scalars(pad, op)
    return rewrite.emit(
        apply_to(pad, *(_quantize(each, op, rewrite) for each in pad.operands)), pad
    )


def hoist_through_select(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(select(c, a, b)) -> select(c, quantize(a), quantize(b))."""
    select = op.input.owner
    if not isinstance(select, nn.SelectOp) or not _dies_when_hoisted(select):
        return None
    choices = (_quantize(each, op, rewrite) for each in (select.chosen, select.otherwise))
    return rewrite.emit(apply_to(select, *choices), select)


def hoist_through_clamp(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(maximum(a, b)) -> maximum(quantize(a), quantize(b)), because quantize ascends."""
    clamp = op.input.owner
    if not isinstance(clamp, Clamp) or not _dies_when_hoisted(clamp):
        return None
    if not comes_from_integers(clamp.result):
        raise Declined(clamp, "its input could be NaN, which would quantize to the zero point")
    require_positive(clamp, op.scale)
    lhs, rhs = (_quantize(each, op, rewrite) for each in clamp.operands)
    limits = np.iinfo(dtype_of(lhs))
    saturation = limits.min if isinstance(clamp, nn.MaximumOp) else limits.max
    if lhs.type == op.result.type and np.all(constant_value(rhs) == saturation):
        return lhs
    return rewrite.emit(apply_to(clamp, lhs, rhs), clamp)


def _quantize(operand: SSAValue, like: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue:
    """Quantize an operand that broadcasts to the shape of `like`."""
    axis = None
    if like.channel_axis is not None:
        shape = broadcast_shapes(shape_of(operand), channel_shape(like))
        operand = rewrite.emit(nn.BroadcastOp(operand, shape), like)
        axis = len(shape) - len(channel_shape(like))
    return rewrite.emit(qnn.QuantizeOp(operand, like.quantization(), axis), like)


def _dies_when_hoisted(op: Selection) -> bool:
    """Otherwise the op would be computed twice: on floats, and on integers."""
    return op.result.has_one_use() or _is_between_integers(op.result)


def _is_between_integers(value: SSAValue) -> bool:
    return only_feeds(value, qnn.QuantizeOp, Movement) and comes_from_integers(value)


def _absorbs(value: SSAValue) -> bool:
    """Whether quantizing all of `value` adds no pass over it, although only a part is needed."""
    if constant_value(value) is not None or _is_between_integers(value):
        return True
    while value.has_one_use() and isinstance(value.owner, Layout):
        value = value.owner.input
    return value.has_one_use() and not isinstance(value.owner, Block)


CLAMP_RULE = Rule(qnn.QuantizeOp, hoist_through_clamp)
MOVEMENT_RULES = [
    Rule(qnn.QuantizeOp, rewrite)
    for rewrite in (
        hoist_through_movement,
        hoist_through_concatenate,
        hoist_through_pad,
        hoist_through_select,
    )
]
