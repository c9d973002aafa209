"""Arithmetic, clamps and casts."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, dtype_of
from qnnc.frontend.onnx.node import Node, Value, converts, tensor_dtype

_BINARY = {
    "Add": nn.AddOp,
    "Sub": nn.SubtractOp,
    "Mul": nn.MulOp,
    "Max": nn.MaximumOp,
    "Min": nn.MinimumOp,
}


@converts(*_BINARY)
def binary(node: Node) -> SSAValue:
    result = node.input(0)
    for index in range(1, len(node.values)):
        result = node.emit(_BINARY[node.proto.op_type](result, node.input(index)))
    return result


@converts("Relu")
def relu(node: Node) -> SSAValue:
    input = node.input(0)
    return node.emit(nn.MaximumOp(input, node.scalar(0, dtype_of(input))))


@converts("Clip")
def clip(node: Node) -> SSAValue:
    result = node.input(0)
    limits = np.finfo(FLOAT32)
    for index, name, default, clamp in (
        (1, "min", limits.min, nn.MaximumOp),
        (2, "max", limits.max, nn.MinimumOp),
    ):
        if node.opset < 11:
            result = node.emit(clamp(result, node.scalar(node.real(name, float(default)), FLOAT32)))
        elif node.has_input(index):
            result = node.emit(clamp(result, node.input(index)))
    return result


@converts("Cast")
def cast(node: Node) -> Value:
    value, dtype = node.value(0), tensor_dtype(node.integer("to"))
    if not isinstance(value, SSAValue) and value.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            return value.astype(dtype)
    input = node.input(0)
    return input if dtype_of(input) == dtype else node.emit(nn.CastOp(input, dtype))
