"""Files that hold more than a command needs, or whose lines end in another way."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import complaint, qnnc_command, qopt_command
from support import DATA, Graph

import qnnc
from qnnc.lowering.linalg.tuning_log import read_log

X = np.arange(8, dtype=np.float32).reshape(2, 4)
APPLE_DOUBLE = b"\0\5\26\7\0\2\0\0Mac OS X        "


class Trap:
    """Unpickling it leaves a file."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


OBJECTS = np.array([Trap(), Trap()])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    onnx.save(
        g.model(g.MatMul(g.input("x", (1, 4), "float32"), 2 * np.eye(4, dtype="f4"))), "m.onnx"
    )
    yield
    assert not Path("unpickled").exists()


def run(inputs):
    assert qnnc_command("run", "m.onnx", "--inputs", inputs, "--outputs", "out.npy") == 0
    return np.load("out.npy").tolist()


def assert_quantizes_as_x(data):
    assert qnnc.quantize("m.onnx", data) == qnnc.quantize("m.onnx", {"x": X})


def test_run_ignores_labels_silently_and_names_other_arrays(caplog):
    np.savez("in.npz", x=X, labels=OBJECTS)
    assert (run("in.npz"), caplog.text) == ((2 * X).tolist(), "")
    np.savez("in.npz", x=X, paths=OBJECTS, ids=np.arange(5))
    assert run("in.npz") == (2 * X).tolist()
    assert "besides the model's inputs: 'paths', 'ids'" in caplog.text


def test_missing_input_is_named_whatever_the_labels_are():
    np.savez("in.npz", y=X, labels=OBJECTS)
    message = complaint(qnnc_command, "run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npy")
    assert "unknown input 'y', missing input 'x'" in message


@pytest.mark.parametrize(
    "line",
    [
        "qnnc bench m.onnx --runs 1 --inputs",
        "qnnc bench m.onnx --runs 1 --profile --inputs",
        "qnnc tune m.onnx -o log --budget 1 --inputs",
        "qnnc verify m.onnx --target host --data",
        "qopt m.onnx --check-each",
    ],
)
def test_other_commands_ignore_them_too(line):
    np.savez("in.npz", x=X, labels=OBJECTS, paths=OBJECTS)
    name, *arguments = line.split()
    assert {"qnnc": qnnc_command, "qopt": qopt_command}[name](*arguments, "in.npz") == 0


@pytest.mark.parametrize("labels", [OBJECTS, np.array(["cat", "dog", "bird"])])
def test_quantizing_needs_no_labels(labels):
    np.savez("in.npz", x=X, labels=labels)
    assert_quantizes_as_x("in.npz")
    with np.load("in.npz") as arrays:
        assert_quantizes_as_x(arrays)


def test_comparison_says_that_it_cannot_use_the_labels(caplog):
    np.savez("in.npz", x=X, labels=OBJECTS)
    comparison = qnnc.compare(qnnc.quantize("m.onnx", {"x": X}), "m.onnx", "in.npz")
    assert (comparison.samples, comparison.accuracies) == (2, None)
    assert caplog.text.count("'labels'") == 1


def test_folder_that_a_mac_has_touched():
    Path("data/older.npz").mkdir(parents=True)
    np.save("data/.first.npy", X[:1])
    np.savez("data/second.npz", X[1:])
    for name in ("._.first.npy", "._second.npz", ".DS_Store"):
        Path("data", name).write_bytes(APPLE_DOUBLE)
    assert_quantizes_as_x("data")


@pytest.mark.parametrize("name", ["x", "arr_0"])
def test_archive_that_a_mac_has_made(name, caplog):
    np.save(array := io.BytesIO(), X)
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.mkdir("__MACOSX")
        archive.writestr(f"__MACOSX/._{name}.npy", APPLE_DOUBLE)
        archive.writestr(".DS_Store", APPLE_DOUBLE)
        archive.writestr(f"{name}.npy", array.getvalue())
    assert run("in.npz") == (2 * X).tolist()
    assert_quantizes_as_x("in.npz")
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tuning_log_whose_lines_end_in_cr(encoding, caplog):
    original = DATA / "formats" / "digits-v1.jsonl"
    Path("log").write_text(original.read_text(), encoding, newline="\r")
    assert read_log("log", "x86-avx2") == read_log(str(original), "x86-avx2") != {}
    assert not caplog.text


def test_text_whose_lines_end_in_cr(capsys):
    assert qopt_command("m.onnx") == 0
    text = capsys.readouterr().out
    Path("m.mlir").write_text(f"// A comment.\n{text}// -----\n{text}", newline="\r")
    assert qopt_command("m.mlir", "--split-input-file") == 0
    assert capsys.readouterr().out == f"{text}// -----\n{text}"

    Path("m.mlir").write_text("// A comment.\n\nnonsense", newline="\r")
    assert "m.mlir:3:" in complaint(qopt_command, "m.mlir")
