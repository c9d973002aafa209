"""Attention. Every format's op ends in `attend`, and a few also need the scores by themselves."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, shape_of
from qnnc.frontend.emit.emitter import Emitter

POSITION = np.dtype(np.int32)
_LOWEST = float(np.finfo(FLOAT32).min)
_FARTHEST = 2**30
"""A wider window could overflow a position."""


class Sight(NamedTuple):
    """The keys that each query sees. Key `j` is at position `j`, and query `i` at `start + i`.

    `start` and `length` are `POSITION`s: one for all sequences, or a vector with one for each.
    """

    start: SSAValue | int = 0
    behind: int | None = None
    """How far before its own position a query sees."""
    ahead: int | None = None
    """How far past it: 0 in a decoder."""
    length: SSAValue | None = None
    """The keys from here on are padding."""


class Scoring(NamedTuple):
    """A score is `cap * tanh(scale * (query . key) / cap) + bias`."""

    scale: float
    cap: float = 0
    """0 for none."""
    bias: SSAValue | None = None
    """It broadcasts to batch x heads x queries x keys. Minus infinity hides a key."""
    sinks: SSAValue | None = None
    """For each head, the score of one more key, whose value is 0."""
    by_softmax: bool = False
    """Round as `nn.softmax` does, whose sum depends on the count of keys. It takes no sinks."""


def attend(
    emitter: Emitter,
    queries: SSAValue,
    keys: SSAValue,
    values: SSAValue,
    sight: Sight,
    scoring: Scoring,
) -> SSAValue:
    """All are batch x heads x tokens x features. A query that sees no key gives zeros.

    Keys and values may have fewer heads, each of which serves a run of the queries' heads.
    """
    if scoring.by_softmax:
        all_scores = scores(emitter, queries, keys, sight, scoring)
        return _product(emitter, emitter.emit(nn.SoftmaxOp(all_scores, 3)), values)
    span = _span(emitter, sight, shape_of(queries)[2], shape_of(keys)[2])
    sinks = scoring.sinks or emitter.scalar(-np.inf, FLOAT32)
    operands = queries, keys, values, *span, sinks, scoring.bias
    return emitter.emit(nn.AttentionOp(*operands, scale=scoring.scale, cap=scoring.cap))


def scores(
    emitter: Emitter, queries: SSAValue, keys: SSAValue, sight: Sight, scoring: Scoring
) -> SSAValue:
    """Batch x heads x queries x keys."""
    products = _product(emitter, queries, emitter.transpose(keys, (0, 1, 3, 2)))
    result = emitter.mul(products, scoring.scale)
    if scoring.cap:
        squashed = emitter.emit(nn.TanhOp(emitter.divide(result, scoring.cap)))
        result = emitter.mul(squashed, scoring.cap)
    if scoring.bias is not None:
        result = emitter.add(result, scoring.bias)
    if sight[1:] == (None,) * 3:
        return result
    *_, count, length = shape_of(result)
    first, end = (
        emitter.reshape(each, (-1, 1, (1, *shape_of(each))[-1], 1))
        for each in _span(emitter, sight, count, length)
    )
    key, hidden = (
        emitter.count(0, length, dtype=POSITION),
        _LOWEST if scoring.by_softmax else -np.inf,
    )
    result = emitter.select(emitter.less(key, end), result, hidden)
    return emitter.select(emitter.less(key, first), hidden, result)


def shares(emitter: Emitter, scores: SSAValue) -> SSAValue:
    """The softmax over the keys, or zeros for a query that sees none."""
    is_blind = emitter.equal(emitter.emit(nn.ReduceMaxOp(scores, [3])), -np.inf)
    return emitter.select(is_blind, 0, emitter.emit(nn.SoftmaxOp(scores, 3)))


def _product(emitter: Emitter, rows: SSAValue, shared: SSAValue) -> SSAValue:
    """The heads that share a matrix become more rows, so that it is read once and not copied."""
    batch, heads, count, depth = shape_of(rows)
    _, groups, _, width = shape_of(shared)
    grouped = emitter.reshape(rows, (batch, groups, heads // groups * count, depth))
    product = emitter.emit(nn.BatchMatmulOp(grouped, shared))
    return emitter.reshape(product, (batch, heads, count, width))


def _span(emitter: Emitter, sight: Sight, queries: int, keys: int) -> tuple[SSAValue, SSAValue]:
    """The first key that each query sees, and the one after its last."""

    def by_sequence(value: SSAValue | int) -> SSAValue | int:
        return emitter.reshape(value, (-1, 1)) if isinstance(value, SSAValue) else value

    query = emitter.add(emitter.count(0, queries, dtype=POSITION), by_sequence(sight.start))
    first, end = (emitter.scalar(each, POSITION) for each in (0, keys))
    if sight.behind is not None:
        first = emitter.subtract(query, min(sight.behind, _FARTHEST))
    if sight.ahead is not None:
        end = emitter.add(query, min(sight.ahead, _FARTHEST) + 1)
    if sight.length is not None:
        end = emitter.binary(nn.MinimumOp, end, by_sequence(sight.length))
    return first, end
