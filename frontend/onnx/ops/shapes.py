"""Ops that rearrange or repeat elements."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import mul
from typing import cast

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed, may_hold, symbols_of
from qnnc.dialects import nn
from qnnc.dialects.base import broadcast_shapes, check_axes, check_rank
from qnnc.dialects.tensors import BOOL, Shape
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import Value, is_empty
from qnnc.frontend.emit.repeats import repeat
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.onnx.agreement import (
    broadcast_size,
    fit_for_reshape,
    require_broadcast,
    reshape_by_count,
    stretched,
)
from qnnc.frontend.onnx.node import Node, Result, converts


@converts("Identity")
def identity(node: Node) -> Result:
    return node.item(0) if node.containers else node.value(0)


@converts("Dropout", constants=[1, 2])
def dropout(node: Node) -> list[Result]:
    is_training = node.has_input(2) and node.constant(2, "training_mode").any()
    if is_training and (not node.has_input(1) or node.constant(1, "ratio").any()):
        raise UnsupportedError("training is not supported")
    return [node.value(0), node.emit(nn.BroadcastOp(node.scalar(True, BOOL), node.shape(0)))]


def _reshaped(node: Node, shape: Sequence[int]) -> Value:
    value = node.value(0)
    if isinstance(value, SSAValue) or value.size:
        if node.scope.decides(*node.shape(0), *shape):
            return reshape_by_count(node, node.input(0), shape)
        return node.reshape(fit_for_reshape(node, node.input(0), shape), shape)
    try:
        return value.reshape(shape)
    except ValueError:
        raise ModelError(f"shape {value.shape} cannot become {tuple(shape)}") from None


@converts("Reshape", constants=[1])
def reshape(node: Node) -> Value:
    copied = {} if node.integer("allowzero", 0) else dict(enumerate(node.shape(0)))
    sizes = [size or copied.get(axis, 0) for axis, size in enumerate(node.traced(1, "shape"))]
    if Element not in map(type, sizes):
        return _reshaped(node, cast(list[int], sizes))

    # The data too may say 0 for the old size, and -1 for what is left.
    given = [*map(node.number, sizes)]
    given = [node.select(node.equal(n, 0), copied.get(axis, 0), n) for axis, n in enumerate(given)]
    others = node.binary(nn.MaximumOp, node.mul(reduce(node.mul, given), -1), 1)
    left, most = node.divide(prod(node.shape(0)), others), prod(node.shape(0))
    decided = [
        node.decide(node.select(node.equal(number, -1), left, number), most)
        if isinstance(size, Element)
        else size
        for size, number in zip(sizes, given, strict=True)
    ]
    return _reshaped(node, decided)


@converts("Flatten")
def flatten(node: Node) -> Value:
    shape, axis = node.shape(0), node.integer("axis", 1)
    if abs(axis) > len(shape):
        raise ModelError(f"axis {axis} is out of range for shape {shape}")
    return _reshaped(node, (prod(shape[:axis]), prod(shape[axis:])))


@converts("Transpose")
def transpose(node: Node) -> Value:
    shape = node.shape(0)
    permutation = node.integers("perm", range(len(shape))[::-1])
    if is_empty(node.value(0)) and sorted(permutation) == list(range(len(shape))):
        return node.empty([shape[axis] for axis in permutation], node.dtype(0))
    return node.transpose(node.input(0), permutation)


@converts("Squeeze", constants=[1])
def squeeze(node: Node) -> Value:
    shape = node.shape(0)
    dropped = check_axes(node.listed(1, "axes", ()), shape)
    dropped = dropped or [axis for axis, size in enumerate(shape) if int(size) == 1]
    return _reshaped(node, [size for axis, size in enumerate(shape) if axis not in dropped])


@converts("Unsqueeze", constants=[1])
def unsqueeze(node: Node) -> Value:
    shape, axes = list(node.shape(0)), node.listed(1, "axes", ())
    for axis in check_axes(axes, (*shape, *[1] * len(axes))):
        shape.insert(axis, 1)
    return _reshaped(node, shape)


@converts("Expand", constants=[1])
def expand(node: Node) -> Value:
    own, wanted = [*node.shape(0)], node.sizes(1, "shape")
    for axis in range(-min(len(own), len(wanted)), 0):
        pair = own[axis], wanted[axis]
        if pair[0] != pair[1] and {0, 1}.isdisjoint(pair) and node.scope.decides(*pair):
            own[axis] = wanted[axis] = _expanded_size(node, *pair)
        elif _widens_square(node.shape(0), *pair):
            own[axis] = wanted[axis]
    shape = broadcast_shapes(tuple(own), tuple(wanted))
    if 0 in shape:
        return node.empty(shape, node.dtype(0))
    return node.emit(nn.BroadcastOp(stretched(node, node.input(0), own), shape))


def _widens_square(shape: Shape, own: int, wanted: int) -> bool:
    """As a decoder's mask is widened to its past. That suits one token, and also no past."""
    return not is_fixed(own) and shape.count(own) > 1 and symbols_of(own) < symbols_of(wanted)


def _expanded_size(node: Node, own: int, wanted: int) -> int:
    """Either may turn out to be 1."""
    if is_fixed(own):
        require_broadcast(node, wanted, own)
        return own
    if is_fixed(wanted):
        return wanted
    size = broadcast_size(node, own, wanted)
    require_broadcast(node, wanted, size)
    return size


@converts("Tile", constants=[1])
def tile(node: Node) -> Value:
    shape, counts = node.shape(0), node.sizes(1, "repeats")
    if len(counts) != len(shape) or not all(map(may_hold, counts)):
        raise ModelError(f"repeats {counts} must have a count for each axis of {shape}")
    if 0 in (*shape, *counts):
        return node.empty(list(map(mul, shape, counts)), node.dtype(0))
    return repeat(node, node.input(0), counts, each_element=False)


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: Node) -> SSAValue:
    input, block = node.input(0), node.integer("blocksize")
    batch, channels, height, width = check_rank("its input", input, 4, "NCHW")
    if block < 1:
        raise ModelError(f"blocksize must be positive, not {block}")
    is_depth_first = node.choice("mode", "DCR", "CRD") == "DCR"
    if node.op_type == "SpaceToDepth":
        split = (batch, channels, height // block, block, width // block, block)
        input = fit_for_reshape(node, input, split)
        order = (0, 3, 5, 1, 2, 4) if is_depth_first else (0, 1, 3, 5, 2, 4)
        shape = (batch, -1, height // block, width // block)
    else:
        depth = (block, block, -1) if is_depth_first else (-1, block, block)
        split = (batch, *depth, height, width)
        order = (0, 3, 4, 1, 5, 2) if is_depth_first else (0, 1, 4, 2, 5, 3)
        shape = (batch, -1, height * block, width * block)
    return node.reshape(node.transpose(node.reshape(input, split), order), shape)
