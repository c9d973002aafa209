"""Models for GPU targets: emulated, or with QNNC_TEST_GPU=1 on this machine's GPU."""

import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from runnable import unavailable
from support import assert_same_bits, random_inputs

import qnnc
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.runtime.emulation.ptx import Interpreter
from qnnc.runtime.files import scratch_folder
from qnnc.runtime.gpu.devices import why_no_device
from qnnc.runtime.system_tools import NO_LLD, find_lld

ON_DEVICE = bool(os.environ.get("QNNC_TEST_GPU"))
DP4A, TURING, AMPERE, HOPPER = CUDA = ["cuda-sm61", "cuda-sm75", "cuda-sm80", "cuda-sm90"]
ROCM, VULKAN = "rocm-gfx906", "vulkan"


def on_targets(*targets):
    return pytest.mark.parametrize("target", targets)


def require_device(target):
    if target.startswith("rocm") and not find_lld():
        unavailable(NO_LLD)
    if reason := why_no_device(target, emulate=not ON_DEVICE):
        (pytest.skip if ON_DEVICE else unavailable)(f"cannot run {target}: {reason}")


def compile_for_gpu(model, target, **options):
    require_device(target)
    return qnnc.compile(model, target, emulate=not ON_DEVICE, **options)


def run_checked(model, inputs):
    """Under the interpreter, which checks much else by itself, no access may share a bank."""
    device = getattr(model, "general", model).open()
    if not isinstance(device, Interpreter):
        return model.run(inputs)
    device.bank_conflicts = 0
    outputs = model.run(inputs)
    assert device.bank_conflicts == 0
    return outputs


def assert_matches_reference(source, target, inputs=None):
    """Returns the model."""
    reference, model = qnnc.compile(source, "reference"), compile_for_gpu(source, target)
    inputs = random_inputs(reference) if inputs is None else inputs
    assert_same_bits(run_checked(model, inputs), reference.run(inputs))
    return model


def assert_like_the_cpu(source, target, *feeds):
    """Bit for bit, but for Vulkan's looser floats. Returns the model."""
    model, host = compile_for_gpu(source, target, compile_at_run=False), qnnc.compile(source)
    for feed in feeds:
        outputs, expected = run_checked(model, feed), host.run(feed)
        if target != VULKAN:
            assert_same_bits(outputs, expected)
        for ours, theirs in zip(outputs, expected, strict=True):
            largest = abs(theirs[np.isfinite(theirs)]).max()
            np.testing.assert_allclose(
                ours, theirs, 0, 1e-5 * largest if ours.dtype.kind == "f" else 1
            )
    if target in CUDA:
        assert not any(spilt for _, spilt in assemble_ptx(model.plan.code, target).values())
    return model


def find_ptxas():
    package = find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    return next((path for folder in folders for path in Path(folder).glob("*/bin/ptxas")), None)


def assemble_ptx(ptx, target):
    """For each kernel, its registers and the bytes that it spills or keeps on the stack."""
    if (ptxas := find_ptxas()) is None:
        unavailable("ptxas is not installed; it is in the test extra")
    with scratch_folder() as folder:
        (folder / "model.ptx").write_bytes(ptx)
        command = [ptxas, "--verbose", f"--gpu-name={GPU_TARGETS[target].cpu}", "model.ptx"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    usage = re.findall(
        r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores"
        r".*?Used (\d+) registers",
        result.stderr,
        re.DOTALL,
    )
    assert len(usage) == ptx.count(b".entry")
    return {name: (int(used), int(stack) + int(spilt)) for name, stack, spilt, used in usage}
