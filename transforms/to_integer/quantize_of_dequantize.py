"""Where a quantize meets dequantizes, directly or across one op that has integer arithmetic."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import NARROW_INTEGERS, constant_value, dtype_of, shape_of
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.movement_ops import broadcast_axis
from qnnc.transforms.to_integer.preconditions import (
    common_axis,
    dequantized,
    largest,
    require_multiplier,
    require_no_overflow,
    require_product,
    require_ratio,
)

_BINARY_FORMS: dict[type, type[qnn.BinaryOp]] = {
    nn.AddOp: qnn.AddOp,
    nn.SubtractOp: qnn.SubtractOp,
    nn.MulOp: qnn.MulOp,
}


def requantize(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(x)) -> requantize(x), or x itself if the parameters are the same."""
    source = op.input.owner
    if not isinstance(source, qnn.DequantizeOp):
        return None
    axis = common_axis(op, source.channel_axis, op.channel_axis)
    require_multiplier(op, source.scale, op.scale)
    require_no_overflow(op, largest(source))
    if (
        dtype_of(op.result) in NARROW_INTEGERS
        and constant_value(op.scale) is not None  # a run-time scale could be 0
        and source.quantization().is_known_to_equal(op.quantization())
    ):
        return source.input
    return rewrite.emit(
        qnn.RequantizeOp(source.input, source.quantization(), op.quantization(), axis), op
    )


def combine_integers(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(a) + dequantize(b)) -> qnn.add(a, b), and so for - and *."""
    binary = op.input.owner
    if not isinstance(binary, nn.BinaryOp) or dtype_of(op.result) not in NARROW_INTEGERS:
        return None
    lhs, rhs = dequantized(binary.lhs), dequantized(binary.rhs)
    if lhs is None or rhs is None or (kind := _BINARY_FORMS.get(type(binary))) is None:
        return None
    axes = (broadcast_axis(source, op.result) for source in (lhs, rhs))
    axis = common_axis(binary, op.channel_axis, *axes)
    scales = [constant_value(source.scale) for source in (lhs, rhs)]
    if kind is qnn.MulOp:
        first, second = scales
        require_product(binary, first, second)
        scales = [] if first is None or second is None else [first * second]
    for scale in scales:
        require_ratio(binary, scale, constant_value(op.scale))
    sizes = largest(lhs), largest(rhs)
    require_no_overflow(binary, *sizes, prod(sizes) if kind is qnn.MulOp else sum(sizes))
    operands = lhs.input, lhs.quantization(), rhs.input, rhs.quantization()
    return rewrite.emit(kind(*operands, op.quantization(), axis), binary)


def average_integers(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(avg_pool2d(dequantize(x))) -> qnn.avg_pool2d(x)."""
    pool = op.input.owner
    if not isinstance(pool, nn.AvgPool2DOp) or dtype_of(op.result) not in NARROW_INTEGERS:
        return None
    if (source := dequantized(pool.input)) is None:
        return None
    axis = common_axis(pool, source.channel_axis, op.channel_axis)
    if axis is not None and axis >= 2:
        raise Declined(pool, f"its parameters lie along the pooled axis {axis}")
    require_multiplier(pool, source.scale, op.scale)
    require_no_overflow(pool, largest(source))
    operands = source.input, source.quantization(), op.quantization()
    count_padding = pool.count_padding is not None
    return rewrite.emit(qnn.AvgPool2DOp(*operands, pool.window, count_padding, axis), pool)


def pool_for_mean(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(reduce_mean(dequantize(x))) -> qnn.avg_pool2d, with the reduced axes as image."""
    mean = op.input.owner
    if not isinstance(mean, nn.ReduceMeanOp) or dtype_of(op.result) not in NARROW_INTEGERS:
        return None
    if (source := dequantized(mean.input)) is None:
        return None
    shape, reduced = shape_of(mean.input), mean.reduced_axes
    axis = common_axis(mean, source.channel_axis, op.channel_axis)
    if axis in reduced:
        raise Declined(mean, f"its parameters lie along the averaged axis {axis}")
    require_multiplier(mean, source.scale, op.scale)
    require_no_overflow(mean, largest(source))

    kept = sorted(set(range(len(shape))) - set(reduced), key=lambda each: (each == axis, each))
    order = [*kept, *reduced]
    groups = kept[:-1], kept[-1:], reduced[:-1], reduced[-1:]
    image = tuple(prod(shape[each] for each in group) for group in groups)
    value = rewrite.emit(nn.TransposeOp(source.input, order), mean)
    value = rewrite.emit(nn.ReshapeOp(value, image), mean)
    parameters = source.quantization(), op.quantization()
    value = rewrite.emit(qnn.AvgPool2DOp(value, *parameters, nn.Window(image[2:]), axis=1), mean)
    value = rewrite.emit(nn.ReshapeOp(value, [shape_of(op.result)[each] for each in order]), mean)
    return rewrite.emit(nn.TransposeOp(value, np.argsort(order).tolist()), mean)


RULES = [
    Rule(qnn.QuantizeOp, rewrite)
    for rewrite in (requantize, combine_integers, average_integers, pool_for_mean)
]
