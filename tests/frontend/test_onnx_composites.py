"""ONNX ops that the importer writes in terms of others, beyond what the node tests try."""

import numpy as np
import pytest
from one_input_graphs import (
    F32,
    MICROSOFT,
    U8,
    assert_like_onnx_runtime,
    attention,
    on_both_targets,
    run,
    sample,
)
from support import NATIVE_TARGETS, assert_same_bits


def test_sine_cosine_and_tangent_of_any_angle():
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 999), np.arange(500) * np.pi / 2])
    x = F32([*sizes, *-sizes, *np.linspace(-9, 9, 999), np.inf, -np.inf, np.nan])

    def build(g, x):
        return g.Sin(x), g.Cos(x), g.Tan(x)

    reference, first, *others = (run(x, build, each) for each in ("reference", *NATIVE_TARGETS))
    with np.errstate(invalid="ignore"):
        expected = [F32(function(x.astype(float))) for function in (np.sin, np.cos, np.tan)]
    np.testing.assert_allclose([reference, first], [expected] * 2, rtol=1e-6)
    for outputs in others:
        assert_same_bits(outputs, first)


def test_a_sine_does_not_depend_on_its_neighbours():
    small = F32([0, -0.0, *np.pi / 2 + np.linspace(-1e-3, 1e-3, 4000), *np.linspace(0, 4096, 999)])
    x = np.stack([small, np.full_like(small, 3e4)], 1).ravel()
    alone, mixed = (run(each, lambda g, x: (g.Sin(x), g.Cos(x)), "host") for each in (small, x))
    assert_same_bits([each[::2] for each in mixed], alone)
    assert_same_bits([each[:2] for each in alone], [small[:2], F32([1, 1])])
    assert np.max(alone) == 1


@on_both_targets
@pytest.mark.parametrize(
    ("image", "window"),
    [
        ((9,), {"kernel_shape": [3], "pads": [2, 1], "strides": [2]}),
        ((5, 7), {"kernel_shape": [2, 3], "pads": [1, 1, 0, 2], "dilations": [2, 1]}),
        ((5, 7), {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "storage_order": 1}),
        ((3, 4, 5), {"kernel_shape": [2, 2, 2], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_max_pool_indices_name_the_first_maximum(image, window, target):
    def build(g, x):
        maxima, indices = g.MaxPool(x, outputs=2, **window)
        return maxima, g.Cast(indices, to=1)  # as floats, they may not differ by one

    assert_like_onnx_runtime(F32(sample(U8, 2, 3, *image) % 4), build, target)


GAINS, FILTERS = sample(F32, 6), sample(F32, 4, 4, 1, 1)
FLOAT_OPS = {
    "LRN": lambda g, x: g.LRN(x, size=3, alpha=0.7, beta=0.6, bias=2.0),
    "QuickGelu": lambda g, x: g.QuickGelu(x, **MICROSOFT),
    "SimplifiedLayerNormalization": lambda g, x: g.SimplifiedLayerNormalization(x, GAINS),
    "SkipSimplifiedLayerNormalization": lambda g, x: g.SkipSimplifiedLayerNormalization(
        g.Reshape(x, [8, 5, 6]), sample(F32, 8, 5, 6), GAINS, -GAINS, outputs=4, **MICROSOFT
    )[::3],
    "FusedConv-shortcut": lambda g, x: g.FusedConv(
        x, FILTERS, GAINS[:4], x, activation="Clip", activation_params=[-1.0, 2.0], **MICROSOFT
    ),
    "FusedConv": lambda g, x: g.FusedConv(
        x, FILTERS, activation="HardSigmoid", activation_params=[0.1, 0.4], **MICROSOFT
    ),
    "FusedGemm": lambda g, x: g.FusedGemm(
        g.Reshape(x, [-1, 6]),
        sample(F32, 6, 6),
        GAINS,
        alpha=0.5,
        activation="LeakyRelu",
        activation_alpha=0.3,
        **MICROSOFT,
    ),
    "FusedMatMul": lambda g, x: g.FusedMatMul(x, x, transB=1, alpha=0.3, **MICROSOFT),
    "FusedMatMul-batches": lambda g, x: g.FusedMatMul(
        x, sample(F32, 4, 5, 2, 3), transA=1, transBatchA=1, **MICROSOFT
    ),
}


@on_both_targets
@pytest.mark.parametrize("name", FLOAT_OPS)
def test_float_op(name, target):
    assert_like_onnx_runtime(sample(F32, 2, 4, 5, 6), FLOAT_OPS[name], target)


def test_a_transformer_layer_has_the_same_bits_on_every_native_target():
    """Its float ops feed quantizers, which would magnify a difference in the last bit."""

    def build(g, x):
        mixed = g.Add(x, attention(g, x, np.int32([37, 20])))
        normal = g.LayerNormalization(mixed, sample(F32, 8), sample(F32, 8))
        hidden = g.Gelu(g.MatMul(normal, sample(F32, 8, 67)))
        return hidden, g.DynamicQuantizeLinear(hidden, outputs=3)[0]

    x = sample(F32, 2, 37, 8)
    first, *others = (run(x, build, target) for target in NATIVE_TARGETS)
    np.testing.assert_allclose(first[0], run(x, build, "reference")[0], rtol=0, atol=1e-4)
    for outputs in others:
        assert_same_bits(outputs, first)
