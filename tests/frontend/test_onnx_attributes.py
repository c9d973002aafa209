"""No attribute is ignored in silence, and none that ONNX or ONNX Runtime defines is refused."""

import numpy as np
import onnx
import pytest
from one_input_graphs import F32, I8, MICROSOFT, U8, UNIT, attention, graph_of, run, sample
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from support import assert_same_bits

import qnnc
from qnnc.frontend.onnx import import_model, importer
from qnnc.frontend.onnx.ops import CONVERTERS

X = sample(F32, 1, 4, 2, 2)
BYTES, ONES, MATRIX, FILTERS = U8(X > 0), np.ones(4, F32), X[0, 0], sample(F32, 4, 4, 1, 1)
WINDOW = {"kernel_shape": [1, 1]}


def given(*operands, **attributes):
    return lambda op, opset: op(*operands, **attributes)


def listing(name, values, since):
    return lambda op, opset: op(X, values) if opset >= since else op(X, **{name: values})


def subgraph(inputs, outputs):
    declared = ([*map(helper.make_empty_tensor_value_info, each)] for each in (inputs, outputs))
    return helper.make_graph([], "body", *declared)


NODES = {
    **dict.fromkeys(("AveragePool", "MaxPool", "NhwcMaxPool"), given(X, **WINDOW)),
    **dict.fromkeys(("Conv", "ConvTranspose", "FusedConv"), given(X, FILTERS)),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), given(X, blocksize=2)),
    **dict.fromkeys(("Gemm", "FusedGemm", "FusedMatMul", "Mod"), given(MATRIX, MATRIX)),
    **dict.fromkeys(
        ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"),
        given(X, ONES[:2]),
    ),
    **dict.fromkeys(
        ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), given(X, X, ONES[:2])
    ),
    **dict.fromkeys(("QLinearLeakyRelu", "QLinearGlobalAveragePool"), given(BYTES, *UNIT * 2)),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "TopK"), given(ONES, [1])),
    "BatchNormalization": given(X, *[ONES] * 4),
    "Cast": given(X, to=1),
    "CastLike": given(X, X),
    "Concat": given(X, axis=0),
    "ConstantOfShape": given([1]),
    "ConvInteger": given(BYTES, U8(FILTERS > 0)),
    "CumSum": given(X, 0),
    "DequantizeLinear": given(BYTES, *UNIT),
    "Einsum": given(MATRIX, equation="ij->i"),
    "GatherBlockQuantized": given(np.ones((1, 64), U8), [0], F32([[1]])),
    "GridSample": given(X, X),
    "GroupNormalization": given(X, ONES, ONES, num_groups=4),
    "InstanceNormalization": given(X, ONES, ONES),
    "LRN": given(X, size=3),
    "MatMulNBits": given(ONES, np.ones((1, 1, 8), U8), F32([1]), K=4, N=1, block_size=16),
    "NhwcConv": given(X, FILTERS.reshape(2, 2, 2, 2)),
    "NhwcFusedConv": given(X, FILTERS[:, :2]),
    "NonMaxSuppression": given(ONES[None, None], F32([[[1]]]), [1]),
    "Pad": listing("pads", [1] * 8, since=11),
    "QAttention": given(BYTES[0], np.ones((2, 3), I8), ONES[:3], F32(1), F32(1), num_heads=1),
    "QEmbedLayerNormalization": given(
        np.int32([[0]]), None, *BYTES[0, :2], None, *BYTES[0, 0], None, *[F32(1)] * 5, *[U8(0)] * 5
    ),
    "QGemm": given(BYTES[0, 0], *UNIT, BYTES[0, 0], *UNIT),
    "QLinearAveragePool": given(BYTES, *UNIT * 2, **WINDOW),
    "QLinearConcat": given(*UNIT, BYTES, *UNIT, axis=0),
    "QLinearConv": given(BYTES, *UNIT, U8(FILTERS > 0), *UNIT * 2),
    "QLinearReduceMean": given(BYTES, *UNIT * 2, axes=[1]),
    "QLinearSoftmax": given(BYTES, *UNIT * 2, opset=13),
    "QuantizeLinear": given(X, *UNIT),
    "Range": given(0, 2, 1),
    "Reshape": given(X, [-1]),
    "Resize": lambda op, opset: op(X, *[None] * (opset > 10), ONES),
    "RoiAlign": given(X, ONES[None], [0]),
    "ScatterND": given(ONES, [[0]], F32([2])),
    **dict.fromkeys(("Scatter", "ScatterElements"), given(ONES, [0], F32([2]))),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), given(4)),
    **dict.fromkeys(("RandomNormal", "RandomUniform"), given(shape=[2])),
    "MelWeightMatrix": given(2, 8, 8000, F32(0), F32(4000)),
    "Multinomial": given(MATRIX),
    "If": given(True, then_branch=subgraph("", "x"), else_branch=subgraph("", "x")),
    "Loop": given(1, True, body=subgraph("ic", "cx")),
    "Scan": given(X, body=subgraph("r", "r"), num_scan_inputs=1),
    "Compress": given(X, [True]),
    **{
        name: given(X[0], *[np.ones((1, 2 * gates, 2), F32)] * 2)
        for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    },
    "DynamicQuantizeLSTM": given(
        X[0], *[np.ones((1, 2, 8), I8)] * 2, *[None] * 5, *[ONES[:1], I8([0])] * 2
    ),
    "Attention": given(X, X, X),
    "com.microsoft.Attention": given(X[0], np.ones((2, 3), F32), ONES[:3], num_heads=1),
    "GroupQueryAttention": given(
        *[X[0, :1]] * 3, None, None, np.int32([1]), np.int32(2), num_heads=1, kv_num_heads=1
    ),
    "MultiHeadAttention": given(*[X[0]] * 3, num_heads=1),
    "RotaryEmbedding": given(X, *[np.ones((1, 2, 1), F32)] * 2),
    "com.microsoft.RotaryEmbedding": given(X, [0], *[np.ones((2, 1), F32)] * 2),
    "MatMulBnb4": given(ONES, U8([1, 2]), ONES[:1], K=4, N=1, block_size=16, quant_type=1),
    "ReverseSequence": given(X, [1] * X.shape[1]),
    "OneHot": given([0], 2, ONES[:2]),
    "STFT": given(X[0], 1, None, 2, onesided=0),
    "Unsqueeze": listing("axes", [0], since=13),
}
"""The plainest node of each op that takes more than one float tensor."""
READERS = {
    **dict.fromkeys(("SequenceEmpty", "SplitToSequence"), "SequenceLength"),
    "Optional": "OptionalHasElement",
}
"""For each op whose result cannot be a graph's output, one that makes a tensor of it."""


def schemas():
    """The versions of the imported ops that have attributes, from opset 10 on."""
    standard = {
        (op_type, onnx.defs.get_schema(op_type, opset).since_version): opset
        for op_type in CONVERTERS
        for opset in range(onnx.defs.onnx_opset_version(), 9, -1)
        if onnx.defs.has(op_type, opset)
    }
    found = [(onnx.defs.get_schema(name, opset), opset) for (name, _), opset in standard.items()]
    for schema in get_all_operator_schema():
        op_type = f"{schema.domain}.{schema.name}".lstrip(".")
        if op_type in CONVERTERS and not onnx.defs.has(op_type):
            found.append((schema, 21))
    # A Constant has one attribute, which is its value.
    return [each for each in found if each[0].attributes and each[0].name != "Constant"]


def test_every_defined_attribute_is_read_or_known_not_to_matter(monkeypatch):
    from qnnc.frontend.onnx.unread_attributes import HARMLESS, READ_WHERE_NEEDED

    nodes, ignored = [], set()
    monkeypatch.setattr(importer, "check_attributes", lambda node, results: nodes.append(node))
    for schema, opset in schemas():

        def build(g, x, schema=schema, opset=opset):
            def op(*operands, **attributes):
                return getattr(g, schema.name)(*operands, domain=schema.domain, **attributes)

            plainest = NODES.get(f"{schema.domain}.{schema.name}") or NODES.get(schema.name)
            if schema.name == "ConcatFromSequence":
                return op(g.SequenceConstruct(X), axis=0)
            result = (plainest or given(X))(op, opset)
            return getattr(g, READERS[schema.name])(result) if schema.name in READERS else result

        import_model(graph_of(X, build, opset))
        node = nodes[-1 - (schema.name in READERS)]
        op_type, read = node.op_type, node.attributes_read
        ignored |= {
            (op_type, name)
            for name in set(schema.attributes) - read - set(READ_WHERE_NEEDED.get(op_type, ()))
            # FusedGemm reads whichever of these it is given.
            if op_type not in HARMLESS.get(name, ()) and not name.startswith("activation_")
        }
    assert not ignored


@pytest.mark.parametrize(
    ("opset", "build", "cause"),
    [
        (21, lambda g, x: g.Relu(x, alpha=0.1), "Relu node .*attribute 'alpha' is not supported"),
        (21, lambda g, x: g.Add(x, g.Neg(X, axis=1, broadcast=1)), "'axis' and 'broadcast'"),
        (13, lambda g, x: g.Clip(x, max=6.0), "attribute 'max'"),
        (18, lambda g, x: g.ReduceSum(x, [1], axes=[2]), "attribute 'axes'"),
        (21, lambda g, x: g.Softmax(x, saturate=1), "attribute 'saturate'"),
        (21, lambda g, x: g.FastGelu(x, approximate="none", **MICROSOFT), "'approximate'"),
        (21, lambda g, x: attention(g, sample(F32, 1, 2, 8), None, qkv_hidden_sizes=[4]), "qkv"),
    ],
)
def test_an_unread_attribute_is_refused(opset, build, cause):
    with pytest.raises(qnnc.UnsupportedError, match=cause):
        import_model(graph_of(X, build, opset))


def test_split_must_have_the_outputs_that_it_names():
    with pytest.raises(qnnc.ModelError, match="num_outputs is 4, but it has 2 outputs"):
        import_model(graph_of(X, lambda g, x: g.Split(x, axis=1, num_outputs=4, outputs=2)))


def after_nothing(op_type, **attributes):
    def build(g, x):
        return g.Concat(x, getattr(g, op_type)(g.Slice(x, [0], [0]), **attributes), axis=0)

    return build


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.Cast(x, to=1, saturate=0),
        lambda g, x: g.Dropout(x, seed=3),
        lambda g, x: g.Identity(x, __note="left by a tool"),
        lambda g, x: g.CumSum(x, 0, reverse=1),
        lambda g, x: g.MaxPool(x, storage_order=1, **WINDOW),
        lambda g, x: g.ReduceMax(x, [0], noop_with_empty_axes=1),
        lambda g, x: g.Resize(x, None, ONES, cubic_coeff_a=-0.5, extrapolation_value=2.0),
        lambda g, x: g.Resize(x, None, ONES, mode="linear", nearest_mode="floor", antialias=1),
        after_nothing("Softmax", axis=1),
        after_nothing("Trilu", upper=0),
    ],
)
def test_an_attribute_without_effect_is_accepted(build):
    assert_same_bits(run(X, build, "reference"), [X])
