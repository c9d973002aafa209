"""Cutting a graph, and the advice on where to cut that comes with a refusal."""

import ast
import re
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper
from support import Graph, assert_same_bits

import qnnc
from qnnc.tools import cli

X = np.float32([[-1, 2], [3, -4]])


def subgraph(nodes, outputs, inputs=()):
    inputs, outputs = (
        list(map(helper.make_empty_tensor_value_info, names)) for names in (inputs, outputs)
    )
    return helper.make_graph(nodes, "body", inputs, outputs)


def refusal(model):
    """The message, and the names that it says to cut at."""
    with pytest.raises(qnnc.UnsupportedError) as caught:
        qnnc.compile(model, "reference")
    advice = re.search(r"outputs=(.*)", str(caught.value))
    return str(caught.value), advice and ast.literal_eval(advice[1])


@pytest.mark.parametrize("batch", [2, "batch"])
def test_if_names_what_its_branches_read(batch):
    g = Graph()
    x = g.input("x", (batch, 2), "float32")
    positive, negated, magnitude = g.Relu(x), g.Neg(x), g.Abs(x)
    condition = g.Greater(g.ReduceSum(x, keepdims=0), np.float32(0))
    doubled = helper.make_node("Unheard", [positive, positive], ["doubled"])
    branches = subgraph([doubled], ["doubled"]), subgraph([], [negated])
    chosen = g.If(condition, then_branch=branches[0], else_branch=branches[1], name="choice")
    model = g.model(g.Mul(chosen, g.Add(np.float32(1), np.float32(2))), magnitude)
    message, names = refusal(model)
    assert "Unheard: 'doubled' (in If)" in message
    expected = {magnitude: abs(X), condition: np.array(False), positive: X.clip(0), negated: -X}
    assert sorted(names) == sorted(expected)
    outputs = qnnc.compile(model, outputs=names).run({"x": X})
    assert_same_bits(outputs, [expected[name] for name in names])


def test_loop_names_what_nested_graphs_read():
    g = Graph()
    x = g.input("x", (2, 2), "float32")
    start, step = g.Relu(x), g.Neg(x)
    inner = subgraph([helper.make_node("Unheard", ["so_far", step], ["sum"])], ["sum"])
    choice = helper.make_node("If", ["goes_on"], ["next"], then_branch=inner, else_branch=inner)
    body = subgraph([choice], ["goes_on", "next"], ["turn", "goes_on", "so_far"])
    message, names = refusal(g.model(g.Loop(3, True, start, body=body)))
    assert "Unheard" in message and names == [start, step]


def test_advice_avoids_every_refusal_at_once():
    g = Graph()
    x = g.input("x", (2, 2), "float32")
    first, second = g.Relu(x), g.Neg(x)
    unknown = g.Unheard(first)
    remainder = g.Exp(g.Dropout(second, np.float32(0.5), np.True_, name="rest"))
    nothing = g.Slice(x, [0], [0])
    message, names = refusal(g.model(g.Concat(unknown, remainder, nothing, axis=0)))
    assert "Unheard" in message and "Dropout node 'rest': " in message
    assert names == [first, second]


def test_an_unsupported_second_output():
    g = Graph()
    image = g.Relu(g.input("x", (1, 1, 2), "float32"))
    message, names = refusal(g.model(g.Neg(g.Abs(image, outputs=2)[1])))
    assert "only its first output is supported" in message and names == [image]


def test_no_advice_where_nothing_comes_before():
    g = Graph()
    message, names = refusal(g.model(g.Unheard(g.input("x", (2, 2), "float32"))))
    assert "Unheard" in message and names is None


def test_advice_pasted_into_the_command(tmp_path, capsys):
    g = Graph()
    x = g.input("x", (2, 2), "float32")
    names = ["/head/it's (1)", "onnx::Neg 7"]
    g.nodes += [
        helper.make_node(op, [x], [name]) for op, name in zip(("Relu", "Neg"), names, strict=True)
    ]
    model, inputs, outputs = (str(tmp_path / name) for name in ("m.onnx", "in.npz", "out.npz"))
    onnx.save(g.model(g.Unheard(*names)), model)
    np.savez(inputs, x=X)
    command = ["run", model, "--inputs", inputs, "--outputs", outputs]
    assert cli.main(command) == 1
    advice = re.search(r"--output-names .*", capsys.readouterr().err)[0]
    assert cli.main([*command, *shlex.split(advice)]) == 0
    with np.load(outputs) as results:
        assert_same_bits([results[name] for name in names], [X.clip(0), -X])
