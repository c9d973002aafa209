"""`nn.cast`. Below the qnn stage a bool is a byte, and a float16 is its 16 bits."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import BOOL, FLOAT16, FLOAT32, DType, dtype_of
from qnnc.lowering.ir.expressions import Expr, at_least, literal, where
from qnnc.lowering.to_linalg.emitter import Emitter, lower

_EXTRA_BITS = 13  # of float32's mantissa, beyond float16's
_REBIAS = 2.0**112  # between their exponents


def carrier(dtype: DType) -> DType:
    """The type in which the lowering holds a tensor of `dtype`."""
    return {BOOL: np.dtype(np.uint8), FLOAT16: np.dtype(np.uint16)}.get(dtype, dtype)


def _from_half(half: Expr) -> Expr:
    """In integer ops, because some CPUs would call a library to convert."""
    bits = half.astype(np.uint32)
    magnitude = (bits & 0x7FFF) << _EXTRA_BITS
    finite = (magnitude.bits_as(np.float32) * _REBIAS).bits_as(np.uint32)
    magnitude = where((bits & 0x7C00).equals(0x7C00), magnitude | 0x7F800000, finite)
    return (magnitude | ((bits & 0x8000) << 16)).bits_as(np.float32)


def _to_half(real: Expr) -> Expr:
    """From float32 or float64, rounded once."""
    unsigned, info = np.dtype(f"u{real.dtype.itemsize}"), np.finfo(real.dtype)
    extra = info.nmant - 10
    bits = real.bits_as(unsigned)
    magnitude = bits & np.iinfo(unsigned).max // 2
    size = magnitude.bits_as(real.dtype)
    rebiased = magnitude - ((info.maxexp - 16) << info.nmant)
    normal = (rebiased + ((1 << extra - 1) - 1) + ((rebiased >> extra) & 1)) >> extra
    # The addition rounds to a multiple of 2^-24, and leaves the count of those in the low bits.
    denormal = (size + 2.0 ** (info.nmant - 24)).bits_as(unsigned) & 0x7FF
    special = where(size.equals(size), literal(0x7C00, unsigned), 0x7E00)
    half = where(size < 2.0**-14, denormal, where(size < 65520, normal, special))
    return (half | ((bits >> 8 * unsigned.itemsize - 16) & 0x8000)).astype(np.uint16)


def _truncate(real: Expr, dtype: DType) -> Expr:
    limits = np.iinfo(dtype)
    is_below_limit = real < float(limits.max + 1)
    inside = where(is_below_limit, at_least(real, float(limits.min)), 0)
    return where(
        is_below_limit, inside.astype(dtype), where(real > 0, literal(limits.max, dtype), 0)
    )


@lower.register
def cast(op: nn.CastOp, emitter: Emitter) -> Expr:
    value, source, to = emitter[op.input], dtype_of(op.input), dtype_of(op.result)
    if source == FLOAT16:
        value = _from_half(value)
    if to == BOOL:
        return where(value.equals(0), literal(0, np.uint8), 1)
    if to == FLOAT16:
        return _to_half(value if value.dtype.kind == "f" else value.astype(FLOAT32))
    return _truncate(value, to) if value.dtype.kind == "f" and to.kind != "f" else value.astype(to)
