"""Convolution and pooling, one tap of the window at a time."""

from collections.abc import Iterator

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of


def taps(
    op: nn.Convolution | nn.Pool, image: Array, padding: float, beyond: float
) -> Iterator[Array]:
    """What each tap sees at every position of the window, in row-major order of the taps.

    `padding` fills the op's padding, and `beyond` the cells past it that `ceil_mode` reaches.
    """
    window = op.window
    top, left, bottom, right = window.padding
    row_step, column_step = window.strides
    height, width = shape_of(op.result)[2:]
    image = np.pad(image, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=padding)
    if window.ceil_mode:
        widths = [(0, 0), (0, 0), (0, row_step), (0, column_step)]
        image = np.pad(image, widths, constant_values=beyond)
    for row, column in np.ndindex(*window.kernel):
        start = image[:, :, row * window.dilations[0] :, column * window.dilations[1] :]
        yield start[:, :, ::row_step, ::column_step][:, :, :height, :width]


def convolve(op: nn.Convolution, image: Array, weights: Array) -> Array:
    groups = op.groups.value.data
    batch, channels, height, width = shape_of(op.result)
    filters = weights.reshape(groups, channels // groups, weights.shape[1], -1)
    total = np.zeros((batch, groups, channels // groups, height * width), image.dtype)
    for index, tap in enumerate(taps(op, image, 0, 0)):
        pixels = tap.reshape(batch, groups, -1, height * width)
        total += np.ascontiguousarray(filters[..., index]) @ pixels
    return total.reshape(batch, channels, height, width)


def window_sums(op: nn.AveragePool, image: Array) -> Array:
    return np.asarray(sum(taps(op, image, 0, 0)))


def window_counts(op: nn.AveragePool) -> Array:
    ones = np.ones((1, 1, *shape_of(op.input)[2:]), np.int64)
    return np.asarray(sum(taps(op, ones, op.count_padding is not None, 0)))


def scatter(op: nn.TransposedConvolution, image: Array, weights: Array) -> Array:
    """A transposed convolution, with weights of shape (groups, inputs, outputs, height, width)."""
    window, groups = op.window, op.groups.value.data
    batch, channels, height, width = shape_of(op.result)
    rows, columns = image.shape[2:]
    top, left, bottom, right = window.padding
    canvas = np.zeros((batch, channels, top + height + bottom, left + width + right), image.dtype)
    pixels = image.reshape(batch, groups, -1, rows * columns)
    for row, column in np.ndindex(*window.kernel):
        tap = np.ascontiguousarray(weights[..., row, column].swapaxes(1, 2))
        start = canvas[:, :, row * window.dilations[0] :, column * window.dilations[1] :]
        reached = start[:, :, :: window.strides[0], :: window.strides[1]][:, :, :rows, :columns]
        reached += (tap @ pixels).reshape(reached.shape)
    return canvas[:, :, top : top + height, left : left + width]
