"""Rotary embeddings: pairs of a head's features turn by angles that follow from the position."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_rank, require
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.attention_operands import (
    check_shape,
    head_count,
    join_heads,
    split_heads,
)


class Angles(NamedTuple):
    """Each is batch x tokens x pairs, where the batch may be 1."""

    cosines: SSAValue
    sines: SSAValue


def look_up_angles(node: Node, index: int, positions: SSAValue) -> Angles:
    """In the tables at that input and the next. A run fails at a position that they lack."""
    rows, _ = check_rank("its cos_cache", node.floats(index), 2, "positions x pairs")
    check_shape("sin_cache", node.floats(index + 1), node.shape(index))
    positions = checked_indices(node, positions, 0, rows - 1)
    return Angles(*(node.gather(node.input(each), positions, 0) for each in (index, index + 1)))


def positions_from(node: Node, start: SSAValue, tokens: int) -> SSAValue:
    """A row for each start."""
    return node.add(node.reshape(start, (-1, 1)), node.count(0, tokens, dtype=dtype_of(start)))


def rotate(node: Node, input: SSAValue, angles: Angles, is_interleaved: bool) -> SSAValue:
    """`input` is batch x heads x tokens x features. Features past the last pair stay."""
    batch, heads, tokens, width = shape_of(input)
    rows, _, pairs = check_rank("its angles", angles.cosines, 3, "batch x tokens x pairs")
    require(2 * pairs <= width, f"a head of {width} features has no {pairs} pairs to rotate")
    for each in angles:
        check_shape("angles", each, (1 if rows == 1 else batch, tokens, pairs))
    cosines, sines = (node.reshape(each, (rows, 1, tokens, pairs)) for each in angles)

    turned = range(2 * pairs)
    halves = (turned[::2], turned[1::2]) if is_interleaved else (turned[:pairs], turned[pairs:])
    x, y = (take_range(node, input, 3, each) for each in halves)
    parts = [
        node.subtract(node.mul(x, cosines), node.mul(y, sines)),
        node.add(node.mul(x, sines), node.mul(y, cosines)),
    ]
    if is_interleaved:
        columns = [node.reshape(each, (*shape_of(each), 1)) for each in parts]
        woven = node.emit(nn.ConcatenateOp(columns, 4))
        parts = [node.reshape(woven, (batch, heads, tokens, 2 * pairs))]
    if 2 * pairs < width:
        parts.append(take_range(node, input, 3, range(2 * pairs, width)))
    return node.emit(nn.ConcatenateOp(parts, 3))


def _embed(node: Node, input: SSAValue, angles: Angles) -> SSAValue:
    """`input` is the node's, by head. The result has the node's own layout."""
    turned = node.integer("rotary_embedding_dim", 0) or int(shape_of(input)[3])
    require(turned > 0 and turned % 2 == 0, f"it cannot rotate {turned} features in pairs")
    check_shape("cosines", angles.cosines, (None, None, turned // 2))
    result = rotate(node, input, angles, bool(node.integer("interleaved", 0)))
    return result if len(node.shape(0)) == 4 else join_heads(node, result)


@converts("RotaryEmbedding")
def standard_rotary_embedding(node: Node) -> SSAValue:
    input, _ = node.floats(0), node.integer("num_heads", 0)
    if len(node.shape(0)) != 4:
        input = split_heads(node, "input", input, head_count(node, "num_heads"))
    if node.has_input(3):
        return _embed(node, input, look_up_angles(node, 1, node.input(3)))
    return _embed(node, input, Angles(node.floats(1), node.floats(2)))


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node) -> SSAValue:
    if (scale := node.real("scale", 1)) != 1:
        raise UnsupportedError(f"a scale of {scale} is not supported")
    input, positions, heads = node.floats(0), node.input(1), node.integer("num_heads", 0)
    if len(node.shape(0)) != 4:
        width = check_rank("its input", input, 3, "batch x tokens x features")[2]
        pairs = check_rank("its cos_cache", node.floats(2), 2, "positions x pairs")[1]
        input = split_heads(node, "input", input, max(heads or int(width // (2 * pairs)), 1))
    if shape_of(positions) in ((), (1,)):  # that of the first token
        positions = positions_from(node, positions, shape_of(input)[2])
    return _embed(node, input, look_up_angles(node, 2, positions))
