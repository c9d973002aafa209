"""Files and names as people really have them."""

import ctypes
import io
import re
import sys

import numpy as np
import onnx
import pytest
from commands import complaint, qnnc_command, qopt_command
from support import Graph, assert_same_bits

import qnnc

INPUT, OUTPUT = "entrée n°1", "résultat 出力"
X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(1, 24)


def float_model():
    g = Graph()
    g.MatMul(g.input(INPUT, X.shape, X.dtype), np.eye(24, 8, dtype=X.dtype), name="clé")
    g.nodes[-1].output[0] = OUTPUT
    return g.model(OUTPUT)


@pytest.fixture
def model(tmp_path):
    onnx.save(float_model(), path := tmp_path / "net.onnx")
    return path


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_array_without_a_name_is_the_only_input(save, order, model, tmp_path):
    inputs, outputs = tmp_path / "in", tmp_path / "out.npy"
    stack = np.array([X[0], -X[0]], ">f4", order=order)
    with inputs.open("wb") as file:
        save(file, stack)
    files = "--inputs", inputs, "--outputs", outputs
    assert qnnc_command("run", model, "--target", "reference", *files) == 0
    assert np.load(outputs).tolist() == stack[:, :8].tolist()


def test_npy_cannot_stand_for_two_tensors(tmp_path):
    def run(inputs, outputs):
        files = "--inputs", tmp_path / inputs, "--outputs", tmp_path / outputs
        return complaint(qnnc_command, "run", tmp_path / "net.mlir", "--target=reference", *files)

    b = qnnc.Builder()
    (tmp_path / "net.mlir").write_text(str(b.build(*(b.input(n, X.shape, X.dtype) for n in "ab"))))
    np.save(tmp_path / "in.npy", X)
    np.savez(tmp_path / "in.npz", a=X, b=X)
    assert "the model's inputs are ['a', 'b']" in run("in.npy", "out.npz")
    assert "can hold one array, but there are 2" in run("in.npz", "out.npy")


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")],
)
def test_text_as_windows_saves_it(encoding, newline, model, tmp_path, capsysbinary, monkeypatch):
    assert qopt_command(model) == 0
    text = capsysbinary.readouterr().out
    (path := tmp_path / "net.mlir").write_text(f"// é\n{text.decode()}", encoding, newline=newline)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in (path, "-"):
        assert qopt_command(source) == 0
        assert capsysbinary.readouterr().out == text
    assert_same_bits(qnnc.compile(path, "reference").run({INPUT: X}), [X[:, :8]])


def test_spaces_and_accents_in_every_command(tmp_path, capsys):
    (folder := tmp_path / "mes modèles, d'été").mkdir()

    def at(suffix):
        return folder / f"réseau 1{suffix}"

    def output_of(*arguments, command=qnnc_command):
        assert command(*arguments) == 0
        return capsys.readouterr().out

    onnx.save(float_model(), at(".onnx"))
    np.save(at(".npy"), X)
    output_of("quantize", at(".onnx"), "--data", at(".npy"), "-o", at(".q.onnx"))
    compared = "--against", at(".onnx"), "--data", at(".npy"), "--report", at(".html")
    assert OUTPUT in output_of("verify", at(".q.onnx"), *compared)
    assert "réseau 1.onnx" in at(".html").read_text("utf-8")
    cut = "--shape", f"{INPUT}=1x24", "--output-names", OUTPUT
    output_of(at(".q.onnx"), "-o", at(".mlir"), *cut, command=qopt_command)
    assert "clé" in output_of("inspect", at(".mlir"))
    output_of("tune", at(".mlir"), "-o", at(".jsonl"), "--budget", 1, "--inputs", at(".npy"))
    output_of("compile", at(".mlir"), "-o", at(".qnnc"), "--tuning", at(".jsonl"))
    assert re.search(f"input +'{INPUT}'.*\noutput +'{OUTPUT}'", output_of("inspect", at(".qnnc")))
    output_of("bench", at(".qnnc"), "--inputs", at(".npy"), "--runs", 1)
    output_of("run", at(".qnnc"), "--inputs", at(".npy"), "--outputs", at(".npz"))
    np.testing.assert_allclose(np.load(at(".npz"))[OUTPUT], X[:, :8], atol=0.02)

    output_of("compile", at(".mlir"), "-o", at(".so"))
    library = ctypes.CDLL(str(at(".so")))
    (run,) = set(re.findall(r"\b(\w+_run)\(", at(".h").read_text("ascii")))
    assert hasattr(library, run)


def test_terminal_that_lacks_the_letters(model, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "ascii"))
    assert qnnc_command("inspect", model) == 0
    assert b"cl\\xe9" in printed.getvalue()


def test_replaced_output_keeps_its_permissions(model, tmp_path):
    (output := tmp_path / "private.mlir").touch(0o600)
    assert qopt_command(model, "-o", output) == 0
    assert output.stat().st_size
    assert output.stat().st_mode & 0o777 == 0o600
