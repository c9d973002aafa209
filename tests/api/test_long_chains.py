"""No step of the compiler recurses over the depth of a graph."""

import inspect
import sys

import numpy as np
import pytest
from support import Graph, assert_same_bits

import qnnc

F32 = np.float32


@pytest.mark.parametrize("is_range", [False, True])
def test_indices_from_a_chain_of_adds(is_range):
    g = Graph()
    x = g.input("x", ("n",), "int64")
    indices = g.Range(0, g.Squeeze(g.Shape(x)), 1) if is_range else x
    for step in range(1500):
        indices = g.Add(indices, 1) if step % 2 else g.Add(1, indices)
    model = qnnc.compile(g.model(g.Gather(np.arange(1503, dtype=F32), indices)), "reference")
    assert model.run({"x": np.arange(3)})[0].tolist() == [1500, 1501, 1502]


def test_a_chain_longer_than_the_stack_is_deep():
    g = Graph()
    x, zero = g.input("x", (4,), F32), np.uint8(0)
    for _ in range(150):
        x = g.Add(x, "x")
    model, limit = g.model(g.q(x, 1, zero)), sys.getrecursionlimit()
    qnnc.compile(model, outputs=[g.nodes[2].output[0]])  # importing modules takes a deep stack
    sys.setrecursionlimit(len(inspect.stack(0)) + 100)
    try:
        compiled = qnnc.compile(model)
    finally:
        sys.setrecursionlimit(limit)
    assert compiled.run({"x": F32([0, 1, 2, 3])})[0].tolist() == [0, 151, 255, 255]


def test_a_product_after_a_chain_of_requantizes():
    b = qnnc.Builder()
    x = y = b.input("x", (256,), "uint8")
    for step in range(600):
        y = b.requantize(y, input_scale=1 + step % 2, output_scale=2 - step % 2)
    module = b.build(b.mul(y, x, lhs_scale=1, rhs_scale=1, output_scale=256))
    feed = {"x": np.arange(256, dtype=np.uint8)}
    assert_same_bits(qnnc.compile(module).run(feed), qnnc.compile(module, "reference").run(feed))
