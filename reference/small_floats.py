"""The meaning of `nn.encode` and `nn.decode`, from a list of each format's values."""

from functools import cache

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning


@cache
def _magnitudes(format: nn.FloatFormat) -> Array:
    """By pattern: the finite values, and then the one that would come next."""
    exponent, fraction = np.divmod(np.arange(format.largest + 2), 2**format.mantissa_bits)
    is_denormal = (exponent == 0) & (format.mantissa_bits > 0)
    significand = ~is_denormal + fraction / 2**format.mantissa_bits
    return np.ldexp(significand, exponent + is_denormal - format.bias)


@meaning.register
def decode(op: nn.DecodeOp, patterns: Array) -> Array:
    format = op.float_format
    values = np.full(format.sign, np.nan, np.float32)
    values[: format.largest + 1] = _magnitudes(format)[:-1]
    if format.nan == "ieee":
        values[format.largest + 1] = np.inf
    values = np.concatenate([values, -values])
    if format.nan == "minus zero":
        values[format.sign] = np.nan
    return values.take(patterns, mode="wrap")


@meaning.register
def encode(op: nn.EncodeOp, values: Array) -> Array:
    format, sizes = op.float_format, abs(values)
    magnitudes = _magnitudes(format)
    midpoints = (magnitudes[:-1] + magnitudes[1:]) / 2
    below, above = (np.searchsorted(midpoints, sizes, side) for side in ("left", "right"))
    patterns = np.minimum(np.where(below % 2, above, below), format.largest + (not op.saturates))
    is_negative = np.signbit(values) & ((patterns != 0) | (format.nan != "minus zero"))
    return np.where(np.isnan(values), format.canonical_nan, patterns | is_negative * format.sign)
