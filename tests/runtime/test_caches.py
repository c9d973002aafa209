"""A stream's caches grow in place, and nothing but the speed shows it."""

import copy
import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
from decoder_folders import grouped_graph, positioned_graph
from decoder_steps import feed, inputs_for
from optimum_decoders import decoder, merged_decoder
from support import assert_same_bits, run_onnx_runtime, slow

import qnnc


@cache
def compiled(graph):
    return qnnc.compile(graph(), threads=3, compile_at_run=False)


def graphs(*quick):
    every = grouped_graph, positioned_graph, decoder, merged_decoder
    return pytest.mark.parametrize("graph", [n if n in quick else slow(n) for n in every])


def plain_steps(model, run, ends):
    """The logits and the state after each, as Optimum passes them on."""
    specs = [spec for spec in model.inputs if spec.name.startswith("past_key_values.")]
    state = {n.name: np.empty((2, n.shape[1], 0, n.shape[3]), n.dtype) for n in specs}
    for span in zip([0, *ends], ends, strict=False):
        logits, *present = run(inputs_for(model, *span) | state)
        state = state | {name: new for name, new in zip(state, present, strict=True) if new.size}
        yield span, logits, state


@graphs(grouped_graph, merged_decoder)
def test_a_stream_gives_what_plain_runs_do(graph):
    """Its buffers have room for 64 tokens, then for 97, and then for 300."""
    model = compiled(graph)
    stream = model.stream()
    assert len(stream.in_place) == 2 and "pitch" not in model.arena_bytes
    for span, logits, state in plain_steps(model, model.run, [3, 4, 63, 64, 65, 66, 200, 201]):
        assert_same_bits([feed(stream, *span), *stream.state.values()], [logits, *state.values()])


@graphs(merged_decoder)
def test_plain_runs_agree_with_onnx_runtime(graph):
    model, source = compiled(graph), graph()
    runs = model.run, lambda feeds: run_onnx_runtime(source, feeds)
    ends = [3, 4, 5] if graph is grouped_graph else [3, 4, 9]  # theirs takes no second prompt
    for ours, theirs in zip(*(plain_steps(model, run, ends) for run in runs), strict=True):
        for pair in zip(
            (ours[1], *ours[2].values()), (theirs[1], *theirs[2].values()), strict=True
        ):
            np.testing.assert_allclose(*pair, atol=2e-5, strict=True)


@graphs(grouped_graph, merged_decoder)
def test_few_steps_copy_the_cache(graph):
    stream, peaks = compiled(graph).stream(), []
    feed(stream, 0, 150)
    for length in range(150, 290):
        inputs = inputs_for(stream, length, length + 1)
        tracemalloc.start()
        stream.run(inputs)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sum(peak > 2 * 2 * 150 * 16 * 4 for peak in peaks) <= 4


@graphs(grouped_graph, merged_decoder)
def test_copies_and_failed_steps_leave_the_cache_alone(graph):
    stream, spared = compiled(graph).stream(), compiled(graph).stream()
    for each in (stream, spared):
        feed(each, 0, 5)
        feed(each, 5, 6)
    fork, restored = copy.copy(stream), pickle.loads(pickle.dumps(stream))
    with pytest.raises(qnnc.InputError, match="out of range"):
        stream.run(inputs_for(stream, 6, 7) | {"input_ids": [[1000]] * 2})
    with pytest.raises(qnnc.InputError, match="until it is set or reset"):
        stream.run({name: each[:1] for name, each in inputs_for(stream, 6, 7).items()})
    expected = feed(spared, 6, 7)
    assert_same_bits([feed(stream, 6, 7), feed(restored, 6, 7)], [expected] * 2)
    fork.run(inputs_for(fork, 6, 7) | {"input_ids": [[1], [2]]})
    assert_same_bits([feed(stream, 7, 8)], [feed(spared, 7, 8)])


def test_the_first_branch_starts_the_cache_again():
    stream = compiled(merged_decoder).stream()
    first = feed(stream, 0, 3), feed(stream, 3, 4)
    feed(stream, 4, 40)
    assert_same_bits([feed(stream, 0, 3), feed(stream, 3, 4)], first)


def test_a_kept_result_is_never_written_again():
    """These presents are large enough for their memory to serve again."""
    model = compiled(merged_decoder)
    *_, (_, _, state) = plain_steps(model, model.run, [600])
    inputs = inputs_for(model, 600, 601) | state
    row = model.run(inputs)[1][1, 2, 600]
    expected = row.copy()
    places = {model.run(inputs | {"input_ids": [[n], [n]]})[1].ctypes.data for n in range(4)}
    assert len(places) == 1
    assert_same_bits([row], [expected])
