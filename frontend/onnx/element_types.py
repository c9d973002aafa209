"""How ONNX's element types are held while a graph is imported.

float16 and bfloat16 are held in float32, and 4-bit and 2-bit integers in 8 bits. Each tensor
remembers the type that ONNX gives it, because that decides where a quantizer saturates and what the
model returns.
"""

from math import prod
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from xdsl.builder import Builder

from qnnc.dialects.base import MAX_ELEMENTS
from qnnc.dialects.tensors import (
    FLOAT16,
    FLOAT32,
    Array,
    DType,
)
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value, convert, require_supported

BFLOAT16: DType = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
SUB_BYTE_RANGES: dict[DType, range] = {
    helper.tensor_dtype_to_np_dtype(TensorProto.INT4): range(-8, 8),
    helper.tensor_dtype_to_np_dtype(TensorProto.UINT4): range(16),
    helper.tensor_dtype_to_np_dtype(TensorProto.INT2): range(-2, 2),
    helper.tensor_dtype_to_np_dtype(TensorProto.UINT2): range(4),
}


class Tensor(NamedTuple):
    value: Value
    stated: DType
    """The type that ONNX gives it."""


def boundary_dtype(stated: DType) -> DType:
    """The dtype of a model's input or output."""
    if stated in SUB_BYTE_RANGES:
        return np.dtype(np.int8 if SUB_BYTE_RANGES[stated].start else np.uint8)
    return FLOAT32 if stated == BFLOAT16 else stated


def held_dtype(stated: DType) -> DType:
    return FLOAT32 if stated == FLOAT16 else boundary_dtype(stated)


def hold(builder: Builder, value: Value, stated: DType) -> Tensor:
    return Tensor(convert(builder, value, held_dtype(stated)), stated)


def tensor_dtype(code: int) -> DType:
    """The dtype for one of ONNX's element types, if tensors of it can be compiled."""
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
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise ModelError(
            f"the data of {tensor.name!r} is cut short, "
            f"or does not match its type and shape {tuple(tensor.dims)}"
        ) from None
