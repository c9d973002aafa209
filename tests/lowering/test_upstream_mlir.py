"""The linalg stage is valid upstream MLIR."""

import pytest
from support import DATA, DIGITS, ROOT
from upstream_mlir import assert_upstream_verifies

from qnnc.compiler import rewritten_program
from qnnc.frontend.text import to_text
from qnnc.lowering.pipeline import pipeline, run_passes

LIT_INPUTS = ROOT / "tests" / "filecheck" / "Inputs"


def linalg_stage(path, target):
    program = rewritten_program(path, target)
    run_passes(program.module, pipeline(program, target, "linalg", rewrites=False))
    return to_text(program.module)


@pytest.mark.parametrize("folder, pattern", [("onnx", "*.onnx"), ("formats", "*.mlir")])
def test_stored_models(folder, pattern):
    paths = sorted((DATA / folder).glob(pattern))
    assert paths
    assert_upstream_verifies(*(linalg_stage(path, "x86-avx2") for path in paths))


@pytest.mark.parametrize(
    "target", ["x86-avx2", "x86-avx512vnni", "arm-i8mm", "hexagon-hvx", "cuda-sm80", "vulkan"]
)
def test_each_way_of_packing(target):
    paths = DIGITS, LIT_INPUTS / "layers.mlir", LIT_INPUTS / "selection.mlir"
    assert_upstream_verifies(*(linalg_stage(path, target) for path in paths))


def test_scatters_noise_and_sines():
    paths = (LIT_INPUTS.parent / each for each in ("linalg/sequential.mlir", "loops/seldom.mlir"))
    assert_upstream_verifies(*(linalg_stage(path, "x86-avx2") for path in paths))


def test_a_fault_in_one_module_is_noticed():
    valid = linalg_stage(LIT_INPUTS / "layers.mlir", "x86-avx2")
    with pytest.raises(AssertionError, match=r"'arith\.extsi' op operand type"):
        assert_upstream_verifies(valid, valid.replace("arith.trunci", "arith.extsi"), valid)
