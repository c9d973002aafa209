"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper
from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.artifact.sizes import Size, SizeNeeded, always_holds, is_fixed, may_hold
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_RANK
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, DType, Shape, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.lazy_constants import (
    Value,
    dtype_of_value,
    empty,
    is_empty,
    known,
    shape_of_value,
    symbols_behind,
)
from qnnc.frontend.emit.traced_integers import Element, trace
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.scope import Scope
from qnnc.frontend.onnx.sequence_forms import Container, Item, TensorSequence
from qnnc.transforms.size_arithmetic import sizes_in

Result = Value | Item
"""A bare value has the stated type of the first input that is held in the same dtype."""

Converter = Callable[["Node"], Result | list[Result]]
CONVERTERS: dict[str, Converter] = {}
CONSTANT_INPUTS: dict[str, Sequence[int]] = {}
"""For each op, the inputs that must be known at compile time."""

_REQUIRED: Any = object()
_INT64 = np.dtype(np.int64)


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
    """The inputs; None stands for an optional one that was left out, or for a container."""
    opset: int
    scope: Scope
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

    def inside(self, block: Block, *step: Size) -> "Node":
        """The node as it emits into a branch, or into the body of a loop with that index."""
        scope = self.scope.nested(*step)
        return replace(self, builder=Builder(InsertPoint.at_end(block)), scope=scope)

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
        """Integers that may be symbolic. The run decides any that come from the data."""
        return [
            each if not isinstance(each, Element) else self.decide(self.number(each), key=each.key)
            for each in self.traced(index, role)
        ]

    def traced(self, index: int, role: str) -> list[int | Element]:
        """Integers that may be symbolic, or come from the data."""
        value = self.value(index)
        if not isinstance(value, SSAValue) or known(value) is not None:
            return [*self.constant_ints(index, role)]
        if isinstance(value.owner, nn.SizesOp):
            return value.owner.values.ravel().tolist()
        if dtype_of(value).kind != "i":
            raise ModelError(f"its {role} must hold integers, not {dtype_of(value)}")
        if int(prod(shape_of(value))) > 2 * MAX_RANK:
            raise ModelError(f"its {role} must be short, not of shape {shape_of(value)}")
        return trace(value, self.scope.decided)

    def number(self, number: int | Element) -> SSAValue:
        """As an int64 scalar."""
        if not isinstance(number, Element):
            return self.scalar(number, _INT64)
        tensor, position = number.key
        taken = nn.SliceOp(self.reshape(tensor, [-1]), [range(position, position + 1)])
        return self.cast(self.reshape(self.emit(taken), ()), _INT64)

    def decide(self, scalar: SSAValue, at_most: int | None = None, key: Hashable = None) -> int:
        """An int64 as a size. The run fails if it is negative. Equal keys give one size."""
        if (folded := sizes_in(scalar)) is not None:
            return folded.item()
        if (key := key or (scalar, 0)) not in self.scope.decided:
            size = self.scope.new_symbol(self.op_type.rpartition(".")[2].lower())
            self.label(self.builder.insert(nn.DecideSizeOp(str(size), scalar, at_most)))
            self.scope.decided[key], self.scope.sources[str(size)] = size, scalar
        return self.scope.decided[key]

    def maybe_empty(self, value: Value) -> SSAValue:
        """As `materialize`. No type has a fixed size of 0, so the run decides one."""
        if not is_empty(value):
            return self.materialize(value)
        return self._without_elements(shape_of_value(value), dtype_of_value(value))

    def empty(self, shape: Sequence[int], dtype: DType) -> Value:
        """One of its sizes is 0, and the others may be symbolic."""
        return empty(shape, dtype) if is_fixed(*shape) else self._without_elements(shape, dtype)

    def _without_elements(self, shape: Sequence[int], dtype: DType) -> SSAValue:
        zero = self.scope.new_symbol("empty")
        self.builder.insert(nn.DecideSizeOp(str(zero), self.scalar(0, _INT64), 0))
        return self.emit(nn.BroadcastOp(self.scalar(0, dtype), [size or zero for size in shape]))

    def assume(self, condition: int) -> None:
        """Compile only for the sizes at which `condition` is not negative."""
        if not may_hold(condition):
            raise SizeNeeded.of(condition)
        if self.scope.assumptions is not None and not self.scope.decides(condition):
            self.scope.assumptions.append(condition)
        elif not always_holds(condition):
            self.label(self.builder.insert(nn.RequireOp(condition)))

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


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    lists = ([each.g] if each.HasField("g") else each.graphs for each in node.attribute)
    return [graph for each in lists for graph in each]


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name goes by that of its first output."""
    return node.name or next(filter(None, node.output), "")
