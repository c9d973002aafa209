"""The scalar 0 that TorchScript gives for a value which a branch leaves unset.

`return`, `continue` and `raise` make such branches. The value is held as an optional one, so a run
fails if the 0 was meant, and an op reads it.
"""

from collections.abc import Sequence

from qnnc.dialects import nn
from qnnc.frontend.emit.lazy_constants import known, shape_of_value
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Item, Listed, Maybe
from qnnc.frontend.onnx.sequences import length_of, tensor_at

_UNSET = "it reads a value for which a branch gave a scalar 0, where the other gives a higher rank"


def with_placeholders(ways: Sequence[Item]) -> list[Item]:
    """`ways` has what each branch gives for one output."""
    has_axes = any(isinstance(each, Tensor) and shape_of_value(each.value) for each in ways)
    if not any(map(_may_be_unset, ways)) and not (has_axes and any(map(_is_0, ways))):
        return [*ways]
    return [
        Maybe(Listed(() if _is_0(each) else (each,)), is_implied=True)
        if isinstance(each, Tensor)
        else each
        for each in ways
    ]


def as_set(node: Node, item: Item) -> Item:
    if not isinstance(item, Maybe) or not item.is_implied:
        return item
    node.label(node.builder.insert(nn.RequireOp(length_of(item.held) - 1, _UNSET)))
    return tensor_at(node, item.held, 0)


def _may_be_unset(item: Item) -> bool:
    return isinstance(item, Maybe) and item.is_implied


def _is_0(item: Item) -> bool:
    array = known(item.value) if isinstance(item, Tensor) else None
    return array is not None and not array.shape and not array
