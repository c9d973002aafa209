"""Ops of two tensors or more, element by element."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_dtype
from qnnc.dialects.tensors import BOOL, every_value
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.exact_remainder import floored_remainder
from qnnc.frontend.tflite.fixed_point import Multiplier, normalized, reciprocal, rescale
from qnnc.frontend.tflite.linear_forms import linear_form
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import (
    activated,
    ratio_of,
    rescaled,
    steps,
    steps_of,
    zero_point_of,
)


def _in_output(node: Node, total: Any, ratio: Any) -> Any:
    return activated(node, rescale(total, Multiplier.of(ratio), zero_point_of(node.output)))


def _aligned(node: Node, bits: int) -> tuple[Any, Any, float]:
    """Both operands in steps of `unit / 2^bits`, and that unit: twice the larger scale."""
    scales = [float(node.tensor(index).scale) for index in range(2)]
    unit = 2 * max(scales)
    lhs, rhs = (rescaled(node, n, scale / unit, extra_bits=bits) for n, scale in enumerate(scales))
    return lhs, rhs, unit


@converts("ADD", "SUB")
def add_or_subtract(node: Node) -> Any:
    combine = np.add if node.op_type == "ADD" else np.subtract
    if not node.is_quantized:
        return activated(node, combine(node.array(0), node.array(1)))
    bits = 15 if node.dtype(0).itemsize == 2 else 20
    if (result := _as_linear_form(node, combine, bits)) is not None:
        return activated(node, result)
    lhs, rhs, unit = _aligned(node, bits)
    return _in_output(node, combine(lhs, rhs), unit / (2**bits * float(node.output.scale)))


def _as_linear_form(node: Node, combine: np.ufunc, bits: int) -> Any:
    """For most scales, one rounding gives what the three rescales do, for every pair of bytes."""
    sources, to = [node.tensor(0), node.tensor(1)], node.output
    if any(zero_point_of(each).itemsize != 1 for each in (*sources, to)):
        return None
    unit = 2 * max(float(each.scale) for each in sources)
    lhs, rhs = every_value(sources[0].dtype)[:, None], every_value(sources[1].dtype)
    terms = (
        rescale(steps_of(stored, each) << bits, Multiplier.of(float(each.scale) / unit))
        for stored, each in zip((lhs, rhs), sources, strict=True)
    )
    by = Multiplier.of(unit / (2**bits * float(to.scale)))
    slopes = ratio_of(to, sources[0]), combine(0, ratio_of(to, sources[1]))
    offset = int(to.zero_point) - np.dot(slopes, [each.zero_point for each in sources])
    form = linear_form(lhs, rhs, rescale(combine(*terms), by, to.zero_point), slopes, offset)
    if form is None:
        return None
    left, right = (node.stored(n).astype(np.int32) * form.factors[n] for n in range(2))
    return rescale(left + right, (1, form.shift), np.zeros((), to.dtype), form.bias, qnn.UPWARD)


@converts("ADD_N")
def add_all(node: Node) -> Any:
    if node.is_quantized:
        raise UnsupportedError("quantized tensors are not supported")
    return reduce(node.add, node.values())


@converts("MUL")
def multiply(node: Node) -> Any:
    if not node.is_quantized:
        return activated(node, node.array(0) * node.array(1))
    return _in_output(
        node, steps(node, 0) * steps(node, 1), ratio_of(node.output, node.tensor(0), node.tensor(1))
    )


@converts("DIV")
def divide(node: Node) -> Any:
    if not node.is_quantized:
        return activated(node, node.array(0) / node.array(1))
    dividend, divisor = steps(node, 0), steps(node, 1)
    dividend = np.where(divisor < 0, -dividend, dividend)
    inverse, divisor_room = reciprocal(np.maximum(abs(divisor), 1))
    _, room = normalized(np.where(dividend < 0, -1 - dividend, dividend))
    quotient = rescale(dividend, (inverse, 31 - room))
    digits, shift = Multiplier.of(
        ratio_of(node.tensor(1), node.tensor(0)) / float(node.output.scale)
    )
    by = digits, room - divisor_room + (30 + int(shift))
    return activated(node, rescale(quotient, by, zero_point_of(node.output)))


@converts("SQUARED_DIFFERENCE")
def squared_difference(node: Node) -> Any:
    if not node.is_quantized:
        difference = node.array(0) - node.array(1)
        return difference * difference
    bits = 0 if node.dtype(0).itemsize == 2 else 7
    lhs, rhs, unit = _aligned(node, bits)
    difference = lhs - rhs
    return _in_output(node, difference * difference, unit**2 / (4**bits * float(node.output.scale)))


@converts("PRELU")
def prelu(node: Node) -> Any:
    if not node.is_quantized:
        return np.where((x := node.array(0)) < 0, x * node.array(1), x)
    x, to = steps(node, 0), zero_point_of(node.output)
    below = rescale(
        x * steps(node, 1), Multiplier.of(ratio_of(node.output, node.tensor(0), node.tensor(1))), to
    )
    return np.where(x < 0, below, rescaled(node, 0, ratio_of(node.output, node.tensor(0)), to))


@converts("MAXIMUM", "MINIMUM", "LOGICAL_OR", "LOGICAL_AND")
def extreme(node: Node) -> Any:
    """Stored integers are compared as they are."""
    is_larger = node.op_type in ("MAXIMUM", "LOGICAL_OR")
    return (np.maximum if is_larger else np.minimum)(node.array(0), node.array(1))


@converts("LOGICAL_NOT")
def logical_not(node: Node) -> Any:
    check_dtype("its input", node.input(0), [BOOL])
    return node.equal(node.input(0), False)


@converts("POW")
def power(node: Node) -> Any:
    return node.binary(nn.PowerOp, node.floats(0), node.floats(1))


@converts("FLOOR_MOD")
def floor_remainder(node: Node) -> Any:
    check_dtype("its divisor", node.input(1), [node.dtype(0)])
    return floored_remainder(node, node.input(0), node.input(1))


@converts("FLOOR_DIV")
def floor_divide(node: Node) -> Any:
    lhs, rhs = node.array(0), node.array(1)
    quotient = lhs / rhs
    if node.dtype(0).kind == "f":
        return np.floor(quotient)
    rest = lhs - quotient * rhs
    return quotient - (np.where(rhs < 0, -rest, rest) < 0).astype(node.dtype(0))


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": lambda lhs, rhs: np.equal(lhs == rhs, False),
    "LESS": np.less,
    "GREATER": np.greater,
    "LESS_EQUAL": lambda lhs, rhs: np.maximum(lhs < rhs, lhs == rhs),
    "GREATER_EQUAL": lambda lhs, rhs: np.maximum(lhs > rhs, lhs == rhs),
}


@converts(*_COMPARISONS)
def compare(node: Node) -> Any:
    """Quantized bytes are compared as real numbers with 8 bits after the point."""
    if node.is_quantized and node.dtype(0).itemsize == 1:
        operands = (rescaled(node, n, node.tensor(n).scale, extra_bits=8) for n in range(2))
    else:
        operands = map(node.array, range(2))
    return _COMPARISONS[node.op_type](*operands)


@converts("SELECT", "SELECT_V2")
def select(node: Node) -> Any:
    condition = node.input(0)
    if node.op_type == "SELECT" and len(node.shape(0)) == 1:  # it then chooses whole rows
        condition = node.reshape(condition, (*node.shape(0), *[1] * (len(node.shape(1)) - 1)))
    return node.select(condition, node.value(1), node.value(2))
