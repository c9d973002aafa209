"""Pools as reductions over a window."""

from collections.abc import Callable
from math import prod
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from qnnc.artifact.sizes import always_holds, is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.expressions import Expr, Known, known, maximum, minimum, where
from qnnc.lowering.to_linalg.emitter import Emitter, largest_table, lower
from qnnc.lowering.to_linalg.quantized import parameters
from qnnc.lowering.to_linalg.rounding import to_stored
from qnnc.lowering.to_linalg.windows import cell, pad_image, without_idle_taps
from qnnc.transforms.integer_ranges import INT32_MAX, largest_magnitude


def _pool(
    op: nn.Pool, emitter: Emitter, neutral: Array, combine: Callable[[Expr, Expr], Expr]
) -> Expr:
    image, positions = emitter[op.input], shape_of(op.result)[2:]
    window = without_idle_taps(op.window, image.shape[2:], positions)
    padded = pad_image(emitter, image, window, positions, known(neutral.astype(image.dtype)))
    batch, channel, *position = dims(4)
    taps = dims(2, start=4)
    return emitter.reduce(
        shape_of(op.result),
        window.kernel,
        neutral,
        lambda so_far, element, _: combine(so_far, element.astype(neutral.dtype)),
        (padded, (batch, channel, *cell(window, tuple(position), taps))),
        (emitter.shape_only(window.kernel, image.dtype), taps),
    )


def _taps_inside(
    op: nn.AveragePool, emitter: Emitter, with_padding: bool, dtype: DTypeLike
) -> Expr:
    """How many taps of each window fall on the image, or on the image and its padding."""
    rows, columns = (_taps_along(op, emitter, axis, with_padding) for axis in range(2))
    if all(isinstance(each, Known) and np.ptp(each.array) == 0 for each in (rows, columns)):
        rows, columns = (known(cast(Known, each).array.ravel()[:1]) for each in (rows, columns))
    rows, columns = (emitter.store(each.astype(dtype)) for each in (rows, columns))
    rows = rows.view((*rows.shape, 1))
    return rows * emitter.apart(columns, rows, largest_table(shape_of(op.result)))


def _taps_along(op: nn.AveragePool, emitter: Emitter, axis: int, with_padding: bool) -> Expr:
    window, size, count = op.window, shape_of(op.input)[2 + axis], shape_of(op.result)[2 + axis]
    (before, after), stride, dilation = (
        window.padding[axis::2],
        window.strides[axis],
        window.dilations[axis],
    )
    taps = emitter.size(window.kernel[axis], np.int32)
    first, end = (0, before + size + after) if with_padding else (before, before + size)
    if first == 0 and always_holds(end - (count - 1) * stride - window.span(axis)):
        return known(taps.array) if isinstance(taps, Known) else taps

    def taps_before(cell: int) -> Expr:
        distances = emitter.size(cell, np.int32) - emitter.iota((count,)) * stride
        return minimum((maximum(distances, 0) + (dilation - 1)) / dilation, taps)

    return taps_before(end) - taps_before(first)


def _divisors(op: nn.AveragePool, emitter: Emitter) -> Expr:
    return _taps_inside(op, emitter, op.count_padding is not None, np.float32)


@lower.register
def max_pool(op: nn.MaxPool2DOp, emitter: Emitter) -> Expr:
    dtype = emitter[op.input].dtype
    lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return _pool(op, emitter, np.array(lowest, dtype), maximum)


@lower.register
def average_pool(op: nn.AvgPool2DOp, emitter: Emitter) -> Expr:
    return _pool(op, emitter, np.zeros((), np.float32), Expr.__add__) / _divisors(op, emitter)


@lower.register
def quantized_average_pool(op: qnn.AvgPool2DOp, emitter: Emitter) -> Expr:
    scale, zero_point, output_scale, output_zero_point = parameters(op, emitter, *op.parameters())
    bound = 2 * largest_magnitude(op.input) * prod(op.window.kernel)
    wide = np.int32 if always_holds(INT32_MAX - bound) else np.int64
    # The padding holds 0, so the zero point comes off only for the taps that fell on the image.
    sums = _pool(op, emitter, np.zeros((), wide), Expr.__add__)
    steps = sums - zero_point.astype(wide) * _taps_inside(op, emitter, False, wide)
    multiplier = scale / output_scale / _divisors(op, emitter)
    largest = (bound if is_fixed(bound) else 2.0**63) * multiplier.largest
    return to_stored(steps.astype(np.float32) * multiplier, output_zero_point, largest)


@lower.register
def mean_pool(op: qnn.MeanPool2DOp, emitter: Emitter) -> Expr:
    """Vectors cannot divide integers, but below 2^24 a float quotient has the right whole part."""
    bound = (largest_magnitude(op.input) + 1) * prod(op.window.kernel)
    wide, real = (np.int32, np.float32) if always_holds(2**24 - bound) else (np.int64, np.float64)
    sums = _pool(op, emitter, np.zeros((), wide), Expr.__add__)
    counts = _taps_inside(op, emitter, op.count_padding is not None, wide)
    half = counts >> 1
    means = where(sums < 0, sums - half, sums + half).astype(real) / counts.astype(real)
    return means.astype(np.int32).astype(emitter[op.input].dtype)
