"""Models that run on this machine for any target: natively if they can, and otherwise emulated."""

import os

import pytest

import qnnc
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.targets import TARGETS, find_target
from qnnc.dialects.program import Program
from qnnc.driver.emulation import emulated_model, why_not_emulated
from qnnc.driver.packaging import assemble
from qnnc.driver.sources import read_model, to_module
from qnnc.lowering.pipeline import pipeline, run_passes

on_every_target = pytest.mark.parametrize("target", list(TARGETS))


def unavailable(reason):
    """Skips the test, unless QNNC_REQUIRE_TARGETS says that this machine should have it all."""
    if os.environ.get("QNNC_REQUIRE_TARGETS"):
        pytest.fail(f"{reason} (QNNC_REQUIRE_TARGETS is set)", pytrace=False)
    pytest.skip(reason)


def require_emulation(target):
    if reason := why_not_emulated(find_target(target)):
        unavailable(f"cannot emulate {target}: {reason}")


def compile_runnable(model, target, *, threads=2, **options):
    """As `qnnc.compile`."""
    if target != "reference" and find_target(target).why_not_here():
        require_emulation(target)
        options["emulate"] = True
    return qnnc.compile(model, target, threads=threads, **options)


def compile_emulated(model, target, *, cpu=None, threads=2, shapes=None):
    """Emulated even where it could run natively. `cpu` is one of qemu's CPU models."""
    require_emulation(target)
    source = read_model(model) if isinstance(model, os.PathLike) else model
    program = Program(to_module(source, "the model", shapes))
    run_passes(program.module, pipeline(program, target, "llvm"))
    record = find_target(target)
    llvm_ir = to_llvm_ir(program.module, record)
    return emulated_model(assemble(program, record), llvm_ir, threads, cpu)
