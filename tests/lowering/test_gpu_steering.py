"""Models that branch, loop or decide sizes on GPUs, where the host steers."""

import json

import numpy as np
import pytest
from gpus import AMPERE, VULKAN, compile_for_gpu, on_targets, run_checked
from steered_graphs import GRAPHS
from support import DATA

import qnnc

QUICK = {"rows_until_done", "branches_of_other_shapes", "cache_that_starts_empty"}
CASES = {case["model"]: case["x"] for case in json.loads((DATA / "graphs/cases.json").read_text())}


def assert_agrees(source, target, runs):
    """Returns the model."""
    reference = qnnc.compile(source, "reference")
    model = compile_for_gpu(source, target, compile_at_run=False)
    for inputs in runs:
        for actual, expected in zip(run_checked(model, inputs), reference.run(inputs), strict=True):
            is_float = expected.dtype.kind == "f"
            np.testing.assert_allclose(
                actual, expected, 1e-4 * is_float, 1e-5 * is_float, strict=True
            )
    return model


@on_targets(AMPERE, VULKAN)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in GRAPHS]
)
def test_agrees_with_the_reference(name, target):
    source, runs = GRAPHS[name]()
    assert_agrees(source, target, runs)


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
@pytest.mark.parametrize("name", CASES)
def test_stored_graph_agrees_with_the_reference(name, target):
    x = np.array(CASES[name]["values"], CASES[name]["dtype"]).reshape(CASES[name]["shape"])
    assert_agrees(DATA / "graphs" / name, target, [{"x": x}])
