"""Each family of ops between dequantize and quantize, held against the graph as written."""

import numpy as np
import pytest
from support import Graph, random_inputs
from test_rewrites import (
    BIAS,
    F32,
    I8,
    SCALES,
    SHAPE,
    U8,
    WEIGHT_SCALES,
    WEIGHTS,
    ZERO_POINTS,
    assert_all_integer,
    close,
    conv,
    qnn_stage,
    rewritten,
    stored_bias,
)

import qnnc
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import dtype_of
from qnnc.driver.sources import to_module
from qnnc.lowering.pipeline import run_passes
from qnnc.transforms.to_integer import FakeQuantizationToInteger, why_float

MATRIX = WEIGHTS.reshape(-1)[:20].reshape(4, 5)
MASK = np.arange(25).reshape(5, 5) % 3 == 0
CHANNELS = F32([1.5, -0.7, 0.3, 2]).reshape(4, 1, 1)


def real(g, x, scale=0.05):
    return g.dq(x, scale, U8(120))


def other(g, x):
    return g.dq(g.Transpose(x, perm=[0, 1, 3, 2]), 0.03, U8(90))


def per_channel(g, x):
    return g.dq(x, SCALES, ZERO_POINTS)


def fine(g, y):
    return g.q(y, 1 / 128, U8(127))


def signed(g, x):
    return g.dq(g.q(real(g, x), 0.05, I8(-8)), 0.05, I8(-8))


def gemm(g, x, **attributes):
    bias = g.dq(BIAS[:4], F32(0.05) * SCALES / 99, np.zeros(4, np.int32), 0)
    weights = g.dq(MATRIX, SCALES / 99, I8([0] * 4), 0)
    return g.Gemm(g.Reshape(real(g, x), [40, 5]), weights, bias, transB=1, **attributes)


def transposed_conv(g, x, weights, axis, **attributes):
    count = weights.shape[axis]
    weights = g.dq(weights, WEIGHT_SCALES[:count], I8([3, -9, 0, 40])[:count], axis)
    return close(g, g.ConvTranspose(real(g, x), weights, strides=[2, 2], **attributes))


def gelu(g, y):
    return g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, F32(2**0.5))), F32(1))), F32(0.5))


def rows_of(g, x):
    return g.Mod(g.Cast(x, to=7), np.int64(4))


# The op that each graph must come to, with nothing left in float.
INTEGER = {
    "transposed": (qnn.Conv2DTransposeOp, lambda g, x: transposed_conv(g, x, WEIGHTS, 1)),
    "transposed-grouped": (
        qnn.Conv2DTransposeOp,
        lambda g, x: transposed_conv(g, x, WEIGHTS[:, :2], 1, group=2),
    ),
    "transposed-depthwise": (
        qnn.Conv2DTransposeOp,
        lambda g, x: transposed_conv(g, x, WEIGHTS[:, :2], 0, group=4),
    ),
    "uniform-vectors": (
        qnn.Conv2DOp,
        lambda g, x: close(g, g.Conv(g.dq(x, [0.1] * 4, U8([9] * 4)), g.dq(WEIGHTS, 2e-4, I8(0)))),
    ),
    "gemm-alpha-beta": (qnn.DenseOp, lambda g, x: close(g, gemm(g, x, alpha=0.7, beta=-3.0))),
    "gemm-heads": (
        qnn.DenseOp,
        lambda g, x: close(g, g.Transpose(g.Reshape(gemm(g, x), [40, 2, 2]), perm=[1, 0, 2])),
    ),
    "gemm-moved-then-scaled": (
        qnn.DenseOp,
        lambda g, x: close(
            g, g.Sub(F32(1), g.Mul(g.Transpose(gemm(g, x)), CHANNELS.reshape(4, 1)))
        ),
    ),
    "gemm-split": (
        qnn.DenseOp,
        lambda g, x: g.Concat(
            *(
                g.q(part, scale, U8(99))
                for part, scale in zip(
                    g.Split(gemm(g, x), axis=1, num_outputs=2, outputs=2), (0.1, 0.2), strict=True
                )
            ),
            axis=0,
        ),
    ),
    "scaled-operand": (
        qnn.BatchMatmulOp,
        lambda g, x: close(g, g.MatMul(g.Div(real(g, x), F32(8.1)), other(g, x))),
    ),
    "joined-weights": (
        qnn.Conv2DOp,
        lambda g, x: close(
            g,
            g.Conv(
                real(g, x),
                g.Concat(g.dq(WEIGHTS, 2e-4, I8(1)), g.dq(WEIGHTS[:2], 5e-4, I8(-7)), axis=0),
            ),
        ),
    ),
    "padded-conv": (
        qnn.Conv2DOp,
        lambda g, x: close(
            g, g.Conv(g.Pad(real(g, x), [0, 0, 1, 2, 0, 0, 0, 1]), g.dq(WEIGHTS, 2e-4, I8(0)))
        ),
    ),
    "slice-channels": (
        nn.SliceOp,
        lambda g, x: close(g, g.Slice(per_channel(g, x), [3], [0], [1], [-2])),
    ),
    "slice-channels-upward": (
        nn.SliceOp,
        lambda g, x: g.q(g.Slice(conv(g, x), [3], [0], [1], [-2]), SCALES[:2], ZERO_POINTS[:2]),
    ),
    "transpose-upward": (
        nn.TransposeOp,
        lambda g, x: g.q(g.Transpose(conv(g, x), perm=[0, 2, 3, 1]), SCALES, ZERO_POINTS, 3),
    ),
    "broadcast": (
        nn.BroadcastOp,
        lambda g, x: close(g, g.Expand(per_channel(g, x), [3, 1, 1, 1, 1])),
    ),
    "gather": (
        nn.GatherOp,
        lambda g, x: close(g, g.Gather(per_channel(g, x), [[1, 0], [0, -1]], axis=0)),
    ),
    "gather-channels": (
        nn.GatherOp,
        lambda g, x: close(g, g.Gather(per_channel(g, x), [3, 0, -3], axis=1)),
    ),
    "pad-any-value": (
        nn.PadOp,
        lambda g, x: close(g, g.Pad(real(g, x), [0, 1, 0, 0, 0, 0, 1, 0], F32(9.01))),
    ),
    "concatenate": (
        nn.ConcatenateOp,
        lambda g, x: close(
            g, g.Concat(real(g, x), other(g, x), np.full((2, 4, 5, 1), 11.5, F32), axis=-1)
        ),
    ),
    "concatenate-channels": (
        nn.ConcatenateOp,
        lambda g, x: g.q(
            g.Concat(per_channel(g, x), per_channel(g, x), axis=1),
            np.hstack([SCALES, SCALES[::-1]]),
            np.hstack([ZERO_POINTS, ZERO_POINTS[::-1]]),
        ),
    ),
    "select": (
        nn.SelectOp,
        lambda g, x: g.q(g.Where(MASK, real(g, x), other(g, x)), SCALES, ZERO_POINTS),
    ),
    "reduce-max": (nn.ReduceMaxOp, lambda g, x: close(g, g.ReduceMax(per_channel(g, x), [0, 3]))),
    "reduce-channels": (nn.ReduceMaxOp, lambda g, x: close(g, g.ReduceMax(per_channel(g, x), [1]))),
    "reduce-min": (nn.ReduceMinOp, lambda g, x: close(g, g.ReduceMin(conv(g, x), [1]))),
    "argmax": (nn.ArgMaxOp, lambda g, x: g.ArgMax(per_channel(g, x), axis=2)),
    "argmin": (nn.ArgMinOp, lambda g, x: g.ArgMin(real(g, x), axis=1)),
    "maximum": (nn.MaximumOp, lambda g, x: close(g, g.Max(real(g, x), other(g, x)))),
    "minimum": (nn.MinimumOp, lambda g, x: close(g, g.Min(per_channel(g, x), other(g, x)))),
    "subtract": (qnn.SubtractOp, lambda g, x: close(g, g.Sub(per_channel(g, x), other(g, x)))),
    "mul": (qnn.MulOp, lambda g, x: close(g, g.Mul(per_channel(g, x), other(g, x)))),
    "constant-beyond-the-range": (
        qnn.RequantizeOp,
        lambda g, x: g.q(g.Add(real(g, x, 0.01), F32(20.003)), 0.1, U8(0)),
    ),
    "affine-chain": (
        qnn.RequantizeOp,
        lambda g, x: close(
            g, g.Div(g.Sub(CHANNELS, g.Mul(per_channel(g, x), CHANNELS)), F32(-1.7))
        ),
    ),
    "position-embedding": (
        qnn.RequantizeOp,
        lambda g, x: close(g, g.Add(real(g, x), MATRIX.reshape(4, 1, 5) / F32(31))),
    ),
    "hard-sigmoid": (qnn.RequantizeOp, lambda g, x: fine(g, g.HardSigmoid(real(g, x)))),
    "mean-image": (qnn.AvgPool2DOp, lambda g, x: close(g, g.ReduceMean(per_channel(g, x), [2, 3]))),
    "mean-scattered": (
        qnn.AvgPool2DOp,
        lambda g, x: g.q(g.ReduceMean(per_channel(g, x), [0, 2], keepdims=0), 0.0931, U8(110)),
    ),
    "softmax": (qnn.SoftmaxOp, lambda g, x: fine(g, g.Softmax(real(g, x), axis=1))),
    "softmax-temperature": (
        qnn.SoftmaxOp,
        lambda g, x: fine(g, g.Softmax(g.Mul(real(g, x), F32(0.3)))),
    ),
    "leaky-relu": (qnn.LeakyReluOp, lambda g, x: close(g, g.LeakyRelu(real(g, x), alpha=0.23))),
    "leaky-relu-negative-scale": (
        nn.GatherOp,
        lambda g, x: close(g, g.LeakyRelu(real(g, x, -0.05), alpha=0.23)),
    ),
    "sigmoid": (qnn.SigmoidOp, lambda g, x: fine(g, g.Sigmoid(real(g, x)))),
    "log-of-negatives": (qnn.LogOp, lambda g, x: close(g, g.Log(real(g, x)))),
    "gelu-spelt-out": (qnn.GeluOp, lambda g, x: close(g, gelu(g, signed(g, x)))),
    "silu-table": (nn.GatherOp, lambda g, x: close(g, g.Mul(y := real(g, x), g.Sigmoid(y)))),
    "elu-table": (nn.GatherOp, lambda g, x: close(g, g.Elu(signed(g, x)))),
    "relu-in-a-diamond": (
        nn.GatherOp,
        lambda g, x: close(g, g.Sub(g.Sqrt(g.Relu(y := signed(g, x))), y)),
    ),
}

# What an op that stays float must give as its reason.
FLOAT = {
    "lie along axis 0, inside the sum": lambda g, x: transposed_conv(g, x, WEIGHTS, 0),
    "only a scale may vary": lambda g, x: close(g, g.MatMul(per_channel(g, x), other(g, x))),
    "does not keep axis 1": lambda g, x: g.ReduceMax(per_channel(g, x), [1]),
    "does not keep axis 0": lambda g, x: g.q(
        g.Reshape(conv(g, x), [4, 18]), SCALES, ZERO_POINTS, 0
    ),
    "lengthens axis 1": lambda g, x: g.Concat(y := per_channel(g, x), y, axis=1),
    "searched axis 1": lambda g, x: g.ArgMax(per_channel(g, x), axis=1),
    "not known to be positive": lambda g, x: g.ArgMax(real(g, x, -0.05), axis=1),
    "overflow alike": lambda g, x: g.ArgMax(real(g, x, 1e37), axis=1),
    "averaged axis 1": lambda g, x: close(g, g.ReduceMean(per_channel(g, x), [1])),
    "could be NaN": lambda g, x: close(g, g.Max(g.Log(real(g, x)), g.Abs(other(g, x)))),
    "needs one scale and zero point": lambda g, x: fine(g, g.Tanh(per_channel(g, x))),
    "but they vary on axis 1": lambda g, x: g.q(
        g.Pad(real(g, x), [0, 0, 1, 0, 0, 0, 0, 0], F32(1.01)), SCALES, ZERO_POINTS
    ),
    "too fine": lambda g, x: g.q(g.Softmax(real(g, x, 0.2)), 1e-10, U8(0)),
    "round away whole steps": lambda g, x: close(
        g, g.Sub(g.Add(per_channel(g, x), F32(1e7)), F32(1e7))
    ),
    "could overflow float32": lambda g, x: close(
        g, g.Div(g.Mul(per_channel(g, x), F32(1e38)), F32(1e38))
    ),
    "product of its scales": lambda g, x: g.q(
        g.Mul(real(g, x, 1e-21), g.dq(g.Transpose(x, perm=[0, 1, 3, 2]), 1e-21, U8(9))),
        1e-40,
        U8(99),
    ),
    "more than 256 entries": lambda g, x: close(
        g, g.Elu(g.dq(g.Cast(x, to=5), 0.05, np.int16(120)))
    ),
}


@pytest.mark.parametrize("name", INTEGER)
def test_becomes_integer(name):
    kind, build = INTEGER[name]
    ops = rewritten(build)
    assert_all_integer(ops)
    assert any(isinstance(op, kind) for op in ops)


@pytest.mark.parametrize("reason", FLOAT)
def test_stays_float_and_right(reason):
    assert any(reason in why_float(op) for op in rewritten(FLOAT[reason]))


def model_of(build, dtype="uint8"):
    g = Graph()
    return g.model(build(g, g.input("x", SHAPE, dtype)))


def assert_keeps_floats(model, tolerance=0.0):
    literal = qnnc.compile(model, "reference", rewrites=False)
    inputs = random_inputs(literal)
    (expected,) = literal.run(inputs)
    for target in ("reference", "host"):
        (actual,) = qnnc.compile(model, target).run(inputs)
        np.testing.assert_allclose(actual, expected, 0, tolerance * abs(expected).max())


@pytest.mark.parametrize("parameters", [(0.1, I8(3)), (SCALES, I8([1, -2, 3, 0]), 0)])
def test_embeddings_stay_8_bit(parameters):
    model = model_of(lambda g, x: g.Gather(g.dq(MATRIX, *parameters), rows_of(g, x)))
    assert_keeps_floats(model)
    (lookup,) = (op for op in qnn_stage(model) if op.operands[0].type.get_shape() == MATRIX.shape)
    assert isinstance(lookup, nn.GatherOp) and dtype_of(lookup.result) == I8


def test_blocked_embeddings_stay_8_bit():
    def build(g, x):
        scales = np.outer(SCALES, F32([1, 2, 3]))
        table = g.DequantizeLinear(MATRIX, scales, MATRIX[:, :3], axis=1, block_size=2)
        return g.Gather(table, rows_of(g, x))

    assert_keeps_floats(model_of(build))
    assert isinstance(qnn_stage(model_of(build))[-1], qnn.DequantizeBlocksOp)


def test_scales_for_each_batch_leave_the_product_in_integers():
    model = model_of(lambda g, x: g.MatMul(g.dq(x, SCALES, U8([99] * 4)), other(g, x)))
    assert_keeps_floats(model, 1e-6)
    assert any(isinstance(op, qnn.BatchMatmulOp) for op in qnn_stage(model))


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.Floor(g.Mul(real(g, x, 0.1), F32(30))),
        lambda g, x: g.Pad(real(g, x), [0, 0, 0, 1, 0, 0, 0, 0], F32(0.51)),
        lambda g, x: g.Pad(real(g, x, 0.5), [0, 0, 0, 1, 0, 0, 0, 0], F32(100)),
        lambda g, x: g.Pad(per_channel(g, x), [0, 0, 0, 1, 0, 0, 0, 0]),
        lambda g, x: g.Concat(real(g, x), other(g, x), axis=0),
        lambda g, x: g.Clip(real(g, x, 0.5), F32(-3), F32(2.25)),
        lambda g, x: g.Max(real(g, x, -0.5), real(g, g.Transpose(x, perm=[0, 1, 3, 2]), -0.5)),
    ],
)
def test_floats_that_nothing_quantizes_keep_their_values(build):
    assert_keeps_floats(model_of(build))


def test_quantize_passes_movement_even_with_nan():
    def build(g, x):
        moved = g.Slice(g.Transpose(g.Sqrt(x), perm=[3, 1, 0, 2]), [1], [4])
        return close(g, g.Reshape(moved, [-1]))

    model = model_of(build, "float32")
    assert_keeps_floats(model)
    assert [op.name for op in qnn_stage(model)[:2]] == ["nn.sqrt", "qnn.quantize"]


def test_a_slice_of_an_input_is_taken_before_quantizing():
    model = model_of(lambda g, x: close(g, g.Slice(x, [0], [1])), "float32")
    assert [op.name for op in qnn_stage(model)] == ["nn.slice", "qnn.quantize"]


def run_strictly(build, dtype="uint8"):
    module = to_module(model_of(build, dtype), "test")
    run_passes(module, [FakeQuantizationToInteger(strict=True)])


def test_strict_accepts_float_work_outside_the_quantized_part():
    def build(g, x):
        return g.Softmax(conv(g, g.q(g.Tanh(x), 0.1, U8(128)), stored_bias(g)))

    run_strictly(build, "float32")


def test_strict_lists_each_node_with_its_reason():
    def build(g, x):
        squashed = fine(g, g.Tanh(conv(g, x), name="squash"))
        return g.Conv(real(g, squashed), WEIGHTS / F32(99), name="head")

    with pytest.raises(qnnc.QnncError) as raised:
        run_strictly(build)
    assert "2 op(s) stay float" in str(raised.value)
    assert "nn.tanh (node 'squash'): its input is not quantized" in str(raised.value)
    assert "nn.conv2d (node 'head'): its weights operand is not quantized" in str(raised.value)
