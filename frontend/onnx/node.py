"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from xdsl.builder import Builder
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import TensorOp, check_tensor_type
from qnnc.dialects.program import NODE
from qnnc.dialects.tensors import TENSOR_DTYPES, Array, DType, constant_op, constant_value
from qnnc.errors import ModelError, UnsupportedError
from qnnc.transforms.folding import insert_folded

Value = SSAValue | Array
"""A constant stays an array until an op needs it: many only ever serve as shapes."""

Converter = Callable[["Node"], Value]
CONVERTERS: dict[str, Converter] = {}

_REQUIRED: Any = object()


def converts(*op_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register


def tensor_dtype(code: int) -> DType:
    """The dtype for one of ONNX's element types, if tensors of it can be compiled."""
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{code} is not an ONNX element type")
    return _supported(helper.tensor_dtype_to_np_dtype(code))


def _supported(dtype: DType) -> DType:
    if dtype not in TENSOR_DTYPES:
        names = ", ".join(map(str, TENSOR_DTYPES))
        raise UnsupportedError(f"{dtype} tensors are not supported, only {names}")
    return dtype


def read_tensor(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(
            f"the data of {tensor.name!r} is in an external file; compile the model from its path"
        )
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise ModelError(
            f"the data of {tensor.name!r} does not match its type and shape {tuple(tensor.dims)}"
        ) from None


def materialize(builder: Builder, value: Value) -> SSAValue:
    if isinstance(value, SSAValue):
        return value
    _supported(value.dtype)
    constant = constant_op(value)
    check_tensor_type(constant.result.type)
    return builder.insert(constant).result


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    values: Sequence[Value | None]
    """The inputs; None stands for an optional one that was left out."""
    opset: int
    builder: Builder

    def has_input(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def value(self, index: int) -> Value:
        value = self.values[index] if index < len(self.values) else None
        if value is None:
            raise ModelError(f"input {index} is missing")
        return value

    def input(self, index: int) -> SSAValue:
        return materialize(self.builder, self.value(index))

    def constant_ints(self, index: int, role: str) -> list[int]:
        value = self.value(index)
        array = constant_value(value) if isinstance(value, SSAValue) else value
        if array is None:
            raise UnsupportedError(f"its {role} must be a constant")
        if array.dtype.kind not in "iu":
            raise ModelError(f"its {role} must hold integers, not {array.dtype}")
        return array.ravel().tolist()

    def attribute(self, name: str, kind: int, default: Any = _REQUIRED) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                if attribute.type != kind:
                    expected = onnx.AttributeProto.AttributeType.Name(kind)
                    raise ModelError(f"attribute {name!r} must be of type {expected}")
                return helper.get_attribute_value(attribute)
        if default is _REQUIRED:
            raise ModelError(f"attribute {name!r} is missing")
        return default

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        return self.attribute(name, onnx.AttributeProto.INT, default)

    def integers(self, name: str, default: Sequence[int] = _REQUIRED) -> tuple[int, ...]:
        return tuple(self.attribute(name, onnx.AttributeProto.INTS, default))

    def real(self, name: str, default: float = _REQUIRED) -> float:
        return self.attribute(name, onnx.AttributeProto.FLOAT, default)

    def string(self, name: str, default: str) -> str:
        text = self.attribute(name, onnx.AttributeProto.STRING, default.encode())
        return text.decode(errors="replace")

    def emit(self, op: TensorOp) -> SSAValue:
        op.attributes[NODE] = StringAttr(node_name(self.proto))
        return insert_folded(self.builder, op)

    def scalar(self, value: float, dtype: DType) -> SSAValue:
        return materialize(self.builder, np.array(value).astype(dtype))

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.emit(nn.ReshapeOp(value, shape))


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name goes by that of its first output."""
    return node.name or next(iter(node.output), "")
