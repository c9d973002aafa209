"""`qnnc.Decoder` and `qnnc generate`."""

import sys
from codecs import BOM_UTF8
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from commands import complaint, qnnc_command
from support import Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc
from qnnc.generation.chat_template import render

pytest.importorskip("tokenizers")

from decoder_folders import (
    END,
    POSITIONS,
    TEMPLATE,
    VOCABULARY,
    byte_tokenizer,
    genai_folder,
    grouped_graph,
    optimum_folder,
    positioned_graph,
    write_folder,
)

from qnnc.generation.folder import Folder
from qnnc.generation.sampling import Sampler
from qnnc.generation.text import Text

TOKENIZER = byte_tokenizer()
TOKENS = np.random.default_rng(0).integers(0, END, POSITIONS).tolist()


def on_reference(folder):
    return qnnc.Decoder(folder, target="reference")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return genai_folder(tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def decoder(folder):
    return on_reference(folder)


def their_logits(graph, tokens):
    """ONNX Runtime's, from one run of all the tokens."""
    heads = graph.graph.input[-1].type.tensor_type.shape.dim[1].dim_value
    given = {
        "input_ids": np.int64([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
    }
    blank = np.zeros((1, heads, 0, 16), np.float32)
    feeds = {each.name: given.get(each.name, blank) for each in graph.graph.input}
    return run_onnx_runtime(graph, feeds)[0][0, -1]


def their_tokens(graph, prompt, count):
    tokens = TOKENIZER.encode(prompt).ids
    for _ in range(count):
        tokens.append(int(their_logits(graph, tokens).argmax()))
    assert END not in tokens[-count:]
    return tokens[-count:]


@pytest.mark.parametrize(
    ("write", "graph"), [slow(genai_folder, grouped_graph), (optimum_folder, positioned_graph)]
)
def test_sequences_are_independent_and_agree_with_onnx_runtime(write, graph, tmp_path):
    decoder = on_reference(write(tmp_path))
    assert decoder.context == POSITIONS
    sequences = [(decoder.start(), TOKENS), (decoder.start(), TOKENS[::-1])]
    for end in (5, 6, 290):
        for sequence, tokens in sequences:
            logits = sequence.feed(tokens[sequence.length : end])
            expected = their_logits(graph(), tokens[:end])
            np.testing.assert_allclose(logits, expected, atol=2e-5, strict=True)


@pytest.mark.slow
def test_the_same_bits_in_any_pieces_and_from_a_saved_model(folder):
    decoder = qnnc.Decoder(folder, threads=2)
    whole = decoder.start().feed(TOKENS)
    decoder.model.save(folder / "saved.qnnc")
    sequence = qnnc.Decoder(folder / "saved.qnnc", threads=1).start()
    assert_same_bits([[sequence.feed([each]) for each in TOKENS][-1]], [whole])
    with pytest.raises(qnnc.ModelError, match="already compiled"):
        qnnc.Decoder(folder / "saved.qnnc", target="generic")


def test_only_the_last_token_reaches_the_head(decoder):
    feeds = {"input_ids": np.int64([TOKENS[:5]]), "attention_mask": np.ones((1, 5), np.int64)}
    (logits,) = decoder.model.stream().run(feeds)
    np.testing.assert_allclose(
        logits, [[their_logits(grouped_graph(), TOKENS[:5])]], atol=2e-5, strict=True
    )


def test_a_merged_graph_takes_its_prompt_and_then_single_tokens(tmp_path):
    """Its logits are its branch, the count of new tokens, and the count of all."""
    g = Graph()
    ids = g.Cast(g.input("input_ids", ("batch", "tokens"), np.int64), to=1)
    g.Concat(g.input("past_key_values.0", ("batch", "past"), np.float32), ids, axis=1)
    g.nodes[-1].output[0] = "present.0"
    branch = g.Cast(g.input("use_cache_branch", (1,), bool), to=7)
    counts = (g.Shape(each, start=1) for each in (ids, "present.0"))
    g.Cast(g.Reshape(g.Concat(branch, *counts, axis=0), [1, 1, 3]), to=1)
    g.nodes[-1].output[0] = "logits"
    write_folder(tmp_path, g.model("logits", "present.0"), "decoder_model_merged.onnx")
    sequence = on_reference(tmp_path).start()
    assert [sequence.feed([0] * n).tolist() for n in (300, 3)] == [[0, 300, 300], [1, 1, 303]]


def test_a_sequence_survives_mistakes(tmp_path):
    """The folder promises a longer context than the rotary tables have."""
    decoder = on_reference(genai_folder(tmp_path, context=400))
    sequence, spared = decoder.start(), decoder.start()
    for each in (sequence, spared):
        each.feed([1, 2])
    for tokens, cause in [
        ([], "at least one token"),
        ([3, VOCABULARY], "from 0 to 256, not 257"),
        ([-1], "not -1"),
        ([1.0], "not 1.0"),
        ("text", "list of integers, not str"),
        (np.array(3), "list of integers, not ndarray"),
        ([0] * 399, "401 tokens do not fit the context of 400"),
        (TOKENS, "GroupQueryAttention"),
    ]:
        with pytest.raises(qnnc.InputError, match=cause):
            sequence.feed(tokens)
    assert sequence.length == 2
    assert_same_bits([sequence.feed([3])], [spared.feed([3])])


def test_greedy_text_follows_the_chat_template(decoder):
    expected = TOKENIZER.decode(their_tokens(grouped_graph(), "user: Hi<end>assistant:", 3))
    assert "".join(decoder.generate("Hi", max_tokens=3)) == expected
    assert "".join(decoder.generate([{"role": "user", "content": "Hi"}], 3)) == expected
    assert "".join(decoder.generate("user: Hi<end>assistant:", 3, chat=False)) == expected


def test_text_ends_at_its_last_token_or_with_the_context(tmp_path):
    tokens = their_tokens(grouped_graph(), "Hi", 6)
    for settings, count in [
        ({"last": [END, tokens[5]]}, tokens.index(tokens[5])),
        ({"context": 4}, 3),
    ]:
        decoder = on_reference(genai_folder(tmp_path, **settings))
        assert "".join(decoder.generate("Hi", chat=False)) == TOKENIZER.decode(tokens[:count])


def test_characters_come_whole(folder):
    tokens = TOKENIZER.encode("aé€<end>b€").ids[:-1]
    pieces = Text(Folder(folder)).decode(tokens, before=[])
    assert list(pieces) == ["a", "é", "€", "b", "\N{REPLACEMENT CHARACTER}"]


@pytest.mark.slow
def test_a_seed_decides_the_text(decoder):
    first, again, other = (
        "".join(decoder.generate("Hi", 8, temperature=1, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "weights"),
    [(1, None, 1, [1, 4, 2, 3]), (0.5, 3, 1, [0, 16, 4, 9]), (1, None, 0.6, [0, 4, 0, 3])],
)
def test_tokens_are_drawn_by_their_probabilities(temperature, top_k, top_p, weights):
    sampler, logits = Sampler(temperature, top_k, top_p, 0), np.log(np.float32([1, 4, 2, 3]))
    counts = np.bincount([sampler.choose(logits) for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, np.divide(weights, sum(weights)), rtol=0.15)


def test_among_equal_logits_the_lower_tokens_rank_first():
    sampler, logits = Sampler(9, 3, 1, 0), np.float32([-np.inf, 1, 1, 2, 1, 0])
    assert {sampler.choose(logits) for _ in range(50)} == {3, 1, 2}


@pytest.mark.parametrize(
    "mistake",
    [{"max_tokens": 0}, {"temperature": -1}, {"top_k": 0}, {"top_p": 2}, {"seed": 0.5}],
    ids=str,
)
def test_wrong_options(decoder, mistake):
    with pytest.raises(qnnc.InputError, match=f"{next(iter(mistake))} must be"):
        decoder.generate("Hi", **mistake)


def test_wrong_prompts(decoder):
    for prompt, chat, cause in [
        (3, True, "must be a string"),
        ([{"role": "user", "text": "Hi"}], True, "a role and a content"),
        ([{"role": "user", "content": "Hi"}], False, "must be a string"),
        ("\udcff", True, "Unicode"),
        ("", False, "is empty"),
        ("", True, "is empty"),
        ("a" * 300, True, "context"),
    ]:
        with pytest.raises(qnnc.InputError, match=cause):
            decoder.generate(prompt, chat=chat)


def test_templates_in_the_tokenizers_settings(tmp_path):
    def encode(template):
        config = {"chat_template": template, "eos_token": {"content": "<end>"}}
        write_folder(tmp_path, grouped_graph(), tokenizer_config=config)
        return Text(Folder(tmp_path)).encode("Hi", chat=True)

    marked = "{% if tools is none %}{% generation %}" + TEMPLATE + "{% endgeneration %}{% endif %}"
    for template in (TEMPLATE, [{"name": "default", "template": TEMPLATE}], marked):
        assert encode(template) == TOKENIZER.encode("user: Hi<end>assistant:").ids
    for template, cause in [
        ("{% for %}", "template in .* failed"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('no users') }}", "refuses the prompt: no users"),
    ]:
        with pytest.raises(qnnc.QnncError, match=cause):
            encode(template)


def test_files_as_notepad_saves_them(folder, tmp_path):
    (genai_folder(tmp_path) / "chat_template.jinja").write_text(TEMPLATE + "\n", newline="\r\n")
    for path in (*tmp_path.glob("*.json"), *tmp_path.glob("*.jinja")):
        path.write_bytes(BOM_UTF8 + path.read_bytes())
    assert Text(Folder(tmp_path)).encode("Hi", True) == Text(Folder(folder)).encode("Hi", True)


def test_one_graph_of_several(tmp_path):
    graph = optimum_folder(tmp_path) / "onnx/model.onnx"
    onnx.save(positioned_graph(), graph.with_stem("model_q4"))
    assert Folder(tmp_path).graph == graph
    graph = graph.rename(graph.with_stem("model_int8"))
    assert (Folder(graph).graph, Folder(graph).context) == (graph, POSITIONS)
    with pytest.raises(qnnc.ModelError, match=r"path of one: onnx/model_int8\.onnx, onnx/model_q4"):
        Folder(tmp_path)


def test_graphs_that_are_no_decoders(tmp_path):
    g, crossed = Graph(), positioned_graph()
    g.Cast(g.Unsqueeze(g.input("input_ids", (1, 1), np.int64), [2]), to=1)
    g.nodes[-1].output[0] = "logits"
    plain = g.model("logits")
    crossed.graph.input.add().CopyFrom(plain.graph.input[0])
    crossed.graph.input[-1].name = "encoder_hidden_states"
    for graph, cause in [(plain, "export it with its cache"), (crossed, "encoder_hidden_states")]:
        with pytest.raises(qnnc.UnsupportedError, match=cause):
            on_reference(write_folder(tmp_path, graph))


def test_the_command_prints_the_text(folder, decoder, capsys):
    options = "--max-tokens 10 --temperature 2 --top-k 200 --top-p 0.99 --seed 3 --no-chat"
    assert qnnc_command("generate", folder, "Hi", "--target", "reference", *options.split()) == 0
    sampling = {"temperature": 2, "top_k": 200, "top_p": 0.99, "seed": 3}
    text = "".join(decoder.generate("Hi", 10, chat=False, **sampling))
    controls = {*range(32), *range(127, 160)} - {*b"\t\n"}
    escaped = text.translate({each: ascii(chr(each))[1:-1] for each in controls})
    assert capsys.readouterr().out == escaped + "\n" != text + "\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", None, "cannot read"),
        ("net.onnx", None, "cannot read"),
        ("tokenizer.json", b"{}", "is not valid"),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("genai_config.json", b"{", "is not valid JSON"),
        ("genai_config.json", b'{"model": {"context_length": "8"}}', "must be of type int"),
        ("genai_config.json", b'{"model": {"eos_token_id": ["2"]}}', "must hold integers"),
        ("chat_template.jinja", b"\xff", "not UTF-8"),
    ],
)
def test_a_missing_or_broken_file_is_named(name, content, cause, tmp_path):
    path = genai_folder(tmp_path) / name
    path.unlink()
    if content:
        path.write_bytes(content)
    message = complaint(qnnc_command, "generate", tmp_path, "Hi")
    assert name in message and cause in message


def test_what_else_may_be_missing(folder, tmp_path, monkeypatch):
    for missing in tmp_path / "none", "a prompt in its place " * 20:
        assert "does not exist" in complaint(qnnc_command, "generate", missing, "Hi")
    assert "no .onnx file" in complaint(qnnc_command, "generate", tmp_path, "Hi")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "qnnc[generate]" in complaint(qnnc_command, "generate", folder, "Hi")


def test_a_template_is_not_blamed_for_content_that_is_no_text():
    folder = SimpleNamespace(path="folder", special_tokens={})
    with pytest.raises(qnnc.InputError, match="cannot take content other than text"):
        render("{{ '>' + messages[0].content }}", [{"role": "user", "content": None}], folder)
