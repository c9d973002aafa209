"""Attention that is spelt out in a decoder becomes one op, with the same meaning."""

import numpy as np
import pytest
from optimum_decoders import F32, as_bart, as_gpt2, as_llama, as_pytorch, decoder, merged_decoder
from support import run_onnx_runtime

import qnnc
from qnnc.compiler import rewritten_program


def op_names(graph):
    return [op.name for op in rewritten_program(graph).steps]


def assert_keeps_meaning(graph):
    model, random = qnnc.compile(graph, "reference"), np.random.default_rng(0)
    _, heads, _, depth = model.inputs[1].shape
    feeds = {n.name: random.standard_normal((2, heads, 5, depth), F32) for n in model.inputs[1:]}
    feeds["input_ids"] = random.integers(0, 9, (2, 3))
    for ours, theirs in zip(model.run(feeds), run_onnx_runtime(graph, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


@pytest.mark.parametrize("attend", [as_pytorch, as_gpt2, as_bart, as_llama])
def test_each_spelling_reads_the_cache_where_it_lies(attend):
    program = rewritten_program(graph := decoder(attend))
    (attention,) = (op for op in program.steps if op.name == "nn.attention")
    assert [each.owner.name for each in (attention.keys, attention.values)] == ["nn.append"] * 2
    assert_keeps_meaning(graph)


def test_it_fuses_where_a_mask_has_another_name_for_the_keys_count():
    for graph, count in (decoder(is_masked=True), 1), (merged_decoder(), 4):
        names = [op.name for op in rewritten_program(graph).module.walk()]
        assert (names.count("nn.attention"), names.count("nn.softmax")) == (count, 0)


def mildly_hidden(g, scores, is_seen):
    return g.Softmax(g.Where(is_seen, scores, F32(-2)))


def scaled_after_the_mask(g, scores, is_seen):
    return g.Softmax(g.Mul(g.Add(scores, g.Cast(is_seen, to=1)), F32(3)))


def over_the_queries(g, scores, is_seen):
    return g.Softmax(scores, axis=2)


def divided_by_the_scores(g, scores, is_seen):
    return g.Softmax(g.Div(F32(0.01), scores))


def zeroed_where_hidden(g, scores, is_seen):
    return g.Where(g.Not(is_seen), F32(0), g.Softmax(scores))


@pytest.mark.parametrize(
    "shares",
    [
        mildly_hidden,
        scaled_after_the_mask,
        over_the_queries,
        divided_by_the_scores,
        zeroed_where_hidden,
    ],
)
def test_what_only_looks_like_it_stays(shares):
    def attend(g, queries, keys, values, is_seen):
        scores = g.MatMul(queries, g.Transpose(keys, perm=(0, 1, 3, 2)))
        return g.MatMul(shares(g, scores, is_seen), values)

    assert "nn.attention" not in op_names(decoder(attend))


def test_a_model_without_a_cache_keeps_its_softmax():
    graph = decoder()
    del graph.graph.output[1:]
    assert "nn.softmax" in op_names(graph)
