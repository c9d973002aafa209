"""Tensors with an axis whose size only the data decides, as NonMaxSuppression's result has.

Such a tensor is held at its largest size, beside a count of the rows that are real. The others are
padding. An op is imported as usual, on all the rows, if a rule in `op_rules.py` shows that it
keeps the padding apart.

Exporters also read such a tensor's shape, to build another from it. So a shape remembers which of
its entries are counts, and what it would hold at their largest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from onnx import TensorProto
from xdsl.builder import Builder
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import may_be_empty
from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import is_empty, known
from qnnc.frontend.onnx.data_dependent_sizes.op_rules import RULES, SHAPE_INPUTS
from qnnc.frontend.onnx.data_dependent_sizes.padded_axis import Count, MixesPadding, Rows, Step
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.graph_queries import tensors_read
from qnnc.frontend.onnx.node import Node, subgraphs
from qnnc.frontend.onnx.ops.selection import suppress
from qnnc.frontend.onnx.sequence_forms import Item
from qnnc.transforms.folding import insert_folded
from qnnc.transforms.size_arithmetic import sizes_op

Convert = Callable[[Node], list[Tensor]]

_INT64 = np.dtype(np.int64)
_SHAPE_MOVERS = ("Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze")


class _Measured(NamedTuple):
    """A shape, or part of one, with counts among its entries."""

    largest: Tensor
    marks: Array
    """For each entry, the index of its count in `Counts._counts`, or -1."""


class Counts:
    """Imports nodes, and follows the counts through them."""

    def __init__(self, convert: Callable[[Node], list[Item]]) -> None:
        self.rows: dict[str, Rows] = {}
        self._convert = cast(Convert, convert)  # no op that gives a sequence has a rule
        self._measured: dict[str, _Measured] = {}
        self._counts: list[Count] = []

    def convert(self, node: Node) -> Sequence[Item]:
        if subgraphs(node.proto) and not self.rows.keys().isdisjoint(tensors_read(node.proto)):
            raise MixesPadding
        rows = [self.rows.get(name) for name in node.proto.input]
        measured = [self._measured.get(name) for name in node.proto.input]
        if node.op_type == "Shape" and rows and rows[0]:
            return self._shape(node, rows[0])
        if any(measured) and not any(rows):
            if node.op_type == "Cast" and node.integer("to") == TensorProto.INT64:
                return self._move_shape(replace(node, op_type="Identity"), measured)
            if node.op_type == "Concat" or (node.op_type in _SHAPE_MOVERS and _moves_fixedly(node)):
                return self._move_shape(node, measured)

        sized_by: list[Count | None] = []
        index = SHAPE_INPUTS.get(node.op_type, len(measured))
        if index < len(measured) and (shape := measured[index]):
            sized_by = [self._counts[mark] if mark >= 0 else None for mark in shape.marks.flat]
            node = _with_inputs(node, {index: shape.largest})
        if any(rows) or sized_by:
            try:
                return self._on_rows(Step(node, rows, sized_by, self._convert))
            except (ModelError, VerifyException):  # it may well be valid for the true count
                raise MixesPadding from None

        if node.op_type == "NonMaxSuppression":
            if may_be_empty(node.shape(0)):  # the padding would have no box to stand for
                raise MixesPadding
            selected, count = suppress(node)
            self.rows[node.proto.output[0]] = Rows(0, Count(count))
            return [Tensor(selected, _INT64)]
        return self._convert(node)

    def true_shapes(self, builder: Builder, outputs: Sequence[tuple[str, SSAValue]]) -> SSAValue:
        """The shapes of the named tensors without their padding, end to end."""
        sizes: list[SSAValue] = []
        for name, value in outputs:
            rows = self.rows.get(name)
            for axis, size in enumerate(shape_of(value)):
                if rows is not None and axis == rows.axis:
                    entry = nn.ReshapeOp(rows.count.value, [1])
                else:
                    entry = sizes_op(np.array([size], object), _INT64)
                sizes.append(builder.insert(entry).results[0])
        return insert_folded(builder, nn.ConcatenateOp(sizes, 0))

    def _on_rows(self, step: Step) -> list[Tensor]:
        if (rule := RULES.get(step.node.op_type)) is None:
            raise MixesPadding
        rows, results = rule(step), step.results
        if any(is_empty(each.value) for each in results):
            raise MixesPadding
        self.rows.update((name, rows) for name in step.node.proto.output if name)
        return results

    def _shape(self, node: Node, rows: Rows) -> list[Tensor]:
        if rows.count not in self._counts:
            self._counts.append(rows.count)
        marks = np.full(len(node.shape(0)), -1, _INT64)
        marks[rows.axis] = self._counts.index(rows.count)
        taken = slice(node.integer("start", 0), node.integer("end", len(marks)))
        return [self._measure(node, 0, self._convert(node)[0], marks[taken])]

    def _move_shape(self, node: Node, measured: list[_Measured | None]) -> list[Tensor]:
        """The op moves the marks just as it moves the entries."""
        largest = {index: each.largest for index, each in enumerate(measured) if each}
        marks = {
            index: Tensor(each.marks if each else np.full(node.shape(index), -1, _INT64), _INT64)
            for index, each in enumerate(measured)
            if each or node.op_type == "Concat"
        }
        moved = (self._convert(_with_inputs(node, each)) for each in (largest, marks))
        return [
            self._measure(node, index, entries, known(marked.value))
            for index, (entries, marked) in enumerate(zip(*moved, strict=True))
        ]

    def _measure(self, node: Node, output: int, largest: Tensor, marks: Array | None) -> Tensor:
        """The true entries, which are known only at run time if any is a count."""
        assert marks is not None
        entries: SSAValue | Array = largest.value
        for mark in np.unique(marks[marks >= 0]):
            entries = node.select(np.asarray(marks == mark), self._counts[mark].value, entries)
            self._measured[node.proto.output[output]] = _Measured(largest, marks)
        return Tensor(entries, _INT64)


def _moves_fixedly(node: Node) -> bool:
    return all(known(each.value) is not None for each in node.tensors[1:] if each)


def _with_inputs(node: Node, inputs: dict[int, Tensor]) -> Node:
    return replace(node, tensors=[inputs.get(*each) for each in enumerate(node.tensors)])
