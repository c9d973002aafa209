"""Ops that make, change or read a sequence of tensors."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from onnx import AttributeProto
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import always_holds, may_hold
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, check_axis, check_dtype, check_rank
from qnnc.dialects.tensors import ACCUMULATORS, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.lazy_constants import known
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.onnx import sequences
from qnnc.frontend.onnx.agreement import with_agreeing_inputs
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.sequence_forms import Cut, Kind, Listed, TensorSequence
from qnnc.frontend.onnx.sequences import joined, length_of, split_at

_INT64 = np.dtype(np.int64)


@converts("SequenceEmpty")
def sequence_empty(node: Node) -> Listed:
    """The first tensor tells the type: PyTorch does not always state the right one."""
    node.attribute("dtype", AttributeProto.INT, None)
    return Listed()


@converts("SequenceConstruct")
def sequence_construct(node: Node) -> Listed:
    return Listed(tuple(map(node.tensor, range(len(node.tensors)))))


@converts("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return Tensor(node.number(length_of(node.sequence(0))), _INT64)


def _place(node: Node, index: int, may_be_end: bool = False) -> int:
    """A position in the first input, from its front. One that is left out is the last."""
    count = length_of(node.sequence(0))
    last = count - (not may_be_end)
    if not node.has_input(index):
        place = last
    elif prod(node.shape(index)) != 1:
        raise ModelError(f"its position must be one integer, not of shape {node.shape(index)}")
    elif isinstance(given := node.traced(index, "position")[0], Element) or (
        may_hold(given) and not always_holds(given)
    ):
        number = node.number(given)
        place = node.decide(node.select(node.less(number, 0), node.add(number, count), number))
    else:
        place = given if may_hold(given) else given + count
    for room in (place, last - place):
        if not may_hold(room):
            raise ModelError(f"its position is not in a sequence of {count} tensors")
        node.assume(room)
    # Where the checks leave one place, no part of the sequence is left with a size of just 0.
    if not may_hold(place - 1) or not may_hold(last - 1):
        return 0
    return place if may_hold(last - place - 1) else last


@converts("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    node.tensor(1)
    return sequences.tensor_at(node, node.sequence(0), _place(node, 1))


@converts("SequenceInsert")
def sequence_insert(node: Node) -> TensorSequence:
    before, after = split_at(node, node.sequence(0), _place(node, 2, may_be_end=True))
    return joined(node, before, Listed((node.tensor(1),)), after)


@converts("SequenceErase")
def sequence_erase(node: Node) -> TensorSequence:
    before, rest = split_at(node, node.sequence(0), _place(node, 1))
    return joined(node, before, split_at(node, rest, 1)[1])


@converts("ConcatFromSequence")
def concat_from_sequence(node: Node) -> Tensor:
    sequence, is_new = node.sequence(0), bool(node.integer("new_axis", 0))
    if (kind := sequences.kind_of(sequence)) is None:
        raise ModelError("its sequence is empty")
    axis = check_axis(node.integer("axis"), (1,) * (len(kind.shape) + is_new))
    if not isinstance(sequence, Listed):
        whole = sequences.concatenated(node, sequences.packed(node, sequence), axis, is_new)
        return Tensor(whole, kind.stated)
    values = [node.maybe_empty(each.value) for each in sequence.tensors]
    if is_new:
        values = [node.call("Unsqueeze", each, np.array([axis])) for each in values]
    return Tensor(_concatenation(node, values, axis), kind.stated)


def _concatenation(node: Node, values: Sequence[SSAValue], axis: int) -> SSAValue:
    """The tensors are no inputs of the node, so it makes their sizes agree by itself."""
    node = replace(node, tensors=[Tensor(each, dtype_of(each)) for each in values])
    while True:
        try:
            return node.emit(nn.ConcatenateOp([*map(node.materialize, node.values())], axis))
        except SizesDiffer as error:
            if (agreeing := with_agreeing_inputs(node, error)) is None:
                raise
            node = agreeing


@converts("SplitToSequence")
def split_to_sequence(node: Node) -> TensorSequence:
    whole, shape, keeps_axis = node.tensor(0), node.shape(0), node.integer("keepdims", 1)
    axis = check_axis(node.integer("axis", 0), shape)
    if (size := shape[axis]) == 0:
        return Listed()
    if not node.has_input(1) or not node.shape(1):
        lengths = node.positive_size(1, "split") if node.has_input(1) else 1
        total = node.number(size + lengths - 1)
        count = node.decide(node.divide(total, lengths), size)
        keeps_axis |= lengths != 1  # PyTorch's unbind gives a split of 1, and has the axis dropped
    else:
        (count,), keeps_axis = check_rank("its split", node.input(1), 1, "a vector"), True
        lengths = _lengths(node, size)
    length = lengths if not isinstance(lengths, SSAValue) and count * lengths == size else None
    piece = *shape[:axis], *[length] * bool(keeps_axis), *shape[axis + 1 :]
    return Cut(whole, axis, count, lengths, Kind(whole.stated, piece))


def _lengths(node: Node, size: int) -> int | SSAValue:
    """One number, if they are plainly all the same."""
    check_dtype("its split", lengths := node.input(1), ACCUMULATORS)
    source = lengths.owner.input if isinstance(lengths.owner, nn.BroadcastOp) else lengths
    array = known(source)
    if array is not None and array.min() == array.max() > 0:
        if (length := int(array.min())) * shape_of(lengths)[0] == size:
            return length
    elif array is not None and array.min() < 0:
        raise ModelError(f"its split must not be negative, but has {array.min()}")
    lengths = checked_indices(node, node.cast(lengths, _INT64), 0, size)
    total = sequences.reduced_size(node, nn.ReduceSumOp, lengths)
    for room in (total - size, size - total):
        if not may_hold(room):
            raise ModelError(f"its split must be lengths that add up to {size}")
        node.assume(room)
    return lengths
