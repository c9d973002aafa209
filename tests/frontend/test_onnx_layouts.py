"""ONNX Runtime's channels-last ops, and quantized 3-D convolutions."""

import numpy as np
import onnx
import onnxruntime
import pytest
from one_input_graphs import F32, I8, MICROSOFT, U8, graph_of, run, sample, scales
from support import DIGITS, Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc
from qnnc.dialects.program import Program
from qnnc.frontend.onnx import import_model
from qnnc.lowering.pipeline import pipeline, run_passes

LAST, FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
IN, OUT = (F32(0.05), U8(121)), (F32(0.1), U8(99))
on_both_targets = pytest.mark.parametrize("target", ["reference", slow("host")])


def rewritten_ops(model):
    program = Program(import_model(model))
    run_passes(program.module, pipeline(program, None, "qnn", strict=True))
    return [op.name for op in program.module.walk()]


def test_model_that_onnx_runtime_has_optimized(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 3
    onnxruntime.InferenceSession(DIGITS, options)
    saved, feed = onnx.load(tmp_path / "saved.onnx"), {"image": abs(sample(F32, 1, 1, 8, 8)) / 3}
    assert any(each.name == "channels_last" for node in saved.graph.node for each in node.attribute)
    assert rewritten_ops(saved).count("nn.transpose") <= 1
    assert_same_bits(*(qnnc.compile(each, "reference").run(feed) for each in (saved, DIGITS)))


@on_both_targets
@pytest.mark.parametrize("image", [(7,), (5, 6), (4, 5, 3)])
def test_quantized_channels_last(image, target):
    rank, g = len(image), Graph()
    x = g.input("x", ("n", *"dhw"[:rank], 4), U8)
    weights = sample(I8, 6, 2, *[2] * rank) // 2, scales(6) / 4, I8(0)
    x = g.QLinearConv(x, *IN, *weights, *OUT, group=2, channels_last=1, **MICROSOFT)
    pooled = g.NhwcMaxPool(x, kernel_shape=[2] * rank, pads=[1, 0] * rank, **MICROSOFT)
    model, feed = g.model(x, pooled), {"x": sample(U8, 2, *image, 4)}
    compiled = qnnc.compile(model, target, compile_at_run=False)
    assert_same_bits(compiled.run(feed), run_onnx_runtime(model, feed))


def test_float_channels_last():
    """ONNX Runtime has no kernels for these on x86."""
    x, weights, bias = sample(F32, 2, 4, 5, 6), sample(F32, 4, 4, 3, 3), sample(F32, 4)
    same, window = {"pads": [1] * 4}, {"kernel_shape": [2, 3]}

    def usual(g, x):
        y = g.Conv(x, weights, bias, **same)
        pools = g.MaxPool(x, **window), g.AveragePool(x, **window), g.GlobalAveragePool(x)
        return [y, g.Relu(g.Add(y, x)), *pools]

    def last(g, x):
        pool = window | (internal := {"domain": "com.ms.internal.nhwc"})
        return [
            g.NhwcConv(x, weights.transpose(LAST), bias, **same, **MICROSOFT),
            g.NhwcFusedConv(x, weights, bias, x, activation="Relu", **same, **MICROSOFT),
            *(g.MaxPool(x, **pool), g.AveragePool(x, **pool), g.GlobalAveragePool(x, **internal)),
        ]

    results = run(np.ascontiguousarray(x.transpose(LAST)), last, "reference")
    assert_same_bits([each.transpose(FIRST) for each in results], run(x, usual, "reference"))


def test_layout_for_one_cpu_is_refused():
    model = graph_of(sample(F32, 1, 8), lambda g, x: g.Conv(x, x, domain="com.microsoft.nchwc"))
    with pytest.raises(qnnc.UnsupportedError, match="save at ORT_ENABLE_EXTENDED"):
        import_model(model)


@on_both_targets
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((6, 4, 3, 3, 3), {"pads": [1] * 6}),
        ((6, 2, 3, 2, 2), {"group": 2, "pads": [2, 0, 1, 1, 1, 0], "dilations": [2, 1, 1]}),
        ((6, 4, 2, 3, 1), {"strides": [2, 1, 3], "auto_pad": "SAME_LOWER"}),
        ((4, 1, 3, 2, 3), {"group": 4, "strides": [2, 2, 1], "pads": [1, 1, 0, 2, 0, 1]}),
        ((8, 1, 2, 2, 2), {"group": 4, "dilations": [1, 2, 1]}),
    ],
)
def test_integer_3d_convolutions(shape, attributes, target):
    # With 7 bits, ONNX Runtime's sums cannot saturate on any CPU.
    weights, scale, units = sample(I8, *shape) // 2, scales(shape[0]) / 4, shape[0]
    bias, zeros = sample(np.int16, units).astype(np.int32) // 8, np.zeros(units, I8)
    g = Graph()
    x = g.input("x", ("n", 4, "d", "h", "w"), U8)
    real = g.dq(x, *IN), g.dq(weights, scale, zeros, 0), g.dq(bias, scale * IN[0], None, 0)
    model = g.model(
        g.ConvInteger(x, weights, IN[1], I8(3), **attributes),
        g.QLinearConv(x, *IN, weights, scale, zeros, *OUT, bias, **attributes),
        g.q(g.Conv(*real, **attributes), *OUT),
    )
    assert rewritten_ops(model).count("qnn.conv2d") == 3
    compiled = qnnc.compile(model, target, compile_at_run=False)
    for sizes in [(2, 4, 5, 4, 3), (1, 4, 8, 5, 7)]:
        feed = {"x": sample(U8, *sizes)}
        sums, stored, _ = run_onnx_runtime(model, feed)
        assert_same_bits(compiled.run(feed), [sums, stored, stored])
