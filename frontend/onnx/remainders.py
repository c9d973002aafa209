"""The remainder of a division, which is exact for floats too."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64, dtype_of
from qnnc.frontend.onnx.doubles import magnitude, scaled, split, with_sign
from qnnc.frontend.onnx.node import Node, Operand

_INT64 = np.dtype(np.int64)
_FRACTION_BITS = 52
_SQUARINGS = 6
"""Two exponents differ by less than 34 * 2^6, and int64 holds 2^33 to start from."""


def truncated_remainder(node: Node, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """It has the sign of `lhs`."""
    if dtype_of(lhs).kind != "f":
        return _of_integers(node, lhs, rhs)
    sizes = (node.cast(magnitude(node, each), FLOAT64) for each in (lhs, rhs))
    return with_sign(node, node.cast(_of_magnitudes(node, *sizes), dtype_of(lhs)), lhs)


def floored_remainder(node: Node, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """It has the sign of `rhs`."""
    remainder = truncated_remainder(node, lhs, rhs)
    if dtype_of(lhs).kind == "u":
        return remainder
    opposes_divisor = node.select(
        node.less(rhs, 0), node.less(0, remainder), node.less(remainder, 0)
    )
    remainder = node.select(opposes_divisor, node.add(remainder, rhs), remainder)
    if dtype_of(lhs).kind == "f":  # a zero has that sign too
        return with_sign(node, magnitude(node, remainder), rhs)
    return remainder


def _of_integers(node: Node, lhs: SSAValue, rhs: Operand) -> SSAValue:
    return node.subtract(lhs, node.mul(node.divide(lhs, rhs), rhs))


def _digits_and_exponent(node: Node, size: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The 53 bits from the leading 1 on, as an integer, and that 1's power of 2."""
    fraction, exponent = split(node, size)
    is_small = node.less(fraction, 1)
    fraction = node.select(is_small, node.mul(fraction, 2), fraction)
    exponent = node.select(is_small, node.subtract(exponent, 1), exponent)
    return node.cast(node.mul(fraction, 2.0**_FRACTION_BITS), _INT64), exponent


def _of_magnitudes(node: Node, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """In integers, as `digits * 2^shift` modulo the divisor's digits."""
    (digits, high), (modulus, low) = (_digits_and_exponent(node, each) for each in (lhs, rhs))

    def times(first: SSAValue, second: SSAValue) -> SSAValue:
        # Both products wrap, but the quotient is so nearly right that their difference does not.
        rough = node.mul(node.cast(first, FLOAT64), node.cast(second, FLOAT64))
        quotient = node.cast(node.divide(rough, node.cast(modulus, FLOAT64)), _INT64)
        near = node.subtract(node.mul(first, second), node.mul(quotient, modulus))
        return _of_integers(node, near, modulus)

    shift = node.cast(node.binary(nn.MaximumOp, node.subtract(high, low), 0), np.dtype(np.int16))
    start = node.cast(node.divide(shift, 2**_SQUARINGS), FLOAT64)
    power = node.cast(scaled(node, node.scalar(1, FLOAT64), start), _INT64)
    for bit in reversed(range(_SQUARINGS)):
        is_clear = node.equal(_of_integers(node, node.divide(shift, 2**bit), 2), 0)
        power = times(power, node.select(is_clear, power, node.mul(power, 2)))
    rest = times(power, digits)
    rest = node.select(node.less(rest, 0), node.add(rest, modulus), rest)
    result = scaled(node, node.cast(rest, FLOAT64), node.subtract(low, _FRACTION_BITS))
    is_defined = node.binary(nn.MinimumOp, node.less(lhs, np.inf), node.less(0, rhs))
    return node.select(node.less(lhs, rhs), lhs, node.select(is_defined, result, np.nan))
