"""Models among threads and processes: sharing, forking, pickling, and how many threads they get."""

import copy
import os
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from fresh_python import run_python
from model_kinds import compiled, expected, feed, on_every_kind, pooled_image, scaled
from support import DIGITS, assert_same_bits, random_inputs

import qnnc
from qnnc import compiler
from qnnc.artifact import threads

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@on_every_kind
def test_callers_with_different_sizes_share_a_model(kind):
    feeds = [feed(batch) for batch in (1, 9, 2, 30)] * 2
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(feeds, pool.map(compiled(kind).run, feeds), strict=True):
            assert_same_bits(outputs, expected(inputs))


def test_callers_share_one_compile_for_new_sizes(monkeypatch):
    model, together = qnnc.compile(pooled_image()), threading.Barrier(6)
    compiles, assemble = [], compiler.assemble
    monkeypatch.setattr(compiler, "assemble", lambda *args: compiles.append(1) or assemble(*args))

    def run(side):
        together.wait()
        return model.run(np.ones((1, 2, side, side), np.float32))[0].shape[-1]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, [3, 5] * 3)) == [1, 2] * 3
    assert len(compiles) == 2


@on_every_kind
def test_pickling(kind):
    model = compiled(kind)
    model.run(feed())
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model.general)):
        assert (twin.target, twin.inputs) == (model.target, model.inputs)
        assert_same_bits(twin.run(feed(7)), expected(feed(7)))


@pytest.mark.parametrize("target", ["host", "reference"])
def test_unpickled_model_keeps_its_weights(target):
    model = qnnc.compile(DIGITS, target)
    inputs = random_inputs(model)
    outputs, data = model.run(inputs), pickle.dumps(model)
    del model
    assert_same_bits(pickle.loads(data).run(inputs), outputs)


def test_spawned_process_runs_and_specializes():
    image = np.ones((1, 2, 5, 7), np.float32)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_same_bits(pool.submit(compiled("native").run, feed()).result(), expected(feed()))
        (y,) = pool.submit(qnnc.compile(pooled_image()).run, image).result()
    assert_same_bits([y], [image[..., :2, :3]])


def test_unpickled_model_takes_the_default_threads_of_its_new_home(monkeypatch):
    pickles = [pickle.dumps(qnnc.compile(scaled(1), threads=count)) for count in (None, 5)]
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(37), raising=False)
    monkeypatch.setattr(threads, "_quotas", lambda: ())
    assert [pickle.loads(each).threads for each in pickles] == [37, 5]


@needs_fork
def test_fork_while_other_threads_run_and_compile():
    script = """if True:
        import os, signal, threading, time
        import numpy, qnnc
        from llvmlite.binding import ffi
        from model_kinds import compiled, expected, feed, pooled_image

        def is_right(model):
            return (model.run(feed())[0] == expected(feed())[0]).all()

        def forever(work):
            def loop():
                while True:
                    work()
            threading.Thread(target=loop, daemon=True).start()

        def stay_in_llvm():
            with ffi.lib._lock:
                time.sleep(0.05)
            time.sleep(0.01)

        models = [compiled(kind) for kind in ("native", "cuda")]
        assert all(map(is_right, models))
        pooled = qnnc.compile(pooled_image())
        threading.Thread(target=pooled._compiling.__enter__).start()  # a compile that never ends
        for model in models * 2:
            forever(lambda model=model: model.run(feed(300)))
        forever(stay_in_llvm)
        for _ in range(3):
            time.sleep(0.03)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                (y,) = pooled.run(numpy.ones((1, 2, 3, 3), "f"))
                os._exit(not (y.all() and all(map(is_right, models))))
            print(os.waitpid(child, 0)[1], flush=True)
        os._exit(0)
    """
    assert run_python(script).split() == ["0"] * 3


@pytest.mark.slow
@needs_fork
def test_gpu_driver_after_fork_is_an_error_and_no_hang():
    compiled("vulkan")
    script = """if True:
        import os, signal
        import qnnc
        from model_kinds import compiled, feed
        compiled("vulkan").run(feed())
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                compiled("vulkan").run(feed())
            except qnnc.TargetError as error:
                print(error, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        print(compiled("vulkan").run(feed())[1][0])
    """
    refusal, result = run_python(script).splitlines()
    assert "before this process forked" in refusal
    assert result == "[1 2 3]"


V1 = "cgroup cgroup rw,cpu,cpuacct"
V2 = "cgroup2 cgroup2 rw"


def quota(microseconds):
    return {"cpu.cfs_quota_us": f"{microseconds}\n", "cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "mount", "root", "folders", "count"),
    [
        ("0::/", V2, "/", {".": {"cpu.max": "max 100000"}}, 16),
        ("0::/", V2, "/", {".": {"cpu.max": "250000 100000"}}, 3),
        ("0::/", V2, "/", {".": {"cpu.max": "1000 100000"}}, 1),
        ("0::/", V2, "/", {".": {"cpu.max": "6400000 100000"}}, 16),
        ("0::/a/b/c", V2, "/", {"a": {"cpu.max": "4 1"}, "a/b": {"cpu.max": "6 1"}}, 4),
        ("0::/a/b", V2, "/", {"a": {"cpu.max": "4 1"}, "a/b": {"cpu.max": "2 1"}}, 2),
        ("0::/a", V2, "/", {"other": {"cpu.max": "1 1"}}, 16),
        ("0::/../a", V2, "/", {".": {"cpu.max": "5 1"}}, 5),
        ("0::/", V2, "/", {".": {"cpu.max": "nonsense"}}, 16),
        ("3:cpu,cpuacct:/a", V1, "/", {".": quota(-1), "a": quota(300000)}, 3),
        ("3:cpu,cpuacct:/a/b\n2:cpuset:/\n0::/", V1, "/", {"a": quota(200000)}, 2),
        ("3:cpu,cpuacct:/docker/1f", V1, "/docker/1f", {".": quota(700000)}, 7),
        ("3:cpu,cpuacct:/", V1, "/", {".": quota(-1)}, 16),
        ("", V2, "/", {}, 16),
    ],
)
def test_default_threads(groups, mount, root, folders, count, tmp_path, monkeypatch):
    for folder, files in folders.items():
        (path := tmp_path / "c g" / folder).mkdir(parents=True, exist_ok=True)
        for name, contents in files.items():
            (path / name).write_text(contents)
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"30 20 0:26 {root} {tmp_path}/c\\040g rw shared:4 - {mount}\n"
    )
    monkeypatch.setattr(threads, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    assert threads.thread_count(None) == count
    assert threads.thread_count(40) == 40
