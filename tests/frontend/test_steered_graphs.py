"""Graphs that branch, loop, recur or decide their own sizes."""

import json

import numpy as np
import pytest
from steered_graphs import GRAPHS
from support import DATA, assert_same_bits, run_onnx_runtime

import qnnc

CASES = {case["model"][:-5]: case for case in json.loads((DATA / "graphs/cases.json").read_text())}


def array(fields):
    return np.array(fields["values"], fields["dtype"]).reshape(fields["shape"])


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("name", sorted(CASES))
def test_pitfall(name, target):
    case = CASES[name]
    (actual,) = qnnc.compile(DATA / f"graphs/{name}.onnx", target).run({"x": array(case["x"])})
    if "tolerance" in case:
        np.testing.assert_allclose(
            actual, array(case["expected"]), **case["tolerance"], strict=True
        )
    else:
        assert_same_bits([actual], [array(case["expected"])])


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_onnx_runtime(name, target, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    graph, runs = GRAPHS[name]()
    model = qnnc.compile(graph, target, compile_at_run=False)
    for inputs in runs:
        assert_close(model.run(inputs), run_onnx_runtime(graph, inputs))
