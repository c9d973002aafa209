"""A damaged model compiles or is refused, and never gives a traceback or a warning."""

import re
from random import Random

import onnx
import pytest
from commands import qopt_command
from mutations import damage_bytes, damage_model, damage_text
from support import DATA, slow

import qnnc

MODELS = sorted((DATA / "onnx").glob("*.onnx"))

pytestmark = pytest.mark.filterwarnings("error")


def check_mutants(mutate, count, path, target):
    """The file that fails stays at `path`."""
    refused = 0
    for seed in range(count):
        path.write_bytes(mutate(Random(seed)))
        try:
            qnnc.compile(path, target)
        except qnnc.QnncError as error:
            assert len(str(error)) < 900
            refused += 1
    assert refused > count / 3


@pytest.mark.parametrize(("count", "target"), [(300, "reference"), slow(3000, "generic")])
def test_onnx(count, target, tmp_path):
    def mutate(random):
        data = random.choice(MODELS).read_bytes()
        if random.random() < 0.2:
            return damage_bytes(data, random)
        return damage_model(onnx.load_from_string(data), random)

    check_mutants(mutate, count, tmp_path / "net.onnx", target)


@pytest.mark.parametrize("count", [20, slow(1000)])
@pytest.mark.parametrize("stage", ["qnn", "linalg", "loops", "llvm"])
def test_text(stage, count, tmp_path):
    model, path = DATA / "onnx" / "no-zp-gemm.onnx", tmp_path / "net.mlir"
    assert qopt_command(model, "--target", "generic", "--stop-after", stage, "-o", path) == 0
    text = path.read_text()
    qnnc.compile(path, "generic")

    def mutate(random):
        if random.random() < 0.1:
            return damage_bytes(text.encode(), random)
        return damage_text(text, random).encode()

    check_mutants(mutate, count, path, "generic")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"llvm.br \^", "llvm.br ^lost", "net.mlir:"),
        (r"(getelementptr [^[]*)\[[^]]*]", rf"\1[{2**40}]", "net.mlir:"),
        (r"\[%\w+] : \(!llvm.ptr, i64\)", f"[{2**31}] : (!llvm.ptr)", "was it edited?"),
    ],
)
def test_edit_that_trips_the_parser_or_a_pass(old, new, cause, tmp_path):
    model, path = DATA / "onnx" / "relu.onnx", tmp_path / "net.mlir"
    assert qopt_command(model, "--stop-after", "llvm", "-o", path) == 0
    path.write_text(re.sub(old, new, path.read_text()))
    with pytest.raises(qnnc.ModelError, match=re.escape(cause)):
        qnnc.compile(path)


def test_a_tile_too_large_to_unroll_is_refused(tmp_path):
    model, path = DATA / "onnx" / "no-zp-gemm.onnx", tmp_path / "net.mlir"
    assert qopt_command(model, "--target", "generic", "--stop-after", "linalg", "-o", path) == 0
    path.write_text(re.sub(r"tile = array<i64: \d+", "tile = array<i64: 1025", path.read_text()))
    with pytest.raises(qnnc.ModelError, match="tile must be an array of two integers from 1 to"):
        qnnc.compile(path)
