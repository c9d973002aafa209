"""A pass in the wrong place works, or says in a line why not."""

import numpy as np
import pytest
from commands import complaint, qopt_command
from support import Graph, slow

from qnnc.tools.universe import UNIVERSE


@pytest.fixture
def model(tmp_path):
    g = Graph()
    sums = g.MatMulInteger(g.input("x", (2, 4), "uint8"), np.eye(4, dtype=np.int8))
    scores = g.Softmax(g.DequantizeLinear(sums, np.float32(0.1)))
    (path := tmp_path / "m.onnx").write_bytes(g.model(scores).SerializeToString())
    return path


def pipeline(target, capsys):
    assert qopt_command("--print-pipeline", "--target", target) == 0
    return capsys.readouterr().out.strip().split(",")


def test_chaining_needs_tensors(model, capsys):
    passes = pipeline("generic", capsys)
    wrong = ",".join([*passes[: passes.index("bufferize-to-arena") + 1], "chain-kernels"])
    assert "run it before bufferize-to-arena" in complaint(qopt_command, model, "-p", wrong)


@pytest.mark.parametrize("name", ["apply-pdl-interp", "convert-arith-to-riscv"])
def test_pass_of_xdsl_that_does_not_suit_the_module(name, model):
    assert f"{name} cannot be applied" in complaint(qopt_command, model, "-p", name)


@pytest.mark.parametrize("target", [slow("x86-avx2"), slow("cuda-sm80")])
def test_every_pass_after_every_other(target, model, capsys):
    passes = pipeline(target, capsys)
    for count in range(len(passes) + 1):
        for name in UNIVERSE.all_passes:
            chosen = ",".join([*passes[:count], name])
            status = qopt_command(model, "--target", target, "-p", chosen, "--stop-after", "llvm")
            message = capsys.readouterr().err
            assert (status, message) == (0, "") or (status == 1 and len(message) < 300), chosen
