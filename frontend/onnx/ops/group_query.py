"""GroupQueryAttention, in whose cache each sequence has a length of its own.

The present is as long as the past, or as `total_sequence_length` if that is more. So one compiled
model serves a cache that grows from nothing, and one of a fixed capacity. With
`sliding_window_cache`, the cache is instead at least as long as the window, and drops old keys.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import MAX_SIZE
from qnnc.dialects import nn
from qnnc.dialects.base import require
from qnnc.dialects.tensors import FLOAT32, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.attention import POSITION, Scoring, Sight, attend
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.attention_operands import (
    as_cached,
    check_bias,
    check_heads,
    check_shape,
    default_scale,
    has_past,
    head_count,
    join_heads,
    refuse_inputs,
    split_heads,
)
from qnnc.frontend.onnx.ops.indexing import let_start_empty
from qnnc.frontend.onnx.ops.normalization import inverse_rms
from qnnc.frontend.onnx.ops.rotary import look_up_angles, positions_from, rotate

_PAST, _LAST_KEYS, _TOTAL, _TABLES, _POSITIONS, _BIAS, _SINKS = 3, 5, 6, 7, 9, 10, 11
_NORMS = {"q": 14, "k": 15}
_INT64 = np.dtype(np.int64)


def _refuse_other_forms(node: Node) -> None:
    refuse_inputs(node, k_scale=12, v_scale=13, query_seqlens=16)
    if {node.string(f"{each}_quant_type", "NONE") for each in "kv"} != {"NONE"}:
        raise UnsupportedError("a quantized cache is not supported")
    if node.integer("sliding_window_cache", 0) and node.has_input(_BIAS):
        raise UnsupportedError("attention_bias is not supported with sliding_window_cache")


def _operands(node: Node) -> list[SSAValue]:
    heads, shared = head_count(node, "num_heads"), head_count(node, "kv_num_heads")
    if node.has_input(1):
        roles = enumerate((("query", heads), ("key", shared), ("value", shared)))
        return [split_heads(node, role, node.floats(each), count) for each, (role, count) in roles]
    packed = split_heads(node, "packed input", node.floats(0), heads + 2 * shared)
    spans = (0, heads), (heads, heads + shared), (heads + shared, heads + 2 * shared)
    return [take_range(node, packed, 1, range(*span)) for span in spans]


def _normalized(node: Node, role: str, heads: SSAValue) -> SSAValue:
    """By the root mean square of each head, if the node has weights for that."""
    if not any(map(node.has_input, _NORMS.values())):
        return heads
    check_shape(f"{role}_norm_weight", weight := node.floats(_NORMS[role]), shape_of(heads)[3:])
    epsilon = node.real(f"{role}_norm_epsilon", node.real("qk_norm_epsilon", 1e-6))
    return node.mul(node.mul(heads, inverse_rms(node, heads, (3,), epsilon)), weight)


def _past_length(node: Node, keys: SSAValue) -> int:
    if not has_past(node, _PAST):
        return 0
    check_shape("past", node.value(_PAST), (*shape_of(keys)[:2], None, shape_of(keys)[3]))
    let_start_empty(node, node.value(_PAST), 2)
    check_shape("past values", node.value(_PAST + 1), node.shape(_PAST))
    return node.shape(_PAST)[2]


def _capacity(node: Node, past: int, least: SSAValue, key: Hashable) -> int:
    """The larger of the two. Layers with equal keys share one size."""
    growth = node.subtract(node.cast(node.reshape(least, ()), _INT64), past)
    return past + node.decide(node.binary(nn.MaximumOp, growth, 0), key=("growth", key, past))


def _shifted(node: Node, rows: SSAValue, shift: SSAValue, count: int) -> tuple[SSAValue, SSAValue]:
    """`count` of each sequence's rows from its `shift` on, and which row each is meant to be.

    Where there is no such row, it is the nearest.
    """
    batch, heads, tokens, width = shape_of(rows)
    place = node.add(node.count(0, count, dtype=POSITION), node.reshape(shift, (batch, 1, 1)))
    head = node.reshape(node.count(0, batch * heads, dtype=POSITION), (batch, heads, 1))
    flat = node.add(node.mul(head, tokens), node.clamp(place, 0, tokens - 1))
    taken = node.gather(node.reshape(rows, (batch * heads * tokens, width)), flat, 0)
    return taken, node.reshape(place, (batch, 1, count, 1))


def _written(node: Node, index: int, new: SSAValue, start: SSAValue, capacity: int) -> SSAValue:
    """The cache at that input up to each sequence's `start`, then `new`, and then zeros."""
    if node.has_input(index):
        new = as_cached(node, index, new)
    if node.has_input(index) and not is_empty(node.value(index)):
        return node.emit(nn.AppendOp(node.floats(index), new, start, capacity))
    room = (0, 0, capacity - shape_of(new)[2], 0)
    return node.emit(nn.PadOp(new, node.scalar(0, FLOAT32), (0,) * 4, room))


def _dropped(node: Node, length: SSAValue, capacity: int, window: int) -> SSAValue:
    """How many of a sequence's keys a full cache has dropped, all but the window's at a time."""
    step = capacity - window + 1
    over = node.binary(nn.MaximumOp, node.subtract(length, capacity), 0)
    return node.mul(node.divide(node.add(over, step - 1), step), step)


def _kept(node: Node, rows: SSAValue, first: SSAValue, end: SSAValue, capacity: int) -> SSAValue:
    """Each sequence's rows from `first` to `end`, and then zeros."""
    taken, place = _shifted(node, rows, first, capacity)
    return node.select(node.less(place, node.reshape(end, (-1, 1, 1, 1))), taken, 0)


def _window(node: Node) -> int | None:
    """How many keys a query sees, with its own."""
    window = node.integer("local_window_size", -1)
    require(window == -1 or window > 0, f"local_window_size must be -1 or positive, not {window}")
    return None if window < 0 else min(window, MAX_SIZE)


def _span(node: Node, queries: SSAValue, longest: int) -> tuple[SSAValue, SSAValue]:
    """The length of each sequence before this run, and after it."""
    batch, _, tokens, _ = shape_of(queries)
    is_column = len(node.shape(_LAST_KEYS)) == 2
    check_shape("seqlens_k", node.value(_LAST_KEYS), (batch, 1) if is_column else (batch,))
    last = node.cast(node.reshape(node.input(_LAST_KEYS), (batch,)), POSITION)
    length = node.add(checked_indices(node, last, 0, longest - 1), 1)
    # Only a first prompt can be shorter than the run's tokens. It is padded on the right.
    return node.binary(nn.MaximumOp, node.subtract(length, tokens), 0), length


def _rotated(node: Node, start: SSAValue, *operands: SSAValue) -> Sequence[SSAValue]:
    if not node.integer("do_rotary", 0):
        return operands
    is_given, tokens = node.has_input(_POSITIONS), shape_of(operands[0])[2]
    positions = node.input(_POSITIONS) if is_given else positions_from(node, start, tokens)
    angles = look_up_angles(node, _TABLES, positions)
    is_interleaved = bool(node.integer("rotary_interleaved", 0))
    return [rotate(node, each, angles, is_interleaved) for each in operands]


def _scoring(node: Node, queries: SSAValue, capacity: int) -> Scoring:
    bias = sinks = None
    if node.has_input(_BIAS):  # it ends with the longest sequence, and the cache may go on
        bias = check_bias("attention_bias", node.floats(_BIAS), queries, None)
        columns = node.binary(nn.MinimumOp, node.count(0, capacity), node.shape(_BIAS)[-1] - 1)
        bias = node.gather(bias, columns, len(shape_of(bias)) - 1)
    if node.integer("smooth_softmax", 0) == 1:
        sinks = node.scalar(0, FLOAT32)
    if node.has_input(_SINKS):
        check_shape("head_sink", sinks := node.floats(_SINKS), shape_of(queries)[1:2])
    scale = node.real("scale", 0) or default_scale(queries)
    return Scoring(scale, max(node.real("softcap", 0), 0), bias, sinks)


def _attend_to_cache(
    node: Node, operands: Sequence[SSAValue], start: SSAValue, length: SSAValue, capacity: int
) -> list[SSAValue]:
    """The result, and the keys and values. `start` and `length` count the rows of the cache."""
    queries, *new = operands
    past = node.shape(_PAST)[2] if node.has_input(_PAST) else 0
    start, window = checked_indices(node, start, 0, past), _window(node)
    keys, values = (_written(node, *each, start, capacity) for each in enumerate(new, _PAST))
    sight = Sight(start, window and window - 1, 0 if node.integer("causal", 1) else None, length)
    result = attend(node, queries, keys, values, sight, _scoring(node, queries, capacity))
    return [join_heads(node, result), keys, values]


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(node: Node) -> list[Result]:
    _refuse_other_forms(node)
    queries, keys, values = _operands(node)
    check_heads(queries, keys, values)
    tokens = shape_of(queries)[2]
    check_shape("key, by head,", keys, (None, None, tokens, None))
    queries, keys = _normalized(node, "q", queries), _normalized(node, "k", keys)
    past = _past_length(node, keys)

    if not node.integer("sliding_window_cache", 0):
        require(node.shape(_TOTAL) in ((), (1,)), "its total_sequence_length must be one integer")
        capacity = _capacity(node, past, total := node.input(_TOTAL), key=total)
        node.assume(capacity - tokens)
        start, length = _span(node, queries, longest=capacity)
        operands = *_rotated(node, start, queries, keys), values
        return [*_attend_to_cache(node, operands, start, length, capacity)]

    if (window := _window(node)) is None:
        raise ModelError("sliding_window_cache needs a local_window_size")
    capacity = _capacity(node, past, node.scalar(window, _INT64), key=window)
    start, length = _span(node, queries, longest=MAX_SIZE)
    operands = *_rotated(node, start, queries, keys), values
    before, after = (_dropped(node, each, capacity, window) for each in (start, length))
    start, length, first = (node.subtract(each, before) for each in (start, length, after))
    # The first new query may need keys that the last one pushes out.
    result, *whole = _attend_to_cache(node, operands, start, length, past + tokens)
    return [result, *(_kept(node, each, first, length, capacity) for each in whole)]
