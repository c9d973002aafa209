"""A small network in each form that ONNX Runtime's quantizers write."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support import Graph, random_array, run_onnx_runtime

import qnnc

SHAPE = (2, 3, 8, 8)


def network():
    random = np.random.default_rng(0)

    def weights(*shape):
        return random_array(random, shape, "float32") / np.float32(3)

    g = Graph()
    x = g.Pad(g.input("x", SHAPE, "float32"), [0, 0, 1, 1, 0, 0, 1, 1], np.float32(0))
    x = g.LeakyRelu(g.Conv(x, weights(8, 3, 3, 3), weights(8)), alpha=0.1)
    left, right = g.Split(x, [4, 4], axis=1, outputs=2)
    coarse = g.AveragePool(g.Mul(left, g.Sigmoid(right)), kernel_shape=[2, 2], strides=[2, 2])
    fine = g.Resize(coarse, None, np.float32([1, 1, 2, 2]))
    x = g.Concat(g.Add(fine, left), g.Relu(g.Conv(right, weights(4, 4, 1, 1))), axis=1)
    x = g.Flatten(g.GlobalAveragePool(g.MaxPool(x, kernel_shape=[2, 2])))
    x = g.MatMul(g.Gemm(x, weights(16, 8), weights(16), transB=1), weights(16, 10))
    model = g.model(g.Softmax(x))
    output = model.graph.output[0]
    output.CopyFrom(helper.make_tensor_value_info(output.name, TensorProto.FLOAT, (2, 10)))
    return model


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        random = np.random.default_rng(1)
        self.feeds = iter([{"x": random_array(random, SHAPE, "float32")} for _ in range(8)])

    def get_next(self):
        return next(self.feeds, None)


# With 7-bit weights, ONNX Runtime's own sums cannot saturate on any CPU.
UNSIGNED = {"activation_type": QuantType.QUInt8, "reduce_range": True}
FORMS = {
    "qdq": ({"per_channel": True}, "DequantizeLinear"),
    "qdq-float-weights-and-bias": (
        {**UNSIGNED, "extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
        "QuantizeLinear",
    ),
    "qdq-symmetric": ({"extra_options": {"ActivationSymmetric": True}}, "Relu"),
    "qdq-16-bit": ({"activation_type": QuantType.QUInt16}, "DequantizeLinear"),
    "qdq-4-bit": ({"weight_type": QuantType.QInt4, "per_channel": True}, "DequantizeLinear"),
    "qoperator": ({**UNSIGNED, "quant_format": QuantFormat.QOperator}, "QLinearConcat"),
    "qoperator-per-channel": (
        {**UNSIGNED, "quant_format": QuantFormat.QOperator, "per_channel": True},
        "QGemm",
    ),
    "dynamic": (None, "ConvInteger"),
}


@pytest.mark.parametrize("form", FORMS)
def test_quantized_network(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the quantizer leaves files in the working directory
    (options, telltale), source, path = FORMS[form], tmp_path / "f32.onnx", tmp_path / "q.onnx"
    onnx.save(network(), source)
    if options is None:
        quantization.quantize_dynamic(source, path, reduce_range=True)
    else:
        quantization.quantize_static(source, path, Images(), **options)
    assert telltale in {node.op_type for node in onnx.load(path).graph.node}
    feed = Images().get_next()
    (expected,) = run_onnx_runtime(path, feed)
    for target in ("reference", "host"):
        (actual,) = qnnc.compile(path, target).run(feed)
        # One step of the quantized probabilities.
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1.01 / 255, strict=True)
