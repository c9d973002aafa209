"""The commands, on models that branch, loop or decide sizes."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import qnnc_command
from steered_graphs import GRAPHS, floats
from support import Graph

from qnnc.dialects.program import Program
from qnnc.driver.sources import to_module
from qnnc.profiler import profile


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, run=0):
    graph, runs = GRAPHS[name]()
    onnx.save(graph, "m.onnx")
    np.savez("in.npz", **runs[run])


def test_a_profile_sums_over_steps_whose_sizes_differ():
    graph, runs = GRAPHS["growing_cache"]()
    program = Program(to_module(graph, "the graph"))
    report = profile(program, None, lambda _: runs[0], threads=1, runs=2)
    products = [timing for layer, timing in report.layers if layer.macs]
    assert [timing[1:] for timing in products] == [(5, 4 * (1 + 2 + 3 + 4 + 5))] * 2
    assert all(0 < timing.seconds < 1 for _, timing in report.layers)
    assert "nn.loop" in [layer.op for layer, _ in report.layers]


@pytest.mark.slow
@pytest.mark.parametrize("run", [1, 2])
def test_a_profile_has_only_the_branch_that_ran(run, capsys):
    save("branches_of_one_shape", run)
    assert qnnc_command("bench", "m.onnx", "--profile", "--inputs", "in.npz", "--runs", 1) == 0
    printed = capsys.readouterr().out
    assert printed.count("nn.dense") == 1
    assert ("g2_MatMul" in printed, "g1_MatMul" in printed) == (run == 1, run == 2)


def test_inspect_counts_every_step(capsys):
    save("gru_of_pytorch")
    assert qnnc_command("inspect", "m.onnx", "--shape", "x=7x2x6") == 0
    printed = capsys.readouterr().out
    assert re.search(r"nn\.loop +7 steps", printed)
    assert f"MACs     {7 * 2 * 15 * (6 + 5):,}," in printed


@pytest.mark.slow
def test_tuning_ends_although_a_branch_is_not_taken(capsys):
    g = Graph()
    x, flag = g.input("x", (8, 64), "float32"), g.input("flag", (), "bool")
    then, otherwise = (
        g.subgraph(lambda g, n=n: [g.ReduceSum(g.MatMul(x, floats(64, n)))]) for n in (48, 96)
    )
    onnx.save(g.model(g.If(flag, then_branch=then, else_branch=otherwise)), "m.onnx")
    np.savez("in.npz", x=floats(8, 64), flag=True)
    assert qnnc_command("tune", "m.onnx", "-o", "log", "--inputs", "in.npz") == 0
    printed = capsys.readouterr().out
    assert "1 workload(s) did not run" in printed
    assert "are left" not in printed
    (workload,) = {json.loads(line)["workload"] for line in Path("log").read_text().splitlines()}
    assert "48" in workload


@pytest.mark.parametrize("second", [[-1, 5], [-1, -1]])
def test_each_sample_has_its_own_key_where_the_data_decides_the_shape(second):
    g = Graph()
    x = g.input("x", (1, 2), "float32")
    onnx.save(g.model(name := g.NonZero(g.Relu(x))), "m.onnx")
    np.savez("in.npz", x=np.float32([[3, 0], second]))
    options = "--inputs", "in.npz", "--outputs", "out.npz", "--target", "reference"
    assert qnnc_command("run", "m.onnx", *options) == 0
    results = {key: array.tolist() for key, array in np.load("out.npz").items()}
    assert results == {
        f"{name}/0": [[0], [0]],
        f"{name}/1": [[0], [1]] if second[1] > 0 else [[], []],
    }
