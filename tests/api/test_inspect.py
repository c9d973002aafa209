"""`qnnc inspect`, and the strict option."""

import re

import numpy as np
import onnx
import pytest
from support import DIGITS, Graph, random_array

import qnnc
from qnnc.tools import cli, qopt

F32, U8, I8 = np.float32, np.uint8, np.int8
WHY_FLOAT = "its weights operand is not quantized"


@pytest.fixture
def network(tmp_path):
    """Three quantized products, and a float one."""
    g, random = Graph(), np.random.default_rng(0)

    def weights(*shape):
        return g.dq(random_array(random, shape, I8), 0.01, I8(0))

    def rounded(real):
        return g.dq(g.q(real, 0.1, U8(128)), 0.1, U8(128))

    x = rounded(g.input("x", (1, 4, 6, 6), F32))
    x = rounded(g.Conv(x, weights(16, 4, 1, 1), name="stem"))
    x = rounded(g.Conv(x, weights(16, 1, 3, 3), group=16, name="filter"))
    x = rounded(g.ConvTranspose(x, weights(16, 8, 2, 2), strides=[2, 2], name="up"))
    y = g.MatMul(g.Flatten(x), random_array(random, (512, 10), F32), name="head")
    onnx.save(g.model(y), path := tmp_path / "network.onnx")
    return str(path)


def test_layers_and_totals(network, capsys):
    assert cli.main(["inspect", network, "--target", "x86-avx2"]) == 0
    table, totals = capsys.readouterr().out.split("\n\n")
    heading, *rows = (re.split(" {2,}", line) for line in table.splitlines())
    assert heading == ["node", "op", "precision", "implementation", "MACs", "why float"]
    integers, dot = "uint8 x int8 -> int32", "dot-product (vpmaddwd)"
    assert [[row[0], *row[2:]] for row in rows if any(" x " in cell for cell in row)] == [
        ["stem", integers, dot, "2,304"],
        ["filter", integers, "depthwise (vpmaddwd)", "2,304"],
        ["up", integers, dot, "8,192"],
        ["head", "float32 x float32 -> float32", "dot-product (fma)", "5,120", WHY_FLOAT],
    ]
    assert "17,920, of which 5,120 in float" in totals
    weight_bytes, arena_bytes = (
        int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes", totals)
    )
    assert 4 * 5120 < weight_bytes < 8 * 5120  # the head's, with its 10 columns padded to 16
    assert 512 <= arena_bytes < 16_384


def test_only_the_qnn_stage_has_layers(tmp_path, capsys):
    lowered = str(tmp_path / "lowered.mlir")
    assert qopt.main([str(DIGITS), "--stop-after", "linalg", "-o", lowered]) == 0
    assert cli.main(["inspect", lowered]) == 1
    assert "not the linalg stage" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["inspect", "compile"])
def test_strict_commands_name_what_stays_float(command, network, tmp_path, capsys):
    saved = tmp_path / "network.qnnc"
    output = ["-o", str(saved)] if command == "compile" else []
    assert cli.main([command, network, "--strict", *output]) == 1
    assert f"(node 'head'): {WHY_FLOAT}" in capsys.readouterr().err
    assert not saved.exists()


@pytest.mark.parametrize("target", ["reference", "host"])
def test_strict_is_not_answered_from_the_cache(network, target):
    qnnc.compile(network, target)
    with pytest.raises(qnnc.ModelError, match=r"1 op\(s\) stay float"):
        qnnc.compile(network, target, strict=True)


def test_strict_accepts_a_wholly_quantized_network():
    assert qnnc.compile(DIGITS, "reference", strict=True).outputs[0].name == "logits"
    with pytest.raises(qnnc.ModelError, match="strict needs the rewrites"):
        qnnc.compile(DIGITS, "reference", strict=True, rewrites=False)
