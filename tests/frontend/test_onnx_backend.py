"""`qnnc.backend`, and ONNX's own node tests through it."""

import json
import re
import runpy
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.backend.test.runner import Runner
from support import ROOT, Graph, assert_same_bits, run_onnx_runtime

import qnnc
import qnnc.backend
from qnnc.frontend.onnx.ops import CONVERTERS

page = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_onnx_ops.py")))
TEXT = page.PAGE.read_text()
REFUSED = {
    name: why for why, names in json.loads(page.REFUSALS.read_text()).items() for name in names
}
SHARDS = 8
HOST_STRIDE = 19
QUANTIZED = re.compile("quantizelinear|qlinear|integer")


@pytest.fixture(scope="module")
def cases():
    """A fixture, because making them takes seconds that collection should not."""
    return list(filter(page.uses_imported_ops, page.node_tests()))


def expected_outcome(name):
    return page.DIFFERS if page.is_disputed(name) else REFUSED.get(name, page.PASSED)


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("target", ["reference", "host"])
def test_node_tests(cases, target, shard, request):
    if target == "host" and not request.config.getoption("--all-workloads"):
        cases = [
            case
            for index, case in enumerate(cases)
            if index % HOST_STRIDE == 0 or QUANTIZED.search(case.name)
        ]
    outcomes = {page.short_name(case): page.outcome(case, target) for case in cases[shard::SHARDS]}
    assert outcomes
    assert outcomes == {name: expected_outcome(name) for name in outcomes}


def test_disputed_node_tests_agree_with_onnx_runtime(cases):
    disputed = [case for case in cases if page.is_disputed(page.short_name(case))]
    assert f" {len(disputed)} give other values" in TEXT
    for case in disputed:
        ((inputs, _),) = case.data_sets
        feed = {each.name: x for each, x in zip(case.model.graph.input, inputs, strict=True)}
        ours, theirs = qnnc.backend.run_model(case.model, feed), run_onnx_runtime(case.model, feed)
        Runner.assert_similar_outputs(theirs, ours, case.rtol, case.atol)


def test_no_quantized_op_is_refused():
    assert not any(map(QUANTIZED.search, REFUSED))


def test_page_is_current(cases):
    assert page.op_table() in TEXT
    assert all(re.search(rf" {op.rpartition('.')[2]}[, ]", page.op_table()) for op in CONVERTERS)
    outcomes = [expected_outcome(page.short_name(case)) for case in cases]
    assert f"**{outcomes.count(page.PASSED)} pass**, {len(REFUSED)} are refused" in TEXT


@pytest.fixture
def compiled(monkeypatch):
    """The models that the backend compiles."""
    models = []

    def compile_and_note(*arguments, **options):
        models.append(qnnc.compile(*arguments, **options))
        return models[-1]

    monkeypatch.setattr(qnnc.backend, "compile", compile_and_note)
    return models


def test_only_shapes_and_axes_are_compiled_in(compiled):
    g = Graph()
    x, rows = g.input("x", ("n",), "float32"), g.input("rows", (1,), "int64")
    shape = g.Concat(rows, g.Div(g.Shape(x), rows), axis=0)
    prepared = qnnc.backend.prepare(g.model(g.Reshape(g.Neg(x), shape)))
    for first, size, rows, compilations in [(0, 6, 2, 1), (9, 6, 2, 1), (0, 6, 3, 2), (0, 4, 2, 3)]:
        x = np.arange(first, first + size, dtype=np.float32)
        assert_same_bits(prepared.run([x, np.int64([rows])]), [-x.reshape(rows, -1)])
        assert len(compiled) == compilations
    assert all([spec.name for spec in model.inputs] == ["x"] for model in compiled)
    assert "reference" not in {model.target for model in compiled}


def test_run_node_with_4_bit_arrays():
    int4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    node = helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"])
    inputs = [np.float32([-99, 3, 99]), np.float32(2), np.int8(1).astype(int4)]
    y = qnnc.backend.run_node(node, inputs, outputs_info=[(int4, (3,))])["y"]
    assert (y.dtype, y.tolist()) == (int4, [-8, 3, 7])


def test_mistakes():
    g = Graph()
    x = g.input("x", (2,), "float32")
    model, unknown = g.model(g.Relu(x)), g.model(g.Unheard(x))
    assert issubclass(qnnc.backend.Backend, onnx.backend.base.Backend)
    assert qnnc.backend.is_compatible(model)
    assert not qnnc.backend.is_compatible(unknown)
    with pytest.raises(qnnc.TargetError, match="only device is CPU"):
        qnnc.backend.prepare(model, "CUDA")
    for inputs, cause in [
        ([], "given 0 arrays"),
        ({"y": 0}, r"given \['y'\]"),
        (np.zeros(2), "dtype float32, not float64"),
        (np.zeros(3, np.float32), r"cannot be \[3\]"),
    ]:
        with pytest.raises(qnnc.QnncError, match=cause):
            qnnc.backend.run_model(model, inputs)
