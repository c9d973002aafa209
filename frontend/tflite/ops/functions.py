"""Functions of one tensor. Those of quantized ones are tables, except where a rescale will do."""

from collections.abc import Callable
from math import erf, pi, sqrt
from typing import Any

import numpy as np

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.tflite import fixed_point, tables
from qnnc.frontend.tflite.fixed_point import Multiplier, halved, inverse_square_root, rescale
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import (
    clamped,
    ratio_of,
    rescaled,
    saturated,
    steps,
    stored_as,
    tabulated,
    zero_point_of,
)
from qnnc.frontend.tflite.tables import RealFunction, in_float32

_erf = np.vectorize(erf, [np.float64])

_FLOATS: dict[str, type[nn.UnaryOp]] = {
    "COS": nn.CosOp,
    "FLOOR": nn.FloorOp,
    "ROUND": nn.RoundOp,
    "SIN": nn.SinOp,
}
_RANGES = {
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}
_PLAIN: dict[str, Callable[[Any], Any]] = {
    "CEIL": np.ceil,
    "NEG": np.negative,
    "SIGN": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "SQUARE": lambda x: x * x,
}


def _float(node: Node, kind: type[nn.UnaryOp], x: Any = None) -> Any:
    return node.wrap(apply(node, kind, node.input(0) if x is None else x.value))


def _ratio(node: Node) -> float:
    return ratio_of(node.output, node.tensor(0))


def _is_wide(node: Node) -> bool:
    return node.dtype(0).itemsize == 2


def _sampled(node: Node, function: RealFunction) -> Any:
    """The table that LiteRT makes of any real function."""
    source, to = node.tensor(0), node.output
    if _is_wide(node):
        table = tables.sampled(function, source.scale, int(source.zero_point), to.scale)
        return tabulated(node, lambda x: tables.interpolated(table, x + int(source.zero_point)))

    def entries(x: Array) -> Array:
        real = in_float32(function, x.astype(np.float32) * source.scale)
        return stored_as(real * (1 / to.scale), to)

    return tabulated(node, entries)


@converts(*_FLOATS, *_PLAIN)
def unquantized(node: Node) -> Any:
    if node.is_quantized:
        raise UnsupportedError("quantized tensors are not supported")
    if node.op_type in _PLAIN:
        return _PLAIN[node.op_type](node.array(0))
    return _float(node, _FLOATS[node.op_type])


@converts(*_RANGES)
def rectify(node: Node) -> Any:
    x, output = node.array(0), node.output
    if node.is_quantized and (_ratio(node) != 1 or node.tensor(0).zero_point != output.zero_point):
        x = rescaled(node, 0, _ratio(node), zero_point_of(output))
    return clamped(x, output, *_RANGES[node.op_type])


@converts("LEAKY_RELU")
def leaky_relu(node: Node) -> Any:
    alpha = node.option("alpha")
    if not node.is_quantized:
        return node.emit(nn.LeakyReluOp(node.input(0), alpha))
    slope = float(node.tensor(0).scale) * alpha / float(node.output.scale)
    to = zero_point_of(node.output)

    def function(x: Any) -> Any:
        below = rescale(x, Multiplier.of(abs(slope))) * (-1 if slope < 0 else 1)
        total = np.where(x < 0, below, rescale(x, Multiplier.of(_ratio(node)))) + int(to)
        return saturated(total, to.dtype)

    return function(steps(node, 0)) if _is_wide(node) else tabulated(node, function)


@converts("ABS")
def absolute(node: Node) -> Any:
    if not node.is_quantized:
        return node.emit(nn.AbsOp(node.input(0)))
    return rescale(abs(steps(node, 0)), Multiplier.of(_ratio(node)), zero_point_of(node.output))


@converts("EXP")
def exponential(node: Node) -> Any:
    return _sampled(node, np.exp) if node.is_quantized else _float(node, nn.ExpOp)


@converts("LOG")
def logarithm(node: Node) -> Any:
    if not node.is_quantized:
        return _float(node, nn.LogOp)
    to = node.output
    lowest = np.float32(np.iinfo(zero_point_of(to).dtype).min - int(to.zero_point)) * to.scale
    return _sampled(node, lambda x: np.where(x > 0, np.log(x), lowest))


@converts("SQRT")
def square_root(node: Node) -> Any:
    if not node.is_quantized:
        return _float(node, nn.SqrtOp)
    scale, to = node.tensor(0).scale, node.output
    return tabulated(
        node, lambda x: stored_as(np.trunc(np.sqrt(x.astype(np.float32) * scale) / to.scale), to)
    )


@converts("RSQRT")
def reciprocal_square_root(node: Node) -> Any:
    if not node.is_quantized:
        return _float(node, nn.RsqrtOp)
    to = node.output
    if _is_wide(node):
        return _sampled(
            node, lambda x: np.where(x > 0, 1 / np.sqrt(np.float32(x)), (2**15 - 1) * to.scale)
        )
    factor = Multiplier.of(1 / (sqrt(node.tensor(0).scale) * float(to.scale)))

    def entries(x: Array) -> Array:
        digits, shift = inverse_square_root(x)
        root = rescale(1, (digits, shift - 20))
        stored = rescale(root, (factor.digits, factor.shift + 20), zero_point_of(to))
        return np.where(x > 0, stored, np.iinfo(to.dtype).max)

    return tabulated(node, entries)


@converts("ELU")
def elu(node: Node) -> Any:
    if node.is_quantized:
        return _sampled(node, lambda x: np.where(x < 0, in_float32(np.exp, x) - 1, x))
    return np.where((x := node.array(0)) < 0, _float(node, nn.ExpOp) - 1, x)


@converts("GELU")
def gelu(node: Node) -> Any:
    def approximate(x: Any, tanh: Callable[[Any], Any]) -> Any:
        return 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))

    if not node.option("approximate", False):
        if node.is_quantized:
            return _sampled(node, lambda x: x * (1 + _erf(x / sqrt(2))) / 2)
        return _float(node, nn.GeluOp)
    if node.is_quantized:
        return _sampled(node, lambda x: approximate(x, np.tanh))
    return approximate(node.array(0), lambda x: _float(node, nn.TanhOp, x))


@converts("LOGISTIC", "TANH")
def sigmoid(node: Node) -> Any:
    is_tanh = node.op_type == "TANH"
    if not node.is_quantized:
        return _float(node, nn.TanhOp if is_tanh else nn.SigmoidOp)
    if node.dtype(0) == np.uint8:
        return _sampled(node, np.tanh if is_tanh else lambda x: 1 / (1 + in_float32(np.exp, -x)))
    scale = float(node.tensor(0).scale)
    if _is_wide(node):
        function = tables.tanh if is_tanh else tables.logistic
        return tabulated(node, lambda x: function(_in_thirds(x, scale, is_tanh)))
    multiplier = Multiplier.of(min(scale, 8) * 2**27)  # to Q4
    radius = 15 * 2**27 >> max(31 - int(multiplier.shift), 0)

    def entries(x: Array) -> Array:
        real = rescale(x, multiplier)
        if is_tanh:
            inside = halved(fixed_point.tanh(real), 24)
        else:
            inside = halved(fixed_point.logistic(real), 23) - 128
        return np.where(x <= -radius, -128, np.where(x >= radius, 127, inside))

    return tabulated(node, entries)


def _in_thirds(x: Array, scale: float, may_double: bool) -> Array:
    """In steps of 2^-12 / 3, by a multiplier of 15 bits unless the scale is one of the usual."""
    x, power = x.astype(np.int64), np.log2(scale) + 12
    if abs(power - round(power)) < 1e-3 and 0 <= round(power) <= may_double:
        return x * 3 << round(power)
    factor, shift = min(scale * 3 * 2**12, 2**31), 0
    while factor <= (2**15 - 1) / 2 and shift <= 30:
        factor, shift = factor * 2, shift + 1
    return x * int(factor) + (1 << shift >> 1) >> shift


@converts("HARD_SWISH")
def hard_swish(node: Node) -> Any:
    """The quantized one works in 16 bits, on the input with 7 more bits."""
    if not node.is_quantized:
        return node.emit(nn.HardSwishOp(node.input(0)))
    if _is_wide(node):
        raise UnsupportedError("int16 is not supported")
    zero = np.zeros((), np.int16)
    to_output = Multiplier.of(_ratio(node) / 128).in_16_bits()
    to_gate = Multiplier.of(float(node.tensor(0).scale) / 128 / (3 / 2**15)).in_16_bits()
    left = 15 - int(to_gate.shift)

    def product(x: Array, factor: Any, shift: int) -> Array:
        return rescale(x, (factor, shift), zero, rounding=qnn.UPWARD).astype(np.int32)

    def entries(x: Array) -> Array:
        gate = product(product(x * 128, 2 ** max(left - 1, 0), 0), to_gate.digits, 15)
        gate = product(gate, 2, 0) if left > 0 else halved(gate, -left)
        gated = (gate + 2**15 >> 1) * product(x * 128, to_output.digits, 15)
        whole = np.sign(gated) * (abs(gated) >> 15)
        return halved(whole, max(int(to_output.shift) - 15, 0)) + int(node.output.zero_point)

    return tabulated(node, entries)
