"""The attention ops and rotary embeddings: against ONNX Runtime, and whole against in pieces."""

from itertools import pairwise

import numpy as np
import pytest
from one_input_graphs import BIAS, F32, MICROSOFT, PROJECTION, U8, sample, scales
from onnx import TensorProto
from runnable import require_emulation
from support import Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc

I32 = np.int32
on_both_targets = pytest.mark.parametrize("target", ["reference", slow("host")])


def floats(seed, *shape):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(F32)


def tables(pairs):
    angles = np.outer(np.arange(64), 0.7 ** np.arange(pairs))
    return F32(np.cos(angles)), F32(np.sin(angles))


def assert_like_onnx_runtime(graph, target, *runs):
    model = qnnc.compile(graph, target, compile_at_run=False)
    for feeds in runs or [{}]:
        for ours, theirs in zip(model.run(feeds), run_onnx_runtime(graph, feeds), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


def one_node(op_type, operands, opset=23, outputs=1, **attributes):
    """The graph, in which each operand is an input, and its feeds."""
    g, feeds = Graph(opset), {}
    for index, each in enumerate(operands):
        if each is not None:
            feeds[g.input(f"x{index}", np.shape(each), each.dtype)] = np.asarray(each)
    names = [None if each is None else f"x{index}" for index, each in enumerate(operands)]
    results = getattr(g, op_type)(*names, outputs=outputs, **attributes)
    return g.model(*([results] if outputs == 1 else results)), feeds


def contributed(op_type, *operands, **attributes):
    return one_node(op_type, operands, **attributes, **MICROSOFT)


def group_query(last, total, *others, past=4, **attributes):
    """Two sequences get a token each, in 4 heads over 2."""
    new = [floats(seed, 2, 1, 16 * heads) for seed, heads in enumerate((4, 2, 2))]
    operands = *new, floats(3, 2, 2, past, 16), floats(4, 2, 2, past, 16), I32(last), I32(total)
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **attributes}
    return contributed("GroupQueryAttention", *operands, *others, **attributes)


def multi_head(*others, keys=3, **attributes):
    operands = floats(0, 2, 3, 8), floats(1, 2, keys, 8), floats(2, 2, keys, 8)
    return contributed("MultiHeadAttention", *operands, *others, num_heads=2, **attributes)


def projected(*others, width=24, **attributes):
    operands = floats(0, 2, 3, 8), floats(1, 8, width) / 3, floats(2, width)
    return contributed("Attention", *operands, *others, num_heads=2, **attributes)


def bnb4(units, depth, kind, **attributes):
    g, count = Graph(), units * depth
    x = floats(0, 3, depth if attributes.get("transB", 1) else units)
    operands = (
        g.input("x", ("rows", x.shape[1]), F32),
        sample(U8, -(-count // 2)),
        99 * scales(-(-count // 16)),
    )
    attributes |= {"N": units, "K": depth, "block_size": 16, "quant_type": kind}
    return g.model(g.MatMulBnb4(*operands, **attributes, **MICROSOFT)), {"x": x}


PAST = floats(5, 2, 2, 2, 4), floats(6, 2, 2, 2, 4)
PADDING = I32([[1, 1, 1, 1, 1], [0, 0, 1, 0, 1]])
ROTARY = {"do_rotary": 1}
POSITIONS = np.int64([[3, 1, 4], [1, 5, 9]])
NODES = {
    "grouped, growing": group_query([4, 4], 5),
    "grouped, of different lengths": group_query([4, 2], 5, *tables(8), **ROTARY),
    "grouped, with room to spare": group_query([5, 2], 6, *tables(8), past=9, **ROTARY),
    "grouped, interleaved": group_query([4, 4], 5, *tables(8), rotary_interleaved=1, **ROTARY),
    "grouped, at positions": group_query([4, 4], 5, *tables(8), POSITIONS[:, :1], **ROTARY),
    "grouped, in a window": group_query([4, 1], 5, local_window_size=3),
    "grouped, capped": group_query([4, 4], 5, softcap=1.5, scale=0.7),
    "grouped, biased": group_query([4, 3], 5, *[None] * 3, floats(7, 2, 1, 1, 5), past=9),
    "grouped, smooth": group_query([4, 4], 5, smooth_softmax=1),
    "grouped, with sinks": group_query([4, 4], 5, *[None] * 4, floats(8, 4)),
    "heads, across": multi_head(floats(3, 24), I32([5, 2]), keys=5, scale=0.3),
    "heads, masked by pairs": multi_head(None, I32(floats(3, 2, 3, 3) > 0), mask_filter_value=-2.0),
    "heads, with a past": multi_head(
        floats(3, 24), PADDING, floats(4, 1, 2, 3, 5), *PAST, unidirectional=1, outputs=3
    ),
    "heads, from a cache": contributed(
        "MultiHeadAttention", floats(0, 2, 3, 8), *PAST, floats(3, 24), num_heads=2
    ),
    "projected, by lengths": projected(I32([3, 1]), None, floats(3, 2, 2, 3, 3)),
    "projected, by ends and starts": projected(I32([3, 2, 1, 0])),
    "projected, with narrow values": projected(width=20, qkv_hidden_sizes=[8, 8, 4]),
    "projected, with a past": projected(PADDING, np.stack(PAST), unidirectional=1, outputs=2),
    "quantized, with a past": contributed(
        "QAttention",
        *(sample(U8, 2, 3, 8), PROJECTION, BIAS, F32(0.002), scales(24), PADDING, U8(120)),
        *(None, np.stack(PAST)),
        **{"num_heads": 2, "unidirectional": 1, "outputs": 2},
    ),
    "standard, with a past": one_node(
        "Attention",
        [
            floats(0, 2, 4, 3, 4),
            floats(1, 2, 2, 3, 4),
            floats(2, 2, 2, 3, 4),
            floats(3, 3, 5),
            *PAST,
        ],
        **{"is_causal": 1, "softcap": 2.0, "outputs": 3},
    ),
    "rotary, from an offset": contributed(
        "RotaryEmbedding", floats(0, 2, 3, 16), np.int64([7]), *tables(4)
    ),
    "rotary, in part": contributed(
        "RotaryEmbedding",
        *(floats(0, 2, 3, 16), POSITIONS, *tables(2)),
        **{"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": 1},
    ),
    "rotary, standard": one_node("RotaryEmbedding", [floats(0, 2, 2, 3, 8), *tables(4), POSITIONS]),
    "fp4": bnb4(5, 32, 0),
    "nf4, in blocks that span rows": bnb4(7, 21, 1),
}


@on_both_targets
@pytest.mark.parametrize("name", NODES)
def test_agrees_with_onnx_runtime(name, target):
    graph, feeds = NODES[name]
    assert_like_onnx_runtime(graph, target, feeds)


def test_norms_within_group_query_attention():
    """ONNX Runtime's CPU kernel refuses them, so it is given operands that are normalized."""
    weights, epsilons = (floats(7, 16), floats(8, 16)), (0.5, 0.25)
    plain, feeds = group_query([4, 2], 5, *tables(8), **ROTARY)
    for name, weight, epsilon in zip(("x0", "x1"), weights, epsilons, strict=True):
        heads = feeds[name].reshape(2, 1, -1, 16)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight
        feeds[name] = heads.reshape(2, 1, -1)
    others, options = (*tables(8), *[None] * 5, *weights), {"qk_norm_epsilon": 0.5, **ROTARY}
    graph, given = group_query([4, 2], 5, *others, k_norm_epsilon=0.25, **options)
    outputs = qnnc.compile(graph, "reference").run(given)
    for ours, theirs in zip(outputs, run_onnx_runtime(plain, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_packed_operands_of_multi_head_attention():
    graph, feeds = multi_head()
    parts = [each.reshape(2, 3, 2, 4) for each in feeds.values()]
    expected = qnnc.compile(graph, "reference").run(feeds)
    for operands in ([np.stack(parts, 3)], [feeds["x0"], np.stack(parts[1:], 3)]):
        graph, packed = contributed("MultiHeadAttention", *operands, num_heads=2)
        assert_same_bits(qnnc.compile(graph, "reference").run(packed), expected)


def test_bnb4_weights_that_are_not_transposed():
    """ONNX Runtime's CPU kernel ignores `transB`, so it only gives the weights here."""
    (transposed,) = run_onnx_runtime(bnb4(5, 32, 1)[0], {"x": np.eye(32, dtype=F32)})
    model = qnnc.compile(bnb4(5, 32, 1, transB=0)[0], "reference")
    assert_same_bits(model.run({"x": np.eye(5, dtype=F32)}), [transposed.T])


def layer(kind, **attributes):
    """Causal attention over `x`, with 4 heads of 16 features, and all else symbolic."""
    g, shared = Graph(25), 4 if kind == "MultiHeadAttention" else 2
    x = g.input("x", ("batch", "tokens", 64 + 32 * shared), F32)
    past = [
        g.input(f"past_key_values.{each}", ("batch", shared, "past", "kv_cache_dim"), F32)
        for each in "kv"
    ]
    parts = g.Split(x, [64, 16 * shared, 16 * shared], axis=2, outputs=3)
    if kind == "GroupQueryAttention":
        mask = g.input("mask", ("batch", "total"), np.int64)
        last = g.Cast(g.Sub(g.ReduceSum(mask, [1]), [1]), to=6)
        total = g.Cast(g.Gather(g.Shape(mask), 1), to=6)
        operands = x, None, None, *past, last, total, *tables(8)
        attributes |= {"num_heads": 4, "kv_num_heads": 2, **ROTARY, **MICROSOFT}
    elif kind == "MultiHeadAttention":
        operands = *parts, None, None, None, *past
        attributes |= {"num_heads": 4, "unidirectional": 1, **MICROSOFT}
    else:
        operands = *parts, None, *past
        attributes |= {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    result = getattr(g, kind)(*operands, outputs=3, **attributes)[0]
    g.nodes[-1].output[1:] = "present.k", "present.v"
    return g.model(result, "present.k", "present.v")


def feeds_of(x, mask, past):
    return {"x": x, "mask": np.int64(mask), "past_key_values.k": past, "past_key_values.v": -past}


@on_both_targets
def test_one_model_takes_a_cache_that_grows_and_one_that_does_not(target):
    graph = layer("GroupQueryAttention", local_window_size=4)
    runs = [
        feeds_of(
            floats(0, batch, tokens, 128), np.ones((batch, total)), floats(1, batch, 2, past, 16)
        )
        for batch, tokens, past, total in [(2, 6, 0, 6), (1, 3, 6, 9), (2, 1, 12, 7), (1, 2, 8, 2)]
    ]
    assert_like_onnx_runtime(graph, target, *runs)


@on_both_targets
@pytest.mark.parametrize("capacity", [slow(4), 6])
def test_a_cache_that_drops_what_has_left_the_window(capacity, target):
    """Each step starts from ONNX Runtime's cache, whose rows past the resident ones are open."""
    graph = layer("GroupQueryAttention", local_window_size=4, sliding_window_cache=1)
    model = qnnc.compile(graph, target, compile_at_run=False)
    past = [np.zeros((1, 2, capacity, 16), F32)] * 2
    for start, end in pairwise([0, 3, 4, 5, 7, 8, 17, 18]):
        feeds = feeds_of(floats(end, 1, end - start, 128), np.ones((1, end)), past[0])
        feeds["past_key_values.v"] = past[1]
        (result, *present), (expected, *past) = model.run(feeds), run_onnx_runtime(graph, feeds)
        np.testing.assert_allclose(result, expected, atol=1e-5)
        for ours, theirs in zip(present, past, strict=True):
            resident = ours.any(axis=3)
            assert resident[:, :, : min(end, 4)].all()
            np.testing.assert_allclose(ours[resident], theirs[resident], atol=1e-5)


def in_pieces(model, x, ends, capacity=None):
    stream, results = model.stream(), []
    if capacity:  # what no token has written must not matter
        blank = np.full((len(x), 2, capacity, 16), np.nan, F32)
        stream.state = {f"past_key_values.{each}": blank for each in "kv"}
    for start, end in pairwise([0, *ends]):
        feeds = {"x": x[:, start:end], "mask": np.ones((len(x), end), np.int64)}
        results += stream.run({spec.name: feeds[spec.name] for spec in stream.inputs})
    return np.concatenate(results, axis=1)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GroupQueryAttention", {}),
        slow("GroupQueryAttention", {"local_window_size": 19, "softcap": 3.0, "smooth_softmax": 1}),
        slow("GroupQueryAttention", {"local_window_size": 5, "sliding_window_cache": 1}),
        slow("MultiHeadAttention", {}),
        slow("Attention", {"left_window_size": 21}),
    ],
)
def test_a_token_gives_the_same_bits_in_any_company(kind, attributes):
    model = qnnc.compile(layer(kind, **attributes), threads=2, compile_at_run=False)
    x = floats(0, 3, 53, model.inputs[0].shape[2])
    whole = in_pieces(model, x, [53])
    assert np.isfinite(whole).all()
    assert_same_bits([in_pieces(model, x, range(1, 54))], [whole])
    assert_same_bits([in_pieces(model, x[1:2], [17, 18, 50, 53])], [whole[1:2]])
    if kind == "GroupQueryAttention":
        assert_same_bits([in_pieces(model, x, [20, 21, 53], capacity=70)], [whole])
        lengths, blank = np.int64([[53], [7], [30]]), np.zeros((3, 2, 0, 16), F32)
        padded, *_ = model.run(feeds_of(x, is_token := np.arange(53) < lengths, blank))
        assert_same_bits([padded[is_token]], [whole[is_token]])


@pytest.mark.slow
@pytest.mark.parametrize("other", ["generic", "arm-neon", "empty past", "fixed capacity"])
def test_other_cpus_and_fixed_shapes_give_the_same_bits(other):
    graph, past = layer("GroupQueryAttention", softcap=3.0), 0 if other == "empty past" else 40
    mask = np.ones((2, 35 if past else 19))
    feeds = feeds_of(floats(0, 2, 19, 128), mask, floats(1, 2, 2, past, 16))
    if other == "arm-neon":
        require_emulation(other)
    if " " in other:
        shapes = {name: [size or None for size in each.shape] for name, each in feeds.items()}
        model = qnnc.compile(graph, threads=7, shapes=shapes)
    else:
        model = qnnc.compile(graph, other, emulate=other == "arm-neon")
    assert_same_bits(model.run(feeds), qnnc.compile(graph, threads=1).run(feeds))


@pytest.mark.slow
def test_a_float16_cache_does_not_tell_old_keys_from_new():
    graph = layer("GroupQueryAttention")
    for each in graph.graph.input[:3]:
        each.type.tensor_type.elem_type = TensorProto.FLOAT16
    model, x = qnnc.compile(graph), floats(0, 1, 9, 128).astype(np.float16)
    assert_same_bits([in_pieces(model, x, range(1, 10))], [in_pieces(model, x, [9])])


@on_both_targets
def test_lengths_and_positions_that_the_cache_or_the_tables_lack(target):
    model = qnnc.compile(layer("GroupQueryAttention"), target, compile_at_run=False)
    for tokens, past, mask in [
        (1, 3, [[0] * 4]),
        (1, 3, [[1] * 5]),
        (1, 64, [[1] * 65]),
        (3, 0, [[1]]),
    ]:
        with pytest.raises(qnnc.InputError, match="GroupQueryAttention"):
            model.run(feeds_of(floats(0, 1, tokens, 128), mask, floats(1, 1, 2, past, 16)))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (group_query([4, 4], 5, kv_num_heads=0), "kv_num_heads must be positive"),
        (group_query([4, 4], 5, num_heads=3), "3 heads cannot share 64 features"),
        (group_query([4], 5), r"seqlens_k must have shape \(2\)"),
        (group_query([4, 4], 5, *tables(9), **ROTARY), "16 features has no 9 pairs"),
        (group_query([4, 4], 5, k_quant_type="PER_TENSOR"), "quantized cache"),
        (group_query([4, 4], 5, sliding_window_cache=1), "needs a local_window_size"),
        (group_query([4, 4], 5, qk_output=1, outputs=4), "first 3 outputs"),
        (multi_head(None, None, None, PAST[0]), "must come together"),
        (multi_head(None, None, floats(0, 2, 2, 3, 4)), "attention_bias must have shape"),
        (multi_head(None, None, None, *PAST, I32([1])), "past_sequence_length is not supported"),
        (projected(width=25), "do not make the weights' 25"),
        (projected(do_rotary=1), "do_rotary"),
        (bnb4(2, 16, 2), "quant_type must be 0 for FP4"),
    ],
)
def test_refusals(case, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        qnnc.compile(case[0], "reference", compile_at_run=False)
