"""Attention, as the ops that it is made of. Every format's attention op ends in `attend`.

A query's result does not depend on the other queries, or on how many keys it does not see. Those
get a weight of exactly 0, and both sums over keys are products, which add their terms in order.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, shape_of
from qnnc.frontend.emit.emitter import Emitter

POSITION = np.dtype(np.int32)
_LOWEST = float(np.finfo(FLOAT32).min)
_NEGLIGIBLE = -87
"""Below this, an exponential nears the denormals, which are slow."""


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
    all_scores = scores(emitter, queries, keys, sight, scoring)
    if scoring.by_softmax:
        return _product(emitter, emitter.emit(nn.SoftmaxOp(all_scores, 3)), values)
    powers, total = exponentials(emitter, all_scores, scoring.sinks)
    return emitter.divide(_product(emitter, powers, values), total)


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
    if not (reasons := _hidden(emitter, sight, *shape_of(result)[2:])):
        return result
    is_hidden = reduce(lambda *pair: emitter.binary(nn.MaximumOp, *pair), reasons)
    return emitter.select(is_hidden, _LOWEST if scoring.by_softmax else -np.inf, result)


def exponentials(
    emitter: Emitter, scores: SSAValue, sinks: SSAValue | None = None
) -> tuple[SSAValue, SSAValue]:
    """The numerators of a softmax over the keys, and its denominator."""
    sinks = None if sinks is None else emitter.reshape(sinks, (-1, 1, 1))
    largest = emitter.emit(nn.ReduceMaxOp(scores, [3]))
    largest = emitter.binary(nn.MaximumOp, largest, _LOWEST if sinks is None else sinks)

    def power(score: SSAValue) -> SSAValue:
        below = emitter.subtract(score, largest)
        result = emitter.emit(nn.ExpOp(emitter.binary(nn.MaximumOp, below, _NEGLIGIBLE)))
        return emitter.select(emitter.less(below, _NEGLIGIBLE), 0, result)

    powers = power(scores)
    ones = emitter.emit(nn.BroadcastOp(emitter.scalar(1, FLOAT32), (shape_of(scores)[3], 1)))
    total = emitter.emit(nn.BatchMatmulOp(powers, ones))
    if sinks is not None:
        total = emitter.add(total, power(sinks))
    # The largest term is 1, so this changes only a sum of no terms.
    return powers, emitter.binary(nn.MaximumOp, total, 1)


def _product(emitter: Emitter, rows: SSAValue, shared: SSAValue) -> SSAValue:
    """The heads that share a matrix become more rows, so that it is read once and not copied."""
    batch, heads, count, depth = shape_of(rows)
    _, groups, _, width = shape_of(shared)
    grouped = emitter.reshape(rows, (batch, groups, heads // groups * count, depth))
    product = emitter.emit(nn.BatchMatmulOp(grouped, shared))
    return emitter.reshape(product, (batch, heads, count, width))


def _hidden(emitter: Emitter, sight: Sight, queries: int, keys: int) -> list[SSAValue]:
    """A mask for each reason not to see a key."""

    def by_sequence(value: SSAValue | int) -> SSAValue | int:
        return emitter.reshape(value, (-1, 1, 1, 1)) if isinstance(value, SSAValue) else value

    key = emitter.count(0, keys, dtype=POSITION)
    query = emitter.reshape(emitter.count(0, queries, dtype=POSITION), (queries, 1))
    query = emitter.add(query, by_sequence(sight.start))
    farthest, reasons = np.iinfo(POSITION).max, []
    if sight.ahead is not None:
        reasons.append(emitter.less(min(sight.ahead, farthest), emitter.subtract(key, query)))
    if sight.behind is not None:
        reasons.append(emitter.less(min(sight.behind, farthest), emitter.subtract(query, key)))
    if sight.length is not None:
        reasons.append(emitter.less(by_sequence(sight.length), emitter.add(key, 1)))
    return reasons
