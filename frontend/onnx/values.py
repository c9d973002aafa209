"""How ONNX's tensors are held while a graph is imported.

float16 and bfloat16 are held in float32, and 4-bit and 2-bit integers in 8 bits. Each tensor
remembers the type that ONNX gives it, because that decides where a quantizer saturates and what the
model returns.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import MAX_ELEMENTS, check_tensor_type
from qnnc.dialects.sizes import SizeNeeded, is_fixed, symbols_of
from qnnc.dialects.tensors import (
    FLOAT16,
    FLOAT32,
    TENSOR_DTYPES,
    Array,
    DType,
    Shape,
    constant_op,
    constant_value,
    dtype_of,
    shape_of,
)
from qnnc.errors import ModelError, UnsupportedError
from qnnc.transforms.folding import insert_folded

Value = SSAValue | Array
"""A constant stays an array until an op needs it: many only ever serve as shapes, and the IR has
no empty tensors."""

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


def shape_of_value(value: Value) -> Shape:
    return shape_of(value) if isinstance(value, SSAValue) else value.shape


def dtype_of_value(value: Value) -> DType:
    return dtype_of(value) if isinstance(value, SSAValue) else value.dtype


def known(value: Value) -> Array | None:
    return constant_value(value) if isinstance(value, SSAValue) else value


def symbols_behind(value: Value) -> set[str]:
    """The symbols that a tensor's values come from, if they come from no input."""
    symbols, pending, seen = set[str](), [value], set[Operation]()
    while pending:
        if not isinstance(current := pending.pop(), SSAValue):
            continue
        if not isinstance(op := current.owner, Operation):
            return set()
        if op not in seen:
            seen.add(op)
            elements = op.values.flat if isinstance(op, nn.SizesOp) else ()
            symbols |= symbols_of(*shape_of(current), *elements)
            pending += op.operands
    return symbols


def is_empty(value: Value) -> bool:
    return 0 in shape_of_value(value)


def empty(shape: Sequence[int], dtype: DType) -> Array:
    if not is_fixed(*shape):
        raise SizeNeeded.of(*shape)
    try:
        return np.empty(shape, dtype)
    except (ValueError, MemoryError):
        raise ModelError(f"{tuple(shape)} is not a valid shape") from None


def boundary_dtype(stated: DType) -> DType:
    """The dtype of a model's input or output."""
    if stated in SUB_BYTE_RANGES:
        return np.dtype(np.int8 if SUB_BYTE_RANGES[stated].start else np.uint8)
    return FLOAT32 if stated == BFLOAT16 else stated


def held_dtype(stated: DType) -> DType:
    return FLOAT32 if stated == FLOAT16 else boundary_dtype(stated)


def convert(builder: Builder, value: Value, dtype: DType) -> Value:
    if dtype_of_value(value) == dtype:
        return value
    if isinstance(value, SSAValue):
        return insert_folded(builder, nn.CastOp(value, dtype))
    with np.errstate(all="ignore"):
        return value.astype(dtype)


def hold(builder: Builder, value: Value, stated: DType) -> Tensor:
    return Tensor(convert(builder, value, held_dtype(stated)), stated)


def tensor_dtype(code: int) -> DType:
    """The dtype for one of ONNX's element types, if tensors of it can be compiled."""
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{code} is not an ONNX element type")
    return supported(helper.tensor_dtype_to_np_dtype(code))


def supported(dtype: DType) -> DType:
    if boundary_dtype(dtype) not in TENSOR_DTYPES:
        name = "string" if dtype.kind in "OSU" else dtype.name
        raise UnsupportedError(f"{name} tensors are not supported")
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


def materialize(builder: Builder, value: Value) -> SSAValue:
    if isinstance(value, SSAValue):
        return value
    supported(value.dtype)
    if is_empty(value):
        raise UnsupportedError(f"an empty tensor, of shape {value.shape}, is not supported here")
    constant = constant_op(value)
    check_tensor_type(constant.result.type)
    return builder.insert(constant).result
