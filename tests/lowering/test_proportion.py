"""Tables and arenas are in proportion to the tensors that they serve."""

from math import prod

import numpy as np
import pytest
from support import Graph, assert_matches_reference, assert_same_bits

import qnnc

F32 = np.float32
IMAGE = (1, 3, 200, 190)


def resize(mode, *scales):
    return lambda g, x: g.Resize(x, None, F32([1, 1, *scales]), mode=mode)


def quantized_pool(g, x):
    zero = np.uint8(100)
    x = g.AveragePool(g.dq(g.q(x, 0.03, zero), 0.03, zero), kernel_shape=[3, 3], pads=[1] * 4)
    return g.dq(g.q(x, 0.01, zero), 0.01, zero)


TABLES = {
    "linear": (IMAGE, resize("linear", 2, 2)),
    "cubic": (IMAGE, resize("cubic", 1, 2)),
    "nearest": (IMAGE, resize("nearest", 1.5, 1.5)),
    "volume": ((1, 2, 30, 32, 34), resize("linear", 2, 2, 2)),
    "reflect": (IMAGE, lambda g, x: g.Pad(x, [0, 0, 2, 3] * 2, mode="reflect")),
    "channels": (IMAGE, lambda g, x: g.Gather(x, [2, 0, 1], axis=1)),
    "average": (IMAGE, lambda g, x: g.AveragePool(x, kernel_shape=[2, 2], pads=[1] * 4)),
    "quantized average": (IMAGE, quantized_pool),
    "argmax": ((300_000,), lambda g, x: g.ArgMax(x)),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_grow_with_the_axes_and_not_with_their_product(name):
    shape, build = TABLES[name]
    g = Graph()
    model = g.model(build(g, g.input("x", shape, F32)))
    compiled = qnnc.compile(model)
    largest = 4 * max(prod(spec.shape) for spec in (*compiled.inputs, *compiled.outputs))
    assert len(compiled.artifact.weights) < largest / 10
    steps = np.random.default_rng(0).integers(-64, 64, shape)  # whose sums are exact
    assert_matches_reference(model, "host", {"x": F32(steps / 32)})


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        (("n",), lambda g, x: g.ArgMax(x)),
        (("n",), lambda g, x: g.ArgMin(x)),
        (("n", 3), lambda g, x: g.ArgMax(x, axis=1)),
        (("n",), lambda g, x: g.ReduceMax(g.Abs(x))),
        (("n",), lambda g, x: g.TopK(x, [1], outputs=2)[1]),
    ],
)
def test_the_arena_of_a_symbolic_vector(shape, build):
    g = Graph()
    graph = g.model(build(g, g.input("x", shape, F32)))
    model, reference = qnnc.compile(graph), qnnc.compile(graph, "reference")
    assert model.general.sizing.resolve([(100_000, *shape[1:])]).arena_bytes < 401_000
    for length in (1, 15, 16, 17, 1000):
        inputs = {"x": F32(np.random.default_rng(length).normal(size=(length, *shape[1:])))}
        assert_same_bits(model.run(inputs), reference.run(inputs))
