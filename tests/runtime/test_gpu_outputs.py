"""Outputs that stay on the device, and the benchmark that races a GPU."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from gpus import AMPERE, ON_DEVICE, VULKAN, compile_for_gpu, on_targets, require_device
from support import ROOT, Graph, assert_same_bits

import qnnc
from qnnc.runtime.gpu.model import GpuModel

Race = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))["Race"]


@on_targets(AMPERE, VULKAN)
@pytest.mark.parametrize("is_steered", [False, True])
def test_outputs_on_the_device_are_those_of_a_plain_run(target, is_steered):
    g = Graph()
    x = g.input("x", ["n"], np.int8)
    other = (
        g.Compress(x, g.Greater(x, np.int8(0)))
        if is_steered
        else g.Gather(np.int8([4, 5, 6]), g.Cast(x, to=7))
    )
    model = compile_for_gpu(g.model(g.Neg(x), other), target)
    inputs = np.int8([2, -1, 1]), np.int8([0, 0, -2])
    outputs = [model.run_on_device(each) for each in inputs]
    for kept, each in zip(outputs, inputs, strict=True):
        assert all(isinstance(tensor, qnnc.DeviceTensor) for tensor in kept)
        assert_same_bits([*map(np.asarray, kept)], model.run(each))
    assert model.run(outputs[0][0])[0].tolist() == [2, -1, 1]
    if not is_steered:
        with pytest.raises(qnnc.InputError, match="out of range"):
            model.run_on_device(np.int8([3]))
    if target == VULKAN:
        with pytest.raises(BufferError, match=r"np\.asarray copies it"):
            outputs[0][0].__dlpack__()
    elif not ON_DEVICE:
        assert np.from_dlpack(outputs.pop(0)[0]).tolist() == [-2, 1, -1]


def test_the_race_times_only_what_gives_the_bits_of_the_cpu(monkeypatch):
    require_device(AMPERE)
    g, weights = Graph(), np.linspace(-1, 1, 36, dtype=np.float32).reshape(4, 1, 3, 3)
    floats = g.model(g.Relu(g.Conv(g.input("x", ["n", 1, 8, 8], np.float32), weights)))
    peer = SimpleNamespace(
        network=lambda name, images: (floats, lambda batch: 1e6 * (len(batch) - 1)),
        product_seconds=lambda x, weights: (0.001, 0.002),
    )
    race, images = (
        Race(peer, AMPERE, not ON_DEVICE, 1),
        np.random.default_rng(0).random((2, 1, 8, 8), np.float32),
    )
    one, two = race.network_rows("digits", images, [1, 2])
    assert one.startswith("| digits | 1 | ") and one.endswith(" | 0.000 | 0.00 | missed |")
    assert two.startswith("| digits | 2 | ") and two.endswith(" | met |")
    assert race.product_row(20, 32, 16).endswith(" | 1.000 | 2.000 |")

    run = GpuModel._run
    monkeypatch.setattr(GpuModel, "_run", lambda *given: [each ^ 1 for each in run(*given)])
    with pytest.raises(SystemExit, match="20 x 32 x 16 does not give the CPU's bits"):
        race.product_row(20, 32, 16)
