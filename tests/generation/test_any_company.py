"""A token's logits have the same bits in any company, on any threads and on any CPU."""

from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runnable import compile_runnable
from support import assert_same_bits, slow

import qnnc
from qnnc.codegen.targets import TARGETS

pytest.importorskip("tokenizers")

from decoder_folders import four_bit_graph
from optimum_decoders import WORDS, as_llama, decoder

GRAPHS = {
    "genai": four_bit_graph,
    "optimum": partial(decoder, is_masked=True),
    "optimum, with shared keys": partial(decoder, as_llama, is_masked=True),
}
CPUS = [name for name in TARGETS if name.startswith(("generic", "x86", "arm"))]
LENGTHS = st.integers(1, 40)


@cache
def on_one_thread(graph):
    return qnnc.compile(GRAPHS[graph](), threads=1, compile_at_run=False)


def logits_of(model, tokens, is_token, ends, capacity=0):
    """For all the tokens, which are fed up to each of the ends in turn."""
    stream, pieces = model.stream(), []
    if capacity:  # what no token has written must not matter
        blank = np.full((len(tokens), 1, capacity, 16), np.nan, np.float32)
        stream.state = {spec.name: blank for spec in model.inputs[2:]}
    for start, end in zip([0, *ends], ends, strict=False):
        feeds = {"input_ids": tokens[:, start:end], "attention_mask": np.int64(is_token[:, :end])}
        pieces += stream.run(feeds)
    return np.concatenate(pieces, axis=1)


@pytest.mark.parametrize(
    ("graph", "target"),
    [
        ("genai", "host"),
        slow("optimum, with shared keys", "host"),
        *(slow(graph, target) for graph in ("genai", "optimum") for target in CPUS),
    ],
)
def test_a_batch_in_pieces_gives_what_each_sequence_does_alone_and_whole(graph, target):
    """A batch's prompts are padded: for GroupQueryAttention on the right, and else on the left."""
    plain = on_one_thread(graph)
    model = compile_runnable(GRAPHS[graph](), target, threads=7, compile_at_run=False)

    @settings(max_examples=25, deadline=None, derandomize=True, database=None)
    @given(
        prompts=st.lists(LENGTHS, min_size=1, max_size=3),
        pieces=st.lists(LENGTHS, max_size=4) | st.lists(st.just(1), max_size=20),
        capacity=st.integers(0, 200 if graph == "genai" else 0),
        seed=st.integers(0, 9),
    )
    def check(prompts, pieces, capacity, seed):
        ends = np.cumsum([max(prompts), *pieces])
        tokens = np.random.default_rng(seed).integers(0, WORDS, (len(prompts), ends[-1]))
        in_prompt = np.arange(ends[0]) < np.array(prompts)[:, None]
        in_prompt = in_prompt if graph == "genai" else in_prompt[:, ::-1]
        is_token = np.pad(in_prompt, [(0, 0), (0, sum(pieces))], constant_values=True)
        together = logits_of(model, tokens, is_token, ends, capacity)
        for row, kept, logits in zip(tokens, is_token, together, strict=True):
            (alone,) = logits_of(plain, row[None, kept], kept[None, kept], [kept.sum()])
            assert np.isfinite(alone).all()
            assert_same_bits([logits[kept]], [alone])

    check()
