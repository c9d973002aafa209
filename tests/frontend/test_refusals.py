"""A refusal lists every obstacle once, with a node and a remedy, and fits on a screen."""

import ast
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Graph, assert_same_bits

import qnnc
import qnnc.backend
from qnnc.tools import cli, qopt

F32 = np.float32


def refusal(model, **options):
    with pytest.raises(qnnc.UnsupportedError) as caught:
        qnnc.compile(model, "reference", **options)
    message = str(caught.value)
    assert sum(-(-len(line) // 100) for line in message.split("\n")) <= 27
    return message


def line_of(message, words):
    (line,) = (line for line in message.split("\n") if words in line)
    return line


def cut_of(message):
    return ast.literal_eval(re.search(r"outputs=(.*)", message)[1])


def body(*nodes):
    return helper.make_graph(
        nodes, "body", [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    )


def test_obstacles_behind_an_unknown_op():
    g = Graph()
    x = g.Unheard(g.Relu(g.input("x", ("batch", 4), F32)), name="first")
    x = g.Dropout(x, F32(0.5), np.True_, name="drop")
    x = g.Cos(g.Sin(g.Cast(x, to=TensorProto.DOUBLE), name="sine"))
    x = g.Cast(g.Cast(x, to=TensorProto.COMPLEX64, name="narrow"), to=TensorProto.FLOAT)
    x = g.Relu(x, name="leaky", slope=0.5)
    length = g.Cast(g.ReduceSum(x, keepdims=0), to=TensorProto.INT64)
    message = refusal(g.model(g.CumSum(x, length, name="sums")))
    assert len(message.split("\n")) == 9
    assert "'slope' is not supported; export" in line_of(message, "Relu node 'leaky'")
    assert "; write it with supported ops" in line_of(message, "Unheard: 'first'")
    assert "; export the model for inference" in line_of(message, "Dropout node 'drop'")
    assert "float64; export it" in line_of(message, "Sin node 'sine' and 1 more (Sin, Cos)")
    assert "complex64" in line_of(message, "Cast node 'narrow'")
    assert "axis must be a constant; compute" in line_of(message, "CumSum node 'sums'")


def test_what_only_follows_from_an_obstacle_is_not_listed():
    g = Graph()
    x = g.Embed(g.input("ids", (1, 8), "int64"), domain="org.example")
    x = g.Conv(x, np.ones((2, 3, 1, 1), F32))
    x = g.Reshape(g.MaxPool(x, kernel_shape=[2, 2]), g.Concat(g.Shape(x, end=1), [-1], axis=0))
    x = g.Expand(x, g.Unheard(np.int64([1, 1])))
    assert len(refusal(g.model(x)).split("\n")) == 3


def test_each_of_several_refused_nodes_is_listed():
    g = Graph()
    x = g.input("x", (2, 2), F32)
    dropped = g.Dropout(x, F32(0.5), np.True_, name="drop")
    reshaped = g.Unsqueeze(x, g.input("axes", (2,), "int64"), name="view")
    message = refusal(g.model(dropped, reshaped))
    assert "Dropout node 'drop'" in message and "Unsqueeze node 'view'" in message


def test_inputs_are_listed_beside_ops_and_allow_no_cut():
    g = Graph()
    inputs = [g.input(name, (2,), "complex64") for name in "ab"]
    message = refusal(g.model(g.Unheard(g.Relu(g.input("x", (2,), F32)), *inputs)))
    assert "and 1 more" in line_of(message, "input 'a': complex64")
    assert "Unheard" in message and "outputs=" not in message


def test_ops_inside_branches_and_functions():
    g = Graph()
    x = g.input("x", (2, 2), "float64")
    call = helper.make_node("Wrapped", [x], ["called"], domain="local")
    inner = body(call, helper.make_node("Sin", [x], ["waves"], name="sine"))
    nested = helper.make_node("Loop", ["", ""], ["looped"], name="loop", body=inner)
    other = body(helper.make_node("Unheard", [x], ["odd"], name="hidden"))
    model = g.model(g.If(g.input("c", (), bool), then_branch=body(nested), else_branch=other))
    model.opset_import.append(helper.make_opsetid("local", 1))
    nodes = [helper.make_node("Unseen", ["a"], ["b"])]
    model.functions.append(
        helper.make_function("local", "Wrapped", ["a"], ["b"], nodes, model.opset_import[:1])
    )
    message = refusal(model)
    assert "Unheard: 'hidden' (in If)" in message
    assert "(in Loop)" in line_of(message, "Unseen")
    assert "float64" in line_of(message, "Sin node 'sine' (in Loop)")
    with pytest.raises(qnnc.UnsupportedError, match="Unseen"):
        qnnc.backend.prepare(model)


@pytest.mark.parametrize("kinds", [5, 30, 150, 2000])
def test_many_kinds_of_op_fit(kinds):
    g = Graph()
    x = g.input("x", (2,), F32)
    for index in range(kinds):
        x = getattr(g, f"Odd{index}")(x, name=f"{'/block' * 50}/{index}")
    message = refusal(g.model(g.Dropout(x, F32(0.5), np.True_)))
    assert "Dropout node" in message
    if kinds < 2000:
        assert sorted(map(int, re.findall(r"Odd(\d+)", message))) == list(range(kinds))
    else:
        assert "2,000 unsupported ONNX ops" in message


def test_a_wide_cut_is_narrowed_and_said_once(tmp_path, capsys):
    g = Graph()
    x, taps = g.input("x", (2,), F32), []
    for _ in range(300):
        taps.append(x := g.Add(x, F32(1)))
    model = g.model(g.Unheard(*taps))
    message = refusal(model)
    names = cut_of(message)
    assert len(message) < 600 and "of the 300 tensors" in message
    assert names[0] == taps[-1] and message.count(names[0]) == 1
    outputs = qnnc.compile(model, "reference", outputs=names).run({"x": F32([0, 0])})
    assert_same_bits(outputs, [np.full(2, taps.index(name) + 1, F32) for name in names])

    onnx.save(model, tmp_path / "m.onnx")
    assert cli.main(["inspect", str(tmp_path / "m.onnx")]) == 1
    printed = capsys.readouterr().err
    assert f"--output-names {names[0]} " in printed and printed.count(names[0]) == 1


def resized(g):
    image = g.input("image", (1, 1, 4, "s16"), F32)
    return g.Resize(image, None, None, [1, 1, 4, 9], mode="linear", antialias=1, name="zoom")


def test_a_cut_avoids_what_lies_behind_a_symbolic_size():
    g = Graph()
    zoomed = resized(g)
    model = g.model(g.Unheard(g.Neg(g.Dropout(zoomed, F32(0.5), np.True_))))
    shapes = {"image": (1, 1, 4, 6)}
    message = refusal(model)
    assert "Dropout node" in message and cut_of(message) == [zoomed]
    assert "'s16' is axis 3 of input 'image'; give shapes=" in line_of(message, "node 'zoom'")
    assert (
        qnnc.compile(model, "reference", shapes=shapes, outputs=[zoomed]).outputs[0].shape[3] == 9
    )


def in_blocks(g):
    """Only the lowering needs its size."""
    image = g.input("image", (1, 1, 4, "s16"), F32)
    scales = g.MaxPool(image, kernel_shape=[1, 2], strides=[1, 2], ceil_mode=1)
    return g.QuantizeLinear(image, scales, axis=3, block_size=2)


@pytest.mark.parametrize("build", [resized, in_blocks])
@pytest.mark.parametrize(
    ("main", "command"),
    [
        (cli.main, "compile m.onnx -o m.qnnc"),
        (cli.main, "compile m.onnx -o m.o"),
        (cli.main, "inspect m.onnx"),
        (qopt.main, "m.onnx --target generic --stop-after linalg"),
    ],
)
def test_a_symbol_comes_with_its_place(build, main, command, tmp_path, monkeypatch, capsys):
    g = Graph()
    monkeypatch.chdir(tmp_path)
    onnx.save(g.model(build(g)), "m.onnx")
    assert main(command.split()) == 1
    message = capsys.readouterr().err
    assert message.count("'s16' is axis 3 of input 'image'") == 1 and "s0" not in message


def test_a_run_names_the_place_of_a_symbol(tmp_path):
    g = Graph()
    positions = g.Range(0, g.Squeeze(g.Shape(g.input("ids", (1, "s16"), F32), start=1)), 1)
    qnnc.compile(g.model(g.Gather(F32([1, 2]), positions))).save(tmp_path / "m.qnnc")
    with pytest.raises(qnnc.InputError, match="s16 is 3, where 's16' is axis 1 of input 'ids'"):
        qnnc.load(tmp_path / "m.qnnc").run({"ids": np.ones((1, 3), F32)})
