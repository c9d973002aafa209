"""Recurrent layers, branches and loops stay float, and what they read stays as it is."""

import numpy as np
import onnx
import pytest
from float_models import vector, weights
from onnx import TensorProto, helper
from support import Graph, run_onnx_runtime

import qnnc
from qnnc.quantization import comparison
from qnnc.quantization.options import Options
from qnnc.quantization.quantizer import Job
from qnnc.quantization.report import to_html
from qnnc.tools import cli, target_check

F32, I64 = np.float32, np.int64
FEEDS = [
    {"x": np.random.default_rng(n).standard_normal((1, 4, 6), F32), "flag": np.array(n % 2 == 0)}
    for n in range(8)
]


def subgraph(nodes, outputs, inputs=()):
    results = map(helper.make_empty_tensor_value_info, outputs)
    return helper.make_graph(nodes, "inner", inputs, [*results])


def branches(g, first, second):
    then, otherwise = (subgraph(nodes, nodes[-1].output) for nodes in (first, second))
    return g.If("flag", then_branch=then, else_branch=otherwise, name="choice")


def steered():
    """Its subgraphs read what the quantizer would otherwise fold, merge, correct or drop."""
    random, g, node = np.random.default_rng(0), Graph(17), helper.make_node
    x, _ = g.input("x", (1, 4, 6), F32), g.input("flag", (), bool)
    raw = g.Conv(x, weights(random, 4, 4, 1), name="conv")
    x = g.BatchNormalization(raw, *(vector(random, 4, 1, 2) for _ in range(4)))
    rows, again = (g.Reshape(x, I64([4, 6])) for _ in range(2))
    product = g.MatMul(rows, weights(random, 6, 6), name="dense")
    shared = g.constants[-1].name
    biased = g.Add(product, vector(random, 6))
    taken = f"{rows}_rounded"  # as the quantizer would name a tensor
    chosen = branches(
        g,
        [node("MatMul", [again, shared], [taken], "inner"), node("Add", [taken, product], ["a"])],
        [node("Squeeze", [raw, g._name(I64([0]))], ["b"])],
    )
    types = ("i", TensorProto.INT64, ()), ("go", TensorProto.BOOL, ()), ("h", 1, (4, 6))
    steps = [node("Identity", ["go"], ["on"]), node("Add", ["h", biased], ["next"])]
    body = subgraph(steps, ["on", "next"], [helper.make_tensor_value_info(*each) for each in types])
    looped = g.Loop(I64(2), np.array(True), chosen, body=body, name="twice")
    gates = weights(random, 1, 15, 6, fan_in=60), weights(random, 1, 15, 5)
    _, last = g.GRU(g.Unsqueeze(looped, I64([1])), *gates, hidden_size=5, outputs=2)
    g.nodes[-1].output[0] = ""
    model = g.model(g.MatMul(last, weights(random, 5, 3), name="head"))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(1, (1, 1, 3)))
    return model


class OnOnnxRuntime:
    """Stands for the compiler, so that the graphs are held against another reading of ONNX."""

    def __init__(self, model, target=None):
        for node in model.graph.node:
            node.name = ""  # the probes repeat them, which ONNX Runtime refuses
        self.run = lambda inputs: run_onnx_runtime(model, inputs)


def test_subgraphs_keep_what_they_read(caplog):
    job = Job(source := steered(), OnOnnxRuntime, Options(skip=["inner"]), {}, None)
    onnx.checker.check_model(quantized := job.quantize(job.calibrate(FEEDS)))
    floats = "If node 'choice', Loop node 'twice', GRU node 'GRU"
    assert f"recurrent layers, branches and loops stay float: {floats}" in caplog.text
    result = comparison.compare(quantized, source, FEEDS, OnOnnxRuntime, {}, None)
    assert [layer.name for layer in result.layers] == ["conv", "dense", "head"]
    assert all(0 < layer.accumulated.relative < 0.05 for layer in result.layers)
    assert all(0 < error.relative < 0.05 for error in result.outputs.values())
    assert ", ".join(result.left_float).startswith(floats)
    assert "Left float: If node" in to_html(result, "ours", "theirs")


@pytest.mark.slow
def test_the_commands_take_a_model_that_branches_loops_and_recurs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(steered(), "net.onnx")
    (tmp_path / "data").mkdir()
    for number, feed in enumerate(FEEDS):
        np.savez(f"data/{number}.npz", **feed)
    assert cli.main(["quantize", "net.onnx", "--data", "data", "-o", "q.onnx"]) == 0
    assert cli.main(["verify", "q.onnx", "--against", "net.onnx", "--data", "data"]) == 0
    assert "left float: If node 'choice', Loop node 'twice', GRU" in capsys.readouterr().out
    assert cli.main(["verify", "q.onnx", "--target", "host", "--data", "data"]) == 0


def test_a_target_is_checked_within_the_branch_that_each_sample_takes(tmp_path, monkeypatch):
    onnx.save(only_a_branch(helper.make_node("Abs", ["x"], ["a"])), path := tmp_path / "m.onnx")
    feeds = [{"x": -np.ones((6, 6), F32), "flag": np.array(flag)} for flag in (False, True)]
    monkeypatch.setattr(target_check, "differing", lambda actual, *_: actual == 1)
    options = {"shapes": {}, "outputs": None, "threads": 1, "emulate": False}
    check = target_check.check_target(str(path), "host", feeds, **options)
    assert check.layers == 2
    assert [(each.node, each.sample) for each in check.differences] == [("a", 1)]


def only_a_branch(*nodes):
    g = Graph(17)
    g.input("x", (6, 6), F32), g.input("flag", (), bool)
    return g.model(branches(g, nodes, [helper.make_node("Relu", ["x"], ["b"])]))


def test_a_model_whose_products_are_all_in_a_branch_is_refused():
    with pytest.raises(qnnc.UnsupportedError, match="outside what stays float: If node 'choice'"):
        qnnc.quantize(only_a_branch(helper.make_node("MatMul", ["x", "x"], ["a"])), FEEDS)


def test_a_quantized_branch_is_noticed():
    source = only_a_branch(helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"]))
    with pytest.raises(qnnc.ModelError, match="already quantized: it has the If node 'choice'"):
        qnnc.quantize(source, FEEDS)
