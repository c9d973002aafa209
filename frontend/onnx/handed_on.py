"""Tensors and sequences, as the tensors of the IR that a branch or a loop hands on."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import DType
from qnnc.errors import ModelError
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Item, Kind, Listed, Packed
from qnnc.frontend.onnx.sequences import common_kind, kind_of, packed

Form = DType | Kind | None
"""A tensor's stated type, or a sequence's kind. An empty sequence has none, and takes no tensor."""


def form_of(item: Item) -> Form:
    return item.stated if isinstance(item, Tensor) else kind_of(item)


def common_form(first: Form, second: Form, is_passing: Callable[[int], bool]) -> Form:
    if isinstance(first, np.dtype) and isinstance(second, np.dtype):
        return first
    if isinstance(first, np.dtype) or isinstance(second, np.dtype):
        raise ModelError("one of its values is both a tensor and a sequence")
    return common_kind(first, second, is_passing=is_passing)


def as_values(node: Node, items: Sequence[Item], forms: Sequence[Form]) -> list[SSAValue]:
    values: list[SSAValue] = []
    for item, form in zip(items, forms, strict=True):
        if isinstance(item, Tensor):
            values.append(node.maybe_empty(item.value))
        elif isinstance(form, Kind):
            whole = packed(node, item, form)
            values += whole.elements, whole.extents
    return values


def as_items(values: Iterator[SSAValue], forms: Sequence[Form]) -> list[Item]:
    """Takes as many values as the forms need."""

    def item(form: Form) -> Item:
        if isinstance(form, Kind):
            return Packed(next(values), next(values), form)
        return Listed() if form is None else Tensor(next(values), form)

    return [*map(item, forms)]
