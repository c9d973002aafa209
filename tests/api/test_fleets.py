"""One model for several CPUs."""

import ctypes
import pickle
import platform
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from c_libraries import (
    OK,
    UNSUPPORTED_CPU,
    WEIGHTS,
    X,
    assert_driver_gave,
    build,
    execute,
    launcher,
    product,
    program,
)
from commands import complaint, qnnc_command, qopt_command
from model_kinds import pooled_image
from stateful_models import decoder
from steered_graphs import GRAPHS
from support import DATA, DIGITS, NATIVE_TARGETS, Graph, assert_same_bits

import qnnc
from qnnc.codegen.targets import TARGETS
from qnnc.lowering.to_loops import outliers
from qnnc.runtime.qnnc_file import read_artifact

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="builds for x86-64 Linux"
)

X86 = "x86-avx512vnni", "x86-avx2", "generic"
FLEET = ",".join(X86)
HERE = [name for name in X86 if name in NATIVE_TARGETS]
TABLE = np.random.default_rng(0).integers(0, 256, (20_000, 12), np.uint8)
IDS = np.int64([19_999, 5])
Y = TABLE[IDS].astype(np.int32) @ WEIGHTS


def embedding():
    """Every target stores its table alike, and packs the other weights in a way of its own."""
    g = Graph()
    return g.model(g.MatMulInteger(g.Gather(TABLE, g.input("ids", ("n",), "int64")), WEIGHTS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QNNC_CACHE_DIR", str(folder / "cache"))
        qnnc.compile(embedding(), FLEET).save(folder / "net.qnnc")
    program("cc")
    qnnc.export(embedding(), folder / "net.so", FLEET)
    build(folder, "generic", DATA / "library_driver.c", folder / "net.so")
    return folder


def hide_all_but(target, monkeypatch):
    monkeypatch.setattr("qnnc.artifact.host.host_features", lambda: TARGETS[target].features)


@pytest.mark.parametrize("name", ["net.qnnc", "net.so"])
def test_each_choice_gives_the_same_bits_from_one_table(folder, name):
    assert qnnc.load(folder / name).target == HERE[0]
    for target in HERE:
        model = qnnc.load(folder / name, target=target)
        assert model.target == target
        assert_same_bits(model.run(IDS), [Y])
    assert (folder / name).read_bytes().count(TABLE.tobytes()) == 1
    with pytest.raises(qnnc.TargetError, match=f"compiled for {FLEET}, not arm-neon"):
        qnnc.load(folder / name, target="arm-neon")


@pytest.mark.parametrize("target", HERE[1:])
def test_a_lesser_cpu_takes_a_later_target(folder, target, tmp_path, monkeypatch):
    pickled = pickle.dumps(qnnc.load(folder / "net.qnnc"))
    assert pickled.count(TABLE.tobytes()) == 1
    monkeypatch.setenv("QNNC_CACHE_DIR", str(folder / "cache"))
    monkeypatch.delattr("qnnc.compiler.assemble")  # so it must come from the cache
    hide_all_but(target, monkeypatch)
    loaded, cached = qnnc.load(folder / "net.qnnc"), qnnc.compile(embedding(), FLEET)
    for model in (loaded, cached, pickle.loads(pickled)):
        assert model.target == target
        assert_same_bits(model.run(IDS), [Y])
        model.save(tmp_path / "again.qnnc")
        assert (tmp_path / "again.qnnc").read_bytes() == (folder / "net.qnnc").read_bytes()


@pytest.mark.parametrize(
    ("cpu", "target"), [("qemu64", "generic"), ("max,-avx512f,-avx-vnni", "x86-avx2")]
)
def test_a_c_program_takes_what_its_cpu_runs(folder, cpu, target, tmp_path):
    command = launcher("generic", cpu)
    assert_driver_gave(execute([*command, folder / "program", "2"], IDS.tobytes()), [[Y]])
    text = '#include <stdio.h>\n#include "net.h"\nint main(void) { puts(net_target()); }\n'
    (tmp_path / "target.c").write_text(text)
    for name in ("net.so", "net.h"):
        shutil.copy(folder / name, tmp_path)
    executable = build(tmp_path, "generic", tmp_path / "target.c", tmp_path / "net.so")
    assert execute([*command, executable]).stdout.decode() == f"{target}\n"


def test_the_library_exports_each_name_once(folder):
    listing = execute([program("nm"), "--dynamic", "--defined-only", folder / "net.so"])
    header = (folder / "net.h").read_text()
    assert all(f"{name}(" in header for name in listing.stdout.decode().split()[2::3])
    library = ctypes.CDLL(folder / "net.so")
    library.net_internals.restype = ctypes.c_void_p
    assert [bool(library.net_internals(n)) for n in (-1, 0, 2, 3)] == [False, True, True, False]


@pytest.mark.slow
def test_an_object_for_arm_refuses_only_a_cpu_that_runs_none(tmp_path):
    commands = [launcher("arm-dotprod", cpu) for cpu in ("max", "neoverse-n1", "cortex-a53")]
    qnnc.export(product(), tmp_path / "net.o", "arm-i8mm,arm-dotprod")
    executable = build(tmp_path, "arm-neon", DATA / "library_driver.c", tmp_path / "net.o")
    *results, refusal = (execute([*each, executable, ""], bytes(X)) for each in commands)
    for result in results:
        assert_driver_gave(result, [[X.astype(np.int32) @ WEIGHTS]])
    assert (refusal.returncode, refusal.stderr) == (UNSUPPORTED_CPU, b"lacks dotprod\n")


@pytest.mark.slow
def test_a_file_holds_other_architectures_and_systems(tmp_path):
    qnnc.compile(product(), "arm-neon, generic-windows,generic").save(path := tmp_path / "n.qnnc")
    assert len({each.triple for each in read_artifact(path).members}) == 3
    assert_same_bits(qnnc.load(path).run(X), [X.astype(np.int32) @ WEIGHTS])
    with pytest.raises(qnnc.TargetError, match=r"arm-neon cannot run here.*generic cannot run"):
        qnnc.load(path, target="arm-neon,generic-windows")


@pytest.mark.slow
def test_streams_in_c(tmp_path):
    qnnc.export(decoder(), tmp_path / "net.o", FLEET, state={"step": "next"})
    executable = build(tmp_path, "generic", DATA / "stream_driver.c", tmp_path / "net.o")
    for cpu in (None, "qemu64"):
        assert execute([*launcher("generic", cpu), executable]).returncode == OK


@pytest.mark.slow
def test_a_steered_model_stays_within_the_shared_weights(tmp_path, monkeypatch):
    source, feeds = GRAPHS["lstm_in_integers"]()
    alone = qnnc.compile(source)
    qnnc.export(source, tmp_path / "net.so", FLEET)
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    for target in HERE:
        model = qnnc.load(tmp_path / "net.so", target=target)
        assert_same_bits(model.run(feeds[0]), alone.run(feeds[0]))


@pytest.mark.slow
def test_tables_of_outliers_move_with_the_weights(tmp_path, monkeypatch):
    if "x86-avx2" not in HERE:
        pytest.skip("needs AVX2")
    random = np.random.default_rng(0)
    weights = random.normal(0, 20, (256, 64)).clip(-128, 127).astype(np.int8)
    x = random.integers(0, 256, (128, 256), np.uint8)
    monkeypatch.setattr(outliers, "outlier_table", tables := Mock(wraps=outliers.outlier_table))
    qnnc.compile(product(x.shape, weights), FLEET).save(tmp_path / "net.qnnc")
    assert tables.called
    model = qnnc.load(tmp_path / "net.qnnc", target="x86-avx2")
    assert_same_bits(model.run(x), [x.astype(np.int32) @ weights])


@pytest.mark.slow
def test_a_run_compiles_only_for_the_cpu_at_hand(cache_dir):
    model, x = qnnc.compile(pooled_image(), FLEET), np.ones((1, 2, 5, 5), np.float32)
    assert_same_bits(model.run(x), [x[..., :2, :2]])
    (entry,) = cache_dir.iterdir()
    assert [each.target for each in read_artifact(entry).members] == [model.target] == HERE[:1]


def test_a_target_counts_once_and_one_that_no_cpu_takes_is_warned_of(caplog):
    assert not qnnc.compile(product(), "generic,generic").artifact.fallbacks
    assert not caplog.text
    assert qnnc.compile(product(), "generic,x86-avx2").target == "generic"
    assert "no CPU will take x86-avx2" in caplog.text


@pytest.mark.parametrize(
    ("targets", "name", "message"),
    [
        ("generic,cuda-sm80", "net.qnnc", "must all be CPUs"),
        ("reference,generic", "net.qnnc", "must all be CPUs"),
        ("generic,", "net.qnnc", "unknown target ''"),
        ("arm-neon,generic", "net.o", "one architecture and system"),
    ],
)
def test_a_bad_fleet_is_refused(targets, name, message, tmp_path):
    options = "-o", tmp_path / name, "--target", targets
    assert message in complaint(qnnc_command, "compile", DIGITS, *options)


def test_what_takes_one_target():
    assert "takes one target" in complaint(qopt_command, DIGITS, "--target", FLEET)
    with pytest.raises(qnnc.TargetError, match="one target can be emulated"):
        qnnc.compile(product(), FLEET, emulate=True)
