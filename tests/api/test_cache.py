"""The compile cache."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import DIGITS, ROOT, Graph, assert_same_bits, random_inputs

import qnnc
from qnnc import compiler
from qnnc.driver import cache
from qnnc.frontend.onnx import files


@pytest.fixture
def compiles(monkeypatch):
    """Grows by one for each model that is really compiled."""
    calls, assemble = [], compiler.assemble
    monkeypatch.setattr(compiler, "assemble", lambda *args: calls.append(1) or assemble(*args))
    return calls


def adding(number):
    g = Graph()
    return g.model(g.Add(g.input("x", (400,), np.float32), np.full(400, number, np.float32)))


def added(model):
    return model.run(np.zeros(400))[0][0]


def test_key_is_contents_options_and_target(compiles, tmp_path):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes(DIGITS.read_bytes())
    first, second = qnnc.compile(DIGITS), qnnc.compile(copy, "host", threads=1)
    assert len(compiles) == 1
    assert_same_bits(second.run(random_inputs(first)), first.run(random_inputs(first)))
    qnnc.compile(copy, outputs=["image"])
    qnnc.compile(copy, rewrites=False)
    qnnc.compile(copy, "generic", outputs=["image"])
    assert len(compiles) == 4


@pytest.mark.parametrize("least_left", [1, files.LEAST_LEFT_BYTES])
def test_key_covers_external_data(least_left, compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LEAST_LEFT_BYTES", least_left)
    paths = [tmp_path / name / "model.onnx" for name in "ab"]
    for number, path in enumerate(paths):
        path.parent.mkdir()
        onnx.save(adding(number), path, save_as_external_data=True, location="weights")
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert [added(qnnc.compile(path)) for path in paths * 2] == [0, 1, 0, 1]
    assert len(compiles) == 2


def test_key_covers_every_source_file(tmp_path, monkeypatch):
    def files(package):
        return tmp_path / (package.partition(".")[2] or "api")

    for folder in ("api", *cache._FOLDERS):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(cache.resources, "files", files)
    fingerprints = [cache._compiler_fingerprint()]
    names = ["api/compiler.py", "api/driver/packaging.py", "artifact/sizes/algebra.py"]
    for name in (*names, "codegen/library/header.h", "codegen/thread_pool.ll"):
        with (tmp_path / name).open("r+") as file:
            file.write("\n")
        fingerprints.append(cache._compiler_fingerprint())
    assert len(set(fingerprints)) == 6


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\x55"]
)
def test_damaged_entry_is_rebuilt(damage, compiles, cache_dir):
    qnnc.compile(adding(3))
    (entry,) = cache_dir.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [added(qnnc.compile(adding(3))) for _ in range(2)] == [3, 3]
    assert len(compiles) == 2


def test_unusable_home_is_no_error(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("QNNC_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (tmp_path / "file").touch()
    (tmp_path / "read-only").mkdir(0o500)
    for home in ("file", "read-only"):
        monkeypatch.setenv("HOME", str(tmp_path / home))
        assert added(qnnc.compile(adding(3))) == 3
    monkeypatch.setattr(Path, "home", refuse)
    assert added(qnnc.compile(adding(3))) == 3


def test_only_its_own_oldest_files_are_evicted(cache_dir, monkeypatch):
    artifact = qnnc.compile(adding(3)).artifact
    (entry,) = cache_dir.iterdir()
    monkeypatch.setenv("QNNC_CACHE_BYTES", str(2.5 * entry.stat().st_size))
    entry.rename(cache_dir / "mine.qnnc")
    for name, age in (("abandoned", 7200), ("in-use", 60)):
        (path := cache_dir / f".qnnc-{name}.tmp").touch()
        os.utime(path, (time.time() - age,) * 2)

    keys = [cache.cache_key(bytes([index])) for index in range(3)]
    for age, key in enumerate(keys[:2]):
        cache.keep(key, artifact)
        os.utime(cache_dir / f"{key}.qnnc", (age, age))
    cache.fetch(keys[0])
    cache.keep(keys[2], artifact)
    kept = {"mine", ".qnnc-in-use", keys[0], keys[2]}
    assert {path.stem for path in cache_dir.iterdir()} == kept

    monkeypatch.setenv("QNNC_CACHE_BYTES", "100")
    cache.keep(keys[1], artifact)  # what cannot fit displaces nothing
    assert {path.stem for path in cache_dir.iterdir()} == kept


@pytest.mark.slow
def test_processes_share_it(compiles, cache_dir, tmp_path):
    """Each compiles the model, and then writes, evicts and reads other entries beside the rest."""
    script = """if True:
        import os, sys, qnnc
        from qnnc.driver import cache
        artifact = qnnc.compile(sys.argv[1]).artifact
        sys.stdout.write("ready\\n"), sys.stdout.flush(), sys.stdin.read()
        os.environ |= {"QNNC_CACHE_DIR": sys.argv[2], "QNNC_CACHE_BYTES": "2e4"}
        hits = 0
        for round in range(100):
            cache.keep(key := cache.cache_key(bytes([round % 7])), artifact)
            if fetched := cache.fetch(key):
                assert fetched.objects == artifact.objects
                hits += 1
        assert hits
    """
    onnx.save(adding(3), path := tmp_path / "model.onnx")
    command = [sys.executable, "-c", script, path, tmp_path / "small"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, **pipes) for _ in range(2)]
    assert [each.stdout.readline() for each in processes] == [b"ready\n"] * 2
    for each in processes:
        each.stdin.close()
    assert [each.wait() for each in processes] == [0, 0]
    assert 0 < sum(each.stat().st_size for each in (tmp_path / "small").iterdir()) <= 2e4
    assert added(qnnc.compile(path)) == 3
    assert (len(compiles), len(list(cache_dir.iterdir()))) == (0, 1)
