"""Models that branch, loop or decide sizes on GPUs, where the host steers."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from gpus import (
    AMPERE,
    ON_DEVICE,
    ROCM,
    VULKAN,
    assemble_ptx,
    compile_for_gpu,
    on_targets,
    run_checked,
)
from graph_cases import CASES, assert_expected, graph_and_inputs
from runnable import unavailable
from stateful_models import decoder
from steered_graphs import GRAPHS, LAST, LOOP, floats, ints
from support import Graph, assert_same_bits

import qnnc
from qnnc.runtime.gpu.device import out_of_memory
from qnnc.runtime.system_tools import NO_LLD, find_lld
from qnnc.tools import qopt

QUICK = {"conditional_loop", "branches_of_other_shapes", "cache_that_starts_empty"}


def assert_agrees(source, target, runs):
    """Returns the model."""
    reference = qnnc.compile(source, "reference")
    model = compile_for_gpu(source, target, compile_at_run=False)
    for inputs in runs:
        for actual, expected in zip(run_checked(model, inputs), reference.run(inputs), strict=True):
            is_float = expected.dtype.kind == "f"
            np.testing.assert_allclose(
                actual, expected, 1e-4 * is_float, 1e-5 * is_float, strict=True
            )
    return model


@on_targets(AMPERE, VULKAN)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in GRAPHS]
)
def test_agrees_with_the_reference(name, target):
    source, runs = GRAPHS[name]()
    assert_agrees(source, target, runs)


@pytest.mark.slow
@on_targets(AMPERE, ROCM, VULKAN)
@pytest.mark.parametrize("name", CASES)
def test_stored_graph_gives_its_values(name, target):
    source, inputs = graph_and_inputs(name)
    assert_expected(name, run_checked(compile_for_gpu(source, target), inputs))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*GRAPHS, *CASES])
def test_builds_for_rocm(name):
    if not find_lld():
        unavailable(NO_LLD)
    source = (GRAPHS[name]() if name in GRAPHS else graph_and_inputs(name))[0]
    plan = qnnc.compile(source, "rocm-gfx90a", compile_at_run=False).plan
    assert plan.launches and all(
        f"{each.kernel}.kd".encode() in plan.code for each in plan.launches
    )


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
def test_saved_pickled_and_resumed_from_text(target, tmp_path):
    source, runs = GRAPHS["loops_within_loops"]()
    model = assert_agrees(source, target, runs[:1])
    model.save(saved := tmp_path / "model.qnnc")
    for copy in qnnc.load(saved, emulate=not ON_DEVICE), pickle.loads(pickle.dumps(model)):
        assert_same_bits(copy.run(runs[1]), model.run(runs[1]))
    if target != VULKAN:
        assert assemble_ptx(model.plan.code, target)

    onnx.save(source, path := tmp_path / "model.onnx")
    for stage in ["linalg", "loops", "llvm"][: 2 if target == VULKAN else 3]:
        text = str(tmp_path / f"{stage}.mlir")
        assert qopt.main([str(path), "--target", target, "--stop-after", stage, "-o", text]) == 0
        assert qnnc.compile(text).artifact.objects == model.artifact.objects


def counting():
    """Adds 1 to `x`, `k` times. The host reads nothing back within the loop."""
    g = Graph()
    body = g.subgraph(lambda g, i, goes_on, x: [goes_on, g.Add(x, np.float32(1))], *LOOP, "float32")
    x, k = g.input("x", (3,), "float32"), g.input("k", (), "int64")
    return g.model(g.Loop(k, None, x, body=body))


@on_targets(AMPERE, VULKAN)
def test_ctrl_c_ends_an_endless_loop(target, monkeypatch):
    model, x = compile_for_gpu(counting(), target, compile_at_run=False), np.zeros(3, np.float32)
    device, uploads = model.open(), []
    upload = device.upload

    def interrupt_soon(*arguments):
        uploads.append(upload(*arguments))
        if len(uploads) == 10:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(device, "upload", interrupt_soon)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.run({"x": x, "k": np.int64(LAST)})
    finally:
        signal.signal(signal.SIGINT, handler)
    assert model.run({"x": x, "k": np.int64(3)})[0].tolist() == [3, 3, 3]


def test_ctrl_c_while_the_sizes_are_uploaded(monkeypatch):
    g = Graph()
    source = g.model(g.ReduceSum(g.input("x", ("n",), "int32")))
    model = compile_for_gpu(source, AMPERE, compile_at_run=False)
    device, x = model.open(), np.ones(5, np.int32)
    upload = device.upload

    def interrupted(buffer, contents):
        upload(buffer, contents)
        if contents.tobytes() == ints(3).tobytes():
            raise KeyboardInterrupt

    monkeypatch.setattr(device, "upload", interrupted)
    assert model.run(x)[0] == 5
    with pytest.raises(KeyboardInterrupt):
        model.run(x[:3])
    assert model.run(x)[0] == 5


def test_one_recording_serves_every_turn(monkeypatch):
    model = compile_for_gpu(counting(), AMPERE, compile_at_run=False)
    device, recorded = model.open(), []
    record = device.record
    monkeypatch.setattr(
        device,
        "record",
        lambda launches, buffers: recorded.append(launches) or record(launches, buffers),
    )
    for k in 70, 2:
        inputs = {"x": np.zeros(3, np.float32), "k": np.int64(k)}
        assert model.run(inputs)[0].tolist() == [k, k, k]
    assert model.time_kernels(inputs, 2) > 0
    assert sum(map(len, recorded)) == len(model.plan.launches)


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
def test_a_failed_check_says_what_a_cpu_says(target):
    g = Graph()
    x, k, i = g.input("x", (6, 4), "float32"), *(g.input(name, (1,), "int64") for name in "ki")
    rows = g.Expand(g.Unsqueeze(x, ints(0)), g.Concat(k, ints(1, 1), axis=0))
    source = g.model(g.Gather(rows, i))
    model, on_cpu = compile_for_gpu(source, target), qnnc.compile(source)
    for k, i in (-1, 0), (2**40, 0), (2**30, 0), (3, 3), (3, -(2**40)):
        inputs, messages = {"x": floats(6, 4), "k": ints(k), "i": ints(i)}, set()
        for each in model, on_cpu:
            with pytest.raises(qnnc.InputError) as caught:
                each.run(inputs)
            messages.add(str(caught.value))
        assert len(messages) == 1
    inputs |= {"i": ints(-3)}
    assert_same_bits(model.run(inputs), on_cpu.run(inputs))


def test_spare_room_is_given_up_when_the_memory_runs_out(monkeypatch):
    g = Graph()
    x, k = g.input("x", (1, "n"), "int32"), g.input("k", (1,), "int64")
    source = g.model(g.Expand(x, g.Concat(k, ints(1), axis=0)))
    model = compile_for_gpu(source, AMPERE, compile_at_run=False)
    allocate = model.open().allocate

    def allocate_little(size):
        if size > 4000:
            raise out_of_memory(size)
        return allocate(size)

    def assert_repeats(times, length):
        x = np.arange(length, dtype=np.int32)[None]
        assert_same_bits(model.run({"x": x, "k": ints(times)}), [x.repeat(times, 0)])

    monkeypatch.setattr(model.open(), "allocate", allocate_little)
    with pytest.raises(qnnc.QnncError, match="the GPU is out of memory"):
        assert_repeats(1001, 1)
    assert_repeats(3, 1)
    assert_repeats(1000, 1)  # the next power of 2 does not fit
    assert_repeats(500, 1)
    assert_repeats(2, 400)  # nor does the room that was kept


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
def test_a_stream_whose_cache_starts_empty(target, tmp_path):
    compile_for_gpu(decoder(), target).save(saved := tmp_path / "model.qnnc")
    stream = qnnc.load(saved, emulate=not ON_DEVICE).stream({"step": "next"})
    assert stream.run({"ids": [[1, 2], [3, 4]]})[0].tolist() == [3, 7]
    with pytest.raises(qnnc.InputError, match="index 10 is out of range"):
        stream.run({"ids": [[5], [10]]})
    assert stream.run({"ids": [[5], [6]]})[0].tolist() == [8, 13]


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
def test_a_stream_of_a_model_that_loops(target):
    model = compile_for_gpu(counting(), target)
    stream = model.stream({"x": model.outputs[0].name})
    for k in 2, 0, 5:
        stream.run({"k": np.int64(k)})
    assert stream.state["x"].tolist() == [7, 7, 7]


@pytest.mark.slow
@on_targets(AMPERE, VULKAN)
def test_callers_on_several_threads_take_turns(target):
    source, runs = GRAPHS["rows_until_done"]()
    model, reference = compile_for_gpu(source, target), qnnc.compile(source, "reference")
    with ThreadPoolExecutor(4) as pool:
        for actual, inputs in zip(pool.map(model.run, runs * 3), runs * 3, strict=True):
            assert_same_bits(actual, reference.run(inputs))
