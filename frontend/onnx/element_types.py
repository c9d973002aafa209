"""How ONNX's element types are held while a graph is imported.

float16 and bfloat16 are held in float32, 4-bit and 2-bit integers in 8 bits, and smaller floats as
their bits, in a byte each. Each tensor remembers the type that ONNX gives it, because that decides
where a quantizer saturates and what the model returns.

The dtypes that NumPy lacks are known by their names, and onnx is asked about no others, because it
would import ml_dtypes to answer.
"""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from xdsl.builder import Builder

from qnnc.dialects.base import MAX_ELEMENTS
from qnnc.dialects.nn.small_floats import FLOAT_FORMATS
from qnnc.dialects.tensors import (
    FLOAT16,
    FLOAT32,
    TENSOR_DTYPES,
    Array,
    DType,
)
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value, convert, require_supported

BFLOAT16 = "bfloat16"
HALVES = "float16", BFLOAT16
SUB_BYTE_RANGES = {
    "int4": range(-8, 8),
    "uint4": range(16),
    "int2": range(-2, 2),
    "uint2": range(4),
}

_ONNX_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}
_NUMPY_DTYPES: dict[int, DType] = {
    TensorProto.DataType.Value(_ONNX_NAMES.get(each.name, each.name.upper())): each
    for each in TENSOR_DTYPES
}
_USUAL_LISTS: dict[int, str] = {
    TensorProto.FLOAT: "float_data",
    TensorProto.INT64: "int64_data",
    **dict.fromkeys((TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32), "int32_data"),
}
"""The field that holds a tensor's elements, if it has no raw data."""


class Tensor(NamedTuple):
    value: Value
    stated: DType
    """The type that ONNX gives it."""


@cache  # NumPy is slow to name a dtype
def small_float_format(stated: DType) -> str | None:
    """The IR's name for a float of 8 bits or fewer, such as `e5m2` for `float8_e5m2`."""
    return format if (format := stated.name.partition("_")[2]) in FLOAT_FORMATS else None


def boundary_dtype(stated: DType) -> DType:
    """The dtype of a model's input or output."""
    if small_float_format(stated):
        return np.dtype(np.uint8)
    if values := SUB_BYTE_RANGES.get(name := stated.name):
        return np.dtype(np.int8 if values.start else np.uint8)
    return FLOAT32 if name == BFLOAT16 else stated


def held_dtype(stated: DType) -> DType:
    return FLOAT32 if stated == FLOAT16 else boundary_dtype(stated)


def retyped(array: Array, dtype: DType) -> Array:
    """Between the type that ONNX states and one in which it is held, either way."""
    if small_float_format(array.dtype) or small_float_format(dtype):
        return array.view(dtype)
    return array.astype(dtype, copy=False)


def hold(builder: Builder, value: Value, stated: DType) -> Tensor:
    if isinstance(value, np.ndarray) and small_float_format(value.dtype):
        value = retyped(value, held_dtype(stated))
    return Tensor(convert(builder, value, held_dtype(stated)), stated)


def tensor_dtype(code: int) -> DType:
    """The dtype for one of ONNX's element types, if tensors of it can be compiled."""
    if code in _NUMPY_DTYPES:
        return _NUMPY_DTYPES[code]
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{code} is not an ONNX element type")
    return supported(helper.tensor_dtype_to_np_dtype(code))


def supported(dtype: DType) -> DType:
    require_supported(boundary_dtype(dtype))
    return dtype


def read_tensor(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(
            f"the data of {tensor.name!r} is in an external file; compile the model from its path"
        )
    if prod(tensor.dims) > MAX_ELEMENTS:
        raise ModelError(
            f"{tensor.name!r} has shape {tuple(tensor.dims)}, of more than {MAX_ELEMENTS} elements"
        )
    try:
        return _to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise ModelError(
            f"the data of {tensor.name!r} is cut short, "
            f"or does not match its type and shape {tuple(tensor.dims)}"
        ) from None


def _to_array(tensor: onnx.TensorProto) -> Array:
    if (code := tensor.data_type) in _NUMPY_DTYPES and not tensor.HasField("segment"):
        if tensor.HasField("raw_data"):
            return np.frombuffer(tensor.raw_data, _NUMPY_DTYPES[code]).reshape(tensor.dims)
        if code in _USUAL_LISTS:
            listed = np.array(getattr(tensor, _USUAL_LISTS[code]))
            return listed.astype(_NUMPY_DTYPES[code]).reshape(tensor.dims)
    return numpy_helper.to_array(tensor)
