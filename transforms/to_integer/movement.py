"""Moving dequantize down, and quantize up, through ops that only select or move values."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.transforms.to_integer.rule import Declined, Rewrite, Rule, dequantized, require_positive

Movement = nn.ReshapeOp | nn.TransposeOp | nn.MaxPool2DOp
Clamp = nn.MaximumOp | nn.MinimumOp


def sink_dequantize(op: Movement, rewrite: Rewrite) -> SSAValue | None:
    """move(dequantize(x)) -> dequantize(move(x))."""
    source = op.input.owner
    if not isinstance(source, qnn.DequantizeOp):
        return None
    # Moving a product's wide sums would cost more than quantizing them first.
    if dequantized(op.input) is None and constant_value(source.input) is None:
        return None
    if isinstance(op, nn.MaxPool2DOp):
        require_positive(op, source.scale)
    axis = None if source.channel_axis is None else _carry_axis(op, source.channel_axis)
    moved = rewrite.emit(_apply_to(op, source.input), op)
    return rewrite.emit(qnn.DequantizeOp(moved, source.quantization(), axis), source)


def sink_dequantize_through_relu(op: nn.MaximumOp, rewrite: Rewrite) -> SSAValue | None:
    """maximum(dequantize(x), 0) -> dequantize(maximum(x, zero_point))."""
    source, bound = dequantized(op.lhs), _bound(op)
    if source is None or bound is None or bound.any():
        return None
    require_positive(op, source.scale)
    shape = () if qnn.is_scalar(source.zero_point) else _channel_shape(source)
    zero_point = rewrite.emit(nn.ReshapeOp(source.zero_point, shape), op)
    clamped = rewrite.emit(nn.MaximumOp(source.input, zero_point), op)
    return rewrite.emit(qnn.DequantizeOp(clamped, source.quantization(), source.channel_axis), op)


def hoist_quantize(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(move(y)) -> move(quantize(y))."""
    move = op.input.owner
    if not isinstance(move, Movement) or op.channel_axis is not None or not _is_hoistable(move):
        return None
    if isinstance(move, nn.MaxPool2DOp):
        require_positive(move, op.scale)
    quantized = rewrite.emit(qnn.QuantizeOp(move.input, op.quantization()), op)
    return rewrite.emit(_apply_to(move, quantized), move)


def hoist_quantize_through_clamp(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(clamp(y, c)) -> clamp(quantize(y), quantize(c)), exact because quantize ascends."""
    clamp = op.input.owner
    if not isinstance(clamp, Clamp) or (bound := _bound(clamp)) is None or not _is_hoistable(clamp):
        return None
    require_positive(clamp, op.scale)

    axis = op.channel_axis
    if axis is not None:
        axis -= len(shape_of(op.result))  # from the back, so that it is an axis of the bound too
        bound = np.broadcast_to(bound, np.broadcast_shapes(bound.shape, _channel_shape(op)))
    quantized = rewrite.emit(qnn.QuantizeOp(clamp.lhs, op.quantization(), op.channel_axis), op)
    limit = rewrite.emit(qnn.QuantizeOp(rewrite.constant(bound), op.quantization(), axis), op)

    limits = np.iinfo(dtype_of(quantized))
    saturation = limits.min if isinstance(clamp, nn.MaximumOp) else limits.max
    if np.all(constant_value(limit) == saturation):
        return quantized
    return rewrite.emit(type(clamp)(quantized, limit), clamp)


def _apply_to(op: Movement, input: SSAValue) -> TensorOp:
    match op:
        case nn.ReshapeOp():
            return nn.ReshapeOp(input, shape_of(op.result))
        case nn.TransposeOp():
            return nn.TransposeOp(input, op.permutation.get_values())
        case nn.MaxPool2DOp():
            return nn.MaxPool2DOp(input, op.window)


def _carry_axis(op: Movement, axis: int) -> int:
    """The axis of the result that `axis` of the input becomes."""
    if isinstance(op, nn.TransposeOp):
        return op.permutation.get_values().index(axis)
    if isinstance(op, nn.MaxPool2DOp) and axis < 2:
        return axis
    if isinstance(op, nn.ReshapeOp):
        old, new = shape_of(op.input), shape_of(op.result)
        for candidate, extent in enumerate(new):
            if extent == old[axis] and prod(new[:candidate]) == prod(old[:axis]):
                return candidate
    raise Declined(op, f"it does not keep axis {axis}, along which its parameters lie")


def _channel_shape(op: qnn.ScaledOp) -> tuple[int, ...]:
    """The shape in which a vector of parameters broadcasts against the op's result."""
    extent, *inner = shape_of(op.result)[op.channel_axis :]
    return (extent, *[1] * len(inner))


def _bound(op: Clamp) -> Array | None:
    """The constant that `op` clamps its left operand to."""
    bound = constant_value(op.rhs)
    if bound is None or np.isnan(bound).any() or op.lhs.type != op.result.type:
        return None
    return bound


def _is_hoistable(op: TensorOp) -> bool:
    return op.result.has_one_use() and _comes_from_integers(op.operands[0])


def _comes_from_integers(value: SSAValue) -> bool:
    """Whether a quantize of `value` can meet a dequantize.

    Such a value is never NaN, which quantizes to the zero point and would not ascend.
    """
    op = value.owner
    while isinstance(op, Movement) or (isinstance(op, Clamp) and _bound(op) is not None):
        op = op.operands[0].owner
    if isinstance(op, nn.AddOp | nn.BiasAddOp | nn.AvgPool2DOp):
        return all(map(_is_finite, op.operands))
    return isinstance(op, qnn.DequantizeOp) and _is_finite(op.result)


def _is_finite(value: SSAValue) -> bool:
    if not isinstance(value.owner, qnn.DequantizeOp):
        constant = constant_value(value)
        return constant is not None and bool(np.isfinite(constant).all())
    scale = constant_value(value.owner.scale)
    return scale is not None and bool(np.isfinite(scale * np.float32(2**64)).all())


RULES = [
    Rule(Movement, sink_dequantize),
    Rule(nn.MaximumOp, sink_dequantize_through_relu),
    Rule(qnn.QuantizeOp, hoist_quantize),
    Rule(qnn.QuantizeOp, hoist_quantize_through_clamp),
]
