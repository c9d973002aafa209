"""Old opsets and sparse tensors."""

import numpy as np
import onnx
import pytest
from one_input_graphs import F32, assert_like_onnx_runtime, graph_of, sample
from onnx import helper, numpy_helper
from support import Graph, assert_same_bits

import qnnc
import qnnc.backend
from qnnc.frontend.onnx.opsets import with_readable_opset
from qnnc.frontend.onnx.sparse_tensors import without_sparse_tensors

X = sample(F32, 2, 3, 4, 6)


@pytest.mark.parametrize(
    ("opset", "build"),
    [
        (7, lambda g, x: g.Upsample(x, scales=[1.0, 1.0, 2.0, 3.0])),
        (7, lambda g, x: g.BatchNormalization(x, *abs(sample(F32, 4, 3)), spatial=1)),
        (8, lambda g, x: g.AveragePool(x, kernel_shape=[2, 2])),
        (9, lambda g, x: g.Upsample(x, F32([1, 1, 2, 2]), mode="linear")),
        (9, lambda g, x: g.Slice(x, starts=[1], ends=[-1], axes=[3])),
        (9, lambda g, x: g.TopK(g.Dropout(x, ratio=0.3), k=2, outputs=2)),
    ],
)
def test_old_ops(opset, build):
    assert_like_onnx_runtime(X, build, "reference", opset)


def test_ops_older_than_onnx_runtime_reads():
    def build(g, x):
        return g.Reshape(g.Add(x, X[0, 0], broadcast=1), shape=[6, -1])

    expected = (X + X[0, 0]).reshape(6, -1)
    assert_same_bits(qnnc.backend.run_model(graph_of(X, build, 4), X), [expected])


def test_old_model_keeps_its_symbols_and_the_names_to_cut_at():
    g = Graph(opset=9)
    first = g.Slice(g.input("x", ("n", 3, 4, 6), F32), starts=[0], ends=[1], axes=[1])
    model = g.model(g.Round(first))
    with pytest.raises(qnnc.UnsupportedError, match=r"Round node .* opset 9, which lacks it"):
        qnnc.compile(model, "reference")
    cut = qnnc.compile(model, "reference", outputs=[first], compile_at_run=False)
    assert cut.outputs[0].shape == ("n", 1, 4, 6)
    assert_same_bits(cut.run({"x": X}), [X[:, :1]])


def branch(*nodes, **contents):
    result = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    return helper.make_graph(nodes, "branch", [], [result], **contents)


def test_old_ops_in_a_subgraph():
    def build(g, x):
        first, last = (
            branch(helper.make_node("Slice", [x], [f"from{i}"], starts=[i], ends=[i + 1]))
            for i in range(2)
        )
        return g.If(np.True_, then_branch=first, else_branch=last)

    model = graph_of(X, build, 9)
    (choice,) = with_readable_opset(model, [model.graph.output[0].name]).graph.node
    for attribute in choice.attribute:
        assert (len(attribute.g.node[-1].input), attribute.g.node[-1].attribute) == (3, [])


@pytest.mark.parametrize(
    ("opset", "build", "cause"),
    [
        (9, lambda g, x: g.Slice(x, starts=[0]), "Slice node .* is not valid at opset 9: .*'ends'"),
        (9, lambda g, x: g.Upsample(x), "Upsample node .* is not valid at opset 9"),
        (
            7,
            lambda g, x: g.BatchNormalization(x, *[X[0]] * 4, spatial=0),
            "cannot convert the model from opset 7 to 10: Attribute spatial must have value 1; ",
        ),
    ],
)
def test_what_cannot_be_converted(opset, build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        qnnc.compile(graph_of(X, build, opset), "reference")


def sparse(indices, shape=(4, 6), values=(2, -3)):
    parts = numpy_helper.from_array(F32(values), "w"), numpy_helper.from_array(np.int64(indices))
    return helper.make_sparse_tensor(*parts, shape)


def adding(tensor):
    model = graph_of(X, lambda g, x: g.Add(x, "w"))
    model.graph.sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("indices", [[1, 20], [[0, 1], [3, 2]]])
def test_sparse_tensors(indices):
    dense = np.zeros((4, 6), F32)
    dense[0, 1], dense[3, 2] = 2, -3
    listed = adding(sparse(indices))
    listed.graph.input.append(helper.make_sparse_tensor_value_info("w", 1, (4, 6)))
    in_node = graph_of(X, lambda g, x: g.Add(x, g.Constant(sparse_value=sparse(indices))))
    for model in (adding(sparse(indices)), listed, in_node):
        assert_same_bits(qnnc.compile(model, "reference").run({"x": X}), [X + dense])
    assert_same_bits(qnnc.backend.run_model(listed, X, target="reference"), [X + dense])


def test_sparse_tensor_in_a_subgraph():
    inner = branch(helper.make_node("Neg", ["w"], ["y"]), sparse_initializer=[sparse([1, 20])])
    model = graph_of(X, lambda g, x: g.If(np.True_, then_branch=inner, else_branch=inner))
    for attribute in without_sparse_tensors(model).graph.node[0].attribute:
        (dense,) = map(numpy_helper.to_array, attribute.g.initializer)
        assert (dense.flat[20], attribute.g.sparse_initializer) == (-3, [])


def test_sparse_tensor_of_zeros():
    model = adding(sparse([], values=[]))
    assert_same_bits(qnnc.compile(model, "reference").run({"x": X}), [X])


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (sparse([1, 24]), "an index lies outside"),
        (sparse([-1, 2]), "an index lies outside"),
        (sparse([[0, 6], [1, 1]]), "an index lies outside"),
        (sparse([1, 2, 3]), "do not fit values"),
        (sparse([1, 2], (4, -6)), "is not valid"),
        (sparse([1, 2], (2**20, 2**20)), "passes the limit"),
    ],
)
def test_bad_sparse_tensors(tensor, cause):
    with pytest.raises(qnnc.ModelError, match=f"sparse tensor 'w': .*{cause}"):
        qnnc.compile(adding(tensor), "reference")
