"""Padded rows: how many of them are real, and a node that reads them."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import SSAValue

from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import Shape
from qnnc.frontend.emit.lazy_constants import shape_of_value
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node


@dataclass(eq=False)
class Count:
    """How many rows are real. Tensors that share one have equally many, padding included."""

    value: SSAValue
    """An int64 scalar."""
    _derived: dict[tuple[int, ...], "Count"] = field(default_factory=dict)

    def times(self, node: Node, factor: int) -> "Count":
        if factor != 1 and (factor,) not in self._derived:
            self._derived[factor,] = Count(node.mul(self.value, factor))
        return self._derived.get((factor,), self)

    def between(self, node: Node, start: int, end: int) -> "Count":
        if (start, end) not in self._derived:
            inside = node.clamp(self.value, start, end)
            self._derived[start, end] = Count(node.subtract(inside, start) if start else inside)
        return self._derived[start, end]


@dataclass(frozen=True)
class Rows:
    axis: int
    count: Count

    def along(self, axis: int) -> "Rows":
        return Rows(axis, self.count)


@dataclass
class Step:
    """A node that reads padded rows, or a shape with their count in it."""

    node: Node
    inputs: Sequence[Rows | None]
    sized_by: Sequence[Count | None]
    """For each entry of the shape that the node is given, the count that it is, if it is one."""
    convert: Callable[[Node], list[Tensor]]

    @cached_property
    def results(self) -> list[Tensor]:
        return self.convert(self.node)

    @property
    def result_shape(self) -> Shape:
        return shape_of_value(self.results[0].value)

    def only(self, index: int) -> Rows:
        """The rows of an input, where no other may have any."""
        rows = self.inputs[index] if index < len(self.inputs) else None
        if rows is None or sum(each is not None for each in self.inputs) > 1:
            raise MixesPadding
        return rows

    def apart_from(self, axes: Container[int]) -> Rows:
        """The rows of the first input, which the op must not work along."""
        require_apart(self.only(0).axis not in axes)
        return self.only(0)

    def axis(self, default: int) -> int:
        return check_axis(self.node.integer("axis", default), self.node.shape(0))


class MixesPadding(Exception):
    """A result would depend on the padding, so the run must decide the number of rows instead."""


def require_apart(condition: object) -> None:
    if not condition:
        raise MixesPadding
