"""The circular and the hyperbolic functions, and their inverses."""

from math import log, pi, sqrt

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, dtype_of
from qnnc.frontend.emit.float64_functions import apply, magnitude, polynomial, with_sign
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.empty_operands import converts_elementwise

_ARCTANGENT_TERMS = {FLOAT32: 9, FLOAT64: 20}
"""Enough for angles up to pi / 8."""
_HUGE = 2.0**28
"""From here on, not even float64 tells a square from one more."""


@converts_elementwise("Sin", "Cos", "Tan")
def circular(node: Node) -> SSAValue:
    angle = node.floats(0)
    result = node.emit(nn.CosOp(angle) if node.op_type == "Cos" else nn.SinOp(angle))
    return node.divide(result, node.emit(nn.CosOp(angle))) if node.op_type == "Tan" else result


def _root(node: Node, square: SSAValue) -> SSAValue:
    return apply(node, nn.SqrtOp, square)


def _arctangent(node: Node, slope: SSAValue) -> SSAValue:
    """Of a slope that is not negative, from the nearest of the angles 0, pi / 4 and pi / 2."""
    is_flat, is_steep = node.less(slope, sqrt(2) - 1), node.less(sqrt(2) + 1, slope)

    def by_slope(flat: SSAValue | float, diagonal: SSAValue, steep: SSAValue | float) -> SSAValue:
        return node.select(is_flat, flat, node.select(is_steep, steep, diagonal))

    rise, run = by_slope(slope, node.subtract(slope, 1), -1), by_slope(1, node.add(slope, 1), slope)
    rest, dtype = node.divide(rise, run), dtype_of(slope)
    series = [(-1) ** n / (2 * n + 1) for n in reversed(range(_ARCTANGENT_TERMS[dtype]))]
    angle = node.mul(polynomial(node, node.mul(rest, rest), series), rest)
    return node.add(by_slope(0, node.scalar(pi / 4, dtype), pi / 2), angle)


@converts_elementwise("Atan")
def arctangent(node: Node) -> SSAValue:
    input = node.reals(0)
    return with_sign(node, _arctangent(node, magnitude(node, input)), input)


@converts_elementwise("Asin")
def arcsine(node: Node) -> SSAValue:
    input = node.reals(0)
    cosine = _root(node, node.mul(node.subtract(1, input), node.add(input, 1)))
    return with_sign(node, _arctangent(node, node.divide(magnitude(node, input), cosine)), input)


@converts_elementwise("Acos")
def arccosine(node: Node) -> SSAValue:
    input = node.reals(0)
    slope_of_half = _root(node, node.divide(node.subtract(1, input), node.add(input, 1)))
    return node.mul(_arctangent(node, slope_of_half), 2)


@converts_elementwise("Sinh", "Cosh")
def hyperbolic(node: Node) -> SSAValue:
    input = node.reals(0)
    # The whole exponential would overflow before the result does.
    root = apply(node, nn.ExpOp, node.mul(magnitude(node, input), 0.5))
    half = node.mul(node.mul(root, 0.5), root)
    cosh = node.add(half, node.divide(0.25, half))
    return cosh if node.op_type == "Cosh" else node.mul(apply(node, nn.TanhOp, input), cosh)


def _area(node: Node, size: SSAValue, excess: SSAValue) -> SSAValue:
    """`log(1 + excess)`. For a huge size, where `excess` may overflow, that is `log(2 size)`."""
    is_huge = node.less(_HUGE, size)
    logarithm = node.as_op("Log1p", node.select(is_huge, node.subtract(size, 1), excess))
    return node.select(is_huge, node.add(logarithm, log(2)), logarithm)


@converts_elementwise("Asinh")
def area_sine(node: Node) -> SSAValue:
    size = magnitude(node, input := node.reals(0))
    square = node.mul(size, size)
    root_less_one = node.divide(square, node.add(_root(node, node.add(square, 1)), 1))
    return with_sign(node, _area(node, size, node.add(size, root_less_one)), input)


@converts_elementwise("Acosh")
def area_cosine(node: Node) -> SSAValue:
    less_one = node.subtract(input := node.reals(0), 1)
    excess = node.add(less_one, _root(node, node.mul(less_one, node.add(input, 1))))
    return node.select(node.less(input, 1), np.nan, _area(node, input, excess))


@converts_elementwise("Atanh")
def area_tangent(node: Node) -> SSAValue:
    size = magnitude(node, input := node.reals(0))
    excess = node.divide(node.mul(size, 2), node.subtract(1, size))
    return with_sign(node, node.mul(node.as_op("Log1p", excess), 0.5), input)
