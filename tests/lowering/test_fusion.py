"""Random graphs of cheap ops that are read in many ways, and of sums of those."""

import numpy as np
import pytest
from runnable import compile_runnable
from support import Graph, slow

import qnnc

SIDE = 20


def random_graph(seed):
    random, g = np.random.default_rng(seed), Graph()
    shapes = {"x": [SIDE, SIDE], "wide": [SIDE, SIDE + 4], "row": [SIDE], "column": [SIDE, 1]}
    x, wide, row, column = (g.input(name, shape, np.float32) for name, shape in shapes.items())
    values, last = [x], np.array([1])

    def recent():
        return values[-random.integers(1, min(3, len(values)) + 1)]

    def operand():
        start = np.array([random.choice([0, 3])])
        makers = [
            recent,
            recent,
            lambda: g.Transpose(recent()),
            lambda: g.Slice(wide, start, start + SIDE, last),
            lambda: g.ReduceSum(recent(), np.array([random.integers(2)])),
            lambda: row,
            lambda: column,
        ]
        return makers[random.integers(len(makers))]()

    for _ in range(12):
        pair = [recent(), operand()][:: random.choice([1, -1])]
        kind = random.choice(["Sign", "Add", "Sub", "Mul"])
        values.append(g.Sign(recent()) if kind == "Sign" else getattr(g, kind)(*pair))
        if kind == "Mul":  # small integers, whose sums are exact in any order
            total = g.ReduceSum(values.pop(), last)
            values.append(g.Add(recent(), g.Sign(total)))
        if random.random() < 0.3:
            values.append(g.Neg(g.Sign(values.pop())))
    inputs = {name: random.integers(-2, 3, shape).astype("f") for name, shape in shapes.items()}
    return g.model(*values[-3:]), inputs


def assert_as_reference(model, inputs):
    outputs = compile_runnable(model, "host").run(inputs)
    np.testing.assert_equal(outputs, qnnc.compile(model, "reference").run(inputs))


@pytest.mark.parametrize("seed", [*range(8), *map(slow, range(8, 100))])
def test_a_random_graph(seed):
    assert_as_reference(*random_graph(seed))


@pytest.mark.parametrize("width", [44, 64])
def test_a_sum_of_products_with_a_slice(width):
    g, inputs = Graph(), {"x": np.ones((4, width), "f"), "z": np.ones((4, 40), "f")}
    x, z = (g.input(name, each.shape, np.float32) for name, each in inputs.items())
    part = g.Slice(x, *np.array([[0], [40], [1]]))
    assert_as_reference(g.model(g.ReduceSum(g.Mul(part, z), np.array([1]))), inputs)


def test_a_single_op_that_is_read_both_ways():
    g = Graph()
    negated = g.Neg(g.input("x", [32, 32], np.float32))
    x = np.arange(1024, dtype="f").reshape(32, 32)
    assert_as_reference(g.model(g.Add(negated, g.Transpose(negated))), {"x": x})
