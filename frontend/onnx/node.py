"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper
from xdsl.ir import SSAValue

from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import (
    Value,
    dtype_of_value,
)
from qnnc.frontend.emit.node import BaseNode
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.sequence_forms import Container, Item, TensorSequence

Result = Value | Item
"""A bare value has the stated type of the first input that is held in the same dtype."""

Converter = Callable[["Node"], Result | list[Result]]
CONVERTERS: dict[str, Converter] = {}
CONSTANT_INPUTS: dict[str, Sequence[int]] = {}
"""For each op, the inputs that must be known at compile time."""

_REQUIRED: Any = object()


def converts(*op_types: str, constants: Sequence[int] = ()) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        CONSTANT_INPUTS.update(dict.fromkeys(op_types, constants))
        return converter

    return register


@dataclass(frozen=True)
class Node(BaseNode):
    proto: onnx.NodeProto
    tensors: Sequence[Tensor | None]
    """The inputs; None stands for an optional one that was left out, or for a container."""
    opset: int
    import_graph: Callable[["Node", onnx.GraphProto, Sequence[Item]], list[Item]]
    """Imports a subgraph on those inputs, where that node emits."""
    containers: Mapping[int, Container] = field(default_factory=dict)
    """The inputs that are sequences or optional values."""
    attributes_read: set[str] = field(default_factory=set)
    """Shared with the copies that stand for other ops. `check_attributes` refuses any other."""

    def as_op(self, op_type: str, *inputs: Value) -> SSAValue:
        """What another op, with this node's attributes, gives for `inputs`."""
        tensors = [Tensor(each, dtype_of_value(each)) for each in inputs]
        result = CONVERTERS[op_type](replace(self, op_type=op_type, tensors=tensors, containers={}))
        assert isinstance(result, SSAValue | np.ndarray)
        return self.materialize(result)

    def call(self, op_type: str, *inputs: Value, **attributes: Any) -> SSAValue:
        """What another op gives, with attributes of its own."""
        proto = helper.make_node(op_type, [], [], self.name, **attributes)
        return replace(self, proto=proto).as_op(op_type, *inputs)

    def has_input(self, index: int) -> bool:
        is_tensor = index < len(self.tensors) and self.tensors[index] is not None
        return is_tensor or index in self.containers

    def has_output(self, index: int) -> bool:
        return index < len(self.proto.output) and bool(self.proto.output[index])

    def tensor(self, index: int) -> Tensor:
        tensor = self.tensors[index] if index < len(self.tensors) else None
        if tensor is None:
            state = (
                "a sequence or optional, not a tensor" if index in self.containers else "missing"
            )
            raise ModelError(f"input {index} is {state}")
        return tensor

    def sequence(self, index: int) -> TensorSequence:
        if not isinstance(sequence := self.containers.get(index), TensorSequence):
            raise ModelError(f"input {index} must be a sequence")
        return sequence

    def item(self, index: int) -> Item:
        return self.containers[index] if index in self.containers else self.tensor(index)

    def value(self, index: int) -> Value:
        return self.tensor(index).value

    def values(self) -> list[Value]:
        """All the inputs of an op that takes one or more."""
        return [self.value(index) for index in range(max(len(self.tensors), 1))]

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


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    lists = ([each.g] if each.HasField("g") else each.graphs for each in node.attribute)
    return [graph for each in lists for graph in each]


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name goes by that of its first output."""
    return node.name or next(filter(None, node.output), "")
