"""product(dequantize(x), dequantize(w)) -> dequantize(integer product(x, w))."""

from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import estimate
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.transforms.integer_ranges import exact_product
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.preconditions import (
    dequantized,
    largest,
    require_no_overflow,
    require_product,
)

_INTEGER_FORMS: dict[type[nn.FloatProduct], type[qnn.QuantizedProduct]] = {
    nn.Conv2DOp: qnn.Conv2DOp,
    nn.Conv2DTransposeOp: qnn.Conv2DTransposeOp,
    nn.DenseOp: qnn.DenseOp,
    nn.BatchMatmulOp: qnn.BatchMatmulOp,
}


@dataclass(frozen=True)
class _Operand:
    """A quantized operand, and how its vectors of parameters lie in the result."""

    source: qnn.DequantizeOp
    axis: int | None = None
    """Of the result, counted from the back."""
    entries: list[int] | None = None
    """Which entry of a vector each index along that axis takes, unless it takes its own."""

    def parameter(self, vector: SSAValue, rewrite: Rewrite) -> SSAValue:
        if qnn.is_scalar(vector):
            return vector
        if self.axis is None:
            return _first_entry(vector, rewrite, self.source)
        if self.entries is None:
            return vector
        entries = rewrite.constant(np.array(self.entries, np.int32))
        return rewrite.emit(nn.GatherOp(vector, entries, 0), self.source)


def multiply_integers(op: nn.FloatProduct, rewrite: Rewrite) -> SSAValue:
    input, weights = _operand(op, "input"), _operand(op, "weights")
    input_scale, weight_scale = (constant_value(each.source.scale) for each in (input, weights))
    require_product(op, None if input_scale is None else input_scale.reshape(-1, 1), weight_scale)
    sizes = largest(input.source), largest(weights.source)
    terms = estimate(prod(shape_of(op.weights)[axis] for axis in op.WEIGHT_REDUCED_AXES))
    require_no_overflow(op, *sizes, prod(sizes) * terms)

    stored: list[SSAValue] = []
    for operand, own_axis in ((input, op.ROW_AXIS), (weights, op.RESULT_CHANNEL_AXIS)):
        zero_point = operand.source.zero_point
        if operand.axis == own_axis or qnn.is_scalar(zero_point):
            zero_point = operand.parameter(zero_point, rewrite)
        else:
            zero_point = _first_entry(zero_point, rewrite, op)
        stored += [operand.source.input, zero_point]
    sums = rewrite.emit(exact_product(_INTEGER_FORMS[type(op)], *stored, **op.properties), op)

    # Scales along any other axis make no vector with the channels' scales, so they apply in turn.
    joint: list[SSAValue] = []
    later: list[SSAValue] = []
    for operand in (input, weights):
        scale = operand.parameter(operand.source.scale, rewrite)
        if operand.axis in (None, op.RESULT_CHANNEL_AXIS) or qnn.is_scalar(scale):
            joint.append(scale)
        elif operand.axis is not None:
            later.append(rewrite.emit(nn.ReshapeOp(scale, (-1, *[1] * (-1 - operand.axis))), op))
    if len(joint) == 2:
        joint = [rewrite.emit(nn.MulOp(*joint), op)]
    scale = joint[0] if joint else rewrite.constant(np.ones((), np.float32))
    zero = rewrite.constant(np.zeros((), dtype_of(sums)))
    axis = op.RESULT_CHANNEL_AXIS % len(shape_of(sums))
    result = rewrite.emit(qnn.DequantizeOp(sums, qnn.Quantization(scale, zero), axis), op)
    for scale in later:
        result = rewrite.emit(nn.MulOp(result, scale), op)
    return result


def _operand(op: nn.FloatProduct, role: str) -> _Operand:
    value = getattr(op, role)
    if (source := dequantized(value)) is None:
        if isinstance(value.owner, qnn.DequantizeBlocksOp):
            raise Declined(op, f"its {role} operand is quantized in blocks")
        raise Declined(op, f"its {role} operand is not quantized")
    if source.channel_axis is None:
        return _Operand(source)
    axis = source.channel_axis - len(shape_of(value))
    if (carried := _carry(op, role, source, axis)) is not None:
        return carried
    if _is_uniform(source.scale) and _is_uniform(source.zero_point):
        return _Operand(source)
    is_reduced = axis in (op.WEIGHT_REDUCED_AXES if role == "weights" else (op.INPUT_REDUCED_AXIS,))
    where = f"the parameters of its {role} operand lie along axis {source.channel_axis}"
    if is_reduced or (isinstance(op, nn.Convolution | nn.TransposedConvolution) and axis >= -2):
        raise Declined(op, f"{where}, inside the sum")
    raise Declined(op, f"{where}, where only a scale may vary")


def _carry(op: nn.FloatProduct, role: str, source: qnn.DequantizeOp, axis: int) -> _Operand | None:
    """Where parameters along `axis` of an operand end up, if they can be taken out of the sum."""
    if role == "input" and axis == op.ROW_AXIS:
        return _Operand(source, axis)
    if role == "weights" and isinstance(op, nn.TransposedConvolution):
        # Axis 1 holds the output channels of one group. Axis 0 is the group, if each has one input.
        inputs, outputs = shape_of(op.weights)[:2]
        groups = op.groups.value.data
        channels = range(groups * outputs)
        if axis == op.WEIGHT_CHANNEL_AXIS:
            return _Operand(source, op.RESULT_CHANNEL_AXIS, [each % outputs for each in channels])
        if axis == -4 and inputs == groups:
            return _Operand(source, op.RESULT_CHANNEL_AXIS, [each // outputs for each in channels])
        return None
    if role == "weights" and axis == op.WEIGHT_CHANNEL_AXIS:
        return _Operand(source, op.RESULT_CHANNEL_AXIS)
    is_batch_axis = axis < min(op.INPUT_REDUCED_AXIS, -2)
    return _Operand(source, axis) if is_batch_axis and _is_uniform(source.zero_point) else None


def _is_uniform(parameter: SSAValue) -> bool:
    values = constant_value(parameter)
    return qnn.is_scalar(parameter) or (values is not None and bool((values == values[0]).all()))


def _first_entry(
    vector: SSAValue, rewrite: Rewrite, origin: nn.FloatProduct | qnn.ScaledOp
) -> SSAValue:
    return rewrite.emit(nn.SliceOp(vector, [range(1)]), origin)


RULES = [Rule(nn.FloatProduct, multiply_integers)]
