"""Tiny seeded language models, in folders as onnxruntime-genai and Optimum write them."""

import json

import numpy as np
import onnx
from packed_models import packed_weights
from support import Graph
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

F32, MICROSOFT = np.float32, {"domain": "com.microsoft"}
END, VOCABULARY, WIDTH, POSITIONS = 256, 257, 32, 300
TEMPLATE = (
    "{% for each in messages %}{{ each.role }}: {{ each.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def byte_tokenizer():
    """A token for each byte, and one that ends a text."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: token for token, each in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    return tokenizer


def _weights(seed, *shape):
    return F32(np.random.default_rng(seed).standard_normal(shape) / np.sqrt(shape[0]))


def _embedded(g):
    ids = g.input("input_ids", ("batch", "tokens"), np.int64)
    return g.Gather(16 * _weights(0, VOCABULARY, WIDTH), ids)


def _past(g, heads, width):
    shape = ("batch", heads, "past", width)
    return [g.input(f"past_key_values.0.{each}", shape, F32) for each in ("key", "value")]


def _finished(g, x, attended):
    """The last node's other outputs are the present."""
    g.nodes[-1].output[1:] = present = "present.0.key", "present.0.value"
    normal = g.SimplifiedLayerNormalization(g.Add(x, attended), np.ones(WIDTH, F32))
    g.MatMul(normal, _weights(1, WIDTH, VOCABULARY))
    g.nodes[-1].output[0] = "logits"
    return g.model("logits", *present)


def _grouped_attention(g, projected):
    mask = g.input("attention_mask", ("batch", "total"), np.int64)
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), [1]), to=6)
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=6)
    angles = np.outer(np.arange(POSITIONS), 0.5 ** np.arange(8))
    return g.GroupQueryAttention(
        *(projected, None, None, *_past(g, 1, "kv_cache_dim")),
        *(last, total, F32(np.cos(angles)), F32(np.sin(angles))),
        **{"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3, **MICROSOFT},
    )


def grouped_graph():
    g = Graph()
    x = _embedded(g)
    attended, *_ = _grouped_attention(g, g.MatMul(x, _weights(2, WIDTH, 2 * WIDTH)))
    return _finished(g, x, attended)


def four_bit_graph():
    """A layer as onnxruntime-genai writes it. Only its head takes float activations."""
    g, random, block = Graph(), np.random.default_rng(0), {"block_size": 16, **MICROSOFT}
    factors = F32(random.uniform(0.5, 2, WIDTH))

    def weights(units):
        return packed_weights(random, units, WIDTH // 16, 16, 4, is_plain=True)[:2]

    def product(x, units, level=4):
        return g.MatMulNBits(x, *weights(units), K=WIDTH, N=units, accuracy_level=level, **block)

    ids, (table, scale) = g.input("input_ids", ("batch", "tokens"), np.int64), weights(VOCABULARY)
    x = g.GatherBlockQuantized(table.reshape(VOCABULARY, -1), ids, scale, bits=4, **block)
    projected = product(g.SimplifiedLayerNormalization(x, factors), 2 * WIDTH)
    attended, *_ = _grouped_attention(g, projected)
    g.nodes[-1].output[1:] = present = "present.0.key", "present.0.value"
    x = g.SkipSimplifiedLayerNormalization(x, attended, factors, **MICROSOFT)
    logits = product(g.Mul(x, g.Sigmoid(x)), 40, level=0)
    return g.model(logits, *present)


def positioned_graph():
    """It looks its positions up in a table, as GPT-2 does."""
    g = Graph(23)
    positions = g.input("position_ids", ("batch", "tokens"), np.int64)
    x = g.Add(_embedded(g), g.Gather(16 * _weights(3, POSITIONS, WIDTH), positions))
    operands = [g.MatMul(x, _weights(seed, WIDTH, WIDTH)) for seed in (4, 5, 6)]
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    attended, *_ = g.Attention(*operands, None, *_past(g, 2, 16), is_causal=1, outputs=3, **heads)
    return _finished(g, x, attended)


def write_folder(path, graph, name="model.onnx", **settings):
    """Each setting is the content of the JSON file of its name."""
    (path / name).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(graph, path / name)
    byte_tokenizer().save(str(path / "tokenizer.json"))
    for stem, content in settings.items():
        (path / f"{stem}.json").write_text(json.dumps(content))
    return path


def genai_folder(path, context=POSITIONS, last=END):
    model = {"context_length": context, "eos_token_id": last, "decoder": {"filename": "net.onnx"}}
    search = {"past_present_share_buffer": True}
    settings = {
        "genai_config": {"model": model, "search": search},
        "tokenizer_config": {"eos_token": "<end>"},
    }
    write_folder(path, grouped_graph(), "net.onnx", **settings)
    (path / "chat_template.jinja").write_text(TEMPLATE)
    return path


def optimum_folder(path):
    config = {"n_positions": POSITIONS, "eos_token_id": END}
    return write_folder(path, positioned_graph(), "onnx/model.onnx", config=config)
