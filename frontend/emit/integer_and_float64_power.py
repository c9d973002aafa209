"""Powers of integers and of float64, which `nn.power` does not take."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64, dtype_of
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.float64_functions import apply, magnitude, with_sign

_INT64 = np.dtype(np.int64)
_EXPONENT_BITS = 6
"""With more, the power of any integer but -1, 0 and 1 overflows."""


def _is_whole(emitter: Emitter, value: SSAValue) -> SSAValue:
    return emitter.equal(apply(emitter, nn.RoundOp, value), value)


def _multiplied(emitter: Emitter, base: SSAValue, exponent: SSAValue) -> SSAValue:
    """By squaring. Of an exponent beyond 63, only the parity counts."""
    count = magnitude(emitter, emitter.cast(exponent, _INT64))
    result = emitter.scalar(1, dtype_of(base))
    for bit in range(_EXPONENT_BITS):
        half = emitter.divide(count, 2)
        result = emitter.select(
            emitter.equal(emitter.mul(half, 2), count), result, emitter.mul(result, base)
        )
        base = emitter.mul(base, base)
        count = half if bit else emitter.binary(nn.MinimumOp, half, 2 ** (_EXPONENT_BITS - 1) - 1)
    return result


def _by_logarithm(emitter: Emitter, base: SSAValue, exponent: SSAValue) -> SSAValue:
    size = magnitude(emitter, base)
    logarithm = emitter.mul(apply(emitter, nn.LogOp, size), exponent)
    size = emitter.select(emitter.equal(size, 1), 1, apply(emitter, nn.ExpOp, logarithm))
    is_even = _is_whole(emitter, emitter.mul(exponent, 0.5))
    if_whole = emitter.select(is_even, size, with_sign(emitter, size, base))
    has_no_root = emitter.binary(nn.MinimumOp, emitter.less(base, 0), emitter.less(-np.inf, base))
    return emitter.select(
        _is_whole(emitter, exponent), if_whole, emitter.select(has_no_root, np.nan, size)
    )


def float64_power(emitter: Emitter, base: SSAValue, exponent: SSAValue) -> SSAValue:
    exponent = emitter.cast(exponent, FLOAT64)
    # Multiplying keeps a power such as 2^10 exact.
    product = _multiplied(emitter, base, exponent)
    product = emitter.select(emitter.less(exponent, 0), emitter.divide(1, product), product)
    is_small = emitter.less(magnitude(emitter, exponent), 2**_EXPONENT_BITS)
    is_product = emitter.binary(nn.MinimumOp, is_small, _is_whole(emitter, exponent))
    return emitter.select(is_product, product, _by_logarithm(emitter, base, exponent))


def integer_power(emitter: Emitter, base: SSAValue, exponent: SSAValue) -> SSAValue:
    """The fraction of the true power is dropped."""
    factor = emitter.select(emitter.less(exponent, 0), emitter.divide(1, base), base)
    product = _multiplied(emitter, factor, exponent)
    if dtype_of(exponent).kind != "f":
        return product
    exponent = emitter.cast(exponent, FLOAT64)
    real = _by_logarithm(emitter, emitter.cast(base, FLOAT64), exponent)
    # An exact root may come out just too low, and would lose a whole 1 with its fraction.
    root = emitter.cast(emitter.mul(real, 1 + 2.0**-47), dtype_of(base))
    return emitter.select(_is_whole(emitter, exponent), product, root)
