"""Ops whose results are known at compile time."""

from math import ceil, isfinite, prod

import numpy as np
from onnx import AttributeProto, helper

from qnnc.dialects.base import MAX_ELEMENTS
from qnnc.dialects.tensors import FLOAT32, Array
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.values import Tensor, read_tensor


def _as_stated(array: Array) -> Tensor:
    return Tensor(array, array.dtype)


def _check_size(shape: list[int]) -> None:
    if min(shape, default=0) < 0 or prod(shape) > MAX_ELEMENTS:
        raise ModelError(f"shape {shape} must have from 0 to {MAX_ELEMENTS} elements")


@converts("Constant")
def constant(node: Node) -> Tensor:
    for attribute in node.proto.attribute:
        if attribute.type == AttributeProto.TENSOR:
            return _as_stated(read_tensor(attribute.t))
        if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
            return _as_stated(np.array(helper.get_attribute_value(attribute), np.float32))
        if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
            return _as_stated(np.array(helper.get_attribute_value(attribute), np.int64))
    raise UnsupportedError("only dense numeric constants are supported")


@converts("Shape")
def shape(node: Node) -> Array:
    sizes = node.shape(0)
    return np.array(sizes[node.integer("start", 0) : node.integer("end", len(sizes))], np.int64)


@converts("Size")
def size(node: Node) -> Array:
    return np.array(prod(node.shape(0)), np.int64)


@converts("ConstantOfShape", constants=[0])
def constant_of_shape(node: Node) -> Tensor:
    sizes = node.constant_ints(0, "shape")
    _check_size(sizes)
    tensor = node.attribute("value", AttributeProto.TENSOR, None)
    value = np.zeros((), FLOAT32) if tensor is None else read_tensor(tensor)
    if value.size != 1:
        raise ModelError(f"its value must have one element, not shape {value.shape}")
    return _as_stated(np.broadcast_to(value.reshape(()), sizes))


@converts("Range", constants=[0, 1, 2])
def range_(node: Node) -> Array:
    bounds = [node.constant(*each) for each in enumerate(("start", "limit", "delta"))]
    if any(each.size != 1 or not isfinite(each.item()) for each in bounds) or not bounds[2].item():
        raise ModelError("start, limit and delta must be finite scalars, and delta must not be 0")
    start, limit, delta = (each.item() for each in bounds)
    count = (
        ceil((limit - start) / delta) if isinstance(delta, float) else -((start - limit) // delta)
    )
    _check_size([max(count, 0)])
    return (start + np.arange(count) * delta).astype(node.dtype(0))
