"""Measuring, cutting and joining sequences, in any of their forms."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import Size, is_fixed, sized_range
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit import regions
from qnnc.frontend.emit.lazy_constants import shape_of_value
from qnnc.frontend.emit.ranges import row_at, take_range
from qnnc.frontend.onnx.agreement import reshape_by_count
from qnnc.frontend.onnx.element_types import Tensor, held_dtype
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Cut, Kind, Listed, Packed, TensorSequence

_INT32, _INT64 = map(np.dtype, ("int32", "int64"))


def length_of(sequence: TensorSequence) -> int:
    if isinstance(sequence, Listed):
        return len(sequence.tensors)
    return sequence.count if isinstance(sequence, Cut) else shape_of(sequence.extents)[0]


def kind_of(sequence: TensorSequence) -> Kind | None:
    """None where no tensor tells it yet."""
    if not isinstance(sequence, Listed):
        return sequence.kind
    kinds = (Kind(stated, shape_of_value(value)) for value, stated in sequence.tensors)
    return common_kind(*kinds)


def common_kind(
    *kinds: Kind | None, is_passing: Callable[[int], bool] = lambda size: False
) -> Kind | None:
    """It has no size that `is_passing`: one that means nothing after its branch or its step."""
    if not (known := [each for each in kinds if each is not None]):
        return None
    first = known[0]
    for each in known:
        if each.stated != first.stated:
            raise ModelError(f"a sequence holds both {first.stated} and {each.stated}")
        if len(each.shape) != len(first.shape):
            ranks = f"{len(first.shape)} and {len(each.shape)}"
            raise UnsupportedError(f"the tensors of this sequence must have one rank, not {ranks}")

    def shared(size: int | None, *others: int | None) -> int | None:
        return None if not size or is_passing(size) or {*others} - {size} else size

    return Kind(first.stated, tuple(map(shared, *(each.shape for each in known))))


def packed(node: Node, sequence: TensorSequence, kind: Kind | None = None) -> Packed:
    """An empty one needs `kind`."""
    kind = kind or kind_of(sequence)
    assert kind is not None
    if isinstance(sequence, Packed):
        return Packed(sequence.elements, sequence.extents, kind)
    if isinstance(sequence, Cut):
        return _packed_pieces(node, sequence, kind)
    if not sequence.tensors:
        nothing = np.empty(0, held_dtype(kind.stated)), np.empty((0, len(kind.shape) + 1), _INT64)
        return Packed(*map(node.maybe_empty, nothing), kind=kind)
    values = [node.maybe_empty(each.value) for each in sequence.tensors]
    extents = np.array([(*shape, prod(shape)) for shape in map(shape_of, values)], object)
    elements = _end_to_end(node, [node.reshape(each, [prod(shape_of(each))]) for each in values])
    return Packed(elements, node.materialize_sizes(extents), kind)


def _packed_pieces(node: Node, cut: Cut, kind: Kind) -> Packed:
    def step(inner: Node, index: Size, so_far: Sequence[SSAValue]) -> regions.Step:
        piece = Listed((_piece(inner, cut, index),))
        longer = packed(inner, joined(inner, Packed(*so_far, kind=kind), piece))
        return regions.Step([longer.elements, longer.extents])

    start = packed(node, Listed(), kind)
    return Packed(*regions.loop(node, cut.count, [start.elements, start.extents], step), kind=kind)


def _end_to_end(node: Node, values: Sequence[SSAValue]) -> SSAValue:
    return node.emit(nn.ConcatenateOp(values, 0))


def joined(node: Node, *sequences: TensorSequence) -> TensorSequence:
    filled = [each for each in sequences if length_of(each) != 0]
    if len(listed := [each for each in filled if isinstance(each, Listed)]) == len(filled):
        return Listed(tuple(tensor for each in listed for tensor in each.tensors))
    kind = common_kind(*map(kind_of, filled))
    parts = [packed(node, each, kind) for each in filled]
    elements = _end_to_end(node, [each.elements for each in parts])
    return Packed(elements, _end_to_end(node, [each.extents for each in parts]), parts[0].kind)


def split_at(node: Node, sequence: TensorSequence, place: int) -> Sequence[TensorSequence]:
    """The tensors before that place, and the others."""
    if place in (0, count := length_of(sequence)):
        return (Listed(), sequence) if place == 0 else (sequence, Listed())
    if isinstance(sequence, Listed) and is_fixed(place):
        return Listed(sequence.tensors[:place]), Listed(sequence.tensors[place:])
    whole = packed(node, sequence)
    start, total = _start_of(node, whole, place), shape_of(whole.elements)[0]
    halves = ((0, start), (0, place)), ((start, total - start), (place, count - place))
    return [
        Packed(
            _span(node, whole.elements, *elements), _span(node, whole.extents, *rows), whole.kind
        )
        for elements, rows in halves
    ]


def tensor_at(node: Node, sequence: TensorSequence, place: int) -> Tensor:
    if isinstance(sequence, Listed) and is_fixed(place):
        return sequence.tensors[place]
    if isinstance(sequence, Cut):
        return _piece(node, sequence, place)
    whole = packed(node, sequence)
    shape = [
        size or node.decide(row_at(node, _column(node, whole, axis), place))
        for axis, size in enumerate(whole.kind.shape)
    ]
    elements = _span(node, whole.elements, _start_of(node, whole, place), prod(shape))
    return Tensor(node.reshape(elements, shape), whole.kind.stated)


def _piece(node: Node, cut: Cut, place: int) -> Tensor:
    whole, axis = node.maybe_empty(cut.whole.value), cut.axis
    shape = shape_of(whole)
    if isinstance(cut.lengths, SSAValue):
        start = _sum_before(node, cut.lengths, place)
        length = node.decide(row_at(node, cut.lengths, place), shape[axis])
    elif None in cut.kind.shape:
        left = node.number(shape[axis] - (start := place * cut.lengths))
        length = node.decide(node.binary(nn.MinimumOp, left, cut.lengths), cut.lengths)
    else:
        start, length = place * cut.lengths, cut.lengths
    if length == 0:
        return cut.whole._replace(
            value=node.empty(with_extent(shape, axis, 0), held_dtype(cut.whole.stated))
        )
    piece = take_range(node, whole, axis, sized_range(start, length))
    if len(cut.kind.shape) < len(shape):
        piece = node.reshape(piece, shape[:axis] + shape[axis + 1 :])
    return cut.whole._replace(value=piece)


def _span(node: Node, value: SSAValue, start: int, count: int) -> SSAValue:
    return take_range(node, value, 0, sized_range(start, count))


def _column(node: Node, sequence: Packed, axis: int) -> SSAValue:
    column = take_range(node, sequence.extents, 1, range(axis, axis + 1))
    return node.reshape(column, [length_of(sequence)])


def _start_of(node: Node, sequence: Packed, place: int) -> int:
    """Where a tensor's elements start."""
    if None not in (shape := sequence.kind.shape):
        return place * prod(cast(Shape, shape))
    return _sum_before(node, _column(node, sequence, len(shape)), place)


def _sum_before(node: Node, vector: SSAValue, place: int) -> int:
    is_before = node.less(node.count(0, shape_of(vector)[0]), place)
    return reduced_size(node, nn.ReduceSumOp, node.select(is_before, vector, 0))


def reduced_size(node: Node, reduction: type[nn.ReduceOp], vector: SSAValue) -> int:
    """Of no elements it is 0."""
    number = node.reshape(node.emit(reduction(vector, [0])), ())
    return node.decide(node.binary(nn.MaximumOp, number, 0))


def concatenated(node: Node, sequence: Packed, axis: int, is_new: bool) -> SSAValue:
    """A size that must be common is taken at its largest. The count of elements checks it."""
    count, kind = length_of(sequence), sequence.kind
    is_ragged = not is_new and kind.shape[axis] is None

    def extent(own: int) -> int:
        reduction = nn.ReduceSumOp if is_ragged and own == axis else nn.ReduceMaxOp
        return kind.shape[own] or reduced_size(node, reduction, _column(node, sequence, own))

    shape = (*map(extent, range(len(kind.shape))),)
    if not is_ragged:
        stack = reshape_by_count(node, sequence.elements, (count, *shape))
        stack = node.transpose(stack, (*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1)))
        return (
            stack if is_new else node.reshape(stack, with_extent(shape, axis, count * shape[axis]))
        )
    outer, total, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    runs = reshape_by_count(node, sequence.elements, (outer * total, inner))
    if outer != 1:
        runs = node.gather(
            runs, _interleaving(node, _column(node, sequence, axis), outer, total), 0
        )
    return node.reshape(runs, shape)


def _interleaving(node: Node, lengths: SSAValue, rows: int, total: int) -> SSAValue:
    """Where each cell is of matrices side by side, which have those widths and lie end to end."""
    lengths, count = node.cast(lengths, _INT32), shape_of(lengths)[0]
    ends = node.emit(nn.CumulativeSumOp(lengths, 0))
    zeros, ones = (
        node.emit(nn.BroadcastOp(node.scalar(value, _INT32), (size, 1)))
        for value, size in enumerate((total, count))
    )
    ended = node.reshape(node.emit(nn.ScatterOp(zeros, ends, ones, "add")), [total])
    owners = node.emit(nn.CumulativeSumOp(ended, 0))
    first, width = (
        node.gather(each, owners, 0) for each in (node.subtract(ends, lengths), lengths)
    )
    row = node.reshape(node.count(0, rows, dtype=_INT32), (rows, 1))
    terms = node.mul(first, rows - 1), node.count(0, total, dtype=_INT32), node.mul(row, width)
    return reduce(node.add, terms)
