"""Arithmetic, comparisons, logic, clamps and casts."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import always_holds
from qnnc.dialects import nn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import ACCUMULATORS, FLOAT16, FLOAT32, FLOAT64, DType, dtype_of, shape_of
from qnnc.frontend.emit.exact_remainder import floored_remainder, truncated_remainder
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.emit.float_sizes import truncated_sizes
from qnnc.frontend.emit.integer_and_float64_power import float64_power, integer_power
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty, known
from qnnc.frontend.onnx.element_types import (
    BFLOAT16,
    HALVES,
    SUB_BYTE_RANGES,
    Tensor,
    boundary_dtype,
    small_float_format,
    supported,
    tensor_dtype,
)
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.empty_operands import converts_elementwise
from qnnc.frontend.onnx.ops.float16_rounding import rounded, through_bfloat16
from qnnc.frontend.onnx.ops.small_floats import decoded_input, encoded, is_weights

_BINARY = {
    "Add": nn.AddOp,
    "Sub": nn.SubtractOp,
    "Mul": nn.MulOp,
    "Div": nn.DivideOp,
    "Max": nn.MaximumOp,
    "Min": nn.MinimumOp,
    "Sum": nn.AddOp,
    "And": nn.MinimumOp,
    "Or": nn.MaximumOp,
    "Equal": nn.EqualOp,
    "Less": nn.LessOp,
}
_LARGEST_MULTIPLIED_POWER = 4
"""For floats, each further product would add a rounding error."""


@converts_elementwise(*_BINARY)
def binary(node: Node) -> Value:
    return reduce(partial(node.binary, _BINARY[node.op_type]), node.values())


@converts_elementwise("Mean")
def mean(node: Node) -> SSAValue:
    return node.divide(reduce(node.add, node.values()), len(node.tensors))


def _at_most(node: Node, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    # Not the opposite of Greater, which would hold for NaN.
    return node.binary(nn.MaximumOp, node.less(lhs, rhs), node.equal(lhs, rhs))


_COMPARISONS: dict[str, Callable[[Node, SSAValue, SSAValue], SSAValue]] = {
    "Greater": lambda node, lhs, rhs: node.less(rhs, lhs),
    "LessOrEqual": _at_most,
    "GreaterOrEqual": lambda node, lhs, rhs: _at_most(node, rhs, lhs),
    "Xor": lambda node, lhs, rhs: node.equal(node.equal(lhs, rhs), False),
}


@converts_elementwise(*_COMPARISONS)
def compare(node: Node) -> SSAValue:
    return _COMPARISONS[node.op_type](node, node.input(0), node.input(1))


@converts_elementwise("Not")
def logical_not(node: Node) -> SSAValue:
    return node.equal(node.input(0), False)


@converts_elementwise("IsNaN")
def is_nan(node: Node) -> SSAValue:
    input = decoded_input(node, 0)
    return node.equal(node.equal(input, input), False)


@converts_elementwise("IsInf")
def is_inf(node: Node) -> SSAValue:
    # Nothing equals NaN.
    above = np.inf if node.integer("detect_positive", 1) else np.nan
    below = -np.inf if node.integer("detect_negative", 1) else np.nan
    input = decoded_input(node, 0)
    return node.binary(nn.MaximumOp, node.equal(input, above), node.equal(input, below))


@converts_elementwise("Where")
def where(node: Node) -> SSAValue:
    return node.select(node.input(0), node.input(1), node.input(2))


@converts_elementwise("Mod")
def mod(node: Node) -> SSAValue:
    lhs, rhs, is_truncated = node.input(0), node.input(1), node.integer("fmod", 0)
    divisors = known(rhs)
    if (
        isinstance(lhs.owner, nn.SizesOp)
        and divisors is not None
        and dtype_of(rhs) == dtype_of(lhs)
    ):
        sizes = lhs.owner.values
        if divisors.min() > 0 and (not is_truncated or all(map(always_holds, sizes.flat))):
            broadcast_shapes(sizes.shape, divisors.shape)
            rests = np.asarray(sizes % divisors.astype(object), object)
            return node.cast(node.materialize_sizes(rests), dtype_of(lhs))
    return (truncated_remainder if is_truncated else floored_remainder)(node, lhs, rhs)


@converts_elementwise("Pow")
def power(node: Node) -> Value:
    base, exponent = node.input(0), known(node.value(1))
    if exponent is not None and exponent.size == 1:
        base = node.reshape(base, broadcast_shapes(shape_of(base), exponent.shape))
        if exponent.item() in range(1, _LARGEST_MULTIPLIED_POWER + 1):
            return reduce(node.mul, [base] * int(exponent.item()))
        if exponent.item() == 0.5 and dtype_of(base).kind == "f":
            return apply(node, nn.SqrtOp, base)
    if dtype_of(base) != FLOAT32:
        raised = float64_power if dtype_of(base) == FLOAT64 else integer_power
        return raised(node, base, node.input(1))
    return node.binary(nn.PowerOp, base, node.cast(node.input(1), FLOAT32))


@converts_elementwise("Relu")
def relu(node: Node) -> SSAValue:
    return node.binary(nn.MaximumOp, node.input(0), 0)


@converts_elementwise("Clip")
def clip(node: Node) -> SSAValue:
    result = node.input(0)
    limits = np.finfo(FLOAT32)
    for index, name, default, clamp in (
        (1, "min", limits.min, nn.MaximumOp),
        (2, "max", limits.max, nn.MinimumOp),
    ):
        if node.opset < 11:
            result = node.binary(clamp, result, node.real(name, float(default)))
        elif node.has_input(index):
            result = node.binary(clamp, result, node.input(index))
    return result


@converts("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    is_like = node.op_type == "CastLike"
    stated = supported(node.tensor(1).stated) if is_like else tensor_dtype(node.integer("to"))
    if is_empty(node.value(0)):
        return Tensor(empty(node.shape(0), stated), stated)
    source, input = node.tensor(0).stated, decoded_input(node, 0)
    if source.name == BFLOAT16 and stated in (FLOAT32, FLOAT16) and is_weights(input):
        input = through_bfloat16(node, input, lazy=True)
    elif source != stated:  # the result must not show more digits than the input's type has
        input = rounded(node, input, source)
    if format := small_float_format(stated):
        return Tensor(encoded(node, input, format), stated)
    if stated.name in HALVES:
        return Tensor(rounded(node, input, stated), stated)
    if stated.name not in SUB_BYTE_RANGES:
        return Tensor(_cast_keeping_sizes(node, input, stated), stated)
    return Tensor(_to_sub_byte(node, input, stated), stated)


def _cast_keeping_sizes(node: Node, input: SSAValue, dtype: DType) -> SSAValue:
    is_truncated = dtype_of(input).kind == "f" and dtype in ACCUMULATORS and known(input) is None
    if not is_truncated or (found := truncated_sizes(input, dtype)) is None:
        return node.cast(input, dtype)
    for condition in found.conditions:
        node.assume(condition)
    return node.cast(node.materialize_sizes(found.sizes), dtype)


def _to_sub_byte(node: Node, input: SSAValue, stated: DType) -> SSAValue:
    values, held = SUB_BYTE_RANGES[stated.name], boundary_dtype(stated)
    if dtype_of(input).kind == "f":
        # Out of range, the result is undefined. ONNX's reference implementation gives 0.
        whole = node.cast(input, np.dtype(np.int16))
        is_inside = node.equal(whole, node.clamp(whole, values[0], values[-1]))
        return node.cast(node.select(is_inside, whole, 0), held)
    # An integer keeps its low bits.
    byte = node.subtract(node.cast(input, np.dtype(np.uint8)), values.start)
    low_bits = node.subtract(byte, node.mul(node.divide(byte, len(values)), len(values)))
    return node.add(node.cast(low_bits, held), values.start)
