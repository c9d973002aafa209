"""Attention whose cache grows by each run's keys: ONNX's own op, and three of ONNX Runtime's."""

from itertools import accumulate, pairwise

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_rank, require
from qnnc.dialects.tensors import BOOL, FLOAT32, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.attention import POSITION, Scoring, Sight, attend, scores, shares
from qnnc.frontend.emit.ranges import row_at, take_range
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.attention_operands import (
    as_cached,
    check_bias,
    check_heads,
    check_shape,
    default_scale,
    head_count,
    join_heads,
    refuse_inputs,
    split_heads,
    with_past,
)
from qnnc.frontend.onnx.ops.optimizer_fusions import biased, quantization_of
from qnnc.frontend.onnx.ops.products import scaled_matmul


def _standard_heads(node: Node, index: int, role: str, count: str) -> SSAValue:
    value = node.floats(index)
    if len(node.shape(0)) != 4:
        return split_heads(node, role, value, head_count(node, count))
    if stated := node.integer(count, 0):
        check_shape(role, value, (None, stated, None, None))
    return value


def _standard_bias(node: Node, queries: SSAValue, keys: int) -> SSAValue:
    """A mask that is too short hides the remaining keys."""
    if node.dtype(3) == BOOL:
        bias = node.select(node.input(3), node.scalar(0, FLOAT32), -np.inf)
    else:
        bias = node.cast(node.input(3), FLOAT32)
    if (shape := shape_of(bias)) and shape[-1] != keys:
        low = [0] * len(shape)
        high = [*low[1:], keys - shape[-1]]
        bias = node.emit(nn.PadOp(bias, node.scalar(-np.inf, FLOAT32), low, high))
    return check_bias("mask", bias, queries, keys)


def _standard_sight(node: Node, queries: SSAValue) -> Sight:
    def window(name: str) -> int | None:
        size = node.integer(name, -1)
        require(size >= -1, f"{name} must be -1 or more, not {size}")
        return None if size < 0 else size

    behind, ahead = window("left_window_size"), window("right_window_size")
    ahead = 0 if node.integer("is_causal", 0) else ahead
    if not node.has_input(6):
        return Sight(node.shape(4)[2] if node.has_input(4) else 0, behind, ahead)
    require(not node.has_input(4), "nonpad_kv_seqlen cannot be combined with past keys")
    batch, _, tokens, _ = shape_of(queries)
    check_shape("nonpad_kv_seqlen", node.value(6), (batch,))
    length = node.cast(node.input(6), POSITION)
    return Sight(node.subtract(length, tokens), behind, ahead, length)


def _shown_scores(
    node: Node, queries: SSAValue, keys: SSAValue, sight: Sight, scoring: Scoring
) -> SSAValue:
    """After the step that the mode names: the product, the cap, the masks or the softmax."""
    mode = node.integer("qk_matmul_output_mode", 0)
    require(0 <= mode <= 3, f"qk_matmul_output_mode must be from 0 to 3, not {mode}")
    if mode < 2:
        sight, scoring = Sight(), Scoring(scoring.scale, scoring.cap if mode else 0)
    shown = scores(node, queries, keys, sight, scoring)
    return shares(node, shown) if mode == 3 else shown


@converts("Attention")
def standard_attention(node: Node) -> list[Result]:
    queries = _standard_heads(node, 0, "query", "q_num_heads")
    keys = _standard_heads(node, 1, "key", "kv_num_heads")
    values = _standard_heads(node, 2, "value", "kv_num_heads")
    check_heads(queries, keys, values)
    keys, values = with_past(node, 4, keys, values)
    count, sight = shape_of(keys)[2], _standard_sight(node, queries)
    scoring = Scoring(
        node.real("scale", default_scale(queries)),
        max(node.real("softcap", 0), 0),
        _standard_bias(node, queries, count) if node.has_input(3) else None,
    )
    result = attend(node, queries, keys, values, sight, scoring)
    return [
        result if len(node.shape(0)) == 4 else join_heads(node, result),
        keys,
        Tensor(values, node.tensor(2).stated),
        _shown_scores(node, queries, keys, sight, scoring),
    ]


def _attended(node: Node, mask: SSAValue, queries: SSAValue, keys: int) -> SSAValue:
    """The keys that a mask of ONNX Runtime's lets through. It broadcasts to the scores."""
    shape, (batch, _, tokens, _) = shape_of(mask), shape_of(queries)
    if len(shape) in (2, 3):
        check_shape("mask", mask, (batch, keys) if len(shape) == 2 else (batch, tokens, keys))
        return node.less(0, node.reshape(mask, (batch, 1, -1, keys)))
    if shape not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"a mask of shape {shape} is not supported")
    # Where each sequence ends, and then perhaps where each starts.
    limits = node.reshape(node.cast(mask, POSITION), (-1, batch, 1, 1, 1))
    position = node.count(0, keys, dtype=POSITION)
    is_before_end = node.less(position, row_at(node, limits, 0))
    if shape == (batch,):
        return is_before_end
    return node.select(node.less(position, row_at(node, limits, 1)), False, is_before_end)


def _contributed_scoring(
    node: Node, queries: SSAValue, keys: SSAValue, mask: int, bias: int | None
) -> Scoring:
    """From the inputs at those indices. A mask only lowers a score, by `mask_filter_value`."""
    count, penalty, total = shape_of(keys)[2], node.real("mask_filter_value", -10000), None
    if node.has_input(mask):
        is_attended = _attended(node, node.input(mask), queries, count)
        total = node.select(is_attended, 0, node.scalar(penalty, FLOAT32))
    if bias is not None and node.has_input(bias):
        given = check_bias("attention_bias", node.floats(bias), queries, count)
        total = given if total is None else node.add(given, total)
    return Scoring(node.real("scale", 0) or default_scale(queries), bias=total)


def _contributed_sight(node: Node, past: int) -> Sight:
    return Sight(past, ahead=0 if node.integer("unidirectional", 0) == 1 else None)


def _unstacked(node: Node, index: int, parts: int) -> list[SSAValue]:
    """An input of batch x tokens x heads x parts x features, as the parts without heads."""
    check_shape("packed input", node.value(index), (None, None, None, parts, None))
    by_part = node.transpose(node.floats(index), (3, 0, 1, 2, 4))
    shape = (*node.shape(index)[:2], -1)
    return [node.reshape(row_at(node, by_part, part), shape) for part in range(parts)]


def _multi_head_operands(node: Node) -> list[SSAValue]:
    """Keys and values that already have heads come from a cache, and have had their bias."""
    if not node.has_input(1):
        operands = _unstacked(node, 0, 3)
    elif not node.has_input(2):
        operands = [node.floats(0), *_unstacked(node, 1, 2)]
    else:
        operands = [node.floats(index) for index in range(3)]
    heads, start, by_head = head_count(node, "num_heads"), 0, []
    for role, value in zip(("query", "key", "value"), operands, strict=True):
        if role == "query" or len(shape_of(value)) != 4:
            width = check_rank(f"its {role}", value, 3, "batch x tokens x features")[2]
            if node.has_input(3):
                check_rank("its bias", node.floats(3), 1, "a vector")
                bias = take_range(node, node.input(3), 0, range(start, start := start + width))
                value = node.add(value, bias)
            value = split_heads(node, role, value, heads)
        by_head.append(value)
    return by_head


@converts("com.microsoft.MultiHeadAttention")
def multi_head_attention(node: Node) -> list[Result]:
    refuse_inputs(node, past_sequence_length=8, cache_indirection=9)
    queries, keys, values = _multi_head_operands(node)
    check_heads(queries, keys, values)
    keys, values = with_past(node, 6, keys, values)
    sight = _contributed_sight(node, node.shape(6)[2] if node.has_input(6) else 0)
    scoring = _contributed_scoring(node, queries, keys, mask=4, bias=5)
    return [join_heads(node, attend(node, queries, keys, values, sight, scoring)), keys, values]


def _self_attention(
    node: Node,
    projected: SSAValue,
    widths: tuple[int, ...],
    *,
    mask: int,
    past: int,
    bias: int | None,
) -> list[Result]:
    """`projected` has queries, keys and values side by side. The cache stacks the last two."""
    if node.integer("do_rotary", 0):
        raise UnsupportedError("do_rotary is not supported")
    if node.integer("past_present_share_buffer", 0) and node.has_input(past):
        raise UnsupportedError("past_present_share_buffer is not supported")
    heads = head_count(node, "num_heads")
    width = int(check_rank("its input", projected, 3, "batch x tokens x features")[2])
    widths = widths or (width // 3,) * 3
    require(
        len(widths) == 3 and min(widths) > 0 and sum(widths) == width,
        f"queries, keys and values of {list(widths)} features do not make the weights' {width}",
    )
    queries, keys, values = (
        split_heads(node, "projection", take_range(node, projected, 2, range(*ends)), heads)
        for ends in pairwise(accumulate(widths, initial=0))
    )
    check_heads(queries, keys, values)
    tokens, present = shape_of(queries)[2], []
    if node.has_input(past) or widths[1] == widths[2]:
        parts = [node.reshape(each, (1, *shape_of(each))) for each in (keys, values)]
        present = [node.emit(nn.ConcatenateOp(parts, 0))]
    if node.has_input(past):
        both = node.call("Concat", node.value(past), as_cached(node, past, present[0]), axis=3)
        present, keys, values = [both], row_at(node, both, 0), row_at(node, both, 1)
    sight = _contributed_sight(node, shape_of(keys)[2] - tokens)
    scoring = _contributed_scoring(node, queries, keys, mask, bias)
    # An encoder's next quantizer would turn other roundings into other results than it has had.
    is_encoder = node.op_type == "com.microsoft.QAttention" and not node.has_input(past)
    result = attend(node, queries, keys, values, sight, scoring._replace(by_softmax=is_encoder))
    return [join_heads(node, result), *present]


@converts("com.microsoft.Attention")
def projected_attention(node: Node) -> list[Result]:
    projected = biased(node, node.as_op("MatMul", node.floats(0), node.floats(1)), 2)
    widths = node.integers("qkv_hidden_sizes", ())
    return _self_attention(node, projected, widths, mask=3, past=4, bias=5)


@converts("com.microsoft.QAttention")
def quantized_attention(node: Node) -> list[Result]:
    of_input, of_weights = quantization_of(node, 0, 3, 6), quantization_of(node, 1, 4, 7)
    product = scaled_matmul(node, node.input(0), of_input, node.input(1), of_weights)
    return _self_attention(node, biased(node, product, 2), (), mask=5, past=8, bias=None)
