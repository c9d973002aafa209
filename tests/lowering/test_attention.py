"""The fused attention kernel, and a cache that is appended to where it lies."""

import copy
import tracemalloc

import numpy as np
import pytest
from decoder_folders import POSITIONS, grouped_graph
from gpus import compile_for_gpu
from hypothesis import given, settings
from hypothesis import strategies as st
from runnable import compile_runnable
from support import Graph, assert_same_bits, slow

import qnnc


def attention(mask=None, **attributes):
    """Six heads of 12 features over two, with values of 20."""
    g = Graph(25)
    shapes = (6, "queries", 12), (2, "keys", 12), (2, "keys", 20)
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


@pytest.fixture(scope="module")
def decoder():
    return qnnc.compile(grouped_graph(), threads=3)


def stream_of(model, capacity):
    stream, blank = model.stream(), np.full((1, 1, capacity, 16), np.nan, np.float32)
    stream.state = {spec.name: blank for spec in stream.in_place}
    return stream


def feed(stream, start, end):
    tokens = np.arange(start, end)[None] * 7 % 256
    return stream.run({"input_ids": tokens, "attention_mask": np.ones((1, end), np.int64)})[0]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(1, POSITIONS), min_size=1, max_size=6), st.integers(0, POSITIONS))
def test_pieces_and_capacity_change_no_bit(decoder, ends, capacity):
    stream, ends = stream_of(decoder, capacity), sorted(ends)
    pieces = [feed(stream, *span) for span in zip([0, *ends], ends, strict=False)]
    assert_same_bits([np.concatenate(pieces, 1)], [feed(decoder.stream(), 0, ends[-1])])


def test_a_step_does_not_copy_the_cache(decoder):
    stream = stream_of(decoder, 50_000)
    feed(stream, 0, 3)
    tracemalloc.start()
    feed(stream, 3, 4)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < stream.state["past_key_values.0.key"].nbytes / 10


def test_copies_and_failed_steps_leave_the_cache_alone(decoder):
    stream = stream_of(decoder, 400)
    feed(stream, 0, 5)
    fork = copy.copy(stream)
    # It takes back three tokens, and writes others in their place.
    fork.run({"input_ids": np.int64([[1, 2]]), "attention_mask": np.ones((1, 4), np.int64)})
    with pytest.raises(qnnc.InputError):
        feed(stream, 5, POSITIONS + 1)
    assert_same_bits([feed(stream, 5, 6)], [feed(decoder.stream(), 0, 6)[:, 5:]])
