"""The kinds of fault that the graphs in data/onnx stand for, on larger and different inputs.

Scales are powers of two wherever a float sum is involved, so that each result has one right value.
"""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import Graph, assert_same_bits, random_array, run_onnx_runtime

import qnnc

F16, F32, I8, U8, I16, I32 = np.float16, np.float32, np.int8, np.uint8, np.int16, np.int32
INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)

pytestmark = pytest.mark.parametrize("target", ["reference", "host"])


def sample(dtype, *shape):
    return random_array(np.random.default_rng(shape), shape, dtype)


def quantize(real, scale, zero_point):
    limits = np.iinfo(zero_point.dtype)
    steps = np.rint(np.asarray(real, F32) / F32(scale)).astype(float)
    return (steps + zero_point).clip(limits.min, limits.max).astype(zero_point.dtype)


def check(x, build, target, *expected):
    """Without `expected`, the graph is held to ONNX Runtime's evaluation of it as written."""
    g = Graph()
    outputs = build(g, g.input("x", x.shape, x.dtype))
    model = g.model(*([outputs] if isinstance(outputs, str) else outputs))
    actual = qnnc.compile(model, target).run({"x": x})
    assert_same_bits(actual, expected or run_onnx_runtime(model, {"x": x}))


def test_extreme_products_do_not_saturate(target):
    x, w = np.full((3, 70), 255, U8), np.tile(I8([127, -128]), (70, 9))
    sums = x.astype(I32) @ w

    def build(g, x):
        image = g.Reshape(x, [3, 70, 1, 1])
        return g.MatMulInteger(x, w), g.Flatten(g.ConvInteger(image, w.T[..., None, None]))

    check(x, build, target, sums, sums)


@pytest.mark.parametrize("dtype", [F32, F16])
def test_ties_go_to_even_before_the_zero_point_is_added(dtype, target):
    x = np.arange(-300, 300).astype(dtype) / 8
    check(x, lambda g, x: g.QuantizeLinear(x, dtype(0.25), I8(3)), target, quantize(x, 0.25, I8(3)))


def test_quantize_divides(target):
    scale = F32(0.0235)
    x = (np.arange(-120, 120, dtype=F32) + F32(0.5)) * scale
    expected = quantize(x, scale, I8(0))
    assert (expected != np.rint(x * (1 / scale))).any()
    check(x, lambda g, x: g.q(x, scale, I8(0)), target, expected)


@pytest.mark.parametrize("x", [sample(F32, 99), abs(sample(F32, 9)), -abs(sample(F32, 3, 7))])
def test_dynamic_quantize_covers_zero(x, target):
    low, high = min(x.min(), F32(0)), max(x.max(), F32(0))
    scale = (high - low) / F32(255)
    zero_point = quantize(-low, scale, U8(0))
    expected = quantize(x, scale, zero_point), scale, zero_point
    check(x, lambda g, x: g.DynamicQuantizeLinear(x, outputs=3), target, *expected)


def test_dynamic_quantize_of_zeros(target):
    x = np.zeros((5, 13), F32)
    check(x, lambda g, x: g.DynamicQuantizeLinear(x, outputs=3), target, U8(x), F32(1), U8(0))


def test_requantize_saturates_at_both_ends(target):
    x, w, to = sample(I8, 6, 9), sample(I8, 9, 7), (F32(2**-20), I8(-5))
    expected = quantize(x.astype(int) @ w, *to)
    one = F32(1), I8(0)
    check(x, lambda g, x: g.QLinearMatMul(x, *one, w, *one, *to), target, expected)


def test_add_rounds_once(target):
    x, y = sample(I8, 4, 64), sample(I8, 64)
    expected = quantize((x - 3.0) / 2 + (y + 8.0) / 4, 1, I8(1))

    def build(g, x):
        fake = g.q(g.Add(g.dq(x, 0.5, I8(3)), g.dq(y, 0.25, I8(-8))), 1, I8(1))
        operands = x, F32(0.5), I8(3), y, F32(0.25), I8(-8), F32(1), I8(1)
        return fake, g.QLinearAdd(*operands, domain="com.microsoft")

    check(x, build, target, expected, expected)


@pytest.mark.parametrize("zero_point", [U8(255), I8(-128), I16(32767), np.uint16(40000)])
def test_dequantize_widens(zero_point, target):
    x = sample(zero_point.dtype, 40)
    check(x, lambda g, x: g.dq(x, [0.5], zero_point), target, (F32(x) - F32(zero_point)) / 2)


def test_missing_zero_points(target):
    x, w, by_unit = sample(I8, 3, 8), sample(I8, 5, 8), F32(2) ** -np.arange(5, dtype=F32)

    def build(g, x):
        product = g.Gemm(g.dq(x, 0.5, None), g.dq(w, by_unit, None, 0), transB=1)
        return g.q(product, 16, None), g.QuantizeLinear(product, F32(16), output_dtype=3)

    real = (x * 0.5) @ (w.T * by_unit)
    check(x, build, target, quantize(real, 16, U8(0)), quantize(real, 16, I8(0)))


def test_qlinear_add_without_zero_points(target):
    x, y = sample(I8, 3, 8), sample(I8, 8)
    operands = F32(0.5), None, y, F32(0.25), None, F32(1)
    expected = quantize(x / 2 + y / 4, 1, I8(0))
    check(x, lambda g, x: g.QLinearAdd(x, *operands, domain="com.microsoft"), target, expected)


@pytest.mark.parametrize("factor", [1, 1 + 2**-8, 4, 2**-3])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (0.5, 1.0), (2.0, 0.25)])
def test_bias_keeps_its_own_scale(factor, alpha, beta, target):
    x, w, bias = sample(I8, 9, 4), sample(I8, 4, 6), I32(sample(I16, 6))

    def build(g, x):
        operands = g.dq(x, 0.5, I8(0)), g.dq(w, 0.5, I8(0)), g.dq(bias, [factor / 4], I32(0), 0)
        return g.q(g.Gemm(*operands, alpha=alpha, beta=beta), 4, I16(0))

    real = (alpha * (x.astype(int) @ w) + beta * factor * bias) / 4
    check(x, build, target, quantize(real, 4, I16(0)))


def test_float_bias_beside_dead_and_zero_scales(target):
    x, w = sample(U8, 1, 2, 3, 3), sample(I8, 3, 2, 1, 1)

    def build(g, x):
        weights = g.dq(w, [2**-60, 0, 2**-6], I8([0, 0, 0]), 0)
        return g.q(g.Conv(g.dq(x, 2**-4, U8(9)), weights, F32([7, -3, 1])), 0.5, I8(0))

    check(x, build, target)


def test_denormal_scale(target):
    steps = np.arange(-20, 20, dtype=I8)
    x = steps * F32(2.0**-140)
    check(x, lambda g, x: g.q(x, 2.0**-140, I8(0)), target, steps)


@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ((6, 7), (3, 2), {"pads": [2, 0, 1, 3]}),
        ((9, 8), (3, 2), {"auto_pad": "SAME_LOWER", "dilations": [2, 3], "strides": [2, 1]}),
        ((11,), (4,), {"pads": [3, 1], "strides": [2]}),
    ],
)
def test_padding_holds_the_zero_point(image, kernel, attributes, target):
    x, w, zw = sample(U8, 2, 3, *image), sample(I8, 4, 3, *kernel), sample(I8, 4)
    centred = F32(w) - zw.reshape(-1, *[1] * (w.ndim - 1))
    g = Graph()
    explicit = attributes
    if "auto_pad" in attributes:  # ONNX Runtime refuses it with dilations
        explicit = attributes | {"auto_pad": "NOTSET", "pads": [2, 2, 2, 1]}
    in_float = g.model(g.Conv(g.input("x", x.shape, F32), centred, **explicit))
    (expected,) = run_onnx_runtime(in_float, {"x": F32(x) - 201})
    check(x, lambda g, x: g.ConvInteger(x, w, U8(201), zw, **attributes), target, I32(expected))


@pytest.mark.parametrize(
    "attributes",
    [{"ceil_mode": 1, "count_include_pad": 1, "strides": [2, 2]}, {"dilations": [2, 3]}],
)
def test_average_pool_counts(attributes, target):
    def build(g, x):
        pooled = g.AveragePool(g.dq(x, 0.5, U8(7)), kernel_shape=[2, 2], **attributes)
        return g.q(pooled, 0.5, U8(7))

    check(sample(U8, 1, 3, 5, 7), build, target)


def test_grouped_transposed_convolution_repeats_its_scales(target):
    def build(g, x):
        weights = g.dq(sample(I8, 6, 2, 3, 3), [2**-4, 2**-7], I8([5, -9]), 1)
        real = g.ConvTranspose(g.dq(x, 0.25, U8(100)), weights, group=3, strides=[2, 2])
        return g.q(real, 2, I8(-4))

    check(sample(U8, 1, 6, 4, 5), build, target)


@pytest.mark.parametrize("zero_point", [I8(-20), U8(77), I16(0)])
def test_relu_stays_when_the_range_has_negatives(zero_point, target):
    x = sample(I8, 60)
    expected = quantize(np.maximum(x * 0.5, 0), 0.25, zero_point)
    check(x, lambda g, x: g.q(g.Relu(g.dq(x, 0.5, I8(0))), 0.25, zero_point), target, expected)


def test_each_of_two_quantizers_rounds(target):
    x = sample(F32, 90) * 20
    expected = quantize(quantize(x, 2, I8(0)) * 2.0, 0.5, I8(0))
    check(x, lambda g, x: g.q(g.dq(g.q(x, 2, I8(0)), 2, I8(0)), 0.5, I8(0)), target, expected)


def test_linear_resize_interpolates(target):
    def build(g, x):
        real = g.Resize(g.dq(x, 0.5, I8(3)), None, F32([1, 1, 2, 4]), mode="linear")
        return g.q(real, 0.5, I8(3))

    check(sample(I8, 1, 2, 3, 4), build, target)


def test_softmax_saturates(target):
    winners = np.eye(40, dtype=bool)[::7]
    x, expected = (np.where(winners, *pair).astype(U8) for pair in ((250, 3), (255, 0)))
    check(x, lambda g, x: g.q(g.Softmax(g.dq(x, 0.5, U8(9))), 2**-8, U8(0)), target, expected)


def test_shared_4_bit_weights(target):
    x, w = F32(sample(I8, 2, 24)), sample(I8, 24, 3) >> 4
    by_block = F32(2) ** (sample(I8, 2, 3) >> 6)

    def build(g, x):
        shared = g.Identity(w.astype(INT4))
        blocked = g.DequantizeLinear(shared, by_block, axis=0, block_size=16)
        return g.MatMul(x, blocked), g.MatMul(x, g.DequantizeLinear(shared, F32(4)))

    check(x, build, target, x @ (w * by_block.repeat(16, 0)[:24]), x @ (w * F32(4)))
