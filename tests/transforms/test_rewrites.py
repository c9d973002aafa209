"""Each rewrite to integers, held against the graph as written; and a case for each precondition."""

import itertools

import numpy as np
import pytest
from support import Graph, random_array, random_inputs

import qnnc
from qnnc.dialects import qnn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import dtype_of
from qnnc.driver.sources import to_module
from qnnc.lowering.pipeline import pipeline, run_passes

SHAPE = (2, 4, 5, 5)
U8, I8, F32 = np.uint8, np.int8, np.float32
SCALES, ZERO_POINTS = F32([0.11, 0.07, 0.13, 0.05]), U8([100, 120, 140, 90])
WEIGHTS = random_array(np.random.default_rng(0), (4, 4, 3, 3), I8)
WEIGHT_SCALES = SCALES / 300
BIAS = np.int32([5000, -7000, 0, 123])


def conv(g, x, bias=None, weight_scales=WEIGHT_SCALES):
    return g.Conv(g.dq(x, 0.1, U8(128)), g.dq(WEIGHTS, weight_scales, I8([0, 1, -2, 3]), 0), bias)


def stored_bias(g, factor=1):
    return g.dq(BIAS, F32(0.1) * WEIGHT_SCALES * F32(factor), np.zeros(4, np.int32), 0)


def close(g, y):
    return g.q(y, 0.09, U8(110))


INTEGER = {
    "conv": lambda g, x: close(g, conv(g, x)),
    "conv-stored-bias": lambda g, x: close(g, conv(g, x, stored_bias(g))),
    "conv-bias-of-another-scale": lambda g, x: close(g, conv(g, x, stored_bias(g, 3))),
    "conv-float-bias": lambda g, x: close(g, conv(g, x, F32([1, -2, 0.5, 0]))),
    "conv-added-bias": lambda g, x: close(
        g, g.Add(g.Reshape(stored_bias(g), [4, 1, 1]), conv(g, x))
    ),
    "conv-negative-scale": lambda g, x: close(g, conv(g, x, weight_scales=-WEIGHT_SCALES)),
    "conv-per-channel-output": lambda g, x: g.q(conv(g, x, stored_bias(g)), SCALES, ZERO_POINTS),
    "conv-relu6-pool": lambda g, x: close(
        g,
        g.Flatten(
            g.MaxPool(g.Clip(conv(g, x, stored_bias(g)), F32(0), F32(6)), kernel_shape=[2, 2])
        ),
    ),
    "float-weights": lambda g, x: close(
        g, g.Conv(g.dq(x, 0.1, U8(128)), g.dq(g.q(WEIGHTS / F32(999), 0.002, I8(0)), 0.002, I8(0)))
    ),
    "matmul": lambda g, x: close(
        g,
        g.MatMul(
            g.dq(x, 0.1, U8(128)),
            g.dq(WEIGHTS.reshape(-1)[:20].reshape(5, 4), SCALES / 99, I8([0] * 4)),
        ),
    ),
    "attention": lambda g, x: close(
        g, g.MatMul(g.dq(x, 0.01, U8(128)), g.Transpose(g.dq(x, 0.02, U8(99)), perm=[0, 1, 3, 2]))
    ),
    "add": lambda g, x: close(
        g, g.Relu(g.Add(g.dq(x, SCALES, ZERO_POINTS), g.dq(I8([1, 9, -70, 3, 0]), 0.1, I8(3))))
    ),
    "average": lambda g, x: close(
        g, g.AveragePool(g.dq(x, SCALES, ZERO_POINTS), kernel_shape=[3, 3], pads=[1] * 4)
    ),
    "carried-axis": lambda g, x: close(
        g, g.Reshape(g.Transpose(g.dq(x, SCALES, ZERO_POINTS), perm=[2, 3, 1, 0]), [25, 4, 2])
    ),
}

# What the op that stays float must give as its reason.
FLOAT = {
    "not quantized": lambda g, x: close(g, g.Conv(g.dq(x, 0.1, U8(128)), WEIGHTS / F32(999))),
    "input operand lie along axis 1": lambda g, x: close(
        g, g.Conv(g.dq(x, SCALES, ZERO_POINTS), g.dq(WEIGHTS, 0.0003, I8(0)))
    ),
    "weights operand lie along axis 1": lambda g, x: close(
        g, g.Conv(g.dq(x, 0.1, U8(128)), g.dq(WEIGHTS, WEIGHT_SCALES, I8([0] * 4), 1))
    ),
    "product of its scales": lambda g, x: g.q(
        conv(g, x, weight_scales=F32([2e-38] * 4)), 1e-35, U8(99)
    ),
    "ratio of its scales": lambda g, x: g.q(g.dq(x, 1e30, U8(128)), 1e-30, U8(9)),
    "overflows float32": lambda g, x: close(
        g, conv(g, x, F32([1, 2, 3, 4]), F32([0, 1e-4, 1e-4, 1e-4]))
    ),
    "a bias is a vector": lambda g, x: close(g, g.Add(conv(g, x), np.eye(3, dtype=F32))),
    "not known to be positive": lambda g, x: g.MaxPool(g.dq(x, -0.1, U8(128)), kernel_shape=[2, 2]),
    "scale is not known": lambda g, x: g.q(g.Relu(conv(g, x)), -0.1, U8(128)),
    "does not keep axis 1": lambda g, x: g.Flatten(g.dq(x, SCALES, ZERO_POINTS)),
    "different axes": lambda g, x: g.q(g.dq(x, SCALES, ZERO_POINTS), [0.1, 0.2], U8([99, 140]), 0),
    "pooled axis 3": lambda g, x: close(
        g, g.AveragePool(g.dq(x, [0.1, 0.2, 0.1, 0.05, 0.1], U8([128] * 5), 3), kernel_shape=[2, 2])
    ),
}


def rewritten(build):
    """The ops of the qnn stage, once their results are seen to be those of the graph as written."""
    g = Graph()
    model = g.model(build(g, g.input("x", SHAPE, "uint8")))
    literal = qnnc.compile(model, "reference", rewrites=False)
    inputs = random_inputs(literal)
    (expected,) = literal.run(inputs)
    assert len(np.unique(expected)) > 2
    for target in ("reference", "host"):
        (actual,) = qnnc.compile(model, target).run(inputs)
        difference = abs(actual.astype(float) - expected)
        assert difference.max() <= 1
        assert (difference > 0).mean() < 0.03  # only near-ties may move
    return qnn_stage(model)


def qnn_stage(model):
    """Its ops other than constants, once a second run of the passes is seen to change none."""
    program = Program(to_module(model, "test"))
    runs = []
    for _ in range(2):
        run_passes(program.module, pipeline(program, None, "qnn"))
        program.module.verify()
        runs.append([op for op in program.main.body.ops if op.dialect_name() in ("nn", "qnn")])
    assert runs[0] == runs[1]
    return runs[0]


def assert_all_integer(ops):
    assert [op.name for op in ops if dtype_of(op.result) == np.float32] == []


@pytest.mark.parametrize("name", INTEGER)
def test_becomes_integer(name):
    assert_all_integer(rewritten(INTEGER[name]))


@pytest.mark.parametrize("reason", FLOAT)
def test_stays_float_and_right(reason):
    reasons = [op.attributes.get("stays_float") for op in rewritten(FLOAT[reason])]
    assert any(reason in each.data for each in reasons if each)


OVERFLOWING = {
    "requantize": lambda g, y: y,
    "add": lambda g, y: g.Add(y, g.dq(U8(0), 1e36, U8(200))),
    "bias": lambda g, y: g.Add(y, F32(-2e38)),
    "mul": lambda g, y: g.Mul(y, g.dq(U8(1), 0.25, U8(0))),
    "product": lambda g, y: g.MatMul(y, g.dq(np.eye(5, dtype=I8), 0.25, I8(0))),
    "average": lambda g, y: g.AveragePool(y, kernel_shape=[1, 2]),
    "mean": lambda g, y: g.ReduceMean(y, [3]),
    "leaky": lambda g, y: g.LeakyRelu(y),
}


@pytest.mark.parametrize("name", OVERFLOWING)
def test_what_overflows_stays_float(name):
    g = Graph()
    real = g.dq(g.input("x", SHAPE, "int16"), 2e34, np.int16(0))  # too wide for a table
    model = g.model(g.q(OVERFLOWING[name](g, real), 1e37, U8(128)))
    assert any("overflow" in str(op.attributes.get("stays_float")) for op in qnn_stage(model))


@pytest.mark.parametrize("zero_point, steps", [(U8(255), 255), (I8(0), 127)])
def test_a_mask_that_ends_at_the_lowest_float_is_added_in_integers(zero_point, steps):
    g, form = Graph(), (np.finfo(F32).max / steps, zero_point)
    scores = g.dq(g.input("x", SHAPE, "uint8"), 0.1, U8(128))
    mask = g.dq(g.input("mask", SHAPE, zero_point.dtype), *form)
    assert_all_integer(qnn_stage(g.model(g.q(g.Add(scores, mask), *form))))


@pytest.mark.parametrize("clamp", [(0, None), (-1.5, 2.25), (1, 3)])
@pytest.mark.parametrize(
    ("scale", "zero_point"), list(itertools.product([F32(0.1), SCALES], [U8(120), ZERO_POINTS]))
)
def test_clamps_with_every_form_of_parameter(clamp, scale, zero_point):
    def build(g, x):
        bounds = [None if bound is None else F32(bound) for bound in clamp]
        return g.q(g.Clip(g.dq(x, scale, zero_point), *bounds), scale / 2, zero_point)

    assert_all_integer(rewritten(build))


def test_product_with_float_output_still_multiplies_integers():
    def build(g, x):
        rows = g.dq(g.Reshape(x, [4, 50]), SCALES, ZERO_POINTS, 0)
        return close(
            g,
            g.Gemm(
                rows,
                g.dq(WEIGHTS.reshape(-1)[:100].reshape(2, 50), [1e-4, 2e-4], I8([0, 0]), 0),
                transB=1,
            ),
        )

    assert any(isinstance(op, qnn.DenseOp) for op in rewritten(build))


def test_nan_is_not_clamped_after_quantizing():
    g = Graph()
    model = g.model(g.q(g.Clip(g.input("x", (2,), F32), F32(1), F32(3)), 0.5, U8(10)))
    assert qnnc.compile(model).run({"x": F32([np.nan, 0])})[0].tolist() == [10, 12]


def test_bias_near_the_limit_is_added_as_a_float():
    def build(g, x):
        scales = F32([1e-8, 1e-4, 1e-4, 1e-4])
        bias = g.dq(np.int32([2**31 - 5, 0, 0, 0]), F32(0.1) * scales, np.zeros(4, np.int32), 0)
        return close(g, conv(g, x, bias, scales))

    product, requantize = rewritten(build)
    assert (dtype_of(product.result), dtype_of(requantize.bias)) == (np.int32, np.float32)
