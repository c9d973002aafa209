"""The meaning of attention, and of its cache."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.reference.interpreter import meaning


@meaning.register
def attention(op: nn.AttentionOp, queries: Array, *operands: Array) -> Array:
    (keys, values, first, end, sink, *bias), (batch, heads, count, _) = operands, queries.shape
    first, end = (np.broadcast_to(each, (batch, count))[:, None, :, None] for each in (first, end))
    position = np.arange(keys.shape[2])
    is_seen = (first <= position) & (position < end)
    values = np.where(is_seen.any(axis=2)[..., None], values, 0)
    keys, values = (np.repeat(each, heads // each.shape[1], 1) for each in (keys, values))

    scores = queries.astype(np.float64) @ keys.swapaxes(2, 3) * op.scale.value.data
    if op.cap:
        scores = np.tanh(scores / op.cap.value.data) * op.cap.value.data
    if bias:  # a mask's huge penalty swallows the score, as it does in float32
        scores = scores.astype(np.float32) + bias[0]
    sink = np.broadcast_to(sink.reshape(-1, 1, 1), (batch, heads, count, 1))
    scores = np.concatenate([np.where(is_seen, scores, -np.inf), sink], 3, dtype=np.float64)
    powers = np.exp(scores - scores.max(3, keepdims=True, initial=np.finfo(np.float32).min))
    return powers[..., :-1] @ values / np.maximum(powers.sum(3, keepdims=True), 1)


@meaning.register
def append(op: nn.AppendOp, past: Array, new: Array, start: Array) -> Array:
    batch, heads, capacity, width = shape_of(op.result)
    result = np.zeros((batch, heads, capacity, width), np.float32)
    for sequence, kept in enumerate(np.broadcast_to(np.clip(start, 0, past.shape[2]), batch)):
        tokens = np.concatenate([past[sequence, :, :kept], new[sequence]], 1)[:, :capacity]
        result[sequence, :, : tokens.shape[1]] = tokens
    return result
