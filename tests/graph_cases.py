"""The small graphs in data/graphs, each with an input and the output that it must give."""

import json

import numpy as np
from support import DATA, assert_same_bits

CASES = {case["model"][:-5]: case for case in json.loads((DATA / "graphs/cases.json").read_text())}


def _array(fields):
    return np.array(fields["values"], fields["dtype"]).reshape(fields["shape"])


def graph_and_inputs(name):
    return DATA / f"graphs/{name}.onnx", {"x": _array(CASES[name]["x"])}


def assert_expected(name, outputs):
    (actual,), expected = outputs, _array(CASES[name]["expected"])
    if tolerance := CASES[name].get("tolerance"):
        np.testing.assert_allclose(actual, expected, **tolerance, strict=True)
    else:
        assert_same_bits([actual], [expected])
