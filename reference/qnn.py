"""The meaning of the `qnn` ops. Integers are held in int64, and floats in float32."""

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.reference.nn import FUNCTIONS, along, multiply, precise
from qnnc.reference.rounding import rescale, to_stored
from qnnc.reference.windows import window_counts, window_sums

_EXACT_IN_FLOAT64 = 2**53


def _broadcastable(op: qnn.ScaledOp, *parameters: Array) -> list[Array]:
    return [along(each, op.channel_axis, len(shape_of(op.result))) for each in parameters]


def _steps(stored: Array, zero_point: Array) -> Array:
    return stored.astype(np.int64) - zero_point.astype(np.int64)


@meaning.register
def quantize(op: qnn.QuantizeOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point = _broadcastable(op, *parameters)
    return to_stored(input / scale, zero_point)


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
    return rescale(steps, scale, output_scale, output_zero_point, op.rounding.data)


def _operands(op: qnn.BinaryOp, *operands: Array) -> list[tuple[Array, Array]]:
    """The steps and the scale of each operand, and then the output's zero point and scale."""
    lhs_scale, lhs_zero_point, rhs_scale, rhs_zero_point, scale, zero_point = _broadcastable(
        op, *operands[1:3], *operands[4:]
    )
    lhs, rhs = _steps(operands[0], lhs_zero_point), _steps(operands[3], rhs_zero_point)
    return [(lhs, lhs_scale), (rhs, rhs_scale), (zero_point, scale)]


@meaning.register
def add_or_subtract(op: qnn.AdditiveOp, *operands: Array) -> Array:
    *terms, (zero_point, output_scale) = _operands(op, *operands)
    if op.operand_rounding is None:
        lhs, rhs = (steps.astype(np.float32) * (scale / output_scale) for steps, scale in terms)
    else:
        zero, rounding = np.zeros((), np.int32), op.operand_rounding.data
        lhs, rhs = (rescale(*term, output_scale, zero, rounding) for term in terms)
    return to_stored(lhs + rhs if isinstance(op, qnn.AddOp) else lhs - rhs, zero_point)


@meaning.register
def mul(op: qnn.MulOp, *operands: Array) -> Array:
    (lhs, lhs_scale), (rhs, rhs_scale), (zero_point, scale) = _operands(op, *operands)
    return rescale(lhs * rhs, lhs_scale * rhs_scale, scale, zero_point, op.rounding.data)


@meaning.register
def concatenate(op: qnn.ConcatenateOp, *operands: Array) -> Array:
    count = len(op.inputs)
    *parameters, output_scale, output_zero_point = (each.reshape(()) for each in operands[count:])

    def part(input: Array, scale: Array, zero_point: Array, source: qnn.Quantization) -> Array:
        if source.is_known_to_equal(op.to):
            return input
        steps = _steps(input, zero_point)
        return rescale(steps, scale, output_scale, output_zero_point, op.rounding.data)

    parts = map(part, operands[:count], parameters[:count], parameters[count:], op.sources)
    return np.concatenate(list(parts), op.axis.value.data)


@meaning.register
def table(op: qnn.TableOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point, output_scale, output_zero_point = _broadcastable(op, *parameters)
    real = _steps(input, zero_point).astype(np.float32) * scale
    mapped = np.asarray(FUNCTIONS[op.FUNCTION](precise(real)), np.float32)
    return to_stored(mapped / output_scale, output_zero_point)


@meaning.register
def leaky_relu(op: qnn.LeakyReluOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point, output_scale, output_zero_point = _broadcastable(op, *parameters)
    steps, multiplier = _steps(input, zero_point).astype(np.float32), scale / output_scale
    slope = np.where(steps < 0, multiplier * np.float32(op.alpha.value.data), multiplier)
    return to_stored(steps * slope, output_zero_point)


@meaning.register
def softmax(op: qnn.SoftmaxOp, input: Array, *parameters: Array) -> Array:
    scale, _, output_scale, output_zero_point = _broadcastable(op, *parameters)
    axis = op.over.value.data
    below = _steps(input, input.max(axis, keepdims=True))
    powers = np.rint(op.ONE * np.exp(precise(scale) * below)).astype(np.int64)
    shares = powers.astype(np.float32) / powers.sum(axis, keepdims=True).astype(np.float32)
    return to_stored(shares / output_scale, output_zero_point)


@meaning.register
def blocks(op: qnn.BlockedOp, input: Array, *parameters: Array) -> Array:
    axis = op.axis.value.data
    block = np.arange(input.shape[axis]) // op.block_size.value.data
    scale, zero_point = (
        each.reshape(()) if each.size == 1 else each.take(block, axis) for each in parameters
    )
    if isinstance(op, qnn.QuantizeBlocksOp):
        return to_stored(input / scale, zero_point)
    return _steps(input, zero_point).astype(np.float32) * scale


@meaning.register
def dynamic_quantize(op: qnn.DynamicQuantizeOp, input: Array) -> tuple[Array, ...]:
    low, high = (extreme.reduce(input, None, initial=0) for extreme in (np.fmin, np.fmax))
    scale = (high - low) / np.float32(255) if high > low else np.ones((), np.float32)
    zero_point = to_stored(-low / scale, np.zeros((), np.uint8)).astype(np.uint8)
    return to_stored(input / scale, zero_point), scale, zero_point


@meaning.register
def simulated(op: qnn.SimulatedOp, input: Array, code: Array, *parameters: Array) -> Array:
    scale, zero_point = _broadcastable(op, *parameters)
    if code.item() not in op.CODES:
        return input
    if isinstance(op, qnn.SimulatedDequantizeOp):
        return (input - zero_point.astype(np.float32)) * scale
    limits = np.iinfo(op.CODES[code.item()])
    return to_stored(input / scale, zero_point).clip(limits.min, limits.max)


@meaning.register
def average_pool(op: qnn.AvgPool2DOp, input: Array, *parameters: Array) -> Array:
    scale, zero_point, output_scale, output_zero_point = _broadcastable(op, *parameters)
    sums = window_sums(op, _steps(input, zero_point)).astype(np.float32)
    multiplier = (scale / output_scale) / window_counts(op).astype(np.float32)
    return to_stored(sums * multiplier, output_zero_point)


@meaning.register
def product(
    op: qnn.QuantizedProduct,
    input: Array,
    input_zero_point: Array,
    weights: Array,
    weight_zero_point: Array,
) -> Array:
    input = _steps(input, along(input_zero_point, op.ROW_AXIS, input.ndim))
    if isinstance(op, qnn.Conv2DTransposeOp) and weight_zero_point.size > 1:
        inputs_per_group = len(weights) // op.groups.value.data
        by_group = weight_zero_point.reshape(-1, weights.shape[1], 1, 1)
        weights = _steps(weights, by_group.repeat(inputs_per_group, axis=0))
    else:
        weights = _steps(weights, along(weight_zero_point, op.WEIGHT_CHANNEL_AXIS, weights.ndim))
    totals = abs(weights).sum(op.WEIGHT_REDUCED_AXES)
    largest_sum = int(abs(input).max(initial=0)) * int(totals.max(initial=0))
    # NumPy multiplies float matrices a hundred times faster than integer ones.
    exact = np.float64 if largest_sum < _EXACT_IN_FLOAT64 else np.int64
    return multiply(op, input.astype(exact), weights.astype(exact)).astype(np.int64)
