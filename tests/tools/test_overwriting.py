"""Nothing replaces one of its own inputs, or a file that it was not told to write."""

import os
import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import PRECIOUS, complaint, qnnc_command, qopt_command
from support import Graph

import qnnc

X = np.ones((1, 4), np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A model with external data, and one of each other file that a command reads."""
    monkeypatch.chdir(tmp_path)
    g = Graph()
    model = g.model(g.MatMul(g.input("x", ("n", 4), "float32"), np.eye(4, dtype="f4")))
    onnx.save(model, "float.onnx")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert qopt_command("m.onnx", "-o", "m.mlir") == 0
    Path("data").mkdir()
    for path in ("in.npz", "data/a.npz"):
        np.savez(path, x=X)
    Path("log").write_bytes(PRECIOUS)
    Path("mine.py").write_text("from qnnc.dialects.nn import NN\n")
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(line, cause="it would replace the input"):
    name, *arguments = shlex.split(line)
    before = contents()
    assert cause in complaint({"qnnc": qnnc_command, "qopt": qopt_command}[name], *arguments)
    assert contents() == before


COMMANDS = [
    ("qnnc run m.onnx --inputs in.npz --tuning log --outputs out", "m.onnx weights in.npz log"),
    ("qnnc compile m.onnx --tuning log -o out.qnnc", "m.onnx weights log"),
    ("qnnc compile m.mlir --tuning log -o out.o", "m.mlir log"),
    ("qnnc tune m.onnx --inputs in.npz -o out", "m.onnx weights in.npz"),
    ("qnnc quantize m.onnx --data data -o out.onnx", "m.onnx weights data/a.npz"),
    (
        "qnnc verify float.onnx --against m.onnx --data in.npz --report out",
        "float.onnx m.onnx weights in.npz",
    ),
    ("qopt m.onnx --check-each in.npz --load mine.py -o out", "m.onnx weights in.npz mine.py"),
    ("""qopt m.mlir -p 'select-implementations{tuning="log"}' -o out""", "m.mlir log"),
]


@pytest.mark.parametrize(("line", "inputs"), COMMANDS)
def test_output_that_leads_to_an_input(line, inputs, cache_dir):
    output = Path(line.split()[-1])
    for each in inputs.split():
        output.symlink_to(each)
        assert_refused(line)
        output.unlink()
    assert not any(cache_dir.iterdir())  # nothing was compiled


@pytest.mark.parametrize("output", ["m.onnx", "data/../m.onnx", "{}/m.onnx", "here/m.onnx", "hard"])
def test_spellings_of_a_path(output, folder):
    Path("here").symlink_to(".")
    os.link("m.onnx", "hard")
    assert_refused(f"qnnc run m.onnx --inputs in.npz --outputs '{output.format(folder)}'")


def test_saved_model_is_an_input_but_an_earlier_output_is_not():
    for _ in range(2):
        assert qnnc_command("compile", "m.onnx", "-o", "m.qnnc") == 0
        assert qnnc_command("run", "m.qnnc", "--inputs", "in.npz", "--outputs", "out.npy") == 0
    assert np.load("out.npy").tolist() == X.tolist()
    assert_refused("qnnc run m.qnnc --inputs in.npz --outputs m.qnnc")


def test_standard_input_is_an_input():
    before, command = contents(), [sys.executable, "-m", "qnnc.tools.qopt", "-o", "m.mlir"]
    with Path("m.mlir").open() as text:
        result = subprocess.run(command, stdin=text, capture_output=True, text=True)
    assert result.stderr.endswith("cannot write m.mlir: it would replace the standard input\n")
    assert contents() == before


@pytest.mark.parametrize("shapes", [None, {"x": (1, 4)}])
def test_save_spares_what_was_compiled(shapes, folder, monkeypatch):
    model, before = qnnc.compile("m.onnx", shapes=shapes, tuning="log"), contents()
    with monkeypatch.context() as patch:
        patch.chdir("data")
        for each in (model, pickle.loads(pickle.dumps(model))):
            for name in ("m.onnx", "weights", "log"):
                with pytest.raises(qnnc.QnncError, match="it would replace the input"):
                    each.save(folder / name)
    assert contents() == before


def test_export_spares_what_it_compiles():
    Path("m.onnx").rename("m.h")
    with pytest.raises(qnnc.QnncError, match=r"it would replace the input m\.h"):
        qnnc.export("m.h", "m.o")


@pytest.mark.parametrize("text", ["int net(void);\n", "// net.o was written by qnnc\n", ""])
def test_header_of_the_user_is_kept(text):
    Path("net.h").write_text(text)
    assert_refused("qnnc compile m.onnx -o net.o", "net.h, which qnnc did not write")


def test_header_of_any_release_is_replaced():
    first = b"// A model for the target arm-neon, written by qnnc. Do not edit.\r\n//\r\n"
    Path("net.h").write_bytes(first)
    for prefix in ("one", "two"):
        assert f"{prefix}_run(" in qnnc.export("m.onnx", "net.o", prefix=prefix).read_text()
