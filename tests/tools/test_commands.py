"""The `qnnc` command."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from commands import qnnc_command
from support import DIGITS, assert_same_bits, random_inputs

import qnnc
from qnnc.tools import cli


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


COMMANDS = [
    "run",
    "compile",
    "bench",
    "tune",
    "inspect",
    "quantize",
    "verify",
    "targets",
    "generate",
]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_examples_in_the_help_are_valid(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        qnnc_command(*command.split(), "--help")
    examples = capsys.readouterr().out.partition("examples:\n")[2].splitlines()
    assert examples[0].startswith(f"  qnnc {command}")
    for example in examples:
        assert "--help" in example or cli._parser().parse_args(shlex.split(example)[1:]).action


def test_version_imports_no_compiler():
    command = [sys.executable, "-X", "importtime", "-m", "qnnc.tools.cli", "--version"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.fullmatch(r"qnnc \d+\.\d+\.\d+\n", result.stdout)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "argparse" in imported
    assert imported.isdisjoint({"onnx", "xdsl", "llvmlite", "numpy"})
