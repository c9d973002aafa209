"""Emulating an x86 target, which takes the same path whether or not this CPU could run it."""

import os
import platform
import signal
import subprocess
import sys

import numpy as np
import pytest
from c_libraries import program
from runnable import compile_runnable
from support import ROOT, assert_same_bits, random_array, random_inputs

import qnnc
from qnnc.artifact import host
from qnnc.codegen.emulation import substitute
from qnnc.codegen.instructions import VPMADDUBSW
from qnnc.codegen.targets import TARGETS
from qnnc.driver.emulation import emulated_model
from qnnc.tools import qopt

X86 = [name for name in TARGETS if name.startswith("x86-")]
AVX2 = TARGETS["x86-avx2"]


def products_and_tables():
    """Between them they use each kind of intrinsic, and shuffles of several widths."""
    random, b = np.random.default_rng(0), qnnc.Builder()
    x = b.input("x", (16, 64), "uint8")
    small, large = random.integers(-9, 9, (32, 64), "int8"), random_array(random, (8, 64), "int8")
    results = [
        b.dense(x, weights, input_zero_point=0, weight_zero_point=0) for weights in (small, large)
    ]
    table = random.permutation(256).astype(np.uint8)
    for length in (9, 24, 83):
        rows = b.input(f"x{length}", (32, length), "int8")
        results.append(b.gather(table, b.bias_add(rows, np.zeros(32, "i1"), axis=0)))
    return b.build(*results)


def assert_exact(model):
    inputs = random_inputs(model)
    assert_same_bits(
        model.run(inputs), qnnc.compile(products_and_tables(), "reference").run(inputs)
    )


@pytest.mark.parametrize("target", X86)
def test_emulation_uses_no_more_than_avx2_on_any_cpu(target):
    model = qnnc.compile(products_and_tables(), target, emulate=True)
    assert set(model.artifact.features) <= set(AVX2.features)
    assert_exact(model)
    if TARGETS[target].why_not_here() is None:
        assert_exact(compile_runnable(products_and_tables(), target))


def test_emulation_needs_no_avx2(monkeypatch):
    monkeypatch.setattr(host, "host_features", frozenset)
    model = qnnc.compile(products_and_tables(), AVX2.name, emulate=True)
    assert model.artifact.features == ()
    assert_exact(model)


@pytest.mark.parametrize("target", X86)
def test_no_intrinsic_of_the_target_is_left(target, tmp_path, capsys):
    (path := tmp_path / "m.mlir").write_text(str(products_and_tables()))
    assert qopt.main([str(path), "--target", target, "-t", "llvm"]) == 0
    llvm_ir = capsys.readouterr().out
    assert f"@{TARGETS[target].shuffles[-1].intrinsic}(" in llvm_ir
    assert "@llvm.x86." not in substitute(llvm_ir, TARGETS[target])


def apply_emulated(intrinsic, result_type, lhs, rhs):
    """One intrinsic on two vectors of 32 bytes."""
    b = qnnc.Builder()
    model = b.build(b.relu(b.input("x", (2, 32), "uint8"), 0))
    llvm_ir = f"""
    define i32 @qnnc_run(ptr %context, ptr %weights, ptr %inputs, ptr %outputs) {{
      %input = load ptr, ptr %inputs
      %output = load ptr, ptr %outputs
      %pair = load [2 x <32 x i8>], ptr %input, align 1
      %lhs = extractvalue [2 x <32 x i8>] %pair, 0
      %rhs = extractvalue [2 x <32 x i8>] %pair, 1
      %result = call {result_type} @{intrinsic}(<32 x i8> %lhs, <32 x i8> %rhs)
      store {result_type} %result, ptr %output, align 1
      ret i32 0
    }}"""
    emulated = emulated_model(qnnc.compile(model, AVX2.name).artifact, llvm_ir, 1)
    return emulated.run(np.stack([lhs.view("u1"), rhs.view("u1")]))[0][0]


def test_narrow_sums_saturate_as_the_instruction_does():
    lhs = np.full(32, 255, "u1")
    rhs = np.resize(np.int8([127, 127, -128, -128, 100, -3]), 32)
    sums = apply_emulated(VPMADDUBSW.intrinsic, "<16 x i16>", lhs, rhs).view("i2")
    assert sums.tolist() == np.resize([32767, -32768, 255 * 97], 16).tolist()


def test_shuffle_keeps_to_its_half_and_clears_negative_lanes():
    table, indices = np.arange(100, 132, dtype="u1"), np.resize(np.int8([0, 15, 19, -1]), 32)
    chosen = apply_emulated(AVX2.shuffles[-1].intrinsic, "<32 x i8>", table, indices)
    assert chosen.tolist() == [100, 115, 103, 0] * 4 + [116, 131, 119, 0] * 4


@pytest.mark.parametrize("target", X86)
def test_emulated_packs_saturate_and_keep_the_order(target):
    b, x = qnnc.Builder(), np.arange(-320, 320, dtype="i4") ** 3 // 5000
    model = b.build(b.requantize(b.input("x", x.shape, "int32"), input_scale=1, output_scale=1))
    (result,) = qnnc.compile(model, target, emulate=True).run({"x": x})
    limits = np.iinfo(result.dtype)
    np.testing.assert_array_equal(result, np.clip(x, limits.min, limits.max))


HANDLING_FAULTS = """
import ctypes, faulthandler, signal
faulthandler.enable()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV])
import llvmlite.binding as llvm
features = llvm.get_host_cpu_features()
print([name for name in ("avx512f", "avx512vnni", "avxvnni") if features[name]], flush=True)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGSEGV])
ctypes.string_at(0)
"""


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="uses cpuid")
def test_hiding_avx512_suits_a_program_that_handles_faults(tmp_path):
    source, library = ROOT / "benchmarks" / "only_avx2.c", tmp_path / "only_avx2.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library], check=True)
    result = subprocess.run(
        [sys.executable, "-c", HANDLING_FAULTS],
        env=os.environ | {"LD_PRELOAD": str(library)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    if "cannot make cpuid fault" in result.stderr:
        pytest.skip(result.stderr)
    assert result.stdout == "[]\n"
    assert result.returncode == -signal.SIGSEGV
    assert result.stderr.startswith("Fatal Python error: Segmentation fault")
