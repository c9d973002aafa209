"""Constants, and ops that only move elements."""

from math import prod

import numpy as np
from onnx import AttributeProto, helper
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.node import Node, Value, converts, read_tensor


@converts("Constant")
def constant(node: Node) -> Value:
    for attribute in node.proto.attribute:
        if attribute.type == AttributeProto.TENSOR:
            return read_tensor(attribute.t)
        if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
            return np.array(helper.get_attribute_value(attribute), np.float32)
        if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
            return np.array(helper.get_attribute_value(attribute), np.int64)
    raise UnsupportedError("only dense numeric constants are supported")


@converts("Identity")
def identity(node: Node) -> Value:
    return node.value(0)


@converts("Reshape")
def reshape(node: Node) -> SSAValue:
    input, sizes = node.input(0), node.constant_ints(1, "shape")
    if not node.integer("allowzero", 0):
        copied = dict(enumerate(shape_of(input)))
        sizes = [size or copied.get(axis, 0) for axis, size in enumerate(sizes)]
    return node.reshape(input, sizes)


@converts("Flatten")
def flatten(node: Node) -> SSAValue:
    input, axis = node.input(0), node.integer("axis", 1)
    shape = shape_of(input)
    if abs(axis) > len(shape):
        raise ModelError(f"axis {axis} is out of range for shape {shape}")
    return node.reshape(input, (prod(shape[:axis]), prod(shape[axis:])))


@converts("Transpose")
def transpose(node: Node) -> SSAValue:
    input = node.input(0)
    reversal = range(len(shape_of(input)))[::-1]
    return node.emit(nn.TransposeOp(input, node.integers("perm", reversal)))


def _axes(node: Node) -> list[int]:
    """An input from opset 13 on, and an attribute before."""
    return node.constant_ints(1, "axes") if node.has_input(1) else list(node.integers("axes", ()))


@converts("Squeeze")
def squeeze(node: Node) -> SSAValue:
    input = node.input(0)
    shape = shape_of(input)
    dropped = [check_axis(axis, shape) for axis in _axes(node)]
    dropped = dropped or [axis for axis, size in enumerate(shape) if size == 1]
    return node.reshape(input, [size for axis, size in enumerate(shape) if axis not in dropped])


@converts("Unsqueeze")
def unsqueeze(node: Node) -> SSAValue:
    input, axes = node.input(0), _axes(node)
    shape = list(shape_of(input))
    grown = (*shape, *[1] * len(axes))
    for axis in sorted(check_axis(axis, grown) for axis in axes):
        shape.insert(axis, 1)
    return node.reshape(input, shape)
