"""Sparse initializers and constants, which are written out in full."""

from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qnnc.artifact.limits import Allowance
from qnnc.dialects.base import MAX_RANK
from qnnc.dialects.tensors import Array, Shape
from qnnc.errors import ModelError
from qnnc.frontend.onnx.element_types import read_tensor, tensor_dtype


def without_sparse_tensors(model: onnx.ModelProto) -> onnx.ModelProto:
    if not any(sparse_tensors(model)):
        return model
    dense, allowance = onnx.ModelProto(), Allowance()
    dense.CopyFrom(model)
    for body in bodies([dense.graph, *dense.functions]):
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend(_dense(each, allowance) for each in body.sparse_initializer)
            del body.sparse_initializer[:]
        for attribute in _sparse_values(body):
            tensor = _dense(attribute.sparse_tensor, allowance)
            attribute.CopyFrom(helper.make_attribute("value", tensor))
    return dense


def sparse_tensors(model: onnx.ModelProto) -> Iterator[onnx.SparseTensorProto]:
    for body in bodies([model.graph, *model.functions]):
        if isinstance(body, onnx.GraphProto):
            yield from body.sparse_initializer
        yield from (attribute.sparse_tensor for attribute in _sparse_values(body))


_Body = onnx.GraphProto | onnx.FunctionProto


def bodies(outermost: Iterable[_Body]) -> Iterator[_Body]:
    """Those, and the branches and the bodies of loops within them."""
    for body in outermost:
        yield body
        attributes = (attribute for node in body.node for attribute in node.attribute)
        yield from bodies(each.g for each in attributes if each.HasField("g"))


def _sparse_values(body: _Body) -> list[onnx.AttributeProto]:
    constants = (node for node in body.node if node.op_type == "Constant")
    return [each for node in constants for each in node.attribute if each.HasField("sparse_tensor")]


def _dense(sparse: onnx.SparseTensorProto, allowance: Allowance) -> onnx.TensorProto:
    name, shape = sparse.values.name, tuple(sparse.dims)
    try:
        dtype = tensor_dtype(sparse.values.data_type)
        if isinstance(name, bytes) or min(shape, default=0) < 0 or len(shape) > MAX_RANK:
            raise ModelError(f"its name or its shape, {shape}, is not valid")
        allowance.spend([size or 1 for size in shape], dtype.itemsize)
        array, values = np.zeros(shape, dtype), read_tensor(sparse.values)
        if values.size:
            array.reshape(-1)[_positions(sparse, values.shape)] = values
    except ModelError as error:
        raise type(error)(f"sparse tensor {name!r}: {error}") from None
    return numpy_helper.from_array(array, name)


def _positions(sparse: onnx.SparseTensorProto, values: Shape) -> Array:
    """In the flattened tensor. A file gives either those, or each value's coordinates."""
    indices, shape = read_tensor(sparse.indices), tuple(sparse.dims)
    forms = values, (*values, len(shape))
    if len(values) != 1 or indices.dtype.kind not in "iu" or indices.shape not in forms:
        raise ModelError(
            f"{indices.dtype} indices of shape {indices.shape} do not fit values of shape {values}"
        )
    try:
        sizes = (prod(shape),) if indices.ndim == 1 else shape
        return np.asarray(np.ravel_multi_index(tuple(np.atleast_2d(indices.T)), sizes))
    except (ValueError, TypeError):
        raise ModelError(f"an index lies outside its shape, {shape}") from None
