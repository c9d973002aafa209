"""External data, on every release of onnx that we declare. `make test-install` takes the lowest."""

import numpy as np
import onnx
import pytest
from support import Graph

import qnnc
from qnnc.frontend.onnx import external_data, files


def test_with_a_loader_that_only_fills_in_the_bytes(tmp_path, monkeypatch):
    def load_as_in_onnx_1_20(tensor, folder):
        entry = onnx.external_data_helper.ExternalDataInfo(tensor)
        data = (tmp_path / entry.location).read_bytes()[entry.offset :]
        tensor.raw_data = data[: entry.length or None]

    monkeypatch.setattr(external_data, "load_external_data_for_tensor", load_as_in_onnx_1_20)
    g = Graph()
    x = g.input("x", (2,), "float32")
    model = g.model(g.Concat(np.float32([]), x, np.float32([3, 4]), axis=0))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    compiled = qnnc.compile(tmp_path / "m.onnx", "reference")
    assert compiled.run({"x": np.float32([1, 2])})[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_compile_at_run_reads_only_large_data_again(is_large, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LEAST_LEFT_BYTES", 8 if is_large else 9)
    monkeypatch.chdir(tmp_path)
    g = Graph()
    model = g.model(g.Add(g.Squeeze(g.input("x", ("n", 2), "float32")), np.float32([3, 4])))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    compiled = qnnc.compile("m.onnx", "reference")
    monkeypatch.chdir(tmp_path.parent)
    assert compiled.run(np.ones((1, 2)))[0].tolist() == [4, 5]

    (tmp_path / "data").write_bytes(bytes(8))
    if is_large:
        with pytest.raises(qnnc.QnncError, match="has changed since it was first read"):
            compiled.run(np.ones((2, 2)))
    else:
        assert compiled.run(np.ones((2, 2)))[0].tolist() == [[4, 5]] * 2


def test_within_branches(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (bool flag) => (float[2] y) {
            y = If(flag) <
                then_branch = a () => (float[2] t) <float[2] w = {0, 0}> { t = Neg(w) },
                else_branch = b () => (float[2] e) { e = Constant<value = float[2] {0, 0}>() }
            >
        }
    """)
    first, second = (each.g for each in model.graph.node[0].attribute)
    first.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    second.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.float32([3, 4])))
    options = {"location": "data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **options)
    assert (tmp_path / "data").stat().st_size >= 16
    compiled = qnnc.compile(tmp_path / "m.onnx", "reference")
    assert [compiled.run(flag)[0].tolist() for flag in np.bool_([1, 0])] == [[-1, -2], [3, 4]]
