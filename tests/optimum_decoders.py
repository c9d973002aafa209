"""Tiny seeded decoders whose attention is spelt out, in the ways that Optimum's exports have it."""

import numpy as np
from support import Graph

F32 = np.float32
HEADS, DEPTH, WORDS = 4, 8, 19
WIDTH, LOWEST = HEADS * DEPTH, np.finfo(F32).min


def _weights(seed, *shape):
    return F32(np.random.default_rng(seed).standard_normal(shape) / np.sqrt(shape[0]))


def _by_head(g, x, seed, heads=HEADS):
    projected = g.MatMul(x, _weights(seed, WIDTH, heads * DEPTH))
    return g.Transpose(g.Reshape(projected, [0, 0, heads, DEPTH]), perm=(0, 2, 1, 3))


def _joined(g, x):
    return g.Reshape(g.Transpose(x, perm=(0, 2, 1, 3)), [0, 0, WIDTH])


def _is_seen(g, queries, keys):
    count, total = (g.Gather(g.Shape(each), 2) for each in (queries, keys))
    rows = g.Unsqueeze(g.Range(g.Sub(total, count), total, 1), [1])
    return g.LessOrEqual(g.Range(0, total, 1), rows)


def _swapped(g, keys):
    return g.Transpose(keys, perm=(0, 1, 3, 2))


def as_pytorch(g, queries, keys, values, is_seen):
    """Its `scaled_dot_product_attention`."""
    root = F32(DEPTH**-0.25)
    scores = g.MatMul(g.Mul(queries, root), g.Mul(_swapped(g, keys), root))
    shares = g.Softmax(g.Add(scores, g.Where(is_seen, F32(0), F32(-np.inf))))
    return g.MatMul(g.Where(g.IsNaN(shares), F32(0), shares), values)


def as_gpt2(g, queries, keys, values, is_seen):
    scores = g.Div(g.MatMul(queries, _swapped(g, keys)), F32(DEPTH**0.5))
    bias = F32(np.arange(HEADS)).reshape(-1, 1, 1)
    return g.MatMul(g.Softmax(g.Add(bias, g.Where(is_seen, scores, LOWEST))), values)


def as_bart(g, queries, keys, values, is_seen):
    """The heads join the batch, but for the mask."""

    def flat(x):
        return g.Reshape(x, g.Concat([-1], g.Shape(x, start=2), axis=0))

    def by_head(x):
        return g.Reshape(x, g.Concat([-1, HEADS], g.Shape(x, start=1), axis=0))

    scores = g.MatMul(flat(queries), g.Transpose(flat(keys), perm=(0, 2, 1)))
    masked = g.Add(by_head(scores), g.Where(is_seen, F32(0), LOWEST))
    return by_head(g.MatMul(g.Softmax(flat(masked)), flat(values)))


def as_llama(g, queries, keys, values, is_seen):
    """Pairs of heads share their keys and values."""

    def repeated(x):
        pairs = g.Expand(g.Unsqueeze(x, [2]), [1, 1, 2, 1, 1])
        return g.Reshape(pairs, g.Concat([-1, HEADS], g.Shape(x, start=2), axis=0))

    return as_pytorch(g, queries, repeated(keys), repeated(values), is_seen)


def _past(g, kind, length, heads=HEADS):
    names = (f"past_key_values.0.{kind}.{each}" for each in ("key", "value"))
    return [g.input(name, ("batch", heads, length, DEPTH), F32) for name in names]


def _self_attention(g, ids, past, attend=as_pytorch, heads=HEADS, mask=None):
    """The tokens' states, and the present."""
    x = g.Gather(4 * _weights(0, WORDS, WIDTH), ids)
    queries, present = _by_head(g, x, 1), [_by_head(g, x, seed, heads) for seed in (2, 3)]
    if past:
        present = [g.Concat(*pair, axis=-2) for pair in zip(past, present, strict=True)]
    is_seen = _is_seen(g, queries, present[0])
    if mask:
        is_seen = g.And(is_seen, g.Unsqueeze(g.Cast(mask, to=9), [1, 2]))
    attended = attend(g, queries, *present, is_seen)
    return g.Add(x, _joined(g, attended)), present


def _finished(g, outputs):
    pasts = (each.name for each in g.inputs if each.name.startswith("past_key_values."))
    names = ["logits", *(each.replace("past_key_values", "present") for each in pasts)]
    for name, output in zip(names, outputs, strict=True):
        g.Identity(output)
        g.nodes[-1].output[0] = name
    return g.model(*names)


def decoder(attend=as_pytorch, is_masked=False):
    g, heads = Graph(), HEADS // 2 if attend is as_llama else HEADS
    ids = g.input("input_ids", ("batch", "tokens"), np.int64)
    mask = g.input("attention_mask", ("batch", "total"), np.int64) if is_masked else None
    x, present = _self_attention(g, ids, _past(g, "decoder", "past", heads), attend, heads, mask)
    return _finished(g, [g.MatMul(x, _weights(4, WIDTH, WORDS)), *present])


def merged_decoder():
    """Of an encoder-decoder. Its first step makes the encoder's keys, and no other gives them."""
    g = Graph()
    ids = g.input("input_ids", ("batch", "tokens"), np.int64)
    states = g.input("encoder_hidden_states", ("batch", "frames", WIDTH), F32)
    mask = g.input("encoder_attention_mask", ("batch", "frames"), bool)
    own_mask = g.input("attention_mask", ("batch", "tokens"), np.int64)
    past, heard = _past(g, "decoder", "past"), _past(g, "encoder", "frames")

    def branch(g, past, heard):
        x, present = _self_attention(g, ids, past, mask=own_mask)
        attended = as_pytorch(g, _by_head(g, x, 5), *heard, g.Unsqueeze(mask, [1, 2]))
        return [g.MatMul(g.Add(x, _joined(g, attended)), _weights(4, WIDTH, WORDS)), *present]

    def first(g):
        made = [_by_head(g, states, seed) for seed in (6, 7)]
        return [*branch(g, None, made), *made]

    def later(g):
        return [*branch(g, past, heard), *[np.empty((0, HEADS, 1, DEPTH), F32)] * 2]

    flag = g.input("use_cache_branch", (1,), bool)
    branches = {"then_branch": g.subgraph(later), "else_branch": g.subgraph(first)}
    return _finished(g, g.If(flag, outputs=5, **branches))
