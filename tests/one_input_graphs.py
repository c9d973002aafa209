"""Writing an ONNX graph of one input, running it, and holding it against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import Graph, random_array, run_onnx_runtime

import qnnc
from qnnc.frontend.onnx import import_model

F16, F32, I8, U8 = np.float16, np.float32, np.int8, np.uint8
INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))
BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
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


UNIT = (F32(1 / 256), U8(0))
IMAGE = sample(U8, 2, 4, 5, 6)

# With 7 bits, ONNX Runtime's sums cannot saturate on any CPU.
PROJECTION, COLUMN_SCALES, BIAS = sample(I8, 8, 24) // 2, scales(24), sample(F32, 24)


def attention(g, x, mask, **attributes):
    x, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    operands = x, PROJECTION, BIAS, scale, COLUMN_SCALES, mask, zero_point
    return g.QAttention(*operands, num_heads=2, **attributes, **MICROSOFT)
