"""A tensor while a graph is imported: a value of the IR, or an array that is not in it yet."""

from collections.abc import Sequence

import numpy as np
from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.sizes import SizeNeeded, is_fixed, symbols_of
from qnnc.dialects import nn
from qnnc.dialects.base import check_tensor_type
from qnnc.dialects.tensors import (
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


def convert(builder: Builder, value: Value, dtype: DType) -> Value:
    if dtype_of_value(value) == dtype:
        return value
    if isinstance(value, SSAValue):
        return insert_folded(builder, nn.CastOp(value, dtype))
    with np.errstate(all="ignore"):
        # In bytes, which a constant then shares.
        return np.frombuffer(value.astype(dtype).tobytes(), dtype).reshape(value.shape)


def require_supported(dtype: DType) -> None:
    if dtype not in TENSOR_DTYPES:
        name = "string" if dtype.kind in "OSU" else dtype.name
        raise UnsupportedError(f"{name} tensors are not supported")


def materialize(builder: Builder, value: Value) -> SSAValue:
    if isinstance(value, SSAValue):
        return value
    require_supported(value.dtype)
    if is_empty(value):
        raise UnsupportedError(f"an empty tensor, of shape {value.shape}, is not supported here")
    constant = constant_op(value)
    check_tensor_type(constant.result.type)
    return builder.insert(constant).result
