"""The meaning of the `nn` ops that only move elements."""

import numpy as np

from qnnc.artifact.index_ranges import complaint
from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.errors import InputError
from qnnc.reference.interpreter import meaning


@meaning.register
def reshape(op: nn.ReshapeOp, input: Array) -> Array:
    return input.reshape(shape_of(op.result))


@meaning.register
def transpose(op: nn.TransposeOp, input: Array) -> Array:
    return input.transpose(op.permutation.get_values())


@meaning.register
def broadcast(op: nn.BroadcastOp, input: Array) -> Array:
    return np.broadcast_to(input, shape_of(op.result))


@meaning.register
def slice_(op: nn.SliceOp, input: Array) -> Array:
    # To Python, a negative stop counts from the end.
    slices = (
        slice(each.start, each.stop if each.stop >= 0 else None, each.step) for each in op.ranges
    )
    return input[tuple(slices)]


@meaning.register
def pad(op: nn.PadOp, input: Array, value: Array) -> Array:
    padded = np.full(shape_of(op.result), value.reshape(()))
    lows = zip(op.widths[0], input.shape, strict=True)
    padded[tuple(slice(low, low + size) for low, size in lows)] = input
    return padded


@meaning.register
def gather(op: nn.GatherOp, input: Array, indices: Array) -> Array:
    axis = op.axis.value.data
    size = input.shape[axis]
    return input.take(np.asarray(indices, np.int64).clip(-size, size - 1), axis)


@meaning.register
def check_indices(op: nn.CheckIndicesOp, indices: Array, first: Array, last: Array) -> Array:
    strays = indices[(indices < first) | (indices > last)]
    if strays.size:
        negatives = strays[strays < 0]
        stray = (negatives if negatives.size else strays).max()
        raise InputError(complaint(op.range.node, f"index {stray}", int(first), int(last)))
    return indices


@meaning.register
def concatenate(op: nn.ConcatenateOp, *inputs: Array) -> Array:
    return np.concatenate(inputs, op.axis.value.data)


@meaning.register
def interleave(op: nn.InterleaveOp, *inputs: Array) -> Array:
    rows, columns = op.period.get_values()
    woven = np.empty(shape_of(op.result), inputs[0].dtype)
    for (row, column), input in zip(np.ndindex(rows, columns), inputs, strict=True):
        woven[:, :, row::rows, column::columns] = input
    return woven


@meaning.register
def sizes(op: nn.SizesOp) -> Array:
    return op.values.astype(np.int64)


@meaning.register
def range_(op: nn.RangeOp) -> Array:
    return np.arange(shape_of(op.result)[0])
