"""The checks of GPU targets that need real networks, and so are not among the default tests.

    pytest -s tests/check_gpu_models.py

The models come from `benchmarks/make_models.py`, and lie in QNNC_MODELS or build/models.
"""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from gpus import AMPERE, CUDA, DP4A, ROCM, VULKAN, assemble_ptx, compile_for_gpu, run_checked
from runnable import unavailable
from support import ROOT, Graph, assert_same_bits, random_array

import qnnc
from qnnc.compiler import rewritten_program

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
        *(("resnet18.qdq", target) for target in (AMPERE, DP4A, VULKAN, ROCM, "rocm-gfx1100")),
        *((name, AMPERE) for name in ("resnet50.qdq", "mobilenetv2.qdq", "unet.qdq")),
        *((name, AMPERE) for name in ("vit-base.qdq", "distilbert-sst2.dyn")),
    ],
)
def test_a_network_gives_the_bits_of_the_cpu(name, target):
    path, inputs = find_model(name)
    model = compile_for_gpu(path, target, shapes=shapes_of(inputs))
    started = time.process_time()
    outputs = run_checked(model, inputs)
    seconds, launches = time.process_time() - started, len(model.plan.launches)
    print(f"\n{name} on {target}: {launches} launches, {seconds:.1f} s of CPU time")
    assert name != "vit-base.qdq" or launches <= 150
    assert_same_bits(outputs, qnnc.compile(path, shapes=shapes_of(inputs)).run(inputs))


@pytest.mark.parametrize(
    "name", ["resnet50.qdq", "mobilenetv2.qdq", "vit-base.qdq", "distilbert-sst2.dyn"]
)
def test_ptxas_assembles_a_network_without_spills(name):
    path, inputs = find_model(name)
    module, spills = rewritten_program(path, shapes=shapes_of(inputs)).module, []
    for target in CUDA[1:]:
        usage = assemble_ptx(qnnc.compile(module, target, rewrites=False).plan.code, target)
        registers, _ = max(usage.values())
        print(f"\n{name} for {target}: {len(usage)} kernels, up to {registers} registers")
        spills += [(target, kernel, spilt) for kernel, (_, spilt) in usage.items() if spilt]
    assert not spills


@pytest.mark.parametrize("target", CUDA)
def test_the_largest_tiles_leave_registers_for_the_longest_epilogues(target):
    """ViT's feed-forward layers at batch 32, which the models of batch 1 do not reach."""
    random, g = np.random.default_rng(0), Graph()

    def linear(x, depth, units):
        stored = g.dq(g.q(x, 0.05, np.uint8(9)), 0.05, np.uint8(9))
        scales, zeros = random.uniform(0.001, 0.002, units), np.zeros(units, np.int8)
        weights = g.dq(random_array(random, (depth, units), "int8"), scales, zeros)
        return g.Add(g.MatMul(stored, weights), random_array(random, units, "float32"))

    x = g.input("x", (32, 197, 768), np.float32)
    source = g.model(g.Add(linear(g.Gelu(linear(x, 768, 3072)), 3072, 768), x))
    model = qnnc.compile(source, target)
    assert model.instruction.startswith("dp4a" if target == DP4A else "mma")
    usage = assemble_ptx(model.plan.code, target)
    print(f"\n{target}: {usage}")
    assert not any(spilt for _, spilt in usage.values())
