"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import helper
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, may_hold
from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, DType, Shape, dtype_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.lazy_constants import (
    Value,
    dtype_of_value,
    known,
    shape_of_value,
    symbols_behind,
)
from qnnc.frontend.onnx.element_types import Tensor

Result = Value | Tensor
"""A bare value has the stated type of the first input that is held in the same dtype."""

Converter = Callable[["Node"], Result | list[Result]]
CONVERTERS: dict[str, Converter] = {}
CONSTANT_INPUTS: dict[str, Sequence[int]] = {}
"""For each op, the inputs that must be known at compile time."""

_REQUIRED: Any = object()


class ConstantNeeded(UnsupportedError):
    """An input that must be known at compile time is not."""


def converts(*op_types: str, constants: Sequence[int] = ()) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        CONSTANT_INPUTS.update(dict.fromkeys(op_types, constants))
        return converter

    return register


@dataclass(frozen=True)
class Node(Emitter):
    proto: onnx.NodeProto
    op_type: str
    tensors: Sequence[Tensor | None]
    """The inputs; None stands for an optional one that was left out."""
    opset: int
    assumptions: list[int]
    """Sizes that the imported graph takes not to be negative."""
    attributes_read: set[str] = field(default_factory=set)
    """Shared with the copies that stand for other ops. `check_attributes` refuses any other."""

    def as_op(self, op_type: str, *inputs: Value) -> SSAValue:
        """What another op, with this node's attributes, gives for `inputs`."""
        tensors = [Tensor(each, dtype_of_value(each)) for each in inputs]
        result = CONVERTERS[op_type](replace(self, op_type=op_type, tensors=tensors))
        assert not isinstance(result, list | Tensor)
        return self.materialize(result)

    def has_input(self, index: int) -> bool:
        return index < len(self.tensors) and self.tensors[index] is not None

    def has_output(self, index: int) -> bool:
        return index < len(self.proto.output) and bool(self.proto.output[index])

    def tensor(self, index: int) -> Tensor:
        tensor = self.tensors[index] if index < len(self.tensors) else None
        if tensor is None:
            raise ModelError(f"input {index} is missing")
        return tensor

    def value(self, index: int) -> Value:
        return self.tensor(index).value

    def values(self) -> list[Value]:
        """All the inputs of an op that takes one or more."""
        return [self.value(index) for index in range(max(len(self.tensors), 1))]

    def shape(self, index: int) -> Shape:
        return shape_of_value(self.value(index))

    def dtype(self, index: int) -> DType:
        return dtype_of_value(self.value(index))

    def input(self, index: int) -> SSAValue:
        return self.materialize(self.value(index))

    def floats(self, index: int) -> SSAValue:
        """An input of an op that qnnc computes in float32 alone."""
        input = self.input(index)
        if dtype_of(input) != FLOAT32:
            raise UnsupportedError(
                f"only float32 and float16 are supported, but input {index} is {dtype_of(input)}"
            )
        return input

    def reals(self, index: int) -> SSAValue:
        """An input of an op that takes float32 or float64."""
        return self.input(index) if self.dtype(index) == FLOAT64 else self.floats(index)

    def constant(self, index: int, role: str) -> Array:
        array = known(self.value(index))
        if array is None and (symbols := symbols_behind(self.value(index))):
            raise SizeNeeded(f"its {role} must be known to compile", symbols)
        if array is None:
            raise ConstantNeeded(f"its {role} must be a constant")
        return array

    def constant_ints(self, index: int, role: str) -> list[int]:
        array = self.constant(index, role)
        if array.dtype.kind not in "iu":
            raise ModelError(f"its {role} must hold integers, not {array.dtype}")
        return array.ravel().tolist()

    def sizes(self, index: int, role: str) -> list[int]:
        """Integers that may be symbolic."""
        value = self.value(index)
        if isinstance(value, SSAValue) and isinstance(value.owner, nn.SizesOp):
            return value.owner.values.ravel().tolist()
        return self.constant_ints(index, role)

    def assume(self, condition: int) -> None:
        """Compile only for the sizes at which `condition` is not negative."""
        if not may_hold(condition):
            raise SizeNeeded.of(condition)
        self.assumptions.append(condition)

    def constant_int(self, index: int, role: str) -> int:
        values = self.constant_ints(index, role)
        if len(values) != 1:
            raise ModelError(f"its {role} must be one integer, not {len(values)}")
        return values[0]

    def positive_size(self, index: int, role: str) -> int:
        """One integer, which may be symbolic."""
        sizes = self.sizes(index, role)
        if len(sizes) != 1 or not may_hold(sizes[0] - 1):
            raise ModelError(f"its {role} must be one positive integer, not {sizes}")
        self.assume(sizes[0] - 1)
        return sizes[0]

    def listed(self, index: int, name: str, default: Sequence[int] = _REQUIRED) -> list[int]:
        """Integers that are an input in later opsets, and an attribute in earlier ones."""
        if self.has_input(index):
            return self.constant_ints(index, name)
        return list(self.integers(name, default))

    def attribute(self, name: str, kind: int, default: Any = _REQUIRED) -> Any:
        self.attributes_read.add(name)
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

    def choice(self, name: str, *choices: str) -> str:
        """A string attribute, whose default is the first choice."""
        if (chosen := self.string(name, choices[0])) not in choices:
            raise ModelError(f"{name} must be one of {', '.join(choices)}, not {chosen!r}")
        return chosen


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name goes by that of its first output."""
    return node.name or next(filter(None, node.output), "")
