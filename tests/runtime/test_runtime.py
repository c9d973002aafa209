"""Running, the thread pool and `.qnnc` files."""

import dataclasses
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fresh_python import run_python
from support import assert_same_bits, random_array, random_inputs

import qnnc
from qnnc.runtime import qnnc_file
from qnnc.runtime.qnnc_file import MAGIC, write_artifact


def build_network():
    """Large enough for every layer to have several tasks."""
    random = np.random.default_rng(0)
    b = qnnc.Builder()
    x = b.input("x", (1, 32, 20, 20), "uint8")
    for _ in range(3):
        sums = b.conv2d(
            x, random_array(random, (32, 32, 3, 3), "int8"), input_zero_point=128, padding=1
        )
        x = b.requantize(
            sums, input_scale=1, output_scale=1500, output_zero_point=128, dtype="uint8"
        )
    return b.build(x)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "a modèle.qnnc"
    qnnc.compile(build_network()).save(path)
    return path


@pytest.fixture(scope="module")
def samples():
    reference = qnnc.compile(build_network(), "reference")
    feeds = [random_inputs(reference, seed) for seed in range(4)]
    return [(feed, reference.run(feed)) for feed in feeds]


@pytest.mark.parametrize("threads", [1, 2, 3, 64])
def test_any_thread_count_gives_the_same_bits(threads, saved, samples):
    model = qnnc.load(saved, threads=threads)
    for feed, expected in samples * 25:
        assert_same_bits(model.run(feed), expected)


def test_many_callers_share_one_model(saved, samples):
    model = qnnc.load(saved, threads=2)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda sample: model.run(sample[0]), samples * 25)
        for actual, (_, expected) in zip(results, samples * 25, strict=True):
            assert_same_bits(actual, expected)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads through /proc")
def test_threads_start_on_first_use_sleep_and_end_with_the_model(saved):
    script = """if True:
        import os, sys, time, numpy, qnnc
        def wait_until(condition):
            while not condition():
                time.sleep(0.01)
        def threads():
            return set(os.listdir("/proc/self/task"))
        def is_asleep(thread):
            return ") S " in open(f"/proc/self/task/{thread}/stat").read()
        before = threads()
        model = qnnc.load(sys.argv[1], threads=4)
        print(len(threads() - before))
        model.run({"x": numpy.zeros((1, 32, 20, 20), "uint8")})
        print(len(threads() - before))
        wait_until(lambda: all(map(is_asleep, threads() - before)))
        del model
        wait_until(lambda: threads() == before)
    """
    assert run_python(script, saved).split() == ["0", "3"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_model_survives_fork(saved):
    script = """if True:
        import os, sys, numpy, qnnc
        model = qnnc.load(sys.argv[1], threads=3)
        feed = {"x": numpy.random.default_rng(0).integers(0, 256, (1, 32, 20, 20), "uint8")}
        (expected,) = model.run(feed)
        for runs in (0, 3):
            if (child := os.fork()) == 0:
                is_right = all((model.run(feed)[0] == expected).all() for _ in range(runs))
                del model
                os._exit(not is_right)
            print(os.waitpid(child, 0)[1])
        print((model.run(feed)[0] == expected).all())
    """
    assert run_python(script, saved).split() == ["0", "0", "True"]


def test_loading_needs_no_compiler(saved):
    script = "import sys, qnnc; qnnc.load(sys.argv[1]); print({'xdsl', 'onnx'} & set(sys.modules))"
    assert run_python(script, saved).strip() == "set()"


def test_outputs_outlive_the_model_and_later_runs(saved, samples):
    model = qnnc.load(saved)
    first = model.run(samples[0][0])
    model.run(samples[1][0])
    del model
    gc.collect()
    assert_same_bits(first, samples[0][1])


@pytest.fixture(params=["read", "mapped"])
def either_way(request, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr(qnnc_file, "LEAST_MAPPED_BYTES", 1)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="looks in /proc")
def test_large_weights_are_mapped_and_outlive_their_file(saved, samples, tmp_path, monkeypatch):
    def mappings():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return [line.split()[:2] for line in lines if str(path) in line]

    (path := tmp_path / "mapped.qnnc").write_bytes(saved.read_bytes())
    small = qnnc.load(path)
    assert not mappings()
    monkeypatch.setattr(qnnc_file, "LEAST_MAPPED_BYTES", small.artifact.weights.nbytes)
    model, (feed, expected) = qnnc.load(path), samples[0]
    ((span, permissions),) = mappings()
    start, end = (int(each, 16) for each in span.split("-"))
    assert start < model.artifact.weights.ctypes.data < end and permissions == "r--s"

    model.save(path)
    assert path.read_bytes() == saved.read_bytes()
    write_artifact(dataclasses.replace(model.artifact, weights=~model.artifact.weights), path)
    assert_same_bits(model.run(feed), expected)
    assert_same_bits(pickle.loads(pickle.dumps(model)).run(feed), expected)
    del model
    gc.collect()
    assert not mappings()


def flip(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: flip(data, 0), "not a .qnnc file"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "bytes instead of"),
        (lambda data: flip(data, 50), "bytes instead of"),
        (lambda data: flip(data, 80), "checksum"),
        (lambda data: flip(data, len(data) - 1), "checksum"),
        (lambda data: MAGIC + bytes([99]) + data[len(MAGIC) + 1 :], "format version 99"),
    ],
)
@pytest.mark.usefixtures("either_way")
def test_damaged_file_is_refused(damage, message, saved, tmp_path):
    path = tmp_path / "damaged.qnnc"
    path.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(qnnc.ModelError, match=message):
        qnnc.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"features": ("warp",)}, "lacks warp"), ({"triple": "vax-dec-vms"}, "built for vax-dec-vms")],
)
def test_file_for_another_cpu_is_refused(change, message, saved, tmp_path):
    write_artifact(
        dataclasses.replace(qnnc.load(saved).artifact, **change), tmp_path / "foreign.qnnc"
    )
    with pytest.raises(qnnc.TargetError, match=message):
        qnnc.load(tmp_path / "foreign.qnnc")


def test_failed_save_keeps_the_old_file(saved, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "old.qnnc"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(qnnc.QnncError, match="No space left"):
        qnnc.load(saved).save(path)
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, b"old")]
