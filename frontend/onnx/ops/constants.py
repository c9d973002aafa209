"""Ops whose results are known at compile time, or follow from the sizes."""

from math import ceil, isfinite, prod
from typing import Any

import numpy as np
from onnx import AttributeProto
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, always_holds, is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_ELEMENTS, check_rank_limit
from qnnc.dialects.tensors import FLOAT32, Array
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import Value, known
from qnnc.frontend.emit.node import ConstantNeeded
from qnnc.frontend.onnx.element_types import Tensor, held_dtype, read_tensor, retyped
from qnnc.frontend.onnx.node import Node, converts

_INT64 = np.dtype(np.int64)
_NUMBERS = {
    AttributeProto.TENSOR: None,
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), np.float32),
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), np.int64),
}


def _as_stated(array: Array) -> Tensor:
    return Tensor(array, array.dtype)


def _check_size(node: Node, shape: list[int], itemsize: int) -> None:
    if min(shape, default=0) < 0 or prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise ModelError(f"shape {shape} must have from 0 to {MAX_ELEMENTS} elements")
    check_rank_limit(shape)
    node.allowance.check(shape, itemsize)


@converts("Constant")
def constant(node: Node) -> Tensor:
    for attribute in node.proto.attribute:
        if attribute.name.startswith("value") and attribute.type in _NUMBERS:
            value = node.attribute(attribute.name, attribute.type)
            dtype = _NUMBERS[attribute.type]
            return _as_stated(read_tensor(value) if dtype is None else np.array(value, dtype))
    raise UnsupportedError("only numeric constants are supported")


def _as_tensor(node: Node, sizes: Array) -> Value:
    return sizes.astype(np.int64) if is_fixed(*sizes.flat) else node.materialize_sizes(sizes)


@converts("Shape")
def shape(node: Node) -> Value:
    sizes = node.shape(0)
    taken = sizes[node.integer("start", 0) : node.integer("end", len(sizes))]
    return _as_tensor(node, np.array(taken, object))


@converts("Size")
def size(node: Node) -> Value:
    return _as_tensor(node, np.array(prod(node.shape(0)), object))


@converts("ConstantOfShape", constants=[0])
def constant_of_shape(node: Node) -> Tensor:
    sizes = node.sizes(0, "shape")
    tensor = node.attribute("value", AttributeProto.TENSOR, None)
    value = np.zeros((), FLOAT32) if tensor is None else read_tensor(tensor)
    if value.size != 1:
        raise ModelError(f"its value must have one element, not shape {value.shape}")
    scalar, stated = retyped(value.reshape(()), held_dtype(value.dtype)), value.dtype
    if not is_fixed(*sizes):
        if 0 in sizes:
            return Tensor(node.empty(sizes, scalar.dtype), stated)
        return Tensor(node.emit(nn.BroadcastOp(node.materialize(scalar), sizes)), stated)
    _check_size(node, sizes, scalar.itemsize)
    return Tensor(np.broadcast_to(scalar, sizes), stated)


def _bound(node: Node, index: int, role: str) -> Any:
    value = node.value(index)
    if isinstance(value, SSAValue):
        source = value.owner.input if isinstance(value.owner, nn.CastOp) else value
        if isinstance(source.owner, nn.SizesOp) and source.owner.values.size == 1:
            return source.owner.values.item()
    array = node.constant(index, role)
    if array.size != 1 or not isfinite(array.item()):
        raise ModelError(f"its {role} must be a finite scalar")
    return array.item()


def _decided_range(node: Node) -> SSAValue:
    if any(prod(node.shape(index)) != 1 for index in range(3)):
        raise ModelError("its start, limit and delta must be scalars")
    start, limit, delta = (node.reshape(node.input(index), ()) for index in range(3))
    span = node.subtract(limit, start)
    if node.dtype(0).kind == "f":
        steps = node.call("Ceil", node.divide(span, delta))
        steps = node.cast(node.clamp(steps, 0, 2.0**32), _INT64)
    else:  # the division rounds toward 0, so up only where the steps are negative
        whole = node.divide(span, delta)
        is_short = node.less(*(node.emit(nn.AbsOp(n)) for n in (node.mul(whole, delta), span)))
        is_ahead = node.equal(node.less(span, 0), node.less(delta, 0))
        steps = node.select(is_ahead, node.add(whole, node.cast(is_short, node.dtype(0))), 0)
    steps = node.select(node.equal(delta, 0), -1, node.cast(steps, _INT64))
    key = tuple(n if (array := known(n)) is None else array.item() for n in node.values())
    counted = node.count(0, node.decide(steps, key=("range", key)))
    return node.add(node.mul(node.cast(counted, node.dtype(0)), delta), start)


@converts("Range", constants=[0, 1, 2])
def range_(node: Node) -> Value:
    try:
        start, limit, delta = (_bound(node, *n) for n in enumerate(("start", "limit", "delta")))
    except (ConstantNeeded, SizeNeeded):
        return _decided_range(node)
    if node.scope.decides(start, limit, delta) and not (
        is_fixed(delta) and node.dtype(0).kind == "i" and always_holds((limit - start) * delta)
    ):
        return _decided_range(node)
    if not delta:
        raise ModelError("delta must not be 0")
    if not is_fixed(start, limit, delta):
        if any(isinstance(each, float) and not each.is_integer() for each in (start, limit, delta)):
            raise SizeNeeded.of(start, limit, delta)
        start, limit, delta = (int(n) if isinstance(n, float) else n for n in (start, limit, delta))
        return node.cast(node.count(start, -((start - limit) // delta), delta), node.dtype(0))
    steps = (limit - start) / delta if isinstance(delta, float) else -((start - limit) // delta)
    if steps > MAX_ELEMENTS:
        raise ModelError(f"it would have {steps:.3g} elements, and the limit is {MAX_ELEMENTS}")
    count = ceil(max(steps, 0))
    node.allowance.spend([count], np.dtype(np.int64).itemsize)
    return (start + np.arange(count) * delta).astype(node.dtype(0))
