"""Arithmetic, comparisons, logic, clamps and casts."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import BOOL, FLOAT32, DType, dtype_of, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.values import (
    SUB_BYTE_RANGES,
    Tensor,
    Value,
    boundary_dtype,
    empty,
    is_empty,
    known,
    shape_of_value,
    supported,
    tensor_dtype,
)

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


@converts(*_BINARY)
def binary(node: Node) -> Value:
    kind, values = _BINARY[node.op_type], node.values()
    if any(map(is_empty, values)):
        shape = reduce(broadcast_shapes, map(shape_of_value, values))
        return empty(shape, BOOL if kind.COMPARES else node.dtype(0))
    return reduce(partial(node.binary, kind), values)


@converts("Mean")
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


@converts(*_COMPARISONS)
def compare(node: Node) -> SSAValue:
    return _COMPARISONS[node.op_type](node, node.input(0), node.input(1))


@converts("Not")
def logical_not(node: Node) -> SSAValue:
    return node.equal(node.input(0), False)


@converts("IsNaN")
def is_nan(node: Node) -> SSAValue:
    input = node.input(0)
    return node.equal(node.equal(input, input), False)


@converts("IsInf")
def is_inf(node: Node) -> SSAValue:
    # Nothing equals NaN.
    above = np.inf if node.integer("detect_positive", 1) else np.nan
    below = -np.inf if node.integer("detect_negative", 1) else np.nan
    input = node.input(0)
    return node.binary(nn.MaximumOp, node.equal(input, above), node.equal(input, below))


@converts("Where")
def where(node: Node) -> SSAValue:
    return node.select(node.input(0), node.input(1), node.input(2))


@converts("Mod")
def mod(node: Node) -> SSAValue:
    lhs, rhs = node.input(0), node.input(1)
    if dtype_of(lhs).kind == "f":
        raise UnsupportedError("the remainder of floats is not supported")
    remainder = node.subtract(lhs, node.mul(node.divide(lhs, rhs), rhs))
    if node.integer("fmod", 0) or dtype_of(lhs).kind == "u":
        return remainder
    opposes_divisor = node.select(
        node.less(rhs, 0), node.less(0, remainder), node.less(remainder, 0)
    )
    return node.select(opposes_divisor, node.add(remainder, rhs), remainder)


@converts("Pow")
def power(node: Node) -> Value:
    base, exponent = node.input(0), known(node.value(1))
    if exponent is not None and exponent.size == 1:
        base = node.reshape(base, broadcast_shapes(shape_of(base), exponent.shape))
        if exponent.item() in range(1, _LARGEST_MULTIPLIED_POWER + 1):
            return reduce(node.mul, [base] * int(exponent.item()))
        if exponent.item() == 0.5 and dtype_of(base) == FLOAT32:
            return node.emit(nn.SqrtOp(base))
    if dtype_of(base) != FLOAT32:
        raise UnsupportedError(
            f"a power of {dtype_of(base)} needs a constant exponent "
            f"from 1 to {_LARGEST_MULTIPLIED_POWER}"
        )
    return node.binary(nn.PowerOp, base, node.cast(node.input(1), FLOAT32))


@converts("Relu")
def relu(node: Node) -> SSAValue:
    return node.binary(nn.MaximumOp, node.input(0), 0)


@converts("Clip")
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
    if stated not in SUB_BYTE_RANGES:
        return Tensor(node.cast(node.input(0), stated), stated)
    return Tensor(_to_sub_byte(node, node.input(0), stated), stated)


def _to_sub_byte(node: Node, input: SSAValue, stated: DType) -> SSAValue:
    values, held = SUB_BYTE_RANGES[stated], boundary_dtype(stated)
    if dtype_of(input).kind == "f":
        # Out of range, the result is undefined. ONNX's reference implementation gives 0.
        whole = node.cast(input, np.dtype(np.int16))
        is_inside = node.equal(whole, node.clamp(whole, values[0], values[-1]))
        return node.cast(node.select(is_inside, whole, 0), held)
    # An integer keeps its low bits.
    byte = node.subtract(node.cast(input, np.dtype(np.uint8)), values.start)
    low_bits = node.subtract(byte, node.mul(node.divide(byte, len(values)), len(values)))
    return node.add(node.cast(low_bits, held), values.start)
