"""Where a quantize meets dequantizes, directly or across one float op."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import (
    ACCUMULATORS,
    NARROW_INTEGERS,
    Array,
    constant_value,
    dtype_of,
    shape_of,
)
from qnnc.transforms.folding import evaluate_constant
from qnnc.transforms.to_integer.rule import (
    Declined,
    Rewrite,
    Rule,
    common_axis,
    dequantized,
    require_multiplier,
)


def requantize(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(x)) -> requantize(x), or x itself if the parameters are the same."""
    source = op.input.owner
    if not isinstance(source, qnn.DequantizeOp):
        return None
    axis = common_axis(op, source.channel_axis, op.channel_axis)
    require_multiplier(op, source.scale, op.scale)
    if source.input.type == op.result.type and dtype_of(op.result) in NARROW_INTEGERS:
        pairs = zip(source.quantization(), op.quantization(), strict=True)
        if all(_are_equal(*map(constant_value, pair)) for pair in pairs):
            return source.input
    return rewrite.emit(
        qnn.RequantizeOp(source.input, source.quantization(), op.quantization(), axis), op
    )


def requantize_with_bias(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(sums) + constant) -> requantize(sums) with a bias."""
    add = op.input.owner
    if not isinstance(add, nn.BiasAddOp | nn.AddOp):
        return None
    for scaled, bias in (add.operands, reversed(add.operands)):
        sums = scaled.owner
        if (
            isinstance(sums, qnn.DequantizeOp)
            and dtype_of(sums.input) in ACCUMULATORS
            and scaled.type == add.result.type
            and constant_value(sums.input) is None
        ):
            axis = common_axis(add, sums.channel_axis, _bias_axis(add, bias), op.channel_axis)
            require_multiplier(add, sums.scale, op.scale)
            steps = rewrite.constant(_bias_in_steps(add, bias, sums.scale))
            return rewrite.emit(
                qnn.RequantizeOp(sums.input, sums.quantization(), op.quantization(), axis, steps),
                op,
            )
    return None


def add_integers(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(a) + dequantize(b)) -> qnn.add(a, b)."""
    add = op.input.owner
    if not isinstance(add, nn.AddOp) or dtype_of(op.result) not in NARROW_INTEGERS:
        return None
    lhs, rhs = dequantized(add.lhs), dequantized(add.rhs)
    if lhs is None or rhs is None:
        return None
    rank = len(shape_of(op.result))
    broadcast_axes = [
        source.channel_axis + rank - len(shape_of(source.result))
        for source in (lhs, rhs)
        if source.channel_axis is not None
    ]
    axis = common_axis(add, op.channel_axis, *broadcast_axes)
    for source in (lhs, rhs):
        require_multiplier(add, source.scale, op.scale)
    operands = lhs.input, lhs.quantization(), rhs.input, rhs.quantization()
    return rewrite.emit(qnn.AddOp(*operands, op.quantization(), axis), add)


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
    operands = source.input, source.quantization(), op.quantization()
    count_padding = pool.count_padding is not None
    return rewrite.emit(qnn.AvgPool2DOp(*operands, pool.window, count_padding, axis), pool)


def _are_equal(first: Array | None, second: Array | None) -> bool:
    return first is not None and second is not None and bool((first == second).all())


def _bias_axis(add: nn.BiasAddOp | nn.AddOp, bias: SSAValue) -> int | None:
    rank = len(shape_of(add.result))
    if isinstance(add, nn.BiasAddOp):
        return add.axis.value.data % rank
    shape = shape_of(bias)
    axes = [axis for axis, extent in enumerate(shape, rank - len(shape)) if extent > 1]
    if len(axes) > 1:
        raise Declined(add, f"a bias is a vector, but this addend has shape {shape}")
    return axes[0] if axes else None


def _bias_in_steps(add: nn.BiasAddOp | nn.AddOp, bias: SSAValue, step: SSAValue) -> Array:
    """The stored integers if they have exactly the sums' scale, and a float quotient if not."""
    real, scale = constant_value(bias), constant_value(step)
    if isinstance(source := bias.owner, qnn.DequantizeOp):
        stored, own_scale, zero_point = map(constant_value, source.operands)
        if stored is not None and _are_equal(own_scale, scale) and np.all(zero_point == 0):
            return stored.ravel().astype(np.promote_types(stored.dtype, np.int32))
        real = evaluate_constant(source)
    if real is None or scale is None:
        raise Declined(add, "its bias or its scale is not constant")
    steps = real.ravel() / scale
    if not np.isfinite(steps).all():
        raise Declined(add, "its bias, counted in steps of the sums' scale, overflows float32")
    return steps


RULES = [
    Rule(qnn.QuantizeOp, rewrite)
    for rewrite in (requantize, requantize_with_bias, add_integers, average_integers)
]
