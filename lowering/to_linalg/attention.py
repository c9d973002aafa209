"""Attention and its cache, which are routines because each sequence has a length of its own."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.lowering.ir.expressions import Expr, maximum, minimum
from qnnc.lowering.routines.appending import Append
from qnnc.lowering.routines.attention import Attention, Formula
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.functions import exp_of_negative, tanh

_LANES = 16
_HELD_KEYS = {1: 16, _LANES: 4096}
"""By the lanes. A GPU's thread has little memory of its own."""


def _lanes(target: Target) -> int:
    return 1 if isinstance(target, GpuTarget) or target.vector_bytes < 16 else _LANES


def _within(emitter: Emitter, positions: Expr, count: int, shape: Shape) -> Expr:
    return emitter.store(minimum(maximum(positions, 0), emitter.size(count, np.int32)), shape)


@cache  # so that equal layers have equal routines
def _score(scale: float, cap: float | None) -> Formula:
    return lambda product: tanh(product * scale / cap) * cap if cap else product * scale


@lower.register
def attention(op: nn.AttentionOp, emitter: Emitter) -> Expr:
    queries, keys, values, first, end, sink, *bias = (emitter[each] for each in op.operands)
    (batch, heads, count, _), lanes = queries.shape, _lanes(emitter.target)
    routine = Attention(
        queries.shape,
        values.shape,
        (1, 1, 1, 1, *bias[0].shape)[-4:] if bias else None,
        _score(op.scale.value.data, op.cap and op.cap.value.data),
        exp_of_negative,
        lanes,
        _HELD_KEYS[lanes],
    )
    spans = (_within(emitter, each, keys.shape[2], (batch, count)) for each in (first, end))
    sinks = emitter.store(sink, (heads,))
    return emitter.call(routine, queries, keys, values, *spans, sinks, *bias)[0]


@lower.register
def append(op: nn.AppendOp, emitter: Emitter) -> Expr:
    (past, new, start), shape = (emitter[each] for each in op.operands), shape_of(op.result)
    may_share = not isinstance(emitter.target, GpuTarget)
    routine = Append(shape, past.shape[2], new.shape[2], _lanes(emitter.target), may_share)
    return emitter.call(routine, past, new, _within(emitter, start, past.shape[2], shape[:1]))[0]


def tied_buffers(program: Program) -> Iterator[tuple[int, int]]:
    """Each input that is only appended to, with the output that it then becomes."""
    inputs, outputs = program.main.args, program.steps[-1].operands
    for output, value in enumerate(outputs):
        past = value.owner.past if isinstance(value.owner, nn.AppendOp) else None
        if past and past in inputs and past.has_one_use() and outputs.index(value) == output:
            yield inputs.index(past), output
