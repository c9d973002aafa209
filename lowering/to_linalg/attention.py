"""Attention and its cache, which are routines because each sequence has a length of its own."""

from functools import cache

import numpy as np

from qnnc.artifact.sizes import may_hold
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import nn
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.lowering.ir.expressions import Expr, maximum, minimum
from qnnc.lowering.routines.appending import Append
from qnnc.lowering.routines.attention import Attention, Formula
from qnnc.lowering.routines.block_attention import WARPS, BlockAttention
from qnnc.lowering.routines.lone_queries import MOST_SHARING, LoneQueries
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.functions import exp_of_negative, tanh

_LANES = 16
_HELD_KEYS = 4096


def _lanes(target: Target) -> int:
    if isinstance(target, GpuTarget):
        return BLOCK_THREADS
    return 1 if target.vector_bytes < 16 else _LANES


def _way(target: Target, queries: Shape, keys: Shape) -> tuple[type[Attention], int, int]:
    """The routine, the queries that a task takes, and the keys whose scores it holds."""
    if isinstance(target, GpuTarget):  # the scores take a quarter of the shared memory
        return BlockAttention, WARPS, target.shared_bytes // (16 * WARPS)
    lanes, (_, heads, count, _) = _lanes(target), queries
    may_be_alone = lanes > 1 and heads <= MOST_SHARING * keys[1] and may_hold(1 - count)
    return LoneQueries if may_be_alone else Attention, lanes, _HELD_KEYS


def _within(emitter: Emitter, positions: Expr, count: int, shape: Shape) -> Expr:
    return emitter.store(minimum(maximum(positions, 0), emitter.size(count, np.int32)), shape)


@cache  # so that equal layers have equal routines
def _score(scale: float, cap: float | None) -> Formula:
    return lambda product: tanh(product * scale / cap) * cap if cap else product * scale


@lower.register
def attention(op: nn.AttentionOp, emitter: Emitter) -> Expr:
    queries, first, end, sink, *bias = (emitter[each] for each in (op.queries, *op.operands[3:]))
    # It reads caches where they lie, and sees none of their spare rows.
    are_alike = emitter.pitches.get(op.keys) == emitter.pitches.get(op.values)
    keys, values = ((emitter.values if are_alike else emitter)[each] for each in op.operands[1:3])
    batch, heads, count, _ = queries.shape
    kind, *task = _way(emitter.target, queries.shape, keys.shape)
    routine = kind(
        queries.shape,
        values.shape,
        (1, 1, 1, 1, *bias[0].shape)[-4:] if bias else None,
        _score(op.scale.value.data, op.cap and op.cap.value.data),
        exp_of_negative,
        *task,
    )
    spans = (_within(emitter, each, shape_of(op.keys)[2], (batch, count)) for each in (first, end))
    sinks = emitter.store(sink, (heads,))
    return emitter.call(routine, queries, keys, values, *spans, sinks, *bias)[0]


@lower.register
def append(op: nn.AppendOp, emitter: Emitter) -> Expr:
    is_tied, shape = op.result in emitter.pitches, emitter.held_shape(op.result)
    past, new = emitter.values[op.past] if is_tied else emitter[op.past], emitter[op.new]
    start = _within(emitter, emitter[op.start], shape_of(op.past)[2], shape[:1])
    routine = Append(shape, past.shape[2], new.shape[2], _lanes(emitter.target), is_tied)
    return emitter.call(routine, past, new, start)[0]
