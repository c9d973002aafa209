"""What a language model needs of a GPU: packed weights, attention, and a cache on the device."""

import copy
import pickle
import weakref

import numpy as np
import pytest
from decoder_folders import four_bit_graph, grouped_graph
from decoder_steps import feed, inputs_for
from fake_cuda import device_array
from gpus import AMPERE, DP4A, ROCM, VULKAN, assert_like_the_cpu, compile_for_gpu, on_targets
from optimum_decoders import merged_decoder
from packed_models import packed_products, with_levels
from support import Graph, assert_same_bits, slow
from test_attention import FORMS, feeds_for
from test_packed_weights import OTHERS, USUAL

import qnnc


def rows(depth, *counts):
    return [{"x": np.random.default_rng(n).standard_normal((n, depth), np.float32)} for n in counts]


@pytest.mark.parametrize(
    ("target", "forms"),
    [(AMPERE, USUAL), *(slow(target, USUAL + OTHERS) for target in (DP4A, ROCM, VULKAN))],
)
def test_packed_products_of_one_row_and_of_many(target, forms):
    """Their inputs pass through shared memory in several steps."""
    source = packed_products(*forms, depth=2176, units=136)
    model = assert_like_the_cpu(source, target, *rows(2176, 1, 11))
    assert sum(each.kernel.startswith("dot") for each in model.plan.launches) == len(forms)


@on_targets(slow(AMPERE), slow(VULKAN))
def test_weights_with_levels(target):
    assert_like_the_cpu(with_levels(), target, *rows(96, 1, 3))


@pytest.mark.parametrize(
    ("target", "form"),
    [
        (AMPERE, "window"),
        *(slow(n, form) for n in (ROCM, VULKAN) for form in FORMS),
        slow(DP4A, "causal"),
    ],
)
def test_attention_at_the_edges_of_a_block(target, form):
    """The scores of 800 keys are computed twice."""
    source, sizes = FORMS[form](), [(1, 1, 1), (2, 5, 33), (1, 40, 5), (1, 3, 800)]
    host = qnnc.compile(source)
    feeds = (feeds_for(host, batch=b, queries=q, keys=k) for b, q, k in sizes)
    assert_like_the_cpu(source, target, *feeds)


def test_attention_with_more_features_than_shared_memory_takes_at_once():
    g = Graph(25)
    source = g.model(g.Attention(*(g.input(n, (1, 2, 35, 150), np.float32) for n in "qkv")))
    assert_like_the_cpu(source, AMPERE, feeds_for(qnnc.compile(source)))


@pytest.mark.parametrize(
    ("target", "graph"),
    [(AMPERE, four_bit_graph), slow(ROCM, merged_decoder), slow(VULKAN, grouped_graph)],
)
def test_a_stream_keeps_its_cache_on_the_device(target, graph, monkeypatch):
    """The buffers have room for 64 tokens, and then grow."""
    model = compile_for_gpu(graph(), target, compile_at_run=False)
    ours, theirs = model.stream(), qnnc.compile(graph()).stream()
    device, moved = model.open(), []

    def count(name):
        move = getattr(device, name)
        monkeypatch.setattr(device, name, lambda *n: (moved.append(n[1].nbytes), move(*n)))

    def step(*span):
        moved.clear()
        pairs = feed(ours, *span), feed(theirs, *span)
        np.testing.assert_allclose(*pairs, atol=1e-4 * (target == VULKAN), rtol=0)
        return max(moved)

    count("upload"), count("download")
    step(0, 3), step(3, 4), step(4, 62)
    most = [step(length, length + 1) for length in range(62, 66)]
    cache_bytes = min(ours.state[spec.name].nbytes for spec in ours.in_place)
    assert [each > cache_bytes / 2 for each in most] == [False, False, True, False]

    others = copy.copy(ours), pickle.loads(pickle.dumps(ours))
    with pytest.raises(qnnc.InputError):
        ours.run(inputs_for(ours, 66, 67) | {"attention_mask": np.ones((3, 67), np.int64)})
    assert_same_bits([feed(each, 66, 67) for each in others], [feed(ours, 66, 67)] * 2)


@pytest.mark.slow
def test_a_4_bit_decoder_has_no_bank_conflict_and_no_spill():
    host = qnnc.compile(source := four_bit_graph())
    feed(stream := host.stream(), 0, 40)
    assert_like_the_cpu(
        source, AMPERE, *(inputs_for(host, 40, end) | stream.state for end in (41, 50))
    )


def test_a_dropped_stream_frees_its_cache():
    model = compile_for_gpu(grouped_graph(), AMPERE, compile_at_run=False)
    feed(stream := model.stream(), 0, 3)
    buffers = [weakref.ref(each.base.buffer) for each in stream._state.values()]
    del stream
    assert [each() is None for each in buffers] == [True, True]


@pytest.mark.slow
def test_a_first_step_that_cannot_append_takes_inputs_on_the_device(monkeypatch):
    model = compile_for_gpu(merged_decoder(), AMPERE, compile_at_run=False)
    stream, device = model.stream(), model.open()
    inputs = inputs_for(stream, 0, 3)
    ids = inputs["input_ids"]
    monkeypatch.setattr(
        device, "copy_from", lambda to, *_: device.upload(to, ids.ravel().view("u1"))
    )
    assert_same_bits(
        stream.run(inputs | {"input_ids": device_array(ids)}), model.stream().run(inputs)
    )
