"""QuantizeLinear and DequantizeLinear in float16 and bfloat16."""

import numpy as np
import pytest
from one_input_graphs import (
    BFLOAT16,
    F16,
    F32,
    I8,
    MICROSOFT,
    U8,
    graph_of,
    on_both_targets,
    run,
    sample,
    scales,
)
from onnx import TensorProto
from support import assert_same_bits, run_onnx_runtime

import qnnc
from qnnc.frontend.onnx import import_model
from qnnc.lowering.pipeline import PASSES, run_passes
from qnnc.transforms.to_integer import FakeQuantizationToInteger

CODES = {F32: TensorProto.FLOAT, F16: TensorProto.FLOAT16, BFLOAT16: TensorProto.BFLOAT16}
SHAPE = (6, 10, 20)
FORMS = {
    "scalar": (F32(0.0213), {}, lambda each: each),
    "per-axis": (scales(10) * 2, {"axis": -2}, lambda each: each[:, None]),
    "blocked": (
        scales(6, 3, 20) * 2,
        {"axis": 1, "block_size": 4},
        lambda each: each.repeat(4, 1)[:, :10],
    ),
}
"""A scale, its attributes, and how a parameter lies against a tensor of `SHAPE`."""


def to_float(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


@on_both_targets
@pytest.mark.parametrize(
    ("form", "opset", "scale_type", "precision", "division", "stored"),
    [
        *((form, 23, F16, None, F16, I8) for form in FORMS),
        ("scalar", 23, F32, F16, F16, np.int16),
        ("per-axis", 23, F32, BFLOAT16, BFLOAT16, I8),
        ("scalar", 23, BFLOAT16, None, BFLOAT16, I8),
        ("scalar", 23, F16, F32, F32, I8),
        ("scalar", 21, F16, None, F32, I8),
    ],
)
def test_quantize_divides_in_its_precision(
    form, opset, scale_type, precision, division, stored, target
):
    scale, attributes, spread = FORMS[form]
    x, scale = sample(F32 if opset == 23 else F16, *SHAPE), np.asarray(scale).astype(scale_type)
    x.flat[:3] = 6e4, -np.inf, 1e-7
    zero_point = (sample(I8, *scale.shape) // 8).astype(stored)

    def build(g, x):
        return g.QuantizeLinear(x, scale, zero_point, precision=CODES.get(precision), **attributes)

    with np.errstate(over="ignore"):
        steps = (x.astype(division) / spread(scale).astype(division)).astype(division)
    limits = np.iinfo(stored)
    expected = (np.rint(steps.astype(float)) + spread(zero_point)).clip(limits.min, limits.max)
    assert_same_bits(run(x, build, target, opset), [expected.astype(stored)])


@on_both_targets
@pytest.mark.parametrize(
    ("form", "scale_type", "output_type"),
    [
        *((form, F16, None) for form in FORMS),
        ("scalar", F32, F16),
        ("scalar", F16, F32),
        ("scalar", BFLOAT16, None),
        ("per-axis", F32, BFLOAT16),
    ],
)
def test_later_nodes_see_what_dequantize_rounds(form, scale_type, output_type, target):
    scale, attributes, spread = FORMS[form]
    x, scale = sample(I8, *SHAPE), np.asarray(scale).astype(scale_type)
    real = (x * spread(scale).astype(F32)).astype(output_type or scale_type)
    probe = real.flat[7]

    def build(g, x):
        y = g.DequantizeLinear(x, scale, output_dtype=CODES.get(output_type), **attributes)
        return to_float(g, g.Relu(g.Transpose(y))), g.Equal(y, probe)

    expected = [np.maximum(real.T.astype(F32), 0), real == probe]
    assert_same_bits(run(x, build, target, 23), expected)


def test_a_block_quantized_table_rounds_too():
    table, scale = sample(U8, 6, 32), scales(6, 2).astype(F16)
    rows = ((table - F32(128)) * scale.repeat(16, 1)).astype(F16)

    def build(g, x):
        looked_up = g.GatherBlockQuantized(table, x, scale, bits=8, block_size=16, **MICROSOFT)
        return g.Equal(looked_up, rows)

    assert run(np.arange(6), build, "reference")[0].all()


@on_both_targets
def test_a_cast_shows_no_more_than_float16_holds(target):
    x = sample(F16, 50)
    actual = run(x, lambda g, x: to_float(g, g.Mul(x, F16(0.3))), target)
    assert_same_bits(actual, [(x * F16(0.3)).astype(F32)])


def float_ops(model, strict=False):
    module = import_model(model)
    passes = (
        each(strict) if each is FakeQuantizationToInteger else each() for each in PASSES["qnn"]
    )
    run_passes(module, list(passes))
    return {op.name for op in module.walk()} & {"nn.conv2d", "nn.dense", "nn.batch_matmul"}


def dq(g, stored, scale, zero_point=None):
    return g.DequantizeLinear(stored, F16(scale), zero_point, axis=0)


def qdq(g, real, scale, zero_point):
    return dq(g, g.QuantizeLinear(real, F16(scale), zero_point), scale, zero_point)


def conv(g, image):
    weights, bias = dq(g, sample(I8, 8, 8, 3, 3), scales(8) / 8), np.int32(sample(I8, 8))
    return g.Conv(image, weights, dq(g, bias, scales(8) / 100), pads=[1] * 4)


def dense(g, image):
    return g.MatMul(g.Flatten(image, axis=3), g.Transpose(dq(g, sample(I8, 50, 8), 0.002)))


LAYERS = {
    "conv": lambda g, x: g.Relu(conv(g, g.Pad(g.Relu(x), [0, 0, 1, 1] * 2))),
    "dense": lambda g, x: g.Add(dense(g, x), sample(F16, 50)),
    "scores": lambda g, x: g.MatMul(g.Mul(x, F16(0.125)), g.Transpose(x, perm=[0, 1, 3, 2])),
    "residual": lambda g, x: g.Relu(
        g.Add(x, qdq(g, g.Transpose(x, perm=[0, 1, 3, 2]), 0.03, I8(0)))
    ),
    "average": lambda g, x: g.AveragePool(x, kernel_shape=[2, 2]),
    "softmax": lambda g, x: g.Softmax(x),
    "joined": lambda g, x: g.Concat(g.Sigmoid(x), g.MaxPool(x, kernel_shape=[1, 1]), axis=1),
}
IMAGE = sample(U8, 2, 8, 8, 8)


@pytest.mark.parametrize("opset", [21, 23])
@pytest.mark.parametrize("name", LAYERS)
def test_float16_layers_run_in_integers(name, opset):
    def build(g, x):
        return g.QuantizeLinear(LAYERS[name](g, dq(g, x, 0.0213, U8(120))), F16(0.0471), I8(-9))

    model, inputs = graph_of(IMAGE, build, opset), {"x": IMAGE}
    (actual,) = qnnc.compile(model, strict=True).run(inputs)
    as_written = qnnc.compile(model, "reference", rewrites=False).run(inputs)
    for expected in (*as_written, *run_onnx_runtime(model, inputs)):
        assert abs(actual.astype(int) - expected).max() <= 1
        assert (actual != expected).mean() < 0.05


@pytest.mark.parametrize("ending", [lambda g, y: y, to_float])
def test_a_product_with_a_float16_result_runs_in_integers(ending):
    model = graph_of(IMAGE, lambda g, x: ending(g, conv(g, dq(g, x, 0.0213, U8(120)))))
    assert not float_ops(model)
    (actual,), (expected,) = (
        qnnc.compile(model).run({"x": IMAGE}),
        run_onnx_runtime(model, {"x": IMAGE}),
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-3 * abs(expected).max())


@pytest.mark.parametrize("scale", [0.0213, 0.0347])
def test_requantizing_in_float16_is_exact(scale):
    def build(g, x):
        return g.QuantizeLinear(g.Flatten(dq(g, x, 0.0213, U8(120))), F16(scale), U8(120))

    model = graph_of(IMAGE, build, 23)
    actual = qnnc.compile(model, strict=True).run({"x": IMAGE})
    assert_same_bits(actual, run_onnx_runtime(model, {"x": IMAGE}))


def float32_product(g, x):
    weights = to_float(g, dq(g, sample(I8, 8, 5), 0.002))
    return g.MatMul(to_float(g, dq(g, x, 0.0213)), weights)


def underflowing(g, x):
    tiny = g.DequantizeLinear(x, F32(1e-9), output_dtype=TensorProto.FLOAT16)
    return dense(g, tiny)


def cancelling(g, x):
    difference = g.Sub(dq(g, x, 0.4001), dq(g, g.Transpose(x, perm=[0, 1, 3, 2]), 0.4004))
    return g.QuantizeLinear(difference, F16(0.002), I8(0))


COUNTER_EXAMPLES = {
    "its result would show that": float32_product,
    "rounded to float16": lambda g, x: g.QuantizeLinear(
        dense(g, dq(g, x, 0.0213)), F16(0.0002), np.int16(0)
    ),
    "could overflow float16": lambda g, x: dense(g, dq(g, x, 300)),
    "could underflow float16": underflowing,
    "could move its result by a step": cancelling,
}


@pytest.mark.parametrize("reason", COUNTER_EXAMPLES)
def test_roundings_that_matter_stay(reason):
    model, inputs = graph_of(IMAGE, COUNTER_EXAMPLES[reason], 23), {"x": IMAGE}
    with pytest.raises(qnnc.QnncError, match=reason):
        qnnc.compile(model, "reference", strict=True)
    with np.errstate(all="ignore"):
        (expected,) = qnnc.compile(model, "reference", rewrites=False).run(inputs)
        np.testing.assert_array_equal(qnnc.compile(model, "reference").run(inputs)[0], expected)


@pytest.mark.parametrize("opset", [21, 23])
def test_a_softmax_is_integer_only_if_its_roundings_cannot_show(opset):
    def model(scale):
        def build(g, x):
            return g.QuantizeLinear(g.Softmax(dq(g, x, scale, U8(120))), F16(1 / 256), U8(0))

        return graph_of(IMAGE, build, opset)

    (actual,) = qnnc.compile(small := model(0.0573), strict=True).run({"x": IMAGE})
    (expected,) = qnnc.compile(small, "reference", rewrites=False).run({"x": IMAGE})
    assert abs(actual.astype(int) - expected).max() <= 1
    with pytest.raises(qnnc.ModelError, match="could move its result by a step"):
        qnnc.compile(model(0.3), strict=True)


def test_strict_names_the_product_and_the_rounding_in_its_way():
    def build(g, x):
        scale = np.array(0.0213, BFLOAT16)
        weights = g.DequantizeLinear(sample(I8, 8, 5), scale, name="weights")
        product = g.MatMul(g.DequantizeLinear(x, scale, name="input"), weights, name="product")
        return g.QuantizeLinear(product, scale, name="output")

    with pytest.raises(qnnc.ModelError) as raised:
        qnnc.compile(graph_of(IMAGE, build, 21), strict=True)
    _, first, *others = str(raised.value).splitlines()
    assert "(node 'product')" in first
    (line,) = [each for each in others if "(node 'input')" in each]
    assert "export the model with float32 scales" in line
