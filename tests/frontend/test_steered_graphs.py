"""Graphs that branch, loop, recur or decide their own sizes."""

import numpy as np
import pytest
from graph_cases import CASES, assert_expected, graph_and_inputs
from steered_graphs import GRAPHS
from support import run_onnx_runtime

import qnnc


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("name", sorted(CASES))
def test_pitfall(name, target):
    graph, inputs = graph_and_inputs(name)
    assert_expected(name, qnnc.compile(graph, target).run(inputs))


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_onnx_runtime(name, target, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    graph, runs = GRAPHS[name]()
    model = qnnc.compile(graph, target, compile_at_run=False)
    for inputs in runs:
        assert_close(model.run(inputs), run_onnx_runtime(graph, inputs))
