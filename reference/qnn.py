"""The meaning of the `qnn` ops. Integers are held in int64, and floats in float32."""

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.reference.nn import along, multiply
from qnnc.reference.windows import window_counts, window_sums

_EXACT_IN_FLOAT64 = 2**53


def _broadcastable(op: qnn.ScaledOp, *parameters: Array) -> list[Array]:
    return [along(each, op.channel_axis, len(shape_of(op.result))) for each in parameters]


def _steps(stored: Array, zero_point: Array) -> Array:
    return stored.astype(np.int64) - zero_point.astype(np.int64)


def _stored(steps: Array, zero_point: Array) -> Array:
    """`sat(rne(steps) + zero_point)`."""
    limits = np.iinfo(zero_point.dtype)
    rounded = np.rint(np.where(np.isnan(steps), 0, steps)).astype(np.float64)
    return np.clip(rounded + zero_point, limits.min, limits.max)


@meaning.register
def quantize(op: qnn.QuantizeOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point = _broadcastable(op, *parameters)
    return _stored(input / scale, zero_point)


@meaning.register
def dequantize(op: qnn.DequantizeOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point = _broadcastable(op, *parameters)
    return _steps(input, zero_point).astype(np.float32) * scale


@meaning.register
def requantize(op: qnn.RequantizeOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point, output_scale, output_zero_point, *bias = _broadcastable(op, *parameters)
    steps = _steps(input, zero_point)
    if bias:
        steps = (steps.astype(np.float32) if bias[0].dtype.kind == "f" else steps) + bias[0]
    return _stored(steps.astype(np.float32) * (scale / output_scale), output_zero_point)


@meaning.register
def add(op: qnn.AddOp, *operands: Array) -> Array:
    output_scale, output_zero_point = _broadcastable(op, *operands[6:])

    def rescaled(stored: Array, *parameters: Array) -> Array:
        scale, zero_point = _broadcastable(op, *parameters)
        return _steps(stored, zero_point).astype(np.float32) * (scale / output_scale)

    return _stored(rescaled(*operands[:3]) + rescaled(*operands[3:6]), output_zero_point)


@meaning.register
def average_pool(op: qnn.AvgPool2DOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point, output_scale, output_zero_point = _broadcastable(op, *parameters)
    sums = window_sums(op, _steps(input, zero_point)).astype(np.float32)
    multiplier = (scale / output_scale) / window_counts(op).astype(np.float32)
    return _stored(sums * multiplier, output_zero_point)


@meaning.register
def product(
    op: qnn.QuantizedProduct,
    input: Array,
    input_zero_point: Array,
    weights: Array,
    weight_zero_point: Array,
) -> Array:
    input = _steps(input, along(input_zero_point, op.ROW_AXIS, input.ndim))
    weights = _steps(weights, along(weight_zero_point, op.WEIGHT_CHANNEL_AXIS, weights.ndim))
    largest_sum = int(abs(input).max()) * int(abs(weights).sum(op.WEIGHT_REDUCED_AXES).max())
    # NumPy multiplies float matrices a hundred times faster than integer ones.
    exact = np.float64 if largest_sum < _EXACT_IN_FLOAT64 else np.int64
    return multiply(op, input.astype(exact), weights.astype(exact)).astype(np.int64)
