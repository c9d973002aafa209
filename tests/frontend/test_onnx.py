"""Importing ONNX, against ONNX Runtime for floats and against NumPy for integers."""

import json

import numpy as np
import onnx
import pytest
from support import (
    DATA,
    DIGITS,
    Graph,
    assert_matches_reference,
    assert_same_bits,
    on_all_targets,
    random_array,
    random_inputs,
    run_onnx_runtime,
)

import qnnc

CASES = {case["model"][:-5]: case for case in json.loads((DATA / "onnx/cases.json").read_text())}


def array(fields):
    return np.array(fields["values"], fields["dtype"]).reshape(fields["shape"])


@on_all_targets
@pytest.mark.parametrize("name", sorted(CASES))
def test_pitfall(name, target):
    model = qnnc.compile(DATA / f"onnx/{name}.onnx", target)
    assert_same_bits(model.run({"x": array(CASES[name]["x"])}), [array(CASES[name]["expected"])])


def floats(*shape):
    return random_array(np.random.default_rng(sum(shape)), shape, "float32")


IMAGE, SIGNAL = (2, 4, 7, 8), (2, 4, 9)
FLOAT_GRAPHS = {
    "conv": (
        IMAGE,
        lambda g, x: g.Conv(x, floats(6, 2, 3, 2), floats(6), group=2, pads=[1, 0, 2, 1]),
    ),
    "conv-upper": (
        IMAGE,
        lambda g, x: g.Conv(x, floats(3, 4, 2, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    ),
    "conv-lower": (IMAGE, lambda g, x: g.Conv(x, floats(3, 4, 2, 4), auto_pad="SAME_LOWER")),
    "conv-1d": (
        SIGNAL,
        lambda g, x: g.Conv(x, floats(3, 4, 3), floats(3), pads=[2, 1], dilations=[2]),
    ),
    "max-pool": (
        IMAGE,
        lambda g, x: g.MaxPool(x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    ),
    "max-pool-1d": (SIGNAL, lambda g, x: g.MaxPool(x, kernel_shape=[3], pads=[1, 1])),
    "average-pool": (IMAGE, lambda g, x: g.AveragePool(x, kernel_shape=[3, 3], pads=[1, 1, 0, 2])),
    "average-pool-ceil": (
        IMAGE,
        lambda g, x: g.AveragePool(
            x, kernel_shape=[3, 3], pads=[1] * 4, strides=[3, 2], ceil_mode=1, count_include_pad=1
        ),
    ),
    "global-pools": (SIGNAL, lambda g, x: g.Sub(g.GlobalAveragePool(x), g.GlobalMaxPool(x))),
    "gemm": (
        (5, 3),
        lambda g, x: g.Gemm(x, floats(5, 4), floats(3, 1), transA=1, alpha=2.0, beta=0.5),
    ),
    "gemm-transposed": ((3, 5), lambda g, x: g.Gemm(x, floats(4, 5), transB=1)),
    "matmul": (IMAGE, lambda g, x: g.MatMul(g.MatMul(x, floats(8, 3)), floats(4, 3, 2))),
    "matmul-vectors": ((5,), lambda g, x: g.MatMul(g.MatMul(x, floats(2, 5, 3)), floats(3))),
    "clamps": (IMAGE, lambda g, x: g.Min(g.Clip(g.Relu(x), None, np.float32(1)), floats(8), x)),
    "arithmetic": (IMAGE, lambda g, x: g.Mul(g.Add(x, floats(4, 1, 1)), g.Max(x, floats(7, 1)))),
    "reshape": (IMAGE, lambda g, x: g.Transpose(g.Reshape(g.Identity(x), [0, -1, 2]))),
    "flatten": (IMAGE, lambda g, x: g.Flatten(g.Transpose(x, perm=[0, 2, 3, 1]), axis=-2)),
    "squeeze": (
        (1, 3, 1),
        lambda g, x: g.Unsqueeze(g.Squeeze(x, [-1]), g.Constant(value_ints=[3, 0])),
    ),
}


@on_all_targets
@pytest.mark.parametrize("name", FLOAT_GRAPHS)
def test_float_op(name, target):
    shape, build = FLOAT_GRAPHS[name]
    g = Graph()
    model = g.model(build(g, g.input("x", shape, "float32")))
    inputs = {"x": floats(*shape)}
    (actual,), (expected,) = (
        qnnc.compile(model, target).run(inputs),
        run_onnx_runtime(model, inputs),
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max(), strict=True)


@on_all_targets
@pytest.mark.parametrize(
    ("lhs", "lhs_zero", "rhs", "rhs_zero"),
    [
        ((4, 6), (), (6, 5), (5,)),
        ((4, 4), (4,), (4, 4), (4,)),
        ((2, 4, 6), (1,), (6, 5), ()),
        ((2, 4, 6), (2, 4, 1), (2, 6, 5), (2, 1, 5)),
        ((6,), (), (3, 6, 5), (1, 1)),
        ((4, 6), (4,), (6,), ()),
    ],
)
def test_matmul_integer(lhs, lhs_zero, rhs, rhs_zero, target):
    random = np.random.default_rng(0)
    x, zx = (random_array(random, shape, "uint8") for shape in (lhs, lhs_zero))
    w, zw = (random_array(random, shape, "int8") for shape in (rhs, rhs_zero))
    g = Graph()
    model = g.model(g.MatMulInteger(g.input("x", lhs, "uint8"), w, zx, zw))
    by_row = zx[:, None] if zx.ndim == 1 else zx
    expected = (x.astype(np.int32) - by_row) @ (w.astype(np.int32) - zw)
    assert_same_bits(qnnc.compile(model, target).run({"x": x}), [expected])


@on_all_targets
def test_onnx_integer_products_wrap(target):
    depth = 70_000
    g = Graph()
    x = g.input("x", (1, depth), "uint8")
    model = qnnc.compile(g.model(g.MatMulInteger(x, np.full((depth, 1), 127, np.int8))), target)
    assert (
        model.run({"x": np.full((1, depth), 255, np.uint8)})[0].item() == 255 * 127 * depth - 2**32
    )


@on_all_targets
def test_qlinear_ops_with_integer_movement_between_them(target):
    random = np.random.default_rng(0)
    x = random_array(random, (1, 6, 3, 3), "uint8")
    w, bias = random_array(random, (4, 6, 1, 1), "int8"), np.int32([900, -900, 0, 40])
    v = random_array(random, (36, 5), "uint8")
    sx, sw, sy, sv, sz = map(np.float32, (0.5, [0.01, 0.02, 0.03, 0.04], 4, 0.01, 20))
    zx, zw, zy, zv, zz = (
        np.uint8(99),
        np.int8([0, 1, -2, 3]),
        np.uint8(120),
        np.uint8(131),
        np.uint8(90),
    )
    g = Graph()
    y = g.QLinearConv(g.input("x", x.shape, "uint8"), sx, zx, w, sw, zw, sy, zy, bias)
    rows = g.Flatten(g.Transpose(y, perm=[0, 2, 3, 1]))
    model = g.model(g.QLinearMatMul(rows, sy, zy, v, sv, zv, sz, zz))

    def requantize(sums, multiplier, zero_point):
        return (np.rint(sums.astype(np.float32) * multiplier) + zero_point).clip(0, 255)

    pixels = x.reshape(6, 9).T.astype(int) - zx
    y = requantize(pixels @ (w.reshape(4, 6).T.astype(int) - zw) + bias, sx * sw / sy, zy)
    expected = requantize((y.reshape(1, 36) - zy) @ (v.astype(int) - zv), sy * sv / sz, zz)
    assert_same_bits(qnnc.compile(model, target).run({"x": x}), [expected.astype(np.uint8)])


def test_trained_model_agrees_with_onnx_runtime():
    image = np.load(DIGITS.with_name("held_out.npz"))["pixels"][:1] / np.float32(16)
    (ours,) = assert_matches_reference(DIGITS, "host", {"image": image})
    (theirs,) = run_onnx_runtime(DIGITS, {"image": image})
    assert np.linalg.norm(ours - theirs) < 0.025 * np.linalg.norm(theirs)


def test_shapes_fix_symbolic_sizes():
    g = Graph()
    model = g.model(g.Relu(g.input("x", ("batch", 3), "float32")))
    assert qnnc.compile(model, shapes={"x": (5, 3)}).outputs[0].shape == (5, 3)
    assert qnnc.compile(model, shapes={"x": (2, 3)}).outputs[0].shape == (2, 3)


def test_outputs_cut_the_graph_before_unsupported_ops():
    g = Graph()
    kept = g.Relu(g.input("x", (3,), "float32"))
    model = qnnc.compile(g.model(g.Unheard(kept)), outputs=[kept])
    assert model.run({"x": np.float32([-1, 0, 2])})[0].tolist() == [0, 0, 2]


def test_nodes_in_any_order():
    model = onnx.load(DIGITS)
    expected = qnnc.compile(model, "reference")
    model.graph.node.reverse()
    inputs = random_inputs(expected)
    assert_same_bits(qnnc.compile(model).run(inputs), expected.run(inputs))


def test_external_data(tmp_path):
    def compile_with(bias):
        g = Graph()
        model = g.model(g.Add(g.input("x", (500,), "float32"), np.full(500, bias, np.float32)))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
        return qnnc.compile(tmp_path / "m.onnx")

    for bias in (1, 2):  # the second differs only in its external file, and must miss the cache
        assert (compile_with(bias).run({"x": np.zeros(500, np.float32)})[0] == bias).all()
