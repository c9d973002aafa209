"""Models with float islands give the same bits on every CPU."""

from functools import cache

import numpy as np
import pytest
from runnable import compile_runnable
from support import Graph, assert_same_bits, random_array, random_inputs, run_onnx_runtime
from test_symbolic import encoder, tokens

import qnnc
from qnnc.codegen.targets import TARGETS

INPUTS = [tokens(2, 19), tokens(1, 40)]


@cache
def on_the_baseline():
    model = qnnc.compile(encoder(), "generic")
    return [model.run(inputs) for inputs in INPUTS]


@pytest.mark.parametrize("target", [name for name in TARGETS if name.startswith(("x86", "arm"))])
def test_an_attention_block(target):
    model = compile_runnable(encoder(), target)
    for inputs, expected in zip(INPUTS, on_the_baseline(), strict=True):
        assert_same_bits(model.run(inputs), expected)


def float_convolutions():
    """Depthwise, grouped, plain and transposed, which take different kernels on each target."""
    random, g = np.random.default_rng(0), Graph()
    x = g.input("x", (2, 3, 9, 8), "float32")
    for shape, groups in [
        ((32, 3, 3, 3), 1),
        ((32, 1, 3, 3), 32),
        ((12, 8, 1, 2), 4),
        ((12, 1, 2, 2), 12),
    ]:
        x = g.Conv(x, random_array(random, shape, "float32"), group=groups, pads=[1] * 4)
    return g.model(
        g.ConvTranspose(x, random_array(random, (12, 5, 2, 3), "float32"), strides=[2, 2])
    )


@pytest.mark.parametrize("target", ["x86-avx512vnni", "x86-avx2", "arm-neon"])
def test_float_convolutions(target):
    model = compile_runnable(float_convolutions(), target)
    outputs = model.run(inputs := random_inputs(model))
    assert_same_bits(outputs, qnnc.compile(float_convolutions(), "generic").run(inputs))
    (expected,) = run_onnx_runtime(float_convolutions(), inputs)
    np.testing.assert_allclose(outputs[0], expected, atol=1e-5 * abs(expected).max())
