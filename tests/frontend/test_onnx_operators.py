"""The ops that ONNX Runtime's quantizers write: QOperator form, packed weights and fused layers."""

import numpy as np
import pytest
from one_input_graphs import (
    BIAS,
    COLUMN_SCALES,
    F32,
    I8,
    IMAGE,
    INT4,
    MICROSOFT,
    PROJECTION,
    U8,
    UINT4,
    UNIT,
    assert_like_onnx_runtime,
    attention,
    on_both_targets,
    run,
    sample,
    scales,
)
from packed_models import pack
from support import assert_same_bits

SOURCE, OTHER, RESULT = (F32(0.0371), U8(121)), (F32(0.0193), U8(90)), (F32(0.0533), U8(104))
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
