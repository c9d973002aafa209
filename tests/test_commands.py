"""The `qnnc` command, and the examples in the documentation."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import DIGITS, ROOT, assert_same_bits, random_inputs

import qnnc
from qnnc.tools import cli


def qnnc_command(*arguments):
    return cli.main([str(argument) for argument in arguments])


@pytest.fixture
def inputs(tmp_path):
    np.savez(tmp_path / "in.npz", **random_inputs(qnnc.compile(DIGITS, "reference")))
    return tmp_path / "in.npz"


def test_run_from_onnx_and_from_a_saved_model(inputs, tmp_path):
    expected = qnnc.compile(DIGITS, "reference").run(np.load(inputs))
    saved, outputs = tmp_path / "digits.qnnc", tmp_path / "out"
    assert qnnc_command("compile", DIGITS, "-o", saved, "--target", "generic") == 0
    assert qnnc.load(saved).target == "generic"
    for model in (DIGITS, saved):
        assert (
            qnnc_command("run", model, "--inputs", inputs, "--outputs", outputs, "--threads", 2)
            == 0
        )
        assert_same_bits([np.load(outputs)["logits"]], expected)
        outputs.unlink()


def test_any_output_name_can_be_stored(tmp_path):
    b = qnnc.Builder()
    x = b.input("x", (2,), "int8")
    model, inputs, outputs = (tmp_path / name for name in ("m.mlir", "in.npz", "out.npz"))
    model.write_text(str(b.build(x, x, names=["file", "/a/b:0"])))
    np.savez(inputs, x=np.int8([1, 2]))
    assert qnnc_command("run", model, "--inputs", inputs, "--outputs", outputs) == 0
    assert {name: array.tolist() for name, array in np.load(outputs).items()} == {
        "file": [1, 2],
        "/a/b:0": [1, 2],
    }


def test_bench_and_targets(capsys):
    assert qnnc_command("bench", DIGITS, "--runs", 2, "--threads", 1, "--target", "generic") == 0
    assert re.match(r"generic \(multiply-add\), 1 thread.*best [\d.]+ ms", capsys.readouterr().out)
    assert qnnc_command("targets") == 0
    assert re.search(r"^x86-avx2 +vpmaddwd", capsys.readouterr().out, re.MULTILINE)


def test_mistake_exits_with_one_line_and_keeps_the_output(tmp_path):
    inputs, outputs = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(inputs, picture=np.zeros(3))
    outputs.write_bytes(b"precious")
    command = [sys.executable, "-m", "qnnc.tools.cli", "run", DIGITS, "--inputs", inputs]
    result = subprocess.run([*command, "--outputs", outputs], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"qnnc: error: unknown input 'picture'.*\n", result.stderr)
    assert outputs.read_bytes() == b"precious"
    assert subprocess.run(command, capture_output=True).returncode == 2


def test_unusable_files(inputs, tmp_path, capsys):
    assert qnnc_command("run", DIGITS, "--inputs", DIGITS, "--outputs", tmp_path / "out.npz") == 1
    assert "is not an .npz archive" in capsys.readouterr().err
    assert (
        qnnc_command("run", DIGITS, "--inputs", inputs, "--outputs", tmp_path / "no/out.npz") == 1
    )
    assert "cannot write" in capsys.readouterr().err


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_documented_python_runs(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
