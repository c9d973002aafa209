"""Fusing sliced products and simplifying, held against the graph as written."""

from collections import Counter

import numpy as np
import pytest
from support import Graph, assert_same_bits, random_array, random_inputs
from test_rewrites import F32, I8, SCALES, U8, WEIGHTS, qnn_stage

import qnnc
from qnnc.dialects.tensors import shape_of

ROWS, DEPTH, UNITS = 3, 5, 4


def op_counts(model, tolerance=None):
    """The ops of the qnn stage, once the results are seen to be those of the graph as written."""
    literal = qnnc.compile(model, "reference", rewrites=False)
    inputs = random_inputs(literal)
    expected = literal.run(inputs)
    assert len(np.unique(expected[0])) > 2
    for target in ("reference", "host"):
        actual = qnnc.compile(model, target).run(inputs)
        if tolerance is None:
            assert_same_bits(actual, expected)
        else:
            np.testing.assert_allclose(
                actual[0], expected[0], 0, tolerance * abs(expected[0]).max()
            )
    return Counter(op.name for op in qnn_stage(model))


def sliced(
    count=3,
    *,
    heads=None,
    head_axis=0,
    transposed=True,
    constant=False,
    join_axis=0,
    join=None,
    dense=lambda head: {},
    requantize=lambda head: {},
    also_return_sums=False,
):
    b = qnnc.Builder()
    lhs_shape = [ROWS, DEPTH]
    lhs_shape.insert(head_axis, count)
    lhs = b.input("a", lhs_shape, "uint8")
    matrix = (DEPTH, UNITS) if transposed else (UNITS, DEPTH)
    rhs = b.input("b", (count, *matrix), "int8")
    if constant:
        rhs = random_array(np.random.default_rng(1), (count, *matrix), I8)
    parts = []
    for head in range(count) if heads is None else heads:
        x = b.reshape(b.slice(lhs, [head], [head + 1], axes=[head_axis]), (ROWS, DEPTH))
        w = b.reshape(b.slice(rhs, [head], [head + 1]), matrix)
        w = b.transpose(w, (1, 0)) if transposed else w
        sums = b.dense(x, w, **{"input_zero_point": 120, "weight_zero_point": 2, **dense(head)})
        options = {"input_scale": 1.0, "output_scale": 256.0, **requantize(head)}
        parts.append(b.expand_dims(b.requantize(sums, **options), join_axis))
    joined = b.concatenate(parts, join_axis, **(join or {}))
    return b.build(joined, sums) if also_return_sums else b.build(joined)


FUSED = {
    "two": {"count": 2},
    "twelve": {"count": 12},
    "untransposed": {"transposed": False},
    "heads-inside": {"head_axis": 1},
    "constant-weights": {"constant": True},
    "joined-in-the-middle": {"join_axis": 1},
    "joined-last": {"join_axis": -1},
    "upward": {"requantize": lambda head: {"rounding": "upward", "dtype": "uint8"}},
    "per-unit": {
        "dense": lambda head: {"weight_zero_point": I8([1, 2, -3, 0])},
        "requantize": lambda head: {"input_scale": SCALES * 9, "bias": np.int32([900, 0, -999, 5])},
    },
    "per-row": {"requantize": lambda head: {"input_scale": SCALES[:ROWS] * 9, "axis": 0}},
    "quantized-join": {"join": {"input_scales": [0.5] * 3, "output_scale": 0.5}},
}

KEPT = {
    "scales": {"requantize": lambda head: {"output_scale": 256.0 + 99 * (head == 2)}},
    "zero-points": {"dense": lambda head: {"input_zero_point": 120 + head}},
    "roundings": {"requantize": lambda head: {"rounding": "upward" if head else "to_nearest"}},
    "biases": {"requantize": lambda head: {"bias": np.int32(999)} if head else {}},
    "partial": {"heads": [0, 1]},
    "repeated": {"heads": [0, 1, 1]},
    "permuted": {"heads": [0, 2, 1]},
    "extra-user": {"also_return_sums": True},
    "unequal-join": {"join": {"input_scales": [0.5, 0.5, 0.3], "output_scale": 0.4}},
}


@pytest.mark.parametrize("name", FUSED)
def test_sliced_products_fuse(name):
    ops = op_counts(sliced(**FUSED[name]))
    assert ops.keys() <= {"qnn.batch_matmul", "qnn.requantize", "nn.reshape", "nn.transpose"}
    assert ops["qnn.batch_matmul"] == ops["qnn.requantize"] == 1


@pytest.mark.parametrize("name", KEPT)
def test_unlike_branches_keep_their_meaning(name):
    assert "qnn.batch_matmul" not in op_counts(sliced(**KEPT[name]))


def take_heads(g, x, how, count):
    if how == "Gather":
        return [g.Gather(x, np.int64(head)) for head in range(count)]
    if how == "Split":
        return g.Split(x, num_outputs=count, outputs=count)
    return [g.Squeeze(g.Slice(x, [head], [head + 1]), [0]) for head in range(count)]


@pytest.mark.parametrize("form", ["qdq", "qdq-of-floats", "qlinear"])
@pytest.mark.parametrize("how", ["Slice", "Split", "Gather"])
def test_sliced_products_fuse_from_onnx(form, how):
    g, count = Graph(), 4
    dtype = F32 if form == "qdq-of-floats" else U8
    lhs, rhs = g.input("a", (count, ROWS, DEPTH), dtype), g.input("b", (count, DEPTH, UNITS), dtype)
    # With powers of two for scales, the float graph is exact too.
    source, to = (F32(1 / 64), U8(120)), (F32(1 / 16), U8(99))
    if form == "qdq":
        lhs, rhs = g.dq(lhs, *source), g.dq(rhs, *source)
    parts = []
    for x, w in zip(take_heads(g, lhs, how, count), take_heads(g, rhs, how, count), strict=True):
        if form == "qlinear":
            y = g.QLinearMatMul(x, *source, w, *source, *to)
        else:
            x, w = (g.dq(g.q(each, *source), *source) for each in (x, w))
            y = g.dq(g.q(g.MatMul(x, w), *to), *to)
        parts.append(y if how == "Split" else g.Unsqueeze(y, [0]))
    joined = g.Concat(*parts, axis=0)
    ops = op_counts(g.model(joined if form == "qlinear" else g.q(joined, *to)))
    assert ops["qnn.batch_matmul"] == ops["qnn.requantize"] == 1
    assert not ops.keys() & {"qnn.dense", "nn.concatenate", "nn.slice", "nn.gather"}


@pytest.mark.parametrize(
    ("layout", "widths", "value", "pads_left"),
    [
        ("NCHW", [(0, 0)] * 4, 3, 0),
        ("NCHW", [(0, 0), (0, 0), (1, 4), (0, 2)], 7, 0),
        ("NHWC", [(0, 0), (1, 0), (2, 3), (0, 0)], 7, 0),
        ("NCHW", [(0, 0), (0, 0), (1, 1), (1, 1)], 0, 1),
        ("NCHW", [(1, 0), (0, 0), (1, 1), (1, 1)], 7, 1),
    ],
)
def test_pad_folds_only_where_padding_is_the_same(layout, widths, value, pads_left):
    b = qnnc.Builder()
    padded = b.pad(b.input("x", (1, 4, 4, 4), "uint8"), widths, value)
    y = b.conv2d(padded, WEIGHTS, input_zero_point=7, padding=(0, 1, 1, 0), layout=layout)
    assert op_counts(b.build(y))["nn.pad"] == pads_left


@pytest.mark.parametrize(("value", "pads_left"), [(0, 0), (1, 1)])
def test_pad_folds_into_a_float_1d_convolution(value, pads_left):
    g = Graph()
    padded = g.Pad(g.input("x", (2, 4, 6), F32), [0, 0, 2, 0, 0, 1], F32(value))
    model = g.model(g.Conv(padded, WEIGHTS[:, :, 0] / F32(99)))
    assert op_counts(model, 1e-5)["nn.pad"] == pads_left


@pytest.mark.parametrize("pads", [[0] * 4, [1, 2, 0, 1]])
@pytest.mark.parametrize(("shift", "muls_left"), [(0.4, 0), (1e4, 1)])
def test_scale_and_shift_fold_into_a_float_convolution(pads, shift, muls_left):
    g = Graph()
    x = g.Sub(g.Mul(g.input("x", (2, 6, 5, 4), F32), F32(0.3)), F32(shift))
    x = g.Transpose(x, perm=[0, 3, 1, 2])
    ops = op_counts(g.model(g.Conv(x, WEIGHTS / F32(99), SCALES, pads=pads)), 1e-5)
    assert ops["nn.mul"] == ops["nn.subtract"] == muls_left


def test_concatenate_keeps_every_requantize_but_the_identity():
    b = qnnc.Builder()
    x = b.input("x", (2, 40), "int8")
    coarse = b.requantize(x, input_scale=1.0, output_scale=7.0)
    joined = b.concatenate(
        [x, coarse, x], input_scales=[1.0, 7.0, 1.0], input_zero_points=[0, 0, 3], output_scale=1.0
    )
    assert op_counts(b.build(joined)) == {"qnn.requantize": 3, "nn.concatenate": 1}


@pytest.mark.parametrize(("high", "left"), [(127, {}), (126, {"nn.minimum": 1})])
def test_full_range_clamp_is_dropped(high, left):
    g = Graph()
    assert op_counts(g.model(g.Clip(g.input("x", (999,), I8), I8(-128), I8(high)))) == left


def test_transposes_cancel_across_activations_and_sums():
    b = qnnc.Builder()
    x = b.input("x", (1, 5, 6, 4), "int8")
    for _ in range(3):
        sums = b.conv2d(x, WEIGHTS, padding=1, layout="NHWC")
        y = b.requantize(sums, input_scale=SCALES, output_scale=40.0, axis=3)
        y = b.relu(y, I8([1, -9, 0, 4]), axis=3)
        x = b.add(x, y, lhs_scale=0.5, rhs_scale=0.3, output_scale=0.7)
    assert op_counts(b.build(x))["nn.transpose"] == 2


def test_a_transpose_sinks_through_a_sum_only_once():
    g = Graph()
    x, y = (g.Transpose(g.input(name, (2, 3, 4), F32), perm=[1, 2, 0]) for name in "xy")
    total = g.Add(g.Neg(x), y)
    ops = op_counts(g.model(g.Transpose(g.Add(total, x), perm=[2, 0, 1]), total))
    assert ops == {"nn.mul": 1, "nn.add": 2, "nn.transpose": 1}


def test_a_matrix_plus_its_own_transpose():
    g = Graph()
    x = g.input("x", (3, 3), F32)
    assert op_counts(g.model(g.Transpose(g.Add(x, g.Transpose(x))))) == {
        "nn.add": 1,
        "nn.transpose": 2,
    }


def test_layouts_merge():
    b = qnnc.Builder()
    x = b.transpose(b.transpose(b.input("x", (2, 3, 4), "int8"), (1, 2, 0)), (0, 2, 1))
    x = b.transpose(b.reshape(b.reshape(x, (6, 4)), (1, 24)), (1, 0))
    assert op_counts(b.build(x)) == {"nn.transpose": 1, "nn.reshape": 1}


def test_dense_takes_the_shape_that_gemm_flattened():
    g = Graph()
    rows = g.dq(g.Reshape(g.input("x", (2, 3, 36), U8), [6, 36]), 0.1, U8(120))
    weights = g.dq(WEIGHTS.reshape(4, 36), SCALES, I8([0] * 4), 0)
    model = g.model(g.Reshape(g.Gemm(rows, weights, SCALES, transB=1), [2, 3, 4]))
    assert "nn.reshape" not in op_counts(model, 1e-6)
    assert shape_of(qnn_stage(model)[0].result) == (2, 3, 4)


def test_only_equal_quantizes_are_shared():
    g = Graph()
    x = g.input("x", (50,), F32)
    static = [g.q(x, 0.1, U8(9)), g.q(x, 0.1, U8(9)), g.q(x, 0.1, U8(8)), g.q(x, 0.1, I8(9))]
    dynamic = [g.DynamicQuantizeLinear(x, outputs=3)[index] for index in range(3)]
    ops = op_counts(g.model(*static, *dynamic))
    assert ops == {"qnn.quantize": 3, "qnn.dynamic_quantize": 1}
