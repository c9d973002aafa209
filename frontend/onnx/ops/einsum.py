"""Einsum, as sums, transposes and matrix products, taken from left to right."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value, shape_of_value
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.products import matrix_product, zeros

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"

Labels = Sequence[str]
"""One for each axis. Those of an ellipsis are numbers, counted from its end."""


class _Operand(NamedTuple):
    value: SSAValue
    labels: Labels

    def sizes(self, labels: Labels) -> Shape:
        return tuple(shape_of(self.value)[self.labels.index(label)] for label in labels)


def _labels(term: str, hidden: int) -> Labels:
    before, dots, after = term.partition("...")
    return [*before, *map(str, reversed(range(hidden if dots else 0))), *after]


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each input, and of the output."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks) or not all(re.fullmatch(_TERM, each) for each in (*terms, right)):
        raise ModelError(f"{equation!r} is not an equation for {len(ranks)} input(s)")
    hidden = [rank - len(term.replace(".", "")) for term, rank in zip(terms, ranks, strict=True)]
    inputs = list(map(_labels, terms, hidden))
    if list(map(len, inputs)) != list(ranks):
        raise ModelError(f"equation {equation!r} does not fit inputs of ranks {list(ranks)}")
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(each for each in left if counts[each] == 1))
    output = _labels(right, max(hidden))
    if len(set(output)) != len(output) or not set(output) <= set(counts):
        raise ModelError(f"the output of {equation!r} must name axes of the inputs, once each")
    return inputs, output


def _operand(node: Node, value: SSAValue, labels: Labels) -> _Operand:
    """With one axis for each label, and none of size 1, since those broadcast."""
    axes = [pair for pair in zip(labels, shape_of(value), strict=True) if pair[1] != 1]
    sizes = dict(axes)
    if len(sizes) < len(axes):  # a repeated label takes a diagonal
        node.allowance.check([len(sizes), *map(int, sizes.values())], 8)
        places = dict(zip(sizes, np.indices([*map(int, sizes.values())]), strict=True))
        cells = np.ravel_multi_index([places[label] for label, _ in axes], [n for _, n in axes])
        value = node.gather(node.reshape(value, [-1]), np.asarray(cells), 0)
    return _Operand(node.reshape(value, [*sizes.values()]), [*sizes])


def _summed(node: Node, operand: _Operand, needed: Collection[str]) -> _Operand:
    value, labels = operand
    if axes := [axis for axis, label in enumerate(labels) if label not in needed]:
        value = node.emit(nn.ReduceSumOp(value, axes))
    kept = [label for label in labels if label in needed]
    return _Operand(node.reshape(value, operand.sizes(kept)), kept)


def _arranged(node: Node, operand: _Operand, groups: Sequence[Labels]) -> SSAValue:
    """With one axis for each group of labels."""
    order = [operand.labels.index(label) for group in groups for label in group]
    shape = [prod(operand.sizes(group)) for group in groups]
    return node.reshape(node.transpose(operand.value, order), shape)


def _product(node: Node, lhs: _Operand, rhs: _Operand, needed: Collection[str]) -> _Operand:
    lhs, rhs = (
        _summed(node, lhs, {*needed, *rhs.labels}),
        _summed(node, rhs, {*needed, *lhs.labels}),
    )
    shared = [label for label in lhs.labels if label in rhs.labels]
    batch = [label for label in shared if label in needed]
    depth = [label for label in shared if label not in needed]
    rows, columns = ([label for label in each.labels if label not in shared] for each in (lhs, rhs))
    stacks = [[label] for label in batch]
    matrices = matrix_product(
        node,
        _arranged(node, lhs, [*stacks, rows, depth]),
        _arranged(node, rhs, [*stacks, depth, columns]),
    )
    shape = lhs.sizes(batch + rows) + rhs.sizes(columns)
    return _Operand(node.reshape(node.materialize(matrices), shape), batch + rows + columns)


@converts("Einsum")
def einsum(node: Node) -> Value:
    shapes = list(map(shape_of_value, node.values()))
    inputs, output = _parse(node.string("equation", ""), list(map(len, shapes)))
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (size,))
    shape = tuple(sizes[label] for label in output)
    if 0 in sizes.values():
        return zeros(node, shape)
    result, *rest = (_operand(node, node.input(at), labels) for at, labels in enumerate(inputs))
    while rest:
        following = rest.pop(0)
        needed = {*output, *(label for each in rest for label in each.labels)}
        result = _product(node, result, following, needed)
    groups = [[label] if label in result.labels else [] for label in output]
    return _arranged(node, _summed(node, result, output), groups)
