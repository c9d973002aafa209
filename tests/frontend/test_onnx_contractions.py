"""Einsum, 3-D convolutions, ScatterND, and products that have no kernel or no elements."""

import numpy as np
import pytest
from support import Graph, assert_same_bits, run_onnx_runtime

import qnnc
import qnnc.backend
from qnnc.frontend.onnx import import_model

random = np.random.default_rng(0)


def whole(shape, dtype="float32"):
    """Small integers, whose sums are exact in any order."""
    return random.integers(-4, 5, shape).astype(dtype)


def run(build, *arrays):
    g = Graph()
    feed = {g.input(f"x{index}", x.shape, x.dtype): x for index, x in enumerate(arrays)}
    return qnnc.backend.run_model(g.model(build(g, *feed)), feed, target="reference")


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("bhlr,lrd->blhd", [(1, 2, 3, 4), (3, 4, 5)]),
        ("bsd,dhk->bshk", [(2, 3, 4), (4, 5, 6)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i,j->ji", [(2,), (3,)]),
        ("ij,jk->k", [(2, 1), (3, 4)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("iji", [(3, 2, 3)]),
        ("bA", [(2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes, dtype):
    arrays = [whole(shape, dtype) for shape in shapes]
    results = run(lambda g, *inputs: g.Einsum(*inputs, equation=equation), *arrays)
    assert_same_bits(results, [np.einsum(equation, *arrays)])


@pytest.mark.parametrize("equation", ["ij", "ij,j", "ij,ij->ii", "ij,ij->k", "i.j,ij", "ij,ji"])
def test_einsum_mistakes(equation):
    with pytest.raises(qnnc.ModelError, match="Einsum node"):
        run(lambda g, x: g.Einsum(x, x, equation=equation), whole((2, 3)))


def test_quantized_einsum_runs_in_integers():
    g = Graph()
    q, k = (g.dq(g.input(name, (2, 3, 4, 8), "int8"), 0.5, np.int8(1)) for name in "qk")
    model = g.model(g.q(g.Einsum(q, k, equation="bqhd,bkhd->bhqk"), 0.75, np.int8(0)))
    feed = {name: whole((2, 3, 4, 8), "int8") for name in "qk"}
    outputs = qnnc.compile(model, "reference", strict=True).run(feed)
    assert_same_bits(outputs, run_onnx_runtime(model, feed))


@pytest.mark.parametrize(
    ("op", "weights", "attributes"),
    [
        ("Conv", (6, 2, 3, 2, 2), {"group": 2, "pads": [2, 0, 1, 1, 1, 0], "dilations": [2, 1, 1]}),
        ("Conv", (6, 4, 2, 3, 1), {"strides": [2, 1, 3], "auto_pad": "SAME_LOWER"}),
        (
            "ConvTranspose",
            (4, 3, 3, 2, 2),
            {"group": 2, "strides": [3, 2, 1], "dilations": [2, 1, 1], "pads": [1, 0, 1, 2, 1, 0]}
            | {"output_padding": [2, 1, 0]},
        ),
        ("ConvTranspose", (4, 6, 3, 3, 3), {"strides": [2, 2, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_3d_convolution(op, weights, attributes):
    g = Graph()
    x = g.input("x", ("n", 4, 5, 4, 3), "float32")
    model = g.model(getattr(g, op)(x, whole(weights), whole(6), **attributes))
    feed = {"x": whole((2, 4, 5, 4, 3))}
    assert_same_bits(qnnc.compile(model, "reference").run(feed), run_onnx_runtime(model, feed))


def test_sizes_stay_symbolic():
    g = Graph()
    x, volume = (
        g.input("x", ("n", "s", 2, 4), "float32"),
        g.input("v", ("n", 1, "d", 2, 2), "float32"),
    )
    wide = g.Cast(x, to=11)
    model = g.model(
        g.Einsum(x, x, equation="bqhd,bkhd->bhqk"),
        g.Softmax(g.MatMul(wide, whole((4, 3), "float64"))),
        g.Mod(x, np.float32(3), fmod=1),
        g.Conv(volume, whole((2, 1, 3, 1, 1)), pads=[1, 0, 0, 1, 0, 0]),
    )
    assert 'tensor<?x2x?x?xf32, ["n", "s", "s"]>' in str(import_model(model))


@pytest.mark.parametrize(
    "shapes",
    [[(3,), (3,)], [(3,), (2, 3, 4)], [(2, 1, 4, 3), (5, 3, 2)], [(2, 0), (0,)], [(0, 3), (3, 2)]],
)
def test_float64_matmul(shapes):
    a, b = (whole(shape, "float64") for shape in shapes)
    a += 2.0**-40  # which float32 would lose
    assert_same_bits(run(lambda g, a, b: g.MatMul(a, b), a, b), [a @ b])


def test_elementwise_ops_on_empty_tensors():
    def build(g, x, y):
        return g.Not(g.Greater(g.Where(g.IsNaN(x), y, g.Clip(g.Exp(x), None, np.float32(1))), y))

    assert_same_bits(run(build, whole((0, 1)), whole(3)), [np.empty((0, 3), bool)])
    with pytest.raises(qnnc.ModelError, match="cannot be multiplied"):
        run(lambda g, a, b: g.MatMul(a, b), whole((0, 3)), whole((2, 2)))


def test_scatter_nd():
    x, updates = whole((3, 4, 2)), whole((2, 2, 2))
    indices = np.int64([[[0, -1], [2, 1]], [[0, 3], [-3, 3]]])
    expected = x.copy()
    np.add.at(expected, (indices[..., 0], indices[..., 1]), updates)

    def scatter(indices):
        return run(lambda g, x, u: g.ScatterND(x, indices, u, reduction="add"), x, updates)

    assert_same_bits(scatter(indices), [expected])
    with pytest.raises(qnnc.ModelError, match="leave an axis of 3"):
        scatter(indices + 1)
