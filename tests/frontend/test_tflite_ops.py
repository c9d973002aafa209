"""Each TFLite op against TensorFlow Lite Micro, or else LiteRT: integers bit for bit.

`TFLITE_SEEDS=FIRST:END` draws other models, and `TFLITE_TARGET` compiles them all for a target.
"""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from support import assert_same_bits
from tflite_cases import CASES, written
from tflite_oracles import litert, micro
from tflite_writer import Writer

import qnnc
from qnnc.frontend.tflite.importer import import_model
from qnnc.frontend.tflite.ops import CONVERTERS
from qnnc.frontend.tflite.reader import read_tflite

SEEDS = range(*map(int, os.environ.get("TFLITE_SEEDS", "0:3").split(":")))


def expected_of(name, data, runs):
    if (oracle := CASES[name].oracle) != "micro":
        return litert(data, *runs, kernels=oracle)
    if not find_spec("tflite_micro"):
        pytest.skip("TensorFlow Lite Micro has no wheel for this machine")
    return micro(data, *runs)


def check(name, seed, target, folder):
    data, runs = written(name, seed)
    (path := folder / "model.tflite").write_bytes(data)
    model = qnnc.compile(path, target, threads=1)
    has_state = name.startswith(("lstm", "rnn", "svdf", "resource", "dynamic_range_lstm"))
    runner = model.stream() if has_state else model
    for inputs, expected in zip(runs, expected_of(name, data, runs), strict=True):
        actual = runner.run({spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)})
        if name.startswith("detection"):  # TFLite leaves the unused rows as they were
            for each in expected[:3]:
                each[:, int(expected[3][0]) :] = 0
        for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            place = {"err_msg": f"seed {seed}, output {number}", "strict": True}
            if ours.dtype.kind == "f" and not name.startswith(("dequantize", "detection")):
                np.testing.assert_allclose(ours, theirs, 2e-5, 2e-5, **place)
            else:
                np.testing.assert_array_equal(ours, theirs, **place)


@pytest.mark.parametrize("name", CASES)
def test_as_imported(name, tmp_path):
    for seed in SEEDS:
        check(name, seed, os.environ.get("TFLITE_TARGET", "reference"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name.endswith("-int8")])
def test_as_compiled(name, tmp_path):
    check(name, SEEDS[-1] + 2, "host", tmp_path)


@pytest.mark.parametrize(("scale", "rescales"), [(0.0931234, 1), (0.093, 3)])
def test_a_sum_of_bytes_is_rounded_once_where_that_gives_the_same_bits(scale, rescales, tmp_path):
    """Short decimals put many sums near a tie, where each of the three roundings counts."""
    m, values = Writer(), np.arange(256).astype(np.int8)
    inputs = [m.input([256, 1], "int8", (0.0213, 3)), m.input([256], "int8", (0.0851, 3))]
    data = m.finish(m.op("ADD", inputs, ("int8", (scale, 0))))
    assert str(import_model(read_tflite(data, "sum"))).count("qnn.rescale") == rescales
    (path := tmp_path / "sum.tflite").write_bytes(data)
    actual = qnnc.compile(path).run({"t0": values[:, None], "t1": values})
    assert_same_bits(actual, litert(data, [values[:, None], values])[0])


def test_every_op_has_a_case():
    tested = {
        op.type
        for name in CASES
        for graph in read_tflite(written(name, 0)[0], name).graphs
        for op in graph.operators
    }
    assert CONVERTERS.keys() - tested == set()
