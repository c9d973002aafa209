"""What earlier releases stored still opens, with the same bits. Never regenerate the files."""

import platform
import shutil

import numpy as np
import pytest
from c_libraries import build, execute
from gpus import require_device
from support import DATA, DIGITS, ROOT, assert_same_bits

import qnnc
from qnnc.dialects.program import Program
from qnnc.driver.sources import read_model, to_module
from qnnc.lowering.linalg.tuning_log import read_log
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.runtime import qnnc_file
from qnnc.runtime.qnnc_file import read_artifact


def assert_gives_stored_results(model, path):
    stored = np.load(path.with_suffix(".npz"))
    outputs = model.run({spec.name: stored[spec.name] for spec in model.inputs})
    assert_same_bits(outputs, [stored[spec.name] for spec in model.outputs])


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="holds x86-64 Linux code"
)
@pytest.mark.parametrize("path", sorted(DATA.glob("formats/*.qnnc")), ids=lambda path: path.name)
@pytest.mark.parametrize("least_mapped", [1, qnnc_file.LEAST_MAPPED_BYTES])
def test_compiled_model(path, least_mapped, monkeypatch):
    monkeypatch.setattr(qnnc_file, "LEAST_MAPPED_BYTES", least_mapped)
    assert_gives_stored_results(qnnc.load(path), path)


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("formats/gpu/*.qnnc")), ids=lambda path: path.name
)
def test_model_for_a_gpu(path):
    require_device(read_artifact(path).target)
    assert_gives_stored_results(qnnc.load(path, emulate=True), path)


@pytest.mark.parametrize("path", sorted(DATA.glob("formats/*.mlir")), ids=lambda path: path.name)
def test_qnn_text(path):
    assert_gives_stored_results(qnnc.compile(path), path)


@pytest.mark.skipif(platform.system() != "Linux", reason="builds a Linux program")
def test_c_header(tmp_path):
    qnnc.export(DIGITS, tmp_path / "digits.o")
    shutil.copy(DATA / "formats" / "digits-v1.h", tmp_path / "digits.h")
    example = ROOT / "examples" / "c"
    executable = build(tmp_path, "host", example / "classify.c", tmp_path / "digits.o")
    printed = execute([executable], (example / "digit.txt").read_bytes()).stdout.split()
    assert (printed[0], printed[-2:]) == (b"logits:", [b"digit:", b"2"])


def test_tuning_log(caplog):
    path = DATA / "formats" / "digits-v1.jsonl"
    times = read_log(str(path), "x86-avx2")
    assert sum(map(len, times.values())) == len(path.read_text().splitlines())
    program = Program(to_module(read_model(DIGITS), "digits"))
    run_passes(program.module, pipeline(program, "x86-avx2", "linalg", tuning=str(path)))
    assert not caplog.text
