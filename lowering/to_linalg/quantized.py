"""The formulas of the `qnn` ops that work element by element."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import qnn
from qnnc.dialects.tensors import NARROW_INTEGERS, constant_value, dtype_of, shape_of
from qnnc.lowering.ir.expressions import Expr, Known, known, where
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.rounding import (
    to_stored,
    to_stored_by_integers,
    to_whole_steps,
)
from qnnc.transforms.integer_ranges import largest_magnitude, total_fits_32_bits


def parameters(op: qnn.ScaledOp, emitter: Emitter, *values: SSAValue) -> list[Expr]:
    """Scales, zero points or biases, shaped to broadcast against the op's result."""
    return [emitter[value].along(op.channel_axis, len(shape_of(op.result))) for value in values]


def _exact_steps(
    op: qnn.ScaledOp, emitter: Emitter, stored: SSAValue, zero_point: SSAValue, *bias: SSAValue
) -> Expr:
    """`stored - zero_point + bias`, summed in 32 bits where that is proven to be enough."""
    offset, *addends = parameters(op, emitter, zero_point, *bias)
    is_unchanged = offset.is_zero() and not bias and dtype_of(stored) == np.int32
    wide = np.int32 if is_unchanged or total_fits_32_bits(stored, zero_point, *bias) else np.int64
    steps = emitter[stored].astype(wide) - offset.astype(wide)
    return sum((addend.astype(wide) for addend in addends), steps)


def _largest_steps(*addends: SSAValue) -> int:
    return sum(largest_magnitude(each, read_weights=False) for each in addends)


@lower.register
def quantize(op: qnn.QuantizeOp, emitter: Emitter) -> Expr:
    scale, zero_point = parameters(op, emitter, *op.quantization())
    return to_stored(emitter[op.input] / scale, zero_point)


@lower.register
def dequantize(op: qnn.DequantizeOp, emitter: Emitter) -> Expr:
    (scale,) = parameters(op, emitter, op.scale)
    return _exact_steps(op, emitter, op.input, op.zero_point).astype(np.float32) * scale


@lower.register
def requantize(op: qnn.RequantizeOp, emitter: Emitter) -> Expr:
    if op.rounding.data == qnn.HALF_EVEN:
        return _requantize_in_floats(op, emitter, to_stored)
    scale, output_scale, output_zero_point = parameters(
        op, emitter, op.input_scale, *op.quantization("output_")
    )
    ratio = scale.astype(np.float64) / output_scale.astype(np.float64)
    assert isinstance(ratio, Known)
    steps = _biased_steps(op, emitter).astype(np.int64)
    return to_stored_by_integers(steps, ratio.array, output_zero_point, op.rounding.data)


def _biased_steps(op: qnn.RequantizeOp, emitter: Emitter) -> Expr:
    """With the bias, if that is an integer."""
    addends = [] if op.bias is None or dtype_of(op.bias) == np.float32 else [op.bias]
    return _exact_steps(op, emitter, op.input, op.input_zero_point, *addends)


def _requantize_in_floats(
    op: qnn.RequantizeOp, emitter: Emitter, rounded: Callable[..., Expr]
) -> Expr:
    scale, output_scale, output_zero_point = parameters(
        op, emitter, op.input_scale, *op.quantization("output_")
    )
    steps, multiplier = _biased_steps(op, emitter).astype(np.float32), scale / output_scale
    largest = _largest_steps(op.input, op.input_zero_point)
    if op.bias is not None and dtype_of(op.bias) == np.float32:
        (bias,) = parameters(op, emitter, op.bias)
        steps, largest = steps + bias, largest + bias.largest
    elif op.bias is not None:
        largest += _largest_steps(op.bias)
    return rounded(steps * multiplier, output_zero_point, largest * multiplier.largest)


def _private_requantize(
    op: qnn.AdditiveOp, stored: SSAValue, zero_point: SSAValue
) -> qnn.RequantizeOp | None:
    """The op that makes an operand for `op` alone, and adds the zero point that it takes off."""
    source = stored.owner
    if not isinstance(source, qnn.RequantizeOp) or source.rounding.data != qnn.HALF_EVEN:
        return None
    added, taken = constant_value(source.output_zero_point), constant_value(zero_point)
    cancels = added is not None and taken is not None and len({*added.flat, *taken.flat}) == 1
    is_read_once = stored.has_one_use() and shape_of(stored) == shape_of(op.result)
    return source if cancels and is_read_once and dtype_of(stored) in NARROW_INTEGERS else None


@lower.register
def add_or_subtract(op: qnn.AdditiveOp, emitter: Emitter) -> Expr:
    output_scale, output_zero_point = parameters(op, emitter, *op.quantization("output_"))
    terms: list[Expr] = []
    largest, has_inlined = 0.0, False
    for stored, (scale, zero_point) in (
        (op.lhs, op.quantization("lhs_")),
        (op.rhs, op.quantization("rhs_")),
    ):
        multiplier = parameters(op, emitter, scale)[0] / output_scale
        largest += _largest_steps(stored, zero_point) * multiplier.largest
        # Only one operand can share this op's kernel. The other is better stored narrow.
        if not has_inlined and (source := _private_requantize(op, stored, zero_point)):
            steps, has_inlined = _requantize_in_floats(source, emitter, to_whole_steps), True
        else:
            steps = _exact_steps(op, emitter, stored, zero_point).astype(np.float32)
        terms.append(steps * multiplier)
    total = terms[0] + terms[1] if isinstance(op, qnn.AddOp) else terms[0] - terms[1]
    return to_stored(total, output_zero_point, largest)


@lower.register
def leaky_relu(op: qnn.LeakyReluOp, emitter: Emitter) -> Expr:
    scale, _, output_scale, output_zero_point = parameters(op, emitter, *op.parameters())
    steps = _exact_steps(op, emitter, op.input, op.input_zero_point).astype(np.float32)
    above = scale / output_scale
    below = above * known(np.float32(op.alpha.value.data))
    largest = _largest_steps(op.input, op.input_zero_point) * (above.largest + below.largest)
    return to_stored(steps * where(steps < 0, below, above), output_zero_point, largest)
