"""Files as quantizers and exporters write them, and ops that ONNX's node tests do not reach."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Graph, assert_same_bits, random_array, run_onnx_runtime

import qnnc
from qnnc.frontend.onnx import import_model

F16, F32, I8, U8 = np.float16, np.float32, np.int8, np.uint8
INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))
MICROSOFT = {"domain": "com.microsoft"}

on_both_targets = pytest.mark.parametrize("target", ["reference", "host"])


def sample(dtype, *shape):
    return random_array(np.random.default_rng([len(shape), *shape]), shape, dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.005, 0.02, shape).astype(F32)


def graph_of(x, build, opset=21):
    g = Graph(opset)
    outputs = build(g, g.input("x", x.shape, x.dtype))
    return g.model(*([outputs] if isinstance(outputs, str) else outputs))


def run(x, build, target, opset=21):
    return qnnc.compile(graph_of(x, build, opset), target).run({"x": x})


def op_names(model):
    names = [op.name for op in import_model(model).walk()]
    return [name for name in names if name.startswith(("nn.", "qnn."))]


def assert_like_onnx_runtime(x, build, target, opset=21):
    """Integers may differ by one step, where a float rounding decides a near-tie."""
    model = graph_of(x, build, opset)
    actual, expected = qnnc.compile(model, target).run({"x": x}), run_onnx_runtime(model, {"x": x})
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * abs(theirs).max())
        else:
            assert abs(ours.astype(int) - theirs).max() <= 1
            assert (ours != theirs).mean() < 0.03


SOURCE, OTHER, RESULT = (F32(0.0371), U8(121)), (F32(0.0193), U8(90)), (F32(0.0533), U8(104))
UNIT = (F32(1 / 256), U8(0))
IMAGE = sample(U8, 2, 4, 5, 6)
QOPERATORS = {
    "QLinearAdd": ((*SOURCE, sample(U8, 4, 1, 6), *OTHER, *RESULT), {}),
    "QLinearMul": ((*SOURCE, sample(U8, 6), *OTHER, *RESULT), {}),
    "QLinearSigmoid": ((*SOURCE, *UNIT), {}),
    "QLinearLeakyRelu": ((*SOURCE, *RESULT), {"alpha": 0.2}),
    "QLinearSoftmax": ((*SOURCE, *UNIT), {"axis": 1, "opset": 13}),
    "QLinearSoftmax-flattening": ((*SOURCE, *UNIT), {"axis": 2, "opset": 11}),
    "QLinearGlobalAveragePool": ((*SOURCE, *OTHER), {"channels_last": 0}),
    "QLinearGlobalAveragePool-last": ((*SOURCE, *OTHER), {"channels_last": 1}),
    "QLinearAveragePool": ((*SOURCE, *RESULT), {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
    "QLinearAveragePool-last": ((*SOURCE, *RESULT), {"kernel_shape": [3, 2], "channels_last": 1}),
}


@on_both_targets
@pytest.mark.parametrize("name", QOPERATORS)
def test_qoperator(name, target):
    operands, attributes = QOPERATORS[name]
    op_type = name.partition("-")[0]
    assert_like_onnx_runtime(
        IMAGE, lambda g, x: getattr(g, op_type)(x, *operands, **attributes, **MICROSOFT), target
    )


@on_both_targets
def test_qoperators_of_several_tensors(target):
    def build(g, x):
        parts = (x, *SOURCE, sample(U8, 2, 3, 5, 6), *OTHER, x, *RESULT)
        choice = (sample(I8, 5, 6) > 0, x, *SOURCE, sample(U8, 4, 5, 6), *OTHER, *RESULT)
        return g.QLinearConcat(*RESULT, *parts, axis=1, **MICROSOFT), g.QLinearWhere(
            *choice, **MICROSOFT
        )

    assert_like_onnx_runtime(IMAGE, build, target)


@on_both_targets
def test_qlinear_reduce_mean(target):
    def build(g, x):
        parameters = F32(0.5), U8(100), F32(0.25), U8(120)
        return g.QLinearReduceMean(x, *parameters, axes=[1], keepdims=0, **MICROSOFT)

    expected = (np.rint((IMAGE.mean(1) - 100) * 2) + 120).clip(0, 255).astype(U8)
    assert_same_bits(run(IMAGE, build, target), [expected])


@on_both_targets
@pytest.mark.parametrize(
    ("attributes", "channels", "bias", "output"),
    [
        ({"transB": 1}, (24,), (24,), RESULT),
        ({"alpha": 0.37, "transA": 1}, (), (24, 1), RESULT),
        ({"alpha": 2.0}, (24,), (1,), ()),
    ],
)
def test_qgemm(attributes, channels, bias, output, target):
    weights = (sample(I8, 24, 24) // 2, scales(*channels) / 4, np.zeros(channels, I8))
    operands = (*SOURCE, *weights, sample(np.int16, *bias).astype(np.int32), *output)
    assert_like_onnx_runtime(
        sample(U8, 24, 24), lambda g, x: g.QGemm(x, *operands, **attributes, **MICROSOFT), target
    )


@on_both_targets
@pytest.mark.parametrize(
    ("lhs", "by_row", "rhs", "by_column"),
    [
        ((5, 5), (5,), (5, 5), ()),
        ((5, 5), (5,), (5, 5), (5,)),
        ((2, 4, 6), (2, 4, 1), (2, 6, 5), (2, 1, 5)),
        ((4, 6), (4,), (6,), ()),
        ((6,), (), (2, 6, 5), (2, 1, 5)),
    ],
)
def test_qlinear_matmul_with_scales_by_row(lhs, by_row, rhs, by_column, target):
    x, sx, zx = sample(U8, *lhs), scales(*by_row), sample(U8, *by_row)
    w, sw, zw = sample(I8, *rhs), scales(*by_column) / 2, sample(I8, *by_column)
    actual = run(x, lambda g, x: g.QLinearMatMul(x, sx, zx, w, sw, zw, *RESULT), target)
    if len(by_row) == 1:
        sx, zx = sx[:, None], zx[:, None]
    sums = (x.astype(int) - zx) @ (w.astype(int) - zw)
    multiplier = sx * sw / RESULT[0]
    if 1 in (len(lhs), len(rhs)):
        multiplier = multiplier.squeeze()
    expected = (np.rint(sums.astype(F32) * multiplier) + RESULT[1]).clip(0, 255)
    assert_same_bits(actual, [expected.astype(U8)])


def pack(values, bits):
    per_byte = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % per_byte)])
    fields = padded.reshape(*values.shape[:-1], -1, per_byte) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(U8)


@on_both_targets
@pytest.mark.parametrize(
    ("bits", "block", "depth", "zero_points", "is_shuffled"),
    [
        (4, 16, 40, "packed", False),
        (4, 1024, 1030, None, False),
        (2, 32, 160, "packed", False),
        (2, 16, 16, None, False),
        (8, 64, 100, "packed", False),
        (4, 32, 96, "float", False),
        (4, 16, 48, "packed", True),
    ],
)
def test_matmul_nbits(bits, block, depth, zero_points, is_shuffled, target):
    units, blocks = 5, -(-depth // block)
    stored, offsets = (sample(U8, units, blocks, *more) >> 8 - bits for more in ([block], []))
    scale, bias, x = scales(units, blocks), sample(F32, units), sample(F32, 2, 3, depth)
    given, offsets = {
        "packed": (pack(offsets, bits), offsets),
        "float": (offsets + F32(0.25),) * 2,
        None: (None, np.full_like(offsets, 2 ** (bits - 1))),
    }[zero_points]
    groups = np.arange(depth, dtype=np.int32) // block
    if is_shuffled:
        np.random.default_rng(0).shuffle(groups)
    operands = pack(stored, bits), scale.ravel(), given, groups if is_shuffled else None, bias
    sizes = {"K": depth, "N": units, "bits": bits, "block_size": block}

    (actual,) = run(x, lambda g, x: g.MatMulNBits(x, *operands, **sizes, **MICROSOFT), target)
    steps = stored.reshape(units, -1)[:, :depth].astype(float) - offsets[:, groups]
    expected = x @ (steps * scale[:, groups]).T + bias
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * abs(expected).max())


TABLES = {
    "int4": ((sample(I8, 6, 40) >> 4).astype(INT4), scales(6, 3), None, {}),
    "uint4-along-the-gathered-axis": (
        (sample(U8, 20, 3) >> 4).astype(UINT4),
        scales(2, 3),
        (sample(U8, 2, 3) >> 4).astype(UINT4),
        {"quantize_axis": 0},
    ),
    "packed": (sample(U8, 6, 24), scales(6, 3), sample(U8, 6, 2), {"bits": 4}),
    "bytes": (sample(U8, 6, 32), scales(6, 2), None, {"bits": 8}),
}


@on_both_targets
@pytest.mark.parametrize("name", TABLES)
def test_gather_block_quantized(name, target):
    table, scale, offsets, attributes = TABLES[name]

    def build(g, x):
        return g.GatherBlockQuantized(
            table, x, scale, offsets, block_size=16, **attributes, **MICROSOFT
        )

    assert_like_onnx_runtime(np.int64([[5, 0, -2], [1, 1, 3]]), build, target)
    (rows,) = run(np.int64([2, 99, -99]), build, target)
    assert rows.any(axis=1).tolist() == [True, False, False]


# With 7 bits, ONNX Runtime's sums cannot saturate on any CPU.
PROJECTION, COLUMN_SCALES, BIAS = sample(I8, 8, 24) // 2, scales(24), sample(F32, 24)


def attention(g, x, mask, **attributes):
    x, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    operands = x, PROJECTION, BIAS, scale, COLUMN_SCALES, mask, zero_point
    return g.QAttention(*operands, num_heads=2, **attributes, **MICROSOFT)


def integer_to_float(g, x):
    x, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    operands = x, PROJECTION, scale, COLUMN_SCALES, zero_point, None, BIAS
    return g.MatMulIntegerToFloat(*operands, **MICROSOFT)


FUSED = {
    "dynamic-matmul": lambda g, x: g.DynamicQuantizeMatMul(
        x, PROJECTION, F32(0.01), I8(3), BIAS, **MICROSOFT
    ),
    "integer-to-float": integer_to_float,
    "attention-lengths": lambda g, x: attention(g, x, np.int32([5, 2])),
    "attention-mask": lambda g, x: attention(g, x, np.int32([[1, 0, 1, 1, 0], [1, 1, 1, 0, 0]])),
    "attention-causal": lambda g, x: attention(g, x, None, unidirectional=1, scale=0.3),
    "gelu": lambda g, x: g.BiasGelu(g.Gelu(x, **MICROSOFT), BIAS[:8], **MICROSOFT),
    "fast-gelu": lambda g, x: g.FastGelu(x, BIAS[:8], **MICROSOFT),
    "skip-norm": lambda g, x: g.SkipLayerNormalization(
        x, g.Relu(x), *BIAS.reshape(3, 8), outputs=4, **MICROSOFT
    )[::3],
}


@on_both_targets
@pytest.mark.parametrize("name", FUSED)
def test_fused_layer(name, target):
    assert_like_onnx_runtime(sample(F32, 2, 5, 8), FUSED[name], target)


@on_both_targets
def test_quantized_embedding_layer(target):
    ids, mask = np.int32([[3, 9, 0, 1], [2, 2, 7, 5]]), np.int32([[1, 1, 1, 1], [1, 1, 0, 0]])
    tables = sample(U8, 10, 8), sample(U8, 6, 8), sample(U8, 2, 8), *sample(U8, 2, 8)
    operands = ids % 2, *tables, mask, *scales(5), *sample(U8, 5)

    def build(g, x):
        return g.QEmbedLayerNormalization(x, *operands, outputs=2, **MICROSOFT)

    assert_like_onnx_runtime(ids, build, target)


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
        (9, lambda g, x: g.Slice(x, starts=[0], ends=[1]), "uses opset 9"),
        (21, lambda g, x: g.Cast(x, to=TensorProto.FLOAT8E5M2), "float8_e5m2 tensors"),
        (21, lambda g, x: g.Reshape(x, g.Cast(x, to=7)), "shape must be a constant"),
        (21, lambda g, x: g.Slice(x, [1], [1]), r"is empty, of shape \(0, 4\)"),
        (21, lambda g, x: g.MatMulNBits(x, U8([0]), x, bits=3, **NBITS), "2, 4 or 8 bits"),
    ],
)
def test_unsupported_form(opset, build, cause):
    with pytest.raises(qnnc.UnsupportedError, match=cause):
        import_model(graph_of(sample(F32, 4, 4), build, opset))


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
