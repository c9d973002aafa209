"""Forms of the standard ops that exporters write, and that ONNX's node tests do not reach."""

import numpy as np
import onnx
import pytest
from one_input_graphs import (
    F16,
    F32,
    I8,
    IMAGE,
    INT4,
    MICROSOFT,
    U8,
    UNIT,
    assert_like_onnx_runtime,
    graph_of,
    on_both_targets,
    op_names,
    run,
    sample,
    scales,
)
from onnx import TensorProto, helper
from support import assert_same_bits

import qnnc
from qnnc.frontend.onnx import import_model


def resize(factors, **attributes):
    return lambda g, x: g.Resize(x, F32([]), F32([1, 1, *factors]), **attributes)


def transposed(**attributes):
    return lambda g, x: g.ConvTranspose(x, sample(F32, 4, 3, 3, 2), strides=[2, 3], **attributes)


ASYMMETRIC = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
BY_OPSET = {
    "resize-10-up": (10, lambda g, x: g.Resize(x, F32([1, 1, 1.5, 2.6]))),
    "resize-10-down": (10, lambda g, x: g.Resize(x, F32([1, 1, 0.6, 0.7]))),
    "resize-10-linear": (10, lambda g, x: g.Resize(x, F32([1, 1, 2, 1.5]), mode="linear")),
    "resize-inexact-scales": (11, resize([0.6, 0.7], **ASYMMETRIC)),
    "resize-for-nn": (11, resize([2, 0.5], coordinate_transformation_mode="tf_half_pixel_for_nn")),
    "resize-ties": (13, lambda g, x: g.Resize(x, None, None, [1, 4, 5, 15])),
    "resize-antialias": (18, resize([0.3, 0.5], mode="linear", antialias=1)),
    "softmax-11": (11, lambda g, x: (g.Softmax(x), g.LogSoftmax(x, axis=2))),
    "pad-10": (10, lambda g, x: g.Pad(x, pads=[0, 1, 2, 0, 0, 0, 1, 3], value=2.5)),
    "pad-cropping": (13, lambda g, x: g.Pad(x, [0, -1, 2, -3, 0, 0, -4, 3], F32([7]))),
    "pad-reflect": (13, lambda g, x: g.Pad(x, [0, 0, -2, 3, 0, 0, 4, -1], mode="reflect")),
    "split-11": (11, lambda g, x: g.Split(x, axis=-1, split=[3, 7], outputs=2)),
    "clip-10": (10, lambda g, x: g.Clip(x, min=-0.5)),
    "reduce-11": (11, lambda g, x: g.ReduceSum(g.Unsqueeze(x, axes=[1]), axes=[-1, 2], keepdims=0)),
    "slice-from-before-the-start": (13, lambda g, x: g.Slice(x, [-99], [-999], [3], [-2])),
    "powers": (13, lambda g, x: (g.Pow(x, F32([[[[[3]]]]])), g.Pow(g.Abs(x), F32(0.5)))),
    "transposed-lower": (13, transposed(auto_pad="SAME_LOWER", dilations=[1, 3])),
    "transposed-to-a-shape": (13, transposed(output_shape=[20, 28])),
    "transposed-grouped": (13, transposed(group=2, pads=[1, 0, 2, 1], output_padding=[1, 2])),
    "pool-3d": (
        19,
        lambda g, x: g.AveragePool(
            g.Unsqueeze(x, [0]), kernel_shape=[2, 3, 4], pads=[1, 0, 2, 0, 1, 3], strides=[2, 1, 3]
        ),
    ),
}


@on_both_targets
@pytest.mark.parametrize("name", BY_OPSET)
def test_form_of_an_opset(name, target):
    opset, build = BY_OPSET[name]
    assert_like_onnx_runtime(sample(F32, 1, 4, 10, 10), build, target, opset)


def test_group_normalization_18_has_parameters_for_each_group():
    x, scale, shift = sample(F32, 2, 6, 5), F32([2, 3]), F32([-1, 1])
    (actual,) = run(x, lambda g, x: g.GroupNormalization(x, scale, shift, num_groups=2), "host", 18)
    groups = x.reshape(2, 2, 15)
    groups = (groups - groups.mean(2)[..., None]) / np.sqrt(groups.var(2)[..., None] + 1e-5)
    expected = groups * scale[:, None] + shift[:, None]
    np.testing.assert_allclose(actual, expected.reshape(x.shape), atol=1e-5)


def test_nearest_resize_only_moves_elements():
    assert op_names(graph_of(IMAGE, resize([2, 3]))) == ["nn.reshape", "nn.broadcast", "nn.reshape"]
    assert op_names(graph_of(IMAGE, resize([1.5, 0.5]))) == ["nn.gather", "nn.gather"]


@on_both_targets
def test_float16_rounds_only_at_casts_and_outputs(target):
    def build(g, x):
        tripled = g.Mul(x, F16(3))
        rounded = g.Cast(g.Cast(tripled, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
        steps = g.DequantizeLinear(g.QuantizeLinear(x, F16(0.01), I8(3)), F16(0.01), I8(3))
        return g.Add(tripled, x), rounded, g.CastLike(rounded, tripled), steps

    x = sample(F16, 50)
    wide, scale = x.astype(F32), F32(F16(0.01))
    steps = np.rint(wide / scale).clip(-131, 124).astype(np.int16) * scale
    tripled = (wide * 3).astype(F16)
    expected = [(wide * 3 + wide).astype(F16), tripled.astype(F32), tripled, steps.astype(F16)]
    assert_same_bits(run(x, build, target), expected)


@on_both_targets
def test_4_bit_type_follows_a_zero_point_through_other_ops(target):
    def build(g, x):
        zero_point = g.Reshape(I8([2]).astype(INT4), np.int64([]))
        return g.QuantizeLinear(x, F32(1), zero_point), g.Cast(I8([9, -9]), to=TensorProto.INT4)

    assert_same_bits(run(F32([-50, 2.5, 50]), build, target), [I8([-8, 4, 7]), I8([-7, 7])])


def test_shape_arithmetic_folds():
    def build(g, x):
        sizes = g.Shape(x)
        nothing = g.Slice(sizes, [2], [2])
        last = g.Unsqueeze(g.Gather(sizes, -1), [0])
        rest = g.Div(g.Reshape(g.Size(x), [1]), g.Cast(g.Cast(last, to=1), to=7))
        wanted = g.Concat(g.Cast(nothing, to=7), g.Expand(rest, [1]), last, axis=0)
        one = g.ConstantOfShape([2], value=onnx.numpy_helper.from_array(np.int64([1])))
        return g.Reshape(x, g.Where(g.Equal(wanted, g.Range(0, 2, 1)), one, wanted))

    assert op_names(graph_of(IMAGE, build)) == ["nn.reshape"]
    assert_same_bits(run(IMAGE, build, "reference"), [IMAGE.reshape(40, 6)])


def test_pytorch_bias_arithmetic_folds():
    def build(g, x):
        scale = g.Mul(g.Constant(value_floats=[0.5]), g.Cast(np.float64([0.5, 0.25]), to=1))
        zeros = g.Cast(g.ConstantOfShape(g.Shape(scale)), to=TensorProto.INT32)
        stored = g.Cast(g.Div(F32([0.7, -0.7]), scale), to=TensorProto.INT32)
        return g.Add(x, g.DequantizeLinear(stored, scale, zeros, axis=0))

    assert op_names(graph_of(F32([0, 0]), build)) == ["qnn.dequantize", "nn.add"]
    assert_same_bits(run(F32([0, 0]), build, "reference"), [F32([0.5, -0.625])])


def test_own_functions_are_inlined():
    model = graph_of(F32([1, -2]), lambda g, x: g.Twice(x, domain="local"))
    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    opsets = model.opset_import[:1]
    model.functions.append(helper.make_function("local", "Twice", ["a"], ["b"], body, opsets))
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_same_bits(qnnc.compile(model).run({"x": F32([1, -2])}), [F32([2, -4])])


@pytest.mark.parametrize(
    ("opset", "build", "cause"),
    [
        (8, lambda g, x: g.Erf(x), "Erf node .* uses opset 8, which lacks it"),
        (21, lambda g, x: g.Neg(g.Cast(x, to=TensorProto.FLOAT8E5M2)), "float8_e5m2 tensors"),
        (21, lambda g, x: g.Unsqueeze(x, g.Cast(x, to=7)), "axes must be a constant"),
        (21, lambda g, x: g.MatMulNBits(x, U8([0]), x, bits=3, **NBITS), "2, 4 or 8 bits"),
    ],
)
def test_unsupported_form(opset, build, cause):
    with pytest.raises(qnnc.UnsupportedError, match=cause):
        import_model(graph_of(sample(F32, 4, 4), build, opset))


@on_both_targets
def test_scan_of_opset_8_takes_a_batch(target):
    def step(g, state, row):
        return g.Add(g.Add(state, state), row), g.Mul(state, row)

    def build(g, x):
        body = g.subgraph(step, *[("float32", [4])] * 2)
        options = {"body": body, "num_scan_inputs": 1, "directions": [1], "outputs": 2}
        return g.Scan(None, sample(F32, 2, 4), x, **options)

    assert_like_onnx_runtime(sample(F32, 2, 3, 4), build, target, opset=8)


NBITS = {"K": 4, "N": 4, "block_size": 16, **MICROSOFT}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.MatMulNBits(x, U8([0]), x, **NBITS), "must be 4 rows of 8 uint8"),
        (lambda g, x: g.Split(x, [1, 2], outputs=2), "do not split axis 0"),
        (lambda g, x: g.Slice(x, [0], [1], [0], [0]), "no step may be 0"),
        (lambda g, x: g.Pad(x, [1, 1]), "two entries for each"),
        (lambda g, x: g.Resize(x), "either scales or sizes"),
        (lambda g, x: g.Resize(x, None, F32([1, 2]), mode="area"), "mode must be one of"),
        (lambda g, x: g.Resize(x, None, F32([1e30, 2])), "from 1 to 2147483647 elements"),
        (lambda g, x: g.Gather(x, [4]), "leave axis 0"),
        (lambda g, x: g.Range(0, 5, 0), "delta must not be 0"),
        (lambda g, x: g.ConstantOfShape([2**40]), "from 0 to 2147483647 elements"),
        (lambda g, x: g.Tile(x, [2]), "a count for each axis"),
        (lambda g, x: g.QuantizeLinear(x, F32(1), I8(0), output_dtype=2), "is uint8, but"),
        (
            lambda g, x: g.QLinearMatMul(
                IMAGE[0, 0], scales(1, 6), U8(0), IMAGE[0, 0].T, *UNIT * 2
            ),
            "one for each row",
        ),
    ],
)
def test_invalid_form(build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        import_model(graph_of(sample(F32, 4, 4), build))
