"""Ops that give elements another shape or order, join them, or make them from sizes."""

from collections.abc import Sequence
from math import prod
from operator import mul
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, is_fixed, may_hold, sized_range, symbol, symbols_of
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, broadcast_shapes, check_axis, check_rank, require_equal
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value, is_empty, known, shape_of_value
from qnnc.frontend.emit.repeats import pad_with_own_cells, repeat
from qnnc.frontend.tflite.node import Complex, Node, converts
from qnnc.frontend.tflite.quantized import activated, stored_as


def _reshaped(node: Node, shape: Sequence[int]) -> Value:
    """Converters write a batch of -1, and then reshape as if it were 1. So 1 it is."""
    if is_empty(node.value(0)):
        return node.empty([max(size, 0) for size in shape], node.dtype(0))
    count, wanted = prod(node.shape(0)), prod(shape)
    if len(names := symbols_of(count)) == 1 and is_fixed(wanted) and wanted > 0:
        size = symbol(*names)
        if size in node.shape(0) and is_fixed(each := count // size) and wanted % each == 0:
            raise SizesDiffer.between(size, wanted // each)
    return node.reshape(node.input(0), shape)


@converts("RESHAPE", moves_elements=True)
def reshape(node: Node) -> Value:
    if node.has_input(1) and len(node.shape(1)) == 1:
        return _reshaped(node, node.sizes(1, "shape"))
    shape = node.option("new_shape", node.output.shape)
    return _reshaped(node, [] if shape == [0] else shape)  # as old files spell a scalar's


@converts("SQUEEZE", moves_elements=True)
def squeeze(node: Node) -> Value:
    shape = node.shape(0)
    axes = {check_axis(axis, shape) for axis in node.option("squeeze_dims", ())}
    is_in_doubt = not axes and sum(size != 1 for size in shape) != len(node.output.shape)
    if is_in_doubt and not is_fixed(*shape):  # which of them are 1 decides the rank
        raise SizeNeeded.of(*shape)
    axes = axes or {axis for axis, size in enumerate(shape) if size == 1}
    for axis in axes:
        require_equal(shape[axis], 1, f"axis {axis} of {shape} must have size 1")
    return _reshaped(node, [size for axis, size in enumerate(shape) if axis not in axes])


def _with_new_axis(shape: Shape, axis: int) -> Shape:
    axis = check_axis(axis, (*shape, 1))
    return (*shape[:axis], 1, *shape[axis:])


@converts("EXPAND_DIMS", moves_elements=True)
def expand_dims(node: Node) -> Value:
    return _reshaped(node, _with_new_axis(node.shape(0), node.constant_int(1, "axis")))


@converts("TRANSPOSE", moves_elements=True)
def transpose(node: Node) -> SSAValue:
    order = [check_axis(axis, node.shape(0)) for axis in node.constant_ints(1, "permutation")]
    return node.transpose(node.input(0), order)


def _in_output_scale(node: Node, index: int) -> SSAValue:
    """Only uint8 tensors are rescaled as they are joined."""
    source, to = node.tensor(index), node.output
    if source.type != "uint8" or not (source.is_quantized and to.is_quantized):
        return node.input(index)
    if source.scale == to.scale and source.zero_point == to.zero_point:
        return node.input(index)
    ratio = source.scale * (1 / to.scale)
    offset = np.float32(-int(source.zero_point)) * ratio
    return stored_as(node.array(index).astype(FLOAT32) * ratio + offset, to).value


@converts("CONCATENATION")
def concatenate(node: Node) -> Any:
    filled = [index for index, value in enumerate(node.values()) if not is_empty(value)]
    if not filled:
        return node.value(0)
    parts = [_in_output_scale(node, index) for index in filled]
    return activated(node, node.wrap(node.emit(nn.ConcatenateOp(parts, node.option("axis", 0)))))


@converts("PACK")
def pack(node: Node) -> SSAValue:
    axis, inputs = node.option("axis", 0), map(node.materialize, node.values())
    parts = [node.reshape(each, _with_new_axis(shape_of(each), axis)) for each in inputs]
    return node.emit(nn.ConcatenateOp(parts, axis))


def _pairs(node: Node, index: int, role: str, count: int) -> tuple[list[int], list[int]]:
    widths = node.sizes(index, role)
    if len(widths) != 2 * count or not all(map(may_hold, widths)):
        raise ModelError(f"its {role} must be {count} pairs that are not negative, not {widths}")
    return widths[::2], widths[1::2]


@converts("PAD", "PADV2")
def pad(node: Node) -> SSAValue:
    filler = node.value(2) if node.has_input(2) else node.output.zero_point
    low, high = _pairs(node, 1, "paddings", len(node.shape(0)))
    return node.emit(nn.PadOp(node.input(0), node.reshape(node.materialize(filler), ()), low, high))


@converts("MIRROR_PAD")
def mirror_pad(node: Node) -> SSAValue:
    mode = "symmetric" if node.option("mode", 0) else "reflect"
    low, high = _pairs(node, 1, "paddings", len(node.shape(0)))
    if len(low) != 4:
        return pad_with_own_cells(node, node.input(0), low, high, mode)
    order = 0, 3, 1, 2  # a gather takes a tensor of rank 4 for NCHW
    low, high = ([each[axis] for axis in order] for each in (low, high))
    padded = pad_with_own_cells(node, node.transpose(node.input(0), order), low, high, mode)
    return node.transpose(padded, (0, 2, 3, 1))


@converts("TILE", moves_elements=True)
def tile(node: Node) -> SSAValue:
    if len(counts := node.sizes(1, "multiples")) != len(node.shape(0)):
        raise ModelError(f"multiples {counts} must have a count for each axis of {node.shape(0)}")
    return repeat(node, node.input(0), counts, each_element=False)


@converts("BROADCAST_TO", moves_elements=True)
def broadcast(node: Node) -> SSAValue:
    return node.emit(nn.BroadcastOp(node.input(0), node.sizes(1, "shape")))


@converts("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def move_blocks(node: Node) -> SSAValue:
    batch, height, width, _ = check_rank("its input", node.input(0), 4, "NHWC")
    if (block := node.option("block_size")) < 1:
        raise ModelError(f"block_size must be positive, not {block}")
    if node.op_type == "SPACE_TO_DEPTH":
        split = batch, height // block, block, width // block, -1
        shape = batch, height // block, width // block, -1
    else:
        split, shape = (batch, height, width, block, -1), (batch, height * block, width * block, -1)
    return node.reshape(node.transpose(node.reshape(node.input(0), split), (0, 1, 3, 2, 4)), shape)


def _blocks(node: Node) -> tuple[list[int], list[int], list[int]]:
    """The block's sizes, and the padding or the crops of every axis."""
    blocks, rank = node.constant_ints(1, "block shape"), len(node.shape(0))
    if not 0 < len(blocks) < rank or min(blocks) < 1:
        raise ModelError(f"blocks of {blocks} do not suit shape {node.shape(0)}")
    low, high = _pairs(node, 2, "margins", len(blocks))
    rest = [0] * (rank - 1 - len(blocks))
    return blocks, [0, *low, *rest], [0, *high, *rest]


@converts("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node) -> SSAValue:
    blocks, low, high = _blocks(node)
    filler = node.materialize(node.output.zero_point)
    padded = node.emit(nn.PadOp(node.input(0), filler, low, high))
    (batch, *sizes), count = shape_of(padded), len(blocks)
    outer = [size // block for size, block in zip(sizes, blocks, strict=False)]
    split = node.reshape(
        padded, (batch, *(n for pair in zip(outer, blocks, strict=True) for n in pair), -1)
    )
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return node.reshape(node.transpose(split, order), (-1, *outer, *sizes[count:]))


@converts("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node) -> SSAValue:
    (blocks, low, high), (batch, *sizes) = _blocks(node), node.shape(0)
    count, batch = len(blocks), batch // prod(blocks)
    split = node.reshape(node.input(0), (*blocks, batch, *sizes[:count], -1))
    order = (count, *(n for axis in range(count) for n in (count + 1 + axis, axis)), 2 * count + 1)
    whole = (batch, *map(mul, sizes, blocks), *sizes[count:])
    kept = [sized_range(a, size - a - b) for a, size, b in zip(low, whole, high, strict=True)]
    return node.emit(nn.SliceOp(node.reshape(node.transpose(split, order), whole), kept))


def _as_tensor(node: Node, sizes: Any) -> Value:
    sizes, dtype = np.array(sizes, object), np.dtype("i8" if node.output.type == "int64" else "i4")
    return node.cast(node.materialize_sizes(sizes), dtype) if sizes.size else sizes.astype(dtype)


@converts("SHAPE", "RANK")
def shape(node: Node) -> Value:
    item = node.item(0)
    sizes = shape_of_value(item.real) if isinstance(item, Complex) else node.shape(0)
    return _as_tensor(node, sizes if node.op_type == "SHAPE" else len(sizes))


@converts("BROADCAST_ARGS")
def broadcast_shape(node: Node) -> Value:
    return _as_tensor(node, broadcast_shapes(*(tuple(node.sizes(n, "shape")) for n in range(2))))


@converts("FILL")
def fill(node: Node) -> Value:
    if 0 in (sizes := node.sizes(0, "shape")):
        return node.empty(sizes, node.dtype(1))
    return node.emit(nn.BroadcastOp(node.reshape(node.input(1), ()), sizes))


@converts("ZEROS_LIKE")
def zeros_like(node: Node) -> SSAValue:
    return node.emit(nn.BroadcastOp(node.scalar(0, node.dtype(0)), node.shape(0)))


@converts("RANGE")
def range_(node: Node) -> Any:
    start, limit, step = (node.array(index).reshape() for index in range(3))
    if (stride := known(step.value)) is not None and not stride:
        raise ModelError("its step must not be 0")
    if node.dtype(0).kind == "f":
        steps = np.ceil((limit - start) / step)
    else:
        steps = (limit - start + step - (1 if node.constant_int(2, "step") > 0 else -1)) / step
    count = node.decide(steps.astype(np.int64).value)
    if not may_hold(count - 1):
        return node.empty([0], node.dtype(0))
    return (
        node.wrap(node.count(0, count, dtype=np.dtype(np.int32))).astype(start.dtype) * step + start
    )
