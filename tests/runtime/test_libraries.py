"""`qnnc.load` makes the same model of a shared library as of a `.qnnc` file."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from c_libraries import WEIGHTS, X, product, program
from commands import compile_complaint, qnnc_command
from deployed import detector, detector_inputs
from fresh_python import run_python
from stateful_models import decoder
from steered_graphs import GRAPHS
from support import assert_same_bits, slow

import qnnc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds Linux libraries")
Y = X.astype(np.int32) @ WEIGHTS


def exported(model, path, **options):
    program("cc")
    qnnc.export(model, path, **options)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return exported(product(("n", 12)), tmp_path_factory.mktemp("library") / "net.so", prefix="own")


def test_it_is_the_model_that_was_compiled(library):
    ours, theirs = qnnc.load(library, threads=3), qnnc.compile(product(("n", 12)))
    for member in ("inputs", "outputs", "target", "instruction", "arena_bytes"):
        assert getattr(ours, member) == getattr(theirs, member)
    assert ours.threads == 3
    for rows in (2, 1, 0):
        assert_same_bits(ours.run(X[:rows]), [Y[:rows]])
    with pytest.raises(qnnc.InputError, match="must have shape"):
        ours.run(X.T)


@pytest.mark.parametrize("name", ["rows_until_done", slow("growing_cache"), slow("detector")])
def test_sizes_that_the_data_decides(name, tmp_path):
    source, feeds = (detector(), detector_inputs()) if name == "detector" else GRAPHS[name]()
    ours, theirs = qnnc.load(exported(source, tmp_path / "net.so")), qnnc.compile(source)
    for each in feeds:
        assert_same_bits(ours.run(each), theirs.run(each))


def test_a_stream_needs_no_state_in_the_library(tmp_path):
    stream = qnnc.load(exported(decoder(), tmp_path / "net.so")).stream({"step": "next"})
    assert stream.run({"ids": [[1, 2]]})[0].tolist() == [3]
    with pytest.raises(qnnc.InputError, match="10"):
        stream.run({"ids": [[10]]})
    assert stream.run({"ids": [[4]]})[0].tolist() == [7]


def test_numpy_is_its_only_import(library, tmp_path):
    qnnc.compile(product(), "generic").save(tmp_path / "net.qnnc")
    script = """
import sys
before = set(sys.modules)
import numpy as np, qnnc, qnnc.ort
print(qnnc.load(sys.argv[1]).run(np.ones((1, 12), np.uint8))[0].tolist())
packages = {name.partition(".")[0] for name in sys.modules.keys() - before}
print(*sorted(packages - sys.stdlib_module_names))
sys.path[:] = [each for each in sys.path if "site-packages" not in each]
for attempt in (lambda: qnnc.load(sys.argv[2]), lambda: qnnc.compile):
    try:
        attempt()
    except qnnc.QnncError as error:
        print(str(error).partition(",")[0])
"""
    assert run_python(script, library, tmp_path / "net.qnnc").splitlines() == [
        str([WEIGHTS.sum(axis=0).tolist()]),
        "numpy qnnc",
        "a .qnnc file needs llvmlite",
        "qnnc.compile needs onnx",
    ]


def test_it_starts_without_the_modules_that_are_slow_to_import(library):
    script = """
import sys, numpy as np
before = set(sys.modules)
import qnnc
qnnc.load(sys.argv[1]).run(np.ones((1, 12), np.uint8))
print(*sys.modules.keys() - before)
"""
    imported = set(run_python(script, library).split())
    assert "qnnc.loader" in imported
    assert not imported & {"fractions", "hashlib", "logging", "random", "shutil", "subprocess"}


def test_it_may_be_renamed_stripped_and_named_without_a_folder(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([program("strip"), library, "-o", "libnét.so.1"], check=True)
    assert_same_bits(qnnc.load("libnét.so.1").run(X), [Y])


def test_a_library_that_replaces_a_loaded_one_is_the_one_that_loads(library, tmp_path):
    old = qnnc.load(shutil.copy(library, path := tmp_path / "net.so"))
    pickled = pickle.dumps(old)
    assert_same_bits(pickle.loads(pickled).run(X), [Y])
    new = qnnc.load(exported(product(("n", 12), WEIGHTS[::-1]), path, prefix="own"))
    assert_same_bits([*old.run(X), *new.run(X[:, ::-1])], [Y, Y])
    with pytest.raises(qnnc.ModelError, match="no longer the library"):
        pickle.loads(pickled)


def test_the_checking_mode(library, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    assert_same_bits(qnnc.load(library).run(X), [Y])


def test_commands(library, tmp_path, capsys):
    np.save(given := tmp_path / "x.npy", X)
    assert qnnc_command("run", library, "--inputs", given, "--outputs", tmp_path / "y.npy") == 0
    assert_same_bits([np.load(tmp_path / "y.npy")], [Y])
    assert qnnc_command("inspect", library) == 0
    assert "'x' (uint8, shape ('n', 12))" in capsys.readouterr().out
    shutil.copy(library, tmp_path / "net.so")
    assert "already compiled" in compile_complaint(tmp_path / "net.so")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-100], "cut short"),
        (lambda data: data.replace(b"QNNC library", b"some library"), "does not describe a model"),
        (lambda data: data.replace(b'"inputs"', b'"stupni"'), "header that this qnnc cannot read"),
        (lambda data: data[:18] + b"\x02\x00" + data[20:], "cannot be loaded on this machine"),
    ],
    ids=["start", "end", "mark", "header", "architecture"],
)
def test_a_bad_library_is_refused(library, damage, message, tmp_path):
    (tmp_path / "net.so").write_bytes(damage(library.read_bytes()))
    with pytest.raises(qnnc.QnncError, match=message):
        qnnc.load(tmp_path / "net.so")


def test_what_only_a_qnnc_file_can_do(library, tmp_path):
    with pytest.raises(qnnc.QnncError, match="cannot be saved"):
        qnnc.load(library).save(tmp_path / "net.qnnc")
    with pytest.raises(qnnc.TargetError, match="can be emulated"):
        qnnc.load(library, emulate=True)
