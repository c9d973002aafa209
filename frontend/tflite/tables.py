"""The functions of 16-bit integers that TFLite interpolates between the entries of a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array
from qnnc.frontend.tflite.fixed_point import look_up, rescale
from qnnc.frontend.tflite.quantized import rounded

RealFunction = Callable[[Array], Array]

# TFLite's table of `2^16 / (1 + e^(-i / 24))` was fitted, and is 1 above the nearest integer here.
_RAISED = (
    4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40, 41,
    43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255,
)  # fmt: skip
_SIGMOID = np.rint(2**16 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
_SIGMOID[list(_RAISED)] += 1


def in_float32(function: RealFunction, x: Any) -> Array:
    """Rounded once, as C's functions nearly always are and NumPy's are not."""
    return np.asarray(function(np.asarray(x, np.float64))).astype(np.float32)


def _between_sigmoids(x: Array, bits: int, beyond: int) -> Array:
    whole, part = np.divmod(abs(x), 2**bits)
    lower, upper = (_SIGMOID[np.minimum(whole + n, 255)] for n in range(2))
    return np.where(whole >= 255, beyond, (lower << bits) + part * (upper - lower))


def logistic(x: Array) -> Array:
    """In steps of 2^-15, where `x` is in steps of 2^-12 / 3."""
    above = _between_sigmoids(x, 9, 0x7FFF << 10)
    return (np.where(x >= 0, above, 2**25 - above - 1) + 2**9 >> 10).astype(np.int16)


def tanh(x: Array) -> Array:
    """In steps of 2^-15, where `x` is in steps of 2^-12 / 3."""
    above = _between_sigmoids(x, 8, 0xFFFF << 8) - 2**23
    return (np.where(x >= 0, above, -above - 1) + 2**7 >> 8).astype(np.int16)


def sampled(
    function: RealFunction, scale: np.float32, zero_point: int, output_scale: np.float32
) -> Array:
    """513 entries, each moved by half of the error in the middle of its stretch."""
    low, high = (scale * np.float32(end - zero_point) for end in (-(2**15), 2**15 - 1))
    step = (high - low) / 512
    factor = 2**16 / (output_scale * (2**15 - 1) - output_scale * -(2**15))
    points = low + np.arange(513, dtype=np.float32) * step
    exact = in_float32(function, points) * factor
    entries, middles = (
        rounded(each).astype(np.float32)
        for each in (exact[:-1], in_float32(function, points[:-1] + step / 2) * factor)
    )
    errors = rounded((exact[1:] + entries) / 2).astype(np.float32) - middles
    last = rounded(in_float32(function, high) * factor)
    table = np.append(entries - rounded(errors / 2), last)
    return table.clip(-(2**15), 2**15 - 1).astype(np.int32)


def interpolated(table: Array, x: Any) -> Any:
    """`table` is from `sampled`, and `x` holds 16-bit values as int32."""
    stretch = rescale(x, (1, 7), bias=2**15 - 64, rounding=qnn.UPWARD)
    slope = look_up(np.diff(table).astype(np.int16).astype(np.int32), stretch)
    rise = rescale(slope, (x + 2**15 - stretch * 128, 7), rounding=qnn.UPWARD)
    return (look_up(table, stretch) + rise).astype(np.int16)
