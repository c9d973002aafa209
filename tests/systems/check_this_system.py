"""qnnc works on this system, with the bits that make_cases.py wrote on another to QNNC_CASES."""

import ctypes
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import pytest

import qnnc
import qnnc.ort
from qnnc import compiler
from qnnc.artifact import Artifact, aligned_bytes
from qnnc.artifact.systems import THIS_SYSTEM, WINDOWS
from qnnc.codegen.machine_code import to_object
from qnnc.codegen.targets import TARGETS, find_target
from qnnc.driver.stopwatch import TimedModel, launches_of
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.runtime.context import Context
from qnnc.runtime.linked_code import LinkedCode
from qnnc.tools import cli

CASES = Path(os.environ["QNNC_CASES"])
HOST = find_target("host")
BUILT = CASES / f"{THIS_SYSTEM.name}-{HOST.architecture}"
DIGITS = CASES / "digits.onnx"


def runs_of(name):
    """The inputs and the outputs of each."""
    files = sorted(CASES.glob(f"{name}.*.inputs.npz"))
    assert files
    for file in files:
        outputs = file.with_name(file.name.replace("inputs", "outputs"))
        with np.load(file) as given, np.load(outputs) as expected:
            yield dict(given), list(expected.values())


def described(arrays):
    return [(each.dtype, each.shape, each.tobytes()) for each in arrays]


def assert_gives_the_bits(model, name):
    for inputs, expected in runs_of(name):
        assert described(model.run(inputs)) == described(expected)


def stems(folder, pattern):
    found = sorted(file.stem for file in folder.glob(pattern))
    assert found, f"{folder} has no {pattern}"
    return found


@pytest.mark.parametrize("name", stems(CASES, "*.onnx"))
def test_compile_run_save_load_and_cache(name, tmp_path, monkeypatch):
    model = qnnc.compile(CASES / f"{name}.onnx", threads=2, compile_at_run=False)
    assert_gives_the_bits(model, name)
    model.save(path := tmp_path / "größe 模型.qnnc")
    assert_gives_the_bits(qnnc.load(path, threads=2), name)
    assert_gives_the_bits(pickle.loads(pickle.dumps(model)), name)

    monkeypatch.delattr(compiler, "assemble")  # so that only the cache can answer
    assert_gives_the_bits(qnnc.compile(CASES / f"{name}.onnx", threads=2), name)


@pytest.mark.parametrize(
    "target", [name for name, each in TARGETS.items() if each != HOST and not each.why_not_here()]
)
def test_lesser_targets(target):
    assert_gives_the_bits(qnnc.compile(DIGITS, target, threads=2), "digits")


@pytest.mark.parametrize("name", stems(BUILT, "*.qnnc"))
def test_a_file_from_another_system(name):
    assert_gives_the_bits(qnnc.load(BUILT / f"{name}.qnnc", threads=2), name)


def test_a_fleet(tmp_path):
    qnnc.compile(DIGITS, "host,generic").save(path := tmp_path / "net.qnnc")
    assert qnnc.load(path).target == HOST.name
    assert_gives_the_bits(qnnc.load(path, threads=2, target="generic"), "digits")


def test_onnx_runtimes_interface():
    session, (inputs, expected) = qnnc.ort.InferenceSession(str(DIGITS)), next(runs_of("digits"))
    assert described(session.run(None, inputs)) == described(expected)


def linked(llvm_ir):
    cpu = HOST.name, HOST.triple, HOST.features, None
    return LinkedCode(Artifact(*cpu, (), (), 0, (to_object(llvm_ir, HOST),), aligned_bytes(0)))


def test_an_instruction_with_both_a_constant_and_an_immediate():
    code = linked("""
        define i32 @qnnc_run(ptr %context, ptr %weights, ptr %inputs, ptr %outputs) nounwind {
          %x = load <4 x float>, ptr %weights, align 4
          %is_less = fcmp olt <4 x float> %x, <float 1.0, float 2.0, float 3.0, float 4.0>
          %bits = bitcast <4 x i1> %is_less to i4
          %status = zext i4 %bits to i32
          ret i32 %status
        }""")
    x = np.float32([0.999, 2, 2.999, 4])
    assert code.run(None, x.ctypes.data, None, None) == 0b0101


def test_workers_run_side_by_side_and_wake_from_sleep():
    """No task ends until all three have started. The pointer to the weights carries the task."""
    llvm_ir = """
        declare ptr @qnnc_begin(ptr)
        declare void @qnnc_launch(ptr, ptr, ptr, i64)
        define i32 @qnnc_run(ptr %context, ptr %task, ptr %inputs, ptr %outputs) nounwind {
          call ptr @qnnc_begin(ptr %context)
          call void @qnnc_launch(ptr %context, ptr %task, ptr null, i64 3)
          ret i32 0
        }"""
    code = linked(llvm_ir)
    context, meeting, met = Context(code, 3), threading.Barrier(3, timeout=60), []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    def task(buffers, index):
        meeting.wait()
        met.append(threading.get_ident())

    for _ in range(3):
        assert code.run(context.handle, task, None, None) == 0
        time.sleep(0.5)
    assert len(met) == 9 and len(set(met)) == 3


def test_a_large_frame_fits_a_python_thread():
    model, results = qnnc.compile(CASES / "deep_stack.onnx", threads=1), []
    inputs, expected = next(runs_of("deep_stack"))
    (thread := threading.Thread(target=lambda: results.extend(model.run(inputs)))).start()
    thread.join()
    assert described(results) == described(expected)


@pytest.mark.skipif(THIS_SYSTEM is not WINDOWS, reason="relies on how Windows maps memory")
def test_models_load_on_either_side_of_gigabytes():
    """With a few gaps left below 3 GiB, the first pieces of code land there, and the rest above."""
    reserve, release, block = 0x2000, 0x8000, 2**16
    kernel, words = ctypes.CDLL("kernel32.dll"), [ctypes.c_size_t] * 2
    kernel.VirtualAlloc.argtypes = kernel.VirtualFree.argtypes = words
    kernel.VirtualAlloc.restype = ctypes.c_size_t
    blocks, models = [kernel.VirtualAlloc(0, block, reserve, 1)], []
    while abs(blocks[-1] - blocks[0]) < 3 * 2**30:
        blocks.append(kernel.VirtualAlloc(0, block, reserve, 1))
    for gaps in range(1, 8):
        for _ in range(gaps):
            kernel.VirtualFree(blocks.pop(0), 0, release)
        models.append(qnnc.load(BUILT / "digits.qnnc", threads=2))
        assert_gives_the_bits(models[-1], "digits")
    for each in blocks:
        kernel.VirtualFree(each, 0, release)


def test_a_loaded_file_can_be_replaced_and_removed(tmp_path):
    """Its weights are large enough to be mapped."""
    shutil.copy(BUILT / "large.qnnc", path := tmp_path / "net.qnnc")
    old = qnnc.load(path)
    old.save(path)
    qnnc.load(BUILT / "encoder.qnnc").save(path)
    new = qnnc.load(path)
    path.unlink()
    assert_gives_the_bits(old, "large")
    assert_gives_the_bits(new, "encoder")
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(not THIS_SYSTEM.locks_open_files, reason="an open file can be replaced")
def test_saving_over_an_open_file(tmp_path):
    model = qnnc.load(BUILT / "digits.qnnc")
    (path := tmp_path / "net.qnnc").write_text("precious")
    with path.open() as file:
        with pytest.raises(qnnc.QnncError, match=r"cannot write .*a program has it open"):
            model.save(path)
        assert file.read() == "precious" and list(tmp_path.iterdir()) == [path]
        threading.Timer(0.1, file.close).start()
        model.save(path)
    assert_gives_the_bits(qnnc.load(path), "digits")


def test_ctrl_c_ends_an_endless_loop():
    model = qnnc.compile(CASES / "endless_loop.onnx", threads=2)
    assert_gives_the_bits(model, "endless_loop")
    with pytest.raises(KeyboardInterrupt):
        # On another thread, which is where Windows delivers it.
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        model.run({"x": np.float32(1)})
    assert_gives_the_bits(model, "endless_loop")


@pytest.mark.parametrize("name", stems(BUILT, f"*{THIS_SYSTEM.library_suffix}"))
def test_a_library_through_its_c_interface(name):
    library = ctypes.CDLL(str(BUILT / f"{name}{THIS_SYSTEM.library_suffix}"))
    context = ctypes.c_void_p()
    assert library[f"{name}_create"](2, ctypes.byref(context)) == 0

    def pointers(arrays):
        return (ctypes.c_void_p * len(arrays))(*(each.ctypes.data for each in arrays))

    for inputs, expected in runs_of(name):
        given, outputs = list(inputs.values()), list(map(np.zeros_like, expected))
        sizes = (ctypes.c_int64 * given[0].ndim)(*given[0].shape)
        assert library[f"{name}_run"](context, sizes, pointers(given), pointers(outputs)) == 0
        assert described(outputs) == described(expected)
    library[f"{name}_destroy"](context)


@pytest.mark.parametrize("name", stems(BUILT, f"*{THIS_SYSTEM.library_suffix}"))
def test_a_library_in_python(name):
    model = qnnc.load(BUILT / f"{name}{THIS_SYSTEM.library_suffix}", threads=2)
    assert model.target == qnnc.load(BUILT / f"{name}.qnnc").target
    assert_gives_the_bits(model, name)


def test_a_profile_is_in_seconds():
    program, (inputs, _) = compiler.rewritten_program(DIGITS), next(runs_of("digits"))
    run_passes(program.module, pipeline(program, "host", "loops", rewrites=False))
    model = TimedModel(program, [0] * len(launches_of(program)), threads=1)
    seconds = min(timeit.repeat(lambda: model.run(inputs), number=1, repeat=50))
    assert seconds / 50 < model.best_seconds.sum() < seconds


def test_the_null_device_takes_outputs():
    inputs = "--inputs", str(CASES / "digits.0.inputs.npz")
    assert cli.main(["run", str(BUILT / "digits.qnnc"), *inputs, "--outputs", os.devnull]) == 0


def test_the_command_names_a_file_in_any_encoding(tmp_path):
    command = [sys.executable, "-m", "qnnc.tools.cli", "run", BUILT / "digits.qnnc"]
    command += ["--inputs", CASES / "digits.0.inputs.npz", "--outputs"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    subprocess.run([*command, "模型.npz"], check=True, input=b"", **options)
    with np.load(tmp_path / "模型.npz") as outputs:
        assert described(outputs.values()) == described(next(runs_of("digits"))[1])
    refusal = subprocess.run([*command, "模型/y.npz"], capture_output=True, input=b"", **options)
    assert refusal.returncode == 1 and rb"there is no folder \u6a21\u578b" in refusal.stderr
