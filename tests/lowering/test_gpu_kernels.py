"""Chains, transpositions, float products and depthwise layers on GPUs, at their edges."""

import numpy as np
import pytest
from gpus import (
    AMPERE,
    DP4A,
    ROCM,
    TURING,
    VULKAN,
    assert_like_the_cpu,
    assert_matches_reference,
    on_targets,
)
from support import Graph, random_array, slow

F32 = np.float32


def kinds_of(model):
    return [each.kernel.partition("_")[0] for each in model.plan.launches]


def quantized(g, x, scale=0.03, zero_point=121):
    return g.dq(g.q(x, scale, np.uint8(zero_point)), scale, np.uint8(zero_point))


def encoder_attention(tokens, is_quantized=True):
    g = Graph()
    stored = (lambda *given: quantized(g, *given)) if is_quantized else lambda x, *_: x
    q, k, v = (stored(g.input(name, (2, 3, tokens, 32), F32)) for name in "qkv")
    shares = g.Softmax(g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), F32(0.2)))
    return g.model(g.MatMul(stored(shares, 1 / 255, 0), v))


def normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, F32) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("target", "tokens"),
    [
        (AMPERE, 69),
        (ROCM, 37),
        slow(TURING, 69),
        slow(DP4A, 16),
        slow(AMPERE, 330),
        slow(VULKAN, 69),
    ],
)
def test_attention_is_one_kernel_from_the_scores_to_the_weighted_values(target, tokens):
    """330 scores and their powers do not both fit shared memory."""
    feed = normal(**dict.fromkeys("qkv", (2, 3, tokens, 32)))
    model = assert_like_the_cpu(encoder_attention(tokens), target, feed)
    assert kinds_of(model).count("chain") == 1 and "dot" not in kinds_of(model)


@pytest.mark.parametrize("is_quantized", [slow(True), False])
def test_attention_of_any_length(is_quantized):
    feeds = [normal(**dict.fromkeys("qkv", (2, 3, tokens, 32))) for tokens in (1, 18, 65)]
    assert_like_the_cpu(encoder_attention("tokens", is_quantized), AMPERE, *feeds)


@pytest.mark.parametrize(
    ("target", "rows", "width"),
    [(AMPERE, 331, 83), (VULKAN, 5, 768), slow(ROCM, 900, 16), slow(DP4A, 3, 8000)],
)
def test_layer_norm_is_one_kernel_with_its_quantizer(target, rows, width):
    g, gains = Graph(), random_array(np.random.default_rng(0), width, F32)
    normalized = g.LayerNormalization(g.input("x", (rows, width), F32), gains)
    source = g.model(normalized, g.q(normalized, 0.02, np.uint8(128)))
    assert kinds_of(assert_like_the_cpu(source, target, normal(x=(rows, width)))) == ["chain"]


@on_targets(AMPERE, VULKAN, slow(ROCM))
def test_transpositions_of_every_width(target):
    g = Graph()
    shapes = {
        "int8": (2, 197, 40),
        "int16": (3, 5, 33),
        "float32": (1, 14, 70),
        "uint8": (1, 3, 150),
    }
    inputs = [g.input(dtype, shape, dtype) for dtype, shape in shapes.items()]
    source = g.model(*(g.Transpose(each, perm=[0, 2, 1]) for each in inputs))
    assert_matches_reference(source, target)


def test_a_transposition_of_any_size():
    g = Graph()
    source = g.model(g.Neg(g.Transpose(g.input("x", ("rows", "columns"), F32))))
    assert_like_the_cpu(source, AMPERE, *(normal(x=n) for n in [(1, 1), (130, 33), (7, 64)]))


@on_targets(AMPERE, slow(DP4A), slow(ROCM), slow(VULKAN))
def test_float_products_keep_their_order(target):
    """Depths of 36 and 54 end within a step, and the second is not whole chunks."""
    random, g = np.random.default_rng(0), Graph()
    x = g.input("x", (2, 12, 9, 7), F32)
    shapes = {(20, 12, 3, 1): 1, (16, 6, 3, 3): 2, (16, 6, 2, 2): 2}
    convolved = [g.Conv(x, random_array(random, n, F32), group=k) for n, k in shapes.items()]
    source = g.model(
        *convolved, g.MatMul(g.input("a", (33, 100), F32), g.input("b", (100, 70), F32))
    )
    feed = normal(x=(2, 12, 9, 7), a=(33, 100), b=(100, 70))
    feed["a"][3, 0] = np.inf  # what is loaded past the end of the depth must not spread it
    assert kinds_of(assert_like_the_cpu(source, target, feed)).count("dot") == 3


@pytest.mark.parametrize(("target", "stride"), [(DP4A, 1), (VULKAN, 2), slow(AMPERE, 2)])
def test_a_thread_takes_several_pixels_of_a_depthwise_layer(target, stride):
    random, g = np.random.default_rng(0), Graph()
    x = g.Transpose(g.input("x", (2, 60 * stride, 63 * stride, 64), np.uint8), perm=[0, 3, 1, 2])
    weights = random_array(random, (64, 1, 3, 3), "int8")
    sums = g.ConvInteger(x, weights, np.uint8(7), group=64, pads=[1] * 4, strides=[stride] * 2)
    launches = assert_matches_reference(
        g.model(g.Transpose(sums, perm=[0, 2, 3, 1])), target
    ).plan.launches
    (blocks,) = (each.blocks for each in launches if each.kernel.startswith("reduce"))
    assert blocks * 128 * 4 * 3 <= 2 * 64 * 60 * 63 + 128 * 4 * 3
