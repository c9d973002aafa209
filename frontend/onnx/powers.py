"""Powers of integers and of float64, which `nn.power` does not take."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64, dtype_of
from qnnc.frontend.onnx.doubles import apply, magnitude, with_sign
from qnnc.frontend.onnx.node import Node

_INT64 = np.dtype(np.int64)
_EXPONENT_BITS = 6
"""With more, the power of any integer but -1, 0 and 1 overflows."""


def _is_whole(node: Node, value: SSAValue) -> SSAValue:
    return node.equal(apply(node, nn.RoundOp, value), value)


def _multiplied(node: Node, base: SSAValue, exponent: SSAValue) -> SSAValue:
    """By squaring. Of an exponent beyond 63, only the parity counts."""
    count = magnitude(node, node.cast(exponent, _INT64))
    result = node.scalar(1, dtype_of(base))
    for bit in range(_EXPONENT_BITS):
        half = node.divide(count, 2)
        result = node.select(node.equal(node.mul(half, 2), count), result, node.mul(result, base))
        base = node.mul(base, base)
        count = half if bit else node.binary(nn.MinimumOp, half, 2 ** (_EXPONENT_BITS - 1) - 1)
    return result


def _by_logarithm(node: Node, base: SSAValue, exponent: SSAValue) -> SSAValue:
    size = magnitude(node, base)
    logarithm = node.mul(apply(node, nn.LogOp, size), exponent)
    size = node.select(node.equal(size, 1), 1, apply(node, nn.ExpOp, logarithm))
    is_even = _is_whole(node, node.mul(exponent, 0.5))
    if_whole = node.select(is_even, size, with_sign(node, size, base))
    has_no_root = node.binary(nn.MinimumOp, node.less(base, 0), node.less(-np.inf, base))
    return node.select(_is_whole(node, exponent), if_whole, node.select(has_no_root, np.nan, size))


def float64_power(node: Node, base: SSAValue, exponent: SSAValue) -> SSAValue:
    exponent = node.cast(exponent, FLOAT64)
    # Multiplying keeps a power such as 2^10 exact.
    product = _multiplied(node, base, exponent)
    product = node.select(node.less(exponent, 0), node.divide(1, product), product)
    is_small = node.less(magnitude(node, exponent), 2**_EXPONENT_BITS)
    is_product = node.binary(nn.MinimumOp, is_small, _is_whole(node, exponent))
    return node.select(is_product, product, _by_logarithm(node, base, exponent))


def integer_power(node: Node, base: SSAValue, exponent: SSAValue) -> SSAValue:
    """The fraction of the true power is dropped."""
    factor = node.select(node.less(exponent, 0), node.divide(1, base), base)
    product = _multiplied(node, factor, exponent)
    if dtype_of(exponent).kind != "f":
        return product
    exponent = node.cast(exponent, FLOAT64)
    real = _by_logarithm(node, node.cast(base, FLOAT64), exponent)
    # An exact root may come out just too low, and would lose a whole 1 with its fraction.
    root = node.cast(node.mul(real, 1 + 2.0**-47), dtype_of(base))
    return node.select(_is_whole(node, exponent), product, root)
