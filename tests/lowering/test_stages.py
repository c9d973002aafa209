"""One pipeline: the text after any stage, or any pass, compiles on to the same bits."""

import numpy as np
import pytest
from support import DIGITS, NATIVE_TARGETS, assert_same_bits, random_inputs, slow

import qnnc
from qnnc.dialects.program import STAGES, Program
from qnnc.driver.sources import read_model, to_module
from qnnc.frontend import text
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.tools import qopt

ABSENT_DIALECTS = {
    "qnn": set(),
    "linalg": {"qnn", "nn"},
    "loops": {"qnn", "nn", "linalg", "tensor"},
}
ABSENT_DIALECTS["llvm"] = ABSENT_DIALECTS["loops"] | {
    "scf",
    "cf",
    "arith",
    "memref",
    "vector",
    "func",
}


def assert_compiles_like(path, original):
    expected, model = qnnc.compile(original, "reference"), qnnc.compile(path)
    assert (model.inputs, model.outputs) == (expected.inputs, expected.outputs)
    inputs = random_inputs(model)
    assert_same_bits(model.run(inputs), expected.run(inputs))
    return model


@pytest.mark.parametrize("target", [NATIVE_TARGETS[0], *map(slow, NATIVE_TARGETS[1:])])
@pytest.mark.parametrize("stage", STAGES)
def test_text_of_each_stage(stage, target, tmp_path):
    path = tmp_path / "stage.mlir"
    assert qopt.main([str(DIGITS), "--target", target, "--stop-after", stage, "-o", str(path)]) == 0
    dialects = {op.dialect_name() for op in text.parse(path.read_text(), "stage").walk()}
    assert not dialects & ABSENT_DIALECTS[stage]
    model = assert_compiles_like(path, DIGITS)
    assert stage == "qnn" or model.target == target


@pytest.mark.slow
@pytest.mark.parametrize("generic", [False, True])
def test_text_after_each_pass(generic, tmp_path):
    program, path = Program(to_module(read_model(DIGITS), "digits")), tmp_path / "pass.mlir"
    for each in pipeline(program, None):
        run_passes(program.module, [each])
        path.write_text(text.to_text(program.module, generic))
        assert_compiles_like(path, DIGITS)


@pytest.mark.parametrize("stage", STAGES)
def test_text_keeps_awkward_names_and_floats(stage, tmp_path):
    b = qnnc.Builder()
    x = b.input('say "é"\n\\ %0 @main', (6,), "uint16")
    scales = np.float32([np.inf, 123456792, 1e-44, -0.0, 3e38, 1 / 3])
    pooled = b.max_pool2d(b.input("", (1, 1, 3, 3), "float32"), 2, padding=1)
    module = b.build(b.dequantize(x, scales, axis=0), x, pooled, names=["a b", "}", "// -----"])
    source, path = tmp_path / "source.mlir", tmp_path / "stage.mlir"
    source.write_text(str(module), encoding="utf-8")
    assert qopt.main([str(source), "--stop-after", stage, "-o", str(path)]) == 0
    assert_compiles_like(path, module)


@pytest.mark.parametrize("target", ["x86-avx2", "reference"])
def test_lowered_text_keeps_its_target(target, tmp_path):
    path = tmp_path / "lowered.mlir"
    qopt.main([str(DIGITS), "--target", "generic", "--stop-after", "linalg", "-o", str(path)])
    with pytest.raises(qnnc.TargetError, match=r"already lowered for generic|not the linalg stage"):
        qnnc.compile(path, target)


def test_text_with_crlf_and_a_byte_order_mark(tmp_path):
    path = tmp_path / "windows.mlir"
    source = text.to_text(to_module(read_model(DIGITS), "digits"))
    path.write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_compiles_like(path, DIGITS)


def test_compiling_leaves_the_module_alone():
    b = qnnc.Builder()
    module = b.build(b.dense(b.input("x", (2, 3), "uint8"), np.ones((4, 3), np.int8)))
    before = str(module)
    qnnc.compile(module)
    assert str(module) == before
