"""Tensors and sequences, as the tensors of the IR that a branch or a loop hands on."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import DType
from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Item, Kind, Listed, Maybe, Packed, TensorSequence
from qnnc.frontend.onnx.sequences import common_kind, kind_of, packed


class OptionalKind(NamedTuple):
    held: Kind | None
    is_implied: bool


Form = DType | Kind | OptionalKind | None
"""A tensor's stated type, or a sequence's kind. An empty sequence has none, and takes no tensor."""


def form_of(item: Item) -> Form:
    if isinstance(item, Maybe):
        return OptionalKind(kind_of(item.held), item.is_implied)
    return item.stated if isinstance(item, Tensor) else kind_of(item)


def common_form(first: Form, second: Form, is_passing: Callable[[int], bool]) -> Form:
    if isinstance(first, np.dtype) and isinstance(second, np.dtype):
        return first
    if isinstance(first, OptionalKind) and isinstance(second, OptionalKind):
        return first._replace(held=common_kind(first.held, second.held, is_passing=is_passing))
    if isinstance(first, Kind | None) and isinstance(second, Kind | None):
        return common_kind(first, second, is_passing=is_passing)
    raise UnsupportedError("each of its values must stay a tensor, a sequence or an optional value")


def as_values(node: Node, items: Sequence[Item], forms: Sequence[Form]) -> list[SSAValue]:
    values: list[SSAValue] = []
    for item, form in zip(items, forms, strict=True):
        if isinstance(item, Tensor):
            values.append(node.maybe_empty(item.value))
        elif isinstance(item, Maybe):
            assert isinstance(form, OptionalKind)
            values += as_values(node, [item.held], [form.held])
        elif isinstance(form, Kind):
            whole = packed(node, item, form)
            values += whole.elements, whole.extents
    return values


def as_items(values: Iterator[SSAValue], forms: Sequence[Form]) -> list[Item]:
    """Takes as many values as the forms need."""

    def sequence(kind: Kind | None) -> TensorSequence:
        return Listed() if kind is None else Packed(next(values), next(values), kind)

    def item(form: Form) -> Item:
        if isinstance(form, OptionalKind):
            return Maybe(sequence(form.held), form.is_implied)
        return sequence(form) if isinstance(form, Kind | None) else Tensor(next(values), form)

    return [*map(item, forms)]
