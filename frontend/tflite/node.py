"""One TFLite operator as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from qnnc.dialects.base import check_dtype
from qnnc.dialects.tensors import NARROW_INTEGERS
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.formulas import Computed
from qnnc.frontend.emit.lazy_constants import Value
from qnnc.frontend.emit.node import BaseNode
from qnnc.frontend.tflite.graph import Operator, Tensor
from qnnc.frontend.tflite.variables import Handle, Variables


class Complex(NamedTuple):
    real: Value
    imaginary: Value


Item = Value | Complex | Handle
"""What a tensor of the file stands for."""
Result = Item | Computed
Converter = Callable[["Node"], Result | list[Any]]

CONVERTERS: dict[str, Converter] = {}
MOVES_ELEMENTS: set[str] = set()
"""The ops that only move the elements of their first input, and so suit each part of a complex."""

_REQUIRED: Any = object()


def converts(*op_types: str, moves_elements: bool = False) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        MOVES_ELEMENTS.update(op_types if moves_elements else ())
        return converter

    return register


@dataclass(frozen=True, kw_only=True)
class Node(BaseNode):
    operator: Operator
    items: Sequence[Item | None]
    """The inputs. None stands for one that is left out."""
    variables: Variables
    call: Callable[["Node", int, Sequence[Item]], list[Item]]
    """Imports a subgraph on those inputs, where that node emits."""
    passed_on: Callable[[int], set[int]]
    """The places at which a subgraph returns its own input."""

    def standing_for(self, operator: Operator, items: Sequence[Item | None]) -> "Node":
        """The node of another operator, which emits in the same place."""
        return replace(
            self,
            name=operator.name,
            op_type=operator.type,
            arity=len(operator.inputs) + len(operator.outputs),
            operator=operator,
            items=items,
            _emitted=count(),
        )

    def has_input(self, index: int) -> bool:
        return index < len(self.items) and self.items[index] is not None

    def item(self, index: int) -> Item:
        if index >= len(self.items) or (item := self.items[index]) is None:
            raise ModelError(f"input {index} is missing")
        return item

    def value(self, index: int) -> Value:
        if isinstance(item := self.item(index), Complex | Handle):
            kind = "complex" if isinstance(item, Complex) else "a resource"
            raise UnsupportedError(f"input {index} is {kind}, which is not supported here")
        return item

    def values(self) -> list[Value]:
        """All the inputs of an op that takes one or more."""
        return [self.value(index) for index in range(max(len(self.items), 1))]

    def array(self, index: int) -> Any:
        """An input, for formulas in NumPy's syntax."""
        return self.wrap(self.input(index))

    def wrap(self, value: SSAValue) -> Any:
        return Computed(self, value)

    def tensor(self, index: int) -> Tensor:
        """What the file says of an input."""
        self.item(index)
        tensor = self.operator.inputs[index]
        assert tensor is not None
        return tensor

    @property
    def output(self) -> Tensor:
        if not self.operator.outputs:
            raise ModelError("it has no output")
        return self.operator.outputs[0]

    @property
    def is_quantized(self) -> bool:
        return self.tensor(0).is_quantized

    def stored(self, index: int) -> Any:
        """As `array`, for an input that must be quantized."""
        check_dtype(f"input {index}", self.input(index), NARROW_INTEGERS)
        return self.array(index)

    def option(self, name: str, default: Any = _REQUIRED) -> Any:
        if (value := self.operator.options.get(name, default)) is _REQUIRED:
            raise ModelError(f"its option {name} is missing")
        return value
