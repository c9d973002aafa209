"""The checking mode: it finds each kind of stray access, and none in generated code."""

import numpy as np
import pytest
from runnable import require_emulation
from support import DIGITS, assert_matches_reference, on_native_targets

import qnnc
from qnnc.artifact import Artifact, aligned_bytes
from qnnc.codegen.machine_code import to_object
from qnnc.codegen.targets import find_target
from qnnc.driver.emulation import emulated_model
from qnnc.runtime.native_model import NativeModel

X = np.arange(5, dtype=np.uint8)


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")


def copy_then(statements, target, copied=5):
    """A model that copies `x` to `y`, and then does more."""
    llvm_ir = f"""
        declare ptr @qnnc_begin(ptr)
        define i32 @qnnc_run(ptr %context, ptr %weights, ptr %inputs, ptr %outputs) {{
          %arena = call ptr @qnnc_begin(ptr %context)
          %x = load ptr, ptr %inputs
          %y = load ptr, ptr %outputs
          %bytes = load <{copied} x i8>, ptr %x, align 1
          store <{copied} x i8> %bytes, ptr %y, align 1
          {statements}
          ret i32 0
        }}"""
    target = find_target(target)
    inputs, outputs = ((qnnc.TensorSpec(name, X.dtype, X.shape),) for name in "xy")
    code = to_object(llvm_ir, target)
    cpu = target.name, target.triple, target.features, None
    return Artifact(*cpu, inputs, outputs, 64, (code,), aligned_bytes(24))


def read(buffer, offset):
    return f"%at = getelementptr i8, ptr %{buffer}, i32 {offset}\n%v = load volatile i8, ptr %at"


def write(buffer, offset):
    return f"%at = getelementptr i8, ptr %{buffer}, i32 {offset}\nstore volatile i8 0, ptr %at"


OFFENCES = [
    (read("x", 5), "past the end of input 'x'"),
    (read("x", -1), "before the start of input 'x'"),
    (write("x", 2), "writes to input 'x'"),
    (write("y", 5), "past the end of output 'y'"),
    (write("y", -1), "before the start of output 'y'"),
    (read("weights", 24), "past the end of the weights"),
    (write("weights", 0), "writes to the weights"),
    (write("arena", 64), "past the end of the arena"),
    (read("arena", 9) + "\nstore i8 %v, ptr %y", r"output 'y' at \[0\].*nothing wrote"),
    ("store volatile i8 0, ptr inttoptr (i32 8 to ptr)", "far from any buffer"),
]


@pytest.mark.parametrize(("statements", "message"), OFFENCES)
def test_stray_access_is_named(statements, message):
    with pytest.raises(qnnc.QnncError, match=message):
        NativeModel(copy_then(statements, "host"), 1).run({"x": X})


@pytest.mark.parametrize("target", ["arm-neon", "hexagon-hvx"])
def test_code_under_qemu_is_checked_too(target):
    require_emulation(target)
    with pytest.raises(qnnc.QnncError, match="past the end of input 'x'"):
        emulated_model(copy_then(read("x", 5), target), None, 1).run({"x": X})
    (y,) = emulated_model(copy_then(read("x", 4), target), None, 1).run({"x": X})
    assert y.tolist() == X.tolist()


def test_unwritten_output_is_found():
    with pytest.raises(qnnc.QnncError, match=r"leaves output 'y' at \[4\] unwritten"):
        NativeModel(copy_then("", "host", copied=4), 1).run({"x": X})


def test_last_bytes_may_be_touched():
    for statements in (read("weights", 23), write("arena", 63)):
        (y,) = NativeModel(copy_then(statements, "host"), 2).run({"x": X})
        assert y.tolist() == X.tolist()


@on_native_targets
def test_generated_tails_stay_in_bounds(target):
    random = np.random.default_rng(0)
    b = qnnc.Builder()
    x = b.input("x", ("n", 3, 7, 5), "uint8")
    sums = b.conv2d(x, random.integers(-128, 128, (5, 3, 3, 3), np.int8), padding=1)
    y = b.requantize(sums, input_scale=1, output_scale=900)
    z = b.dense(b.reshape(y, (-1, 175)), random.integers(-128, 128, (3, 175), np.int8))
    inputs = {"x": random.integers(0, 256, (3, 3, 7, 5), np.uint8)}
    assert_matches_reference(b.build(y, z), target, inputs)


def test_whole_model_stays_in_bounds():
    assert_matches_reference(DIGITS, "host")
