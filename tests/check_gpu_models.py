"""The checks of GPU targets that need real networks, and so are not among the default tests.

    pytest -s tests/check_gpu_models.py

The models come from `benchmarks/make_models.py`, and lie in QNNC_MODELS or build/models.
"""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from gpus import AMPERE, CUDA, DP4A, VULKAN, assemble_ptx, compile_for_gpu, on_targets
from runnable import unavailable
from support import ROOT, assert_same_bits

import qnnc

FOLDER = Path(os.environ.get("QNNC_MODELS", ROOT / "build" / "models"))


def find_model(name):
    """Its path, and an input for it."""
    if not (path := FOLDER / f"{name}.onnx").exists():
        unavailable(f"there is no {path}")
    return path, dict(np.load(FOLDER / f"{name.partition('.')[0]}.inputs.npz"))


def shapes_of(inputs):
    return {name: array.shape for name, array in inputs.items()}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(("resnet18.qdq", target) for target in (AMPERE, DP4A, VULKAN)),
        *((name, AMPERE) for name in ("resnet50.qdq", "mobilenetv2.qdq", "unet.qdq")),
        *((name, AMPERE) for name in ("vit-base.qdq", "distilbert-sst2.dyn")),
    ],
)
def test_a_network_gives_the_bits_of_the_cpu(name, target):
    path, inputs = find_model(name)
    model = compile_for_gpu(path, target, shapes=shapes_of(inputs))
    started = time.process_time()
    outputs = model.run(inputs)
    seconds, launches = time.process_time() - started, len(model.plan.launches)
    print(f"\n{name} on {target}: {launches} launches, {seconds:.1f} s of CPU time")
    assert_same_bits(outputs, qnnc.compile(path, shapes=shapes_of(inputs)).run(inputs))


@on_targets(*CUDA[1:])
@pytest.mark.parametrize("name", ["resnet50.qdq", "vit-base.qdq", "distilbert-sst2.dyn"])
def test_ptxas_assembles_a_network_without_spills(name, target):
    path, inputs = find_model(name)
    usage = assemble_ptx(qnnc.compile(path, target, shapes=shapes_of(inputs)).plan.code, target)
    print(f"\n{name} for {target}: {len(usage)} kernels, up to {max(usage.values())[0]} registers")
    assert not [kernel for kernel, (_, spilt) in usage.items() if spilt]
