"""Arithmetic with float constants, which becomes a change of scale and a bias.

A constant is never quantized in the other operand's range, where it could saturate.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array, Shape, constant_value, shape_of
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.float_paths import comes_from_integers, is_finite, only_feeds
from qnnc.transforms.to_integer.movement_ops import (
    Clamp,
    Layout,
    Movement,
    apply_to,
    axis_before,
    channel_shape,
)
from qnnc.transforms.to_integer.preconditions import (
    common_axis,
    dequantized,
    largest,
    real_constant,
    require_no_overflow,
    require_product,
    require_ratio,
)

Arithmetic = nn.AddOp | nn.SubtractOp | nn.MulOp | nn.DivideOp | nn.BiasAddOp

_LARGEST_SHIFT = 2**17
"""In output steps. Float32 rounds a sum of this size by less than a hundredth of a step."""


@dataclass(frozen=True)
class Step:
    """An op between a tensor and a constant, which is shaped to broadcast against it."""

    op: Arithmetic
    input: SSAValue
    operand: SSAValue
    constant: Array

    @staticmethod
    def of(op: object) -> "Step | None":
        if not isinstance(op, Arithmetic):
            return None
        lhs, rhs = op.operands
        commutes = isinstance(op, nn.AddOp | nn.SubtractOp | nn.MulOp)
        for input, operand in [(lhs, rhs), (rhs, lhs)] if commutes else [(lhs, rhs)]:
            if input.type == op.result.type and (constant := real_constant(operand)) is not None:
                if isinstance(op, nn.BiasAddOp):
                    inner = shape_of(input)[op.axis.value.data :][1:]
                    constant = constant.reshape(-1, *[1] * len(inner))
                return Step(op, input, operand, constant)
        return None

    def after(self, scale: Array, shift: Array) -> tuple[Array, Array]:
        """What the op makes of `scale * steps + shift`."""
        match self.op:
            case nn.MulOp():
                return scale * self.constant, shift * self.constant
            case nn.DivideOp():
                return scale / self.constant, shift / self.constant
            case nn.SubtractOp() if self.input is self.op.lhs:
                return scale, shift - self.constant
            case nn.SubtractOp():
                return -scale, self.constant - shift
            case _:
                return scale, shift + self.constant


def requantize_affine(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(dequantize(x) * a + b) -> requantize(x) with a bias, for any chain of such ops."""
    steps: list[Step] = []
    value = op.input
    while (step := Step.of(value.owner)) is not None:
        steps.insert(0, step)
        value = step.input
    source = value.owner
    if not steps or not isinstance(source, qnn.DequantizeOp):
        return None

    last, shape = steps[-1].op, shape_of(op.result)
    varying = sorted({axis for step in steps for axis in _varying_axes(step.constant, shape)})
    if len(varying) > 1:
        if dequantized(value) is None or (source.channel_axis, op.channel_axis) != (None, None):
            raise Declined(last, f"a bias is a vector, but its constants vary on axes {varying}")
        axis, span = varying[0], slice(varying[0], varying[-1] + 1)
    else:
        axis = common_axis(last, source.channel_axis, op.channel_axis, *varying)
        span = slice(0, 0) if axis is None else slice(axis, axis + 1)

    scale, bias = _scale_and_bias(source, steps, op)

    def emit(array: Array) -> SSAValue:
        if array.size == 1:
            return rewrite.constant(array.reshape(()))
        spanned = (*shape[span], *[1] * len(shape[span.stop :]))
        array = array.reshape(array.shape[-len(spanned) :])
        return rewrite.constant(np.broadcast_to(array, spanned).ravel())

    stored = source.input
    if len(varying) > 1:
        merged = (*shape[: span.start], prod(shape[span]), *shape[span.stop :])
        stored = rewrite.emit(nn.ReshapeOp(stored, merged), last)
    parameters = qnn.Quantization(source.scale if scale is None else emit(scale), source.zero_point)
    steps_added = None if bias is None else emit(bias)
    result = rewrite.emit(
        qnn.RequantizeOp(stored, parameters, op.quantization(), axis, steps_added), op
    )
    return rewrite.emit(nn.ReshapeOp(result, shape), last)


def _scale_and_bias(
    source: qnn.DequantizeOp, steps: list[Step], op: qnn.QuantizeOp
) -> tuple[Array | None, Array | None]:
    """The new scale if it changes, and the bias in steps of that scale if there is one."""
    last, own, output = steps[-1].op, _shaped_scale(source), _shaped_scale(op)
    if own is None:
        raise Declined(last, "its bias or its scale is not constant")
    scale, shift, largest_shift = own.astype(np.float64), np.zeros(()), np.zeros(())
    for step in steps:
        previous = scale
        scale, shift = step.after(scale, shift)
        if isinstance(step.op, nn.MulOp | nn.DivideOp):
            _require_scaling(step, previous)
            largest_shift = abs(step.after(scale, largest_shift)[1])
        largest_shift = np.maximum(largest_shift, abs(shift))
    changed = None if (scale == own).all() else np.asarray(scale, np.float32)
    require_ratio(last, own if changed is None else changed, output)
    require_no_overflow(last, largest(source) + float(largest_shift.max()))

    if len(steps) == 1 and (stored := _stored_bias(steps[0], own)) is not None:
        return None, stored
    bias = np.asarray(shift / scale, np.float32) if shift.any() else None
    if bias is not None and not np.isfinite(bias).all():
        raise Declined(last, "its bias, counted in steps of the sums' scale, overflows float32")
    # A lone bias is added before any scaling, much as the float graph adds it.
    is_lone_bias = len(steps) == 1 and dequantized(source.result) is None
    is_large = output is not None and (largest_shift > _LARGEST_SHIFT * abs(output)).any()
    if is_large and not is_lone_bias:
        raise Declined(last, "it adds so much that float32 would round away whole steps")
    return changed, bias


def _require_scaling(step: Step, scale: Array) -> None:
    factor = step.after(np.ones(()), np.zeros(()))[0]
    require_product(step.op, np.asarray(scale, np.float32), np.asarray(factor, np.float32))
    if not is_finite(step.op.result):
        raise Declined(step.op, "its result could overflow float32")


def _stored_bias(step: Step, scale: Array) -> Array | None:
    """The integers of a quantized bias, if they have exactly the scale of what they join."""
    bias = step.operand.owner
    if not isinstance(step.op, nn.AddOp | nn.BiasAddOp) or not isinstance(bias, qnn.DequantizeOp):
        return None
    stored, own_scale, zero_point = map(constant_value, bias.operands)
    if stored is None or own_scale is None or not np.all(zero_point == 0):
        return None
    if not (own_scale.ravel() == scale.ravel()).all():
        return None
    return stored.reshape(step.constant.shape).astype(np.promote_types(stored.dtype, np.int32))


def scale_before_product(op: nn.MulOp | nn.DivideOp, rewrite: Rewrite) -> SSAValue | None:
    """dequantize(x) * c -> dequantize(x) with another scale, for a product or softmax to take."""
    if (step := Step.of(op)) is None or (source := dequantized(step.input)) is None:
        return None
    # The two forms may differ in the last bit, which an op such as floor would magnify.
    if not only_feeds(op.result, nn.FloatProduct | nn.SoftmaxOp, Movement | nn.PadOp | nn.MulOp):
        return None
    varying = _varying_axes(step.constant, shape_of(op.result))
    axis = common_axis(op, source.channel_axis, *varying)
    if (scale := _shaped_scale(source)) is None:
        raise Declined(op, "its scale is not constant")
    _require_scaling(step, scale)
    scaled = step.after(scale, np.zeros(()))[0]
    scaled = scaled.reshape(() if scaled.size == 1 else -1)
    parameters = qnn.Quantization(rewrite.constant(scaled), source.zero_point)
    return rewrite.emit(qnn.DequantizeOp(source.input, parameters, axis), op)


def hoist_arithmetic(op: Arithmetic, rewrite: Rewrite) -> SSAValue | None:
    """move(y) * c -> move(y * c), so that a later quantize can follow it up to a product."""
    if not any(isinstance(each.owner, Layout) for each in op.operands):
        return None
    if (step := Step.of(op)) is None or not isinstance(move := step.input.owner, Layout):
        return None
    varying = _varying_axes(step.constant, shape_of(op.result))
    if len(varying) > 1 or not move.result.has_one_use() or not comes_from_integers(move.input):
        return None
    if not _leads_to_quantize(op):
        return None
    shape: Shape = ()
    if varying:
        shape = (-1, *[1] * len(shape_of(move.input)[axis_before(move, varying[0]) + 1 :]))
    constant = rewrite.emit(nn.ReshapeOp(step.operand, shape), op)
    operands = (move.input, constant) if step.input is op.operands[0] else (constant, move.input)
    result = nn.AddOp(*operands) if isinstance(op, nn.BiasAddOp) else type(op)(*operands)
    return rewrite.emit(apply_to(move, rewrite.emit(result, op)), move)


def _leads_to_quantize(op: Operation) -> bool:
    """Whether only ops that a quantize can take in, or pass, lie between `op` and one."""
    while (user := op.results[0].get_user_of_unique_use()) is not None:
        if not isinstance(user, Movement | Clamp) and Step.of(user) is None:
            return isinstance(user, qnn.QuantizeOp)
        op = user
    return False


def _varying_axes(constant: Array, shape: Shape) -> list[int]:
    extents = enumerate(constant.shape, len(shape) - constant.ndim)
    return [axis for axis, extent in extents if extent > 1]


def _shaped_scale(op: qnn.QuantizeOp | qnn.DequantizeOp) -> Array | None:
    """The constant scale, shaped to broadcast against the op's result."""
    if (scale := constant_value(op.scale)) is None:
        return None
    return scale.reshape(() if scale.size == 1 else channel_shape(op))


RULES = [
    Rule(qnn.QuantizeOp, requantize_affine),
    Rule(nn.MulOp | nn.DivideOp, scale_before_product),
    Rule(Arithmetic, hoist_arithmetic),
]
