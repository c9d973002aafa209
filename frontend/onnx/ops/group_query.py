"""GroupQueryAttention, in whose cache each sequence has a length of its own.

The present is as long as the past, or as `total_sequence_length` if that is more. So one compiled
model serves a cache that grows from nothing, and one of a fixed capacity.
"""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import require
from qnnc.dialects.tensors import FLOAT32, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.attention import POSITION, Scoring, Sight, attend
from qnnc.frontend.emit.lazy_constants import is_empty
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
from qnnc.frontend.onnx.ops.indexing import checked_indices, let_start_empty, take_range
from qnnc.frontend.onnx.ops.rotary import look_up_angles, positions_from, rotate

_PAST, _LAST_KEYS, _TOTAL, _TABLES, _POSITIONS, _BIAS, _SINKS = 3, 5, 6, 7, 9, 10, 11
_INT64 = np.dtype(np.int64)


def _refuse_other_forms(node: Node) -> None:
    refuse_inputs(
        node, k_scale=12, v_scale=13, q_norm_weight=14, k_norm_weight=15, query_seqlens=16
    )
    if {node.string(f"{each}_quant_type", "NONE") for each in "kv"} != {"NONE"}:
        raise UnsupportedError("a quantized cache is not supported")
    if node.integer("sliding_window_cache", 0):
        raise UnsupportedError("sliding_window_cache is not supported")


def _operands(node: Node) -> list[SSAValue]:
    heads, shared = head_count(node, "num_heads"), head_count(node, "kv_num_heads")
    if node.has_input(1):
        roles = enumerate((("query", heads), ("key", shared), ("value", shared)))
        return [split_heads(node, role, node.floats(each), count) for each, (role, count) in roles]
    packed = split_heads(node, "packed input", node.floats(0), heads + 2 * shared)
    spans = (0, heads), (heads, heads + shared), (heads + shared, heads + 2 * shared)
    return [take_range(node, packed, 1, range(*span)) for span in spans]


def _past_length(node: Node, keys: SSAValue) -> int:
    if not has_past(node, _PAST):
        return 0
    check_shape("past", node.value(_PAST), (*shape_of(keys)[:2], None, shape_of(keys)[3]))
    let_start_empty(node, node.value(_PAST), 2)
    check_shape("past values", node.value(_PAST + 1), node.shape(_PAST))
    return node.shape(_PAST)[2]


def _growth(node: Node, past: int) -> int:
    """By how much the present is longer than the past. All layers share the one size."""
    require(node.shape(_TOTAL) in ((), (1,)), "its total_sequence_length must be one integer")
    total = node.cast(node.reshape(node.input(_TOTAL), ()), _INT64)
    growth = node.binary(nn.MaximumOp, node.subtract(total, past), 0)
    return node.decide(growth, key=("growth", node.input(_TOTAL), past))


def _written(node: Node, index: int, new: SSAValue, start: SSAValue, capacity: int) -> SSAValue:
    """The cache at that input up to each sequence's `start`, then `new`, and then zeros."""
    if node.has_input(index):
        new = as_cached(node, index, new)
    batch, heads, tokens, width = shape_of(new)
    place = node.subtract(node.count(0, capacity, dtype=POSITION), node.reshape(start, (-1, 1, 1)))
    first_rows = node.reshape(node.count(0, batch * heads, dtype=POSITION), (batch, heads, 1))
    rows = node.add(node.mul(first_rows, tokens), node.clamp(place, 0, tokens - 1))
    spread = node.gather(node.reshape(new, (batch * heads * tokens, width)), rows, 0)
    place = node.reshape(place, (batch, 1, capacity, 1))
    result = node.select(node.less(place, tokens), spread, 0)
    if not node.has_input(index) or is_empty(node.value(index)):
        return result
    growth = (0, 0, capacity - node.shape(index)[2], 0)
    past = node.emit(nn.PadOp(node.floats(index), node.scalar(0, FLOAT32), (0,) * 4, growth))
    return node.select(node.less(place, 0), past, result)


def _sight(node: Node, start: SSAValue, length: SSAValue) -> Sight:
    window = node.integer("local_window_size", -1)
    require(window == -1 or window > 0, f"local_window_size must be -1 or positive, not {window}")
    ahead = 0 if node.integer("causal", 1) else None
    return Sight(start, None if window < 0 else window - 1, ahead, length)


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


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(node: Node) -> list[Result]:
    _refuse_other_forms(node)
    queries, keys, values = _operands(node)
    check_heads(queries, keys, values)
    batch, _, tokens, _ = shape_of(queries)
    check_shape("key, by head,", keys, (None, None, tokens, None))
    past = _past_length(node, keys)
    capacity = past + _growth(node, past)
    node.assume(capacity - tokens)

    # Exporters give it as a column, too.
    check_shape("seqlens_k", node.value(_LAST_KEYS), (batch, 1)[: len(node.shape(_LAST_KEYS)) or 1])
    last = node.cast(node.reshape(node.input(_LAST_KEYS), (batch,)), POSITION)
    length = node.add(checked_indices(node, last, 0, capacity - 1), 1)
    # Only a first prompt can be shorter than the run's tokens. It is padded on the right.
    start = node.binary(nn.MaximumOp, node.subtract(length, tokens), 0)
    start = checked_indices(node, start, 0, past)

    if node.integer("do_rotary", 0):
        is_given = node.has_input(_POSITIONS)
        positions = node.input(_POSITIONS) if is_given else positions_from(node, start, tokens)
        angles = look_up_angles(node, _TABLES, positions)
        is_interleaved = bool(node.integer("rotary_interleaved", 0))
        queries, keys = (rotate(node, each, angles, is_interleaved) for each in (queries, keys))
    keys = _written(node, _PAST, keys, start, capacity)
    values = _written(node, _PAST + 1, values, start, capacity)
    sight, scoring = _sight(node, start, length), _scoring(node, queries, capacity)
    return [join_heads(node, attend(node, queries, keys, values, sight, scoring)), keys, values]
