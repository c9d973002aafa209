"""Convolutions and matrix products, as one contraction with different indexing maps."""

from dataclasses import dataclass
from math import gcd, prod

import numpy as np
from xdsl.ir.affine import AffineExpr

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import DType, Shape, dtype_of, shape_of
from qnnc.lowering.ir.affine import ZERO, Indices, dims, times
from qnnc.lowering.ir.expressions import Expr, Known, known, multiply_add
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.windows import cell, pad_image

_VECTOR_OF_CHANNELS = 8


@dataclass(frozen=True)
class _Loops:
    reduction: Shape
    input: Indices
    weights: Indices


def _convolution_loops(op: nn.Convolution, input: Shape, weights: Shape) -> _Loops:
    # The depth is innermost, as packing would make it, so a float sum has one order everywhere.
    batch, channel, row, column, *taps, depth = dims(7)
    groups = input[1] // weights[1]
    source: AffineExpr = depth
    if groups > 1:
        width = weights[0] // groups
        source = times(channel // width if width > 1 else channel, weights[1]) + depth
    image = (batch, source, *cell(op.window, (row, column), tuple(taps)))
    return _Loops((*weights[2:], weights[1]), image, (channel, depth, *taps))


def _matrix_loops(op: nn.Product, input: Shape, weights: Shape) -> _Loops:
    result = shape_of(op.result)
    *outer, channel, depth = dims(len(result) + 1)
    if isinstance(op, nn.Dense):
        return _Loops(input[-1:], (*outer, depth), (channel, depth))

    def batch(operand: Shape) -> Indices:
        axes = range(len(result) - len(operand), len(result) - 2)
        return tuple(
            outer[axis] if size == result[axis] else ZERO
            for axis, size in zip(axes, operand, strict=False)
        )

    return _Loops(input[-1:], (*batch(input), outer[-1], depth), (*batch(weights), depth, channel))


def _contract(op: nn.Product, emitter: Emitter, input: Expr, weights: Expr, dtype: DType) -> Expr:
    """The bare sums of products, for as many channels as `weights` has. `input` is padded."""
    if isinstance(op, nn.Convolution):
        loops = _convolution_loops(op, input.shape, weights.shape)
    else:
        loops = _matrix_loops(op, input.shape, weights.shape)
    shape = list(shape_of(op.result))
    shape[op.RESULT_CHANNEL_AXIS] = weights.shape[op.WEIGHT_CHANNEL_AXIS]
    return emitter.reduce(
        tuple(shape),
        loops.reduction,
        np.zeros((), dtype),
        multiply_add,
        (input, loops.input),
        (weights, loops.weights),
    )


def _padded_input(op: nn.Product, emitter: Emitter, value: Expr) -> Expr:
    input = emitter[op.input]
    if not isinstance(op, nn.Convolution):
        return input
    return pad_image(emitter, input, op.window, shape_of(op.result)[2:], value)


@lower.register
def float_product(op: nn.FloatProduct, emitter: Emitter) -> Expr:
    input = _padded_input(op, emitter, known(np.float32(0)))
    return _contract(op, emitter, input, emitter[op.weights], np.dtype(np.float32))


@lower.register
def quantized_product(op: qnn.QuantizedProduct, emitter: Emitter) -> Expr:
    """`sum((x - zx)(w - zw)) = sum(x w) - zw sum(x) - zx sum(w - zw)`.

    So the inner loop multiplies stored values. Any term may wrap: the total is right whenever it
    fits. With constant weights the last term is a constant.
    """
    dtype, rank = dtype_of(op.result), len(shape_of(op.result))
    input_zero_point = emitter[op.input_zero_point]
    input = _padded_input(op, emitter, input_zero_point)
    weights, weight_zero_point = _weights(op, emitter)
    total = _contract(op, emitter, input, _merge_groups(op, weights), dtype)

    if not weight_zero_point.is_zero():
        one_channel = list(weights.shape)
        one_channel[op.WEIGHT_CHANNEL_AXIS] = 1
        ones = emitter.store(
            known(np.ones((), weights.dtype if weights.dtype.itemsize == 1 else np.int8)),
            tuple(one_channel),
        )
        row_sums = _contract(op, emitter, input, ones, dtype)
        total -= row_sums * weight_zero_point.along(op.RESULT_CHANNEL_AXIS, rank).astype(dtype)

    if not input_zero_point.is_zero():
        column_sums = _column_sums(op, emitter, weights, weight_zero_point)
        if isinstance(op, nn.BatchMatmul):
            column_sums = column_sums.view((*column_sums.shape[:-1], 1, column_sums.shape[-1]))
        else:
            column_sums = column_sums.along(op.RESULT_CHANNEL_AXIS, rank)
        total -= column_sums * input_zero_point.along(op.ROW_AXIS, rank).astype(dtype)
    return total


def _column_sums(
    op: qnn.QuantizedProduct, emitter: Emitter, weights: Expr, zero_point: Expr
) -> Expr:
    """`sum(w - zw)`. Weights that vary are summed as they are stored, which spares a pass."""
    dtype, axes = dtype_of(op.result), op.WEIGHT_REDUCED_AXES
    if isinstance(weights, Known) or zero_point.is_zero() or zero_point.shape:
        return emitter.sum(_weight_steps(op, weights, zero_point), axes, dtype)
    depth = emitter.size(prod(weights.shape[axis] for axis in axes), dtype)
    return emitter.store(emitter.sum(weights, axes, dtype) - zero_point.astype(dtype) * depth)


def _weight_steps(op: qnn.QuantizedProduct, weights: Expr, zero_point: Expr) -> Expr:
    if zero_point.is_zero():
        return weights
    wide = np.int16 if weights.dtype.itemsize == 1 else np.int32
    zero_point = zero_point.along(op.WEIGHT_CHANNEL_AXIS, len(weights.shape))
    return weights.astype(wide) - zero_point.astype(wide)


def _weights(op: qnn.QuantizedProduct, emitter: Emitter) -> tuple[Expr, Expr]:
    """The weights and their zero point, which is subtracted now where that beats row sums."""
    weights, zero_point = emitter[op.weights], emitter[op.weight_zero_point]
    if zero_point.is_zero():
        return weights, zero_point
    steps = _weight_steps(op, weights, zero_point)
    if isinstance(steps, Known) and (steps.array == steps.array.astype(np.int8)).all():
        return steps.astype(np.int8), known(0)
    if isinstance(op, nn.Convolution) and op.groups.value.data > 1:
        return emitter.store(steps), known(0)  # each group would need row sums of its own
    return weights, zero_point


def _merge_groups(op: qnn.QuantizedProduct, weights: Expr) -> Expr:
    """Join narrow groups until each fills a vector, with zeros between the unrelated channels.

    The dot-product kernel then wastes some lanes, and is still far ahead of plain loops.
    """
    if not isinstance(op, nn.Convolution) or not isinstance(weights, Known):
        return weights
    groups, (channels, depth, *kernel) = op.groups.value.data, weights.shape
    width = channels // groups
    if groups == 1 or width == depth == 1:  # the latter is depthwise, with a kernel of its own
        return weights
    count = _VECTOR_OF_CHANNELS // gcd(width, _VECTOR_OF_CHANNELS)
    if groups % count and groups > _VECTOR_OF_CHANNELS:
        return weights
    count = groups if groups % count else count
    blocks = weights.array.reshape(-1, count, width, 1, depth, *kernel)
    diagonal = np.eye(count, dtype=weights.dtype).reshape(count, 1, count, 1, 1, 1)
    return known((blocks * diagonal).reshape(channels, count * depth, *kernel))
