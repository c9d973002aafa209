"""The calls to CUDA's driver, and what happens without one."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import fake_cuda
import numpy as np
import pytest
from gpus import AMPERE, ON_DEVICE, ROCM, VULKAN, require_device
from runnable import unavailable
from support import Graph

import qnnc
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.runtime.gpu.devices import why_no_device
from qnnc.runtime.system_tools import find_program

X = {"x": np.arange(4, dtype=np.int8)}


def small_model(target, **options):
    b = qnnc.Builder()
    return qnnc.compile(b.build(b.relu(b.input("x", (4,), "int8"), 2)), target, **options)


@pytest.mark.parametrize("library", ["cuda", "pycuda"])
def test_a_library_drives_a_fake_driver(library, tmp_path):
    if not find_spec("cuda") or not find_program("cc"):
        unavailable("the fake driver needs cuda-bindings and a C compiler")
    command = [sys.executable, fake_cuda.__file__, tmp_path, library]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (f"checked {library}\n", "")


def test_hip_python_drives_a_fake_runtime(tmp_path):
    if not find_spec("hip") or not find_program("cc"):
        unavailable("the fake runtime needs hip-python and a C compiler")
    require_device(ROCM)
    command = [sys.executable, Path(fake_cuda.__file__).with_name("fake_hip.py"), tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("checked hip\n", "")


@pytest.mark.parametrize("target", [AMPERE, VULKAN])
def test_without_a_gpu_nothing_falls_back_on_the_cpu(target):
    if why_no_device(target) is None:
        pytest.skip(f"this machine runs {target}")
    with pytest.raises(qnnc.QnncError, match=f"a model for {target} cannot run here: .*(no|not) "):
        small_model(target).run(X)


if ON_DEVICE:

    def test_there_is_a_gpu():
        """Otherwise every test that needs one would be skipped, and the run would pass."""
        reasons = [why_no_device(target) for target in GPU_TARGETS]
        assert None in reasons, f"no GPU target runs here: {reasons[0]}"


def test_without_a_library_the_error_names_the_extra(monkeypatch):
    for name in ("pycuda.driver", "cuda.bindings.driver"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(qnnc.QnncError, match=r"neither pycuda nor cuda-bindings.*qnnc\[cuda\]"):
        small_model(AMPERE).run(X)


def test_the_interpreter_refuses_a_device_array():
    g = Graph()
    model = qnnc.compile(g.model(g.Neg(g.input("x", ["n"], np.int8))), AMPERE, emulate=True)
    with pytest.raises(qnnc.QnncError, match="only a model that runs on a CUDA device takes"):
        model.run({"x": fake_cuda.device_array(X["x"])})
