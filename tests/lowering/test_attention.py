"""The fused attention kernel."""

import numpy as np
import pytest
from gpus import compile_for_gpu
from runnable import compile_runnable
from support import Graph, assert_same_bits, slow

import qnnc


def attention(mask=None, shared=2, width=20, **attributes):
    """Six heads of 12 features, over so many of keys."""
    g = Graph(25)
    shapes = (6, "queries", 12), (shared, "keys", 12), (shared, "keys", width)
    inputs = [
        g.input(n, ("batch", *shape), np.float32) for n, shape in zip("qkv", shapes, strict=True)
    ]
    inputs += [g.input("mask", mask, np.float32)] if mask else []
    return g.model(g.Attention(*inputs, **attributes))


def feeds_for(model, **sizes):
    random = np.random.default_rng(0)
    shapes = {spec.name: [sizes.get(n, n) for n in spec.shape] for spec in model.inputs}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


FORMS = {
    "causal": lambda: attention(is_causal=1),
    "window": lambda: attention(left_window_size=9, right_window_size=2, softcap=2.0),
    "bias for each key": lambda: attention(("batch", 1, 1, "keys")),
    "bias for each score": lambda: attention((6, "queries", "keys")),
}


@pytest.mark.parametrize("form", ["causal", *map(slow, [*FORMS][1:])])
def test_tiles_and_their_edges(form):
    model, reference = (qnnc.compile(FORMS[form](), each) for each in ("host", "reference"))
    for batch, queries, keys in (
        (1, 1, 1),
        (2, 2, 33),
        (1, 3, 7),
        (2, 70, 70),
        (1, 40, 5),
        (1, 6, 4100),
    ):
        feeds = feeds_for(model, batch=batch, queries=queries, keys=keys)
        np.testing.assert_allclose(*model.run(feeds), *reference.run(feeds), atol=2e-6)


@pytest.mark.parametrize(
    ("mask", "shared", "width", "attributes"),
    [
        (("batch", 6, "queries", "keys"), 2, 96, {"softcap": 2.0}),
        slow(("batch", 6, "queries", "keys"), 6, 96, {"softcap": 2.0}),
        slow(("batch", 1, 1, "keys"), 6, 7, {}),
        slow(("batch", 1, 1, "keys"), 3, 7, {}),
        slow(None, 6, 20, {"right_window_size": 11}),
        slow(None, 2, 20, {"right_window_size": 11}),
    ],
)
def test_a_lone_query_gives_the_bits_of_a_tile(mask, shared, width, attributes):
    model = qnnc.compile(attention(mask, shared, width, **attributes))
    for keys in 1, 8, 33, 4100:
        feeds = feeds_for(model, batch=2, queries=3, keys=keys)
        if mask:
            feeds["mask"][1, ..., : keys // 2 + 1] = -np.inf
        first = {name: each if name in "kv" else each[:, :, :1] for name, each in feeds.items()}
        assert_same_bits(model.run(first), [model.run(feeds)[0][:, :, :1]])


@pytest.mark.slow
def test_hidden_keys_change_no_bit_and_take_no_memory():
    """With so many, the scores are computed twice."""
    model = qnnc.compile(FORMS["bias for each key"](), compile_at_run=False)
    feeds = feeds_for(model, batch=1, queries=4, keys=9000)
    feeds["mask"][..., :4090] = feeds["mask"][..., 4200:] = -np.inf
    seen = {name: feeds[name][:, :, 4090:4200] for name in "kv"} | {
        "mask": feeds["mask"][..., 4090:4200]
    }
    assert_same_bits(model.run(feeds), model.run(feeds | seen))
    assert "keys" not in model.arena_bytes


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86-avx2", "generic", "arm-neon", "hexagon-hvx", "cuda-sm80"])
def test_every_target_gives_the_same_bits(target):
    graph = attention((6, "queries", "keys"), is_causal=1, softcap=3.0)
    model = (compile_for_gpu if "cuda" in target else compile_runnable)(graph, target)
    host = qnnc.compile(graph)
    for queries in 2, 19:
        feeds = feeds_for(model, batch=2, queries=queries, keys=21)
        assert_same_bits(model.run(feeds), host.run(feeds))
