"""`nn.encode` and `nn.decode`, by moving bits. No float32 denormal takes part in any arithmetic."""

from math import prod

import numpy as np

from qnnc.dialects import nn
from qnnc.lowering.ir.expressions import Expr, Known, Read, known, literal, minimum, where
from qnnc.lowering.to_linalg.emitter import Emitter, lower

_MANTISSA_BITS, _BIAS = 23, 127
_INFINITY, _NAN = 0x7F800000, 0x7FC00000


@lower.register
def encode(op: nn.EncodeOp, emitter: Emitter) -> Expr:
    real, format = emitter[op.input], op.float_format
    info, signed = np.finfo(real.dtype), np.dtype(f"i{real.dtype.itemsize}")
    extra, rebias = info.nmant - format.mantissa_bits, info.maxexp - 1 - format.bias
    bits = real.bits_as(signed)
    magnitude = bits & np.iinfo(signed).max
    rebiased = magnitude - (rebias << info.nmant)
    pattern = (rebiased + ((1 << extra - 1) - 1) + ((rebiased >> extra) & 1)) >> extra
    if rebias:
        # The sum rounds to a multiple of the least value, and has their count in its low bits.
        size, least_normal = magnitude.bits_as(real.dtype), 2.0 ** (1 - format.bias)
        count = (size + least_normal * 2**extra).bits_as(signed) & format.sign - 1
        pattern = where(size < least_normal, count, pattern)
    pattern = minimum(pattern, format.largest + (not op.saturates))
    sign = (bits >> info.bits - 1) & format.sign
    if format.nan == "minus zero":
        sign = where(pattern.equals(0), 0, sign)
    # CPUs disagree on the sign of a NaN, so it must not show.
    is_nan = magnitude > int(np.array(np.inf, real.dtype).view(signed))
    return where(is_nan, format.canonical_nan, pattern | sign).astype(format.dtype)


@lower.register
def decode(op: nn.DecodeOp, emitter: Emitter) -> Expr:
    patterns, format = emitter[op.input], op.float_format
    if op.lazy is not None and isinstance(patterns, Known):
        patterns = _stored(emitter, patterns, format)
    return _float32_bits(patterns.astype(np.int32), format).bits_as(np.float32)


def _stored(emitter: Emitter, patterns: Known, format: nn.FloatFormat) -> Expr:
    """As a tensor that does not fold. The two halves of a 4-bit one share their bytes."""
    if format.sign > 8 or prod(patterns.shape) % 2:
        return Read(patterns.shape, patterns.dtype, emitter.tensor(patterns))
    low, high = patterns.array.reshape(2, -1)
    packed = Read(low.shape, low.dtype, emitter.tensor(known(low & 15 | high << 4)))
    halves = emitter.store(packed >> known(np.array([[0], [4]], np.uint8)))
    return emitter.reshape(halves, patterns.shape)


def _float32_bits(pattern: Expr, format: nn.FloatFormat) -> Expr:
    extra = _MANTISSA_BITS - format.mantissa_bits
    if not format.mantissa_bits:
        bits = where(pattern.equals(0), 1 << extra - 1, pattern << extra)
        return where(pattern > format.largest, _NAN, bits)
    if format.bias == _BIAS:
        return pattern << extra
    magnitude = pattern & format.sign - 1
    denormal = magnitude.astype(np.float32) * 2.0 ** (1 - format.bias - format.mantissa_bits)
    normal = (magnitude << extra) + (_BIAS - format.bias << _MANTISSA_BITS)
    bits = where(magnitude < 1 << format.mantissa_bits, denormal.bits_as(np.int32), normal)
    if format.nan == "ieee":
        special = where(magnitude > format.largest + 1, literal(_NAN, np.int32), _INFINITY)
        bits = where(magnitude > format.largest, special, bits)
    elif format.nan != "none":
        is_nan = (pattern if format.nan == "minus zero" else magnitude).equals(format.canonical_nan)
        bits = where(is_nan, _NAN, bits)
    return bits | (pattern & format.sign) << 32 - format.sign.bit_length()
