"""Running code that was built for another CPU."""

import re
from dataclasses import replace

import numpy as np
import pytest
from deployed import detector, detector_inputs
from runnable import compile_emulated, on_every_target, require_emulation, unavailable
from support import DIGITS, Graph, assert_same_bits, random_array, random_inputs

import qnnc
from qnnc.artifact import Artifact, aligned_bytes
from qnnc.codegen.machine_code import to_object
from qnnc.codegen.targets import TARGETS
from qnnc.driver.emulation import emulated_model, why_not_emulated
from qnnc.runtime.qnnc_file import write_artifact
from qnnc.tools import cli

ARM_TARGETS = [target for target in TARGETS.values() if target.name.startswith("arm-")]
HEXAGON = TARGETS["hexagon-hvx"]


def dense_layer():
    b = qnnc.Builder()
    weights = random_array(np.random.default_rng(0), (19, 37), "int8")
    sums = b.dense(b.input("x", (5, 37), "uint8"), weights, input_zero_point=3, weight_zero_point=0)
    return b.build(sums, b.requantize(sums, input_scale=0.01, output_scale=7.0, dtype="int8"))


def assert_runs_like_the_reference(model, source, inputs=None):
    inputs = inputs or random_inputs(model)
    assert_same_bits(model.run(inputs), qnnc.compile(source, "reference").run(inputs))


@on_every_target
def test_emulated_model_gives_the_same_bits_and_saves_the_real_code(target, tmp_path):
    model = compile_emulated(dense_layer(), target)
    assert model.target == target
    assert_runs_like_the_reference(model, dense_layer())

    model.save(tmp_path / "emulated.qnnc")
    qnnc.compile(dense_layer(), target).save(tmp_path / "real.qnnc")
    assert (tmp_path / "emulated.qnnc").read_bytes() == (tmp_path / "real.qnnc").read_bytes()


@pytest.mark.parametrize("target", ["arm-neon", "hexagon-hvx", "x86-avx2"])
def test_symbolic_sizes(target):
    g = Graph()
    weights = random_array(np.random.default_rng(0), (12, 7), "int8")
    source = g.model(g.MatMulInteger(g.input("x", ("batch", "length", 12), "uint8"), weights))
    require_emulation(target)
    model = qnnc.compile(source, target, emulate=True, threads=3)
    for shape in [(1, 1, 12), (3, 41, 12)]:
        x = random_array(np.random.default_rng(1), shape, "uint8")
        assert_same_bits(model.run({"x": x}), [x.astype(np.int32) @ weights])


@pytest.mark.parametrize("target", ["arm-neon", "hexagon-hvx"])
def test_saved_model_runs_emulated_only_when_asked(target, tmp_path, capsys):
    require_emulation(target)
    saved, inputs, outputs = (str(tmp_path / name) for name in ("m.qnnc", "in.npz", "out.npz"))
    qnnc.compile(DIGITS, target).save(saved)
    reference = qnnc.compile(DIGITS, "reference")
    np.savez(inputs, **random_inputs(reference))

    command = ["run", saved, "--inputs", inputs, "--outputs", outputs]
    if TARGETS[target].why_not_here():
        assert cli.main(command) == 1
        assert re.search("cannot run here: it is built for .*--emulate", capsys.readouterr().err)
    assert cli.main([*command, "--emulate"]) == 0
    assert_same_bits([np.load(outputs)["logits"]], reference.run(np.load(inputs)))


@pytest.mark.parametrize("target", ["arm-neon", "hexagon-hvx"])
def test_output_whose_size_the_data_decides(target):
    require_emulation(target)
    model, reference = (
        qnnc.compile(detector(), target, emulate=True),
        qnnc.compile(detector(), "reference"),
    )
    for inputs in detector_inputs()[:2]:
        assert_same_bits(model.run(inputs), reference.run(inputs))


def test_saved_x86_model_cannot_be_emulated(tmp_path):
    qnnc.compile(dense_layer(), "x86-avx2").save(tmp_path / "m.qnnc")
    with pytest.raises(qnnc.TargetError, match=r"emulate the \.onnx or \.mlir file instead"):
        qnnc.load(tmp_path / "m.qnnc", emulate=True)


@pytest.mark.parametrize("target", ARM_TARGETS, ids=lambda target: target.name)
def test_oldest_arm_core_runs_only_the_baseline(target):
    model = compile_emulated(dense_layer(), target.name, cpu="cortex-a53")
    if not target.features:
        assert_runs_like_the_reference(model, dense_layer())
    else:
        with pytest.raises(qnnc.TargetError, match="cortex-a53 CPU lacks an instruction"):
            model.run(random_inputs(model))


def test_unknown_cpu_model_is_reported():
    model = compile_emulated(dense_layer(), "arm-neon", cpu="abacus")
    with pytest.raises(qnnc.QnncError, match="abacus"):
        model.run(random_inputs(model))


def test_missing_programs_are_named_with_their_packages(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(qnnc.TargetError, match=r"qemu-hexagon .* qemu-user.* ld\.lld .*lld-22"):
        qnnc.compile(dense_layer(), HEXAGON.name, emulate=True)
    assert why_not_emulated(TARGETS["x86-avx2"]) is None
    assert cli.main(["targets"]) == 0
    assert re.search(r"hexagon-hvx .* builds only: qemu-hexagon", capsys.readouterr().out)


def test_unavailable_target_skips_or_fails(monkeypatch):
    monkeypatch.delenv("QNNC_REQUIRE_TARGETS", raising=False)
    with pytest.raises(pytest.skip.Exception, match="no qemu"):
        unavailable("no qemu")
    monkeypatch.setenv("QNNC_REQUIRE_TARGETS", "1")
    with pytest.raises(pytest.fail.Exception, match="no qemu"):
        unavailable("no qemu")


def on_hexagon(instruction, type, a, b):
    """One LLVM instruction on each `%a` and `%b`."""
    require_emulation(HEXAGON.name)
    llvm_ir = f"""
    define i32 @qnnc_run(ptr %context, ptr %weights, ptr %inputs, ptr %outputs) {{
    entry:
      %pairs = load ptr, ptr %inputs
      %results = load ptr, ptr %outputs
      br label %next
    next:
      %index = phi i32 [ 0, %entry ], [ %following, %next ]
      %source = getelementptr [2 x {type}], ptr %pairs, i32 %index
      %pair = load [2 x {type}], ptr %source
      %a = extractvalue [2 x {type}] %pair, 0
      %b = extractvalue [2 x {type}] %pair, 1
      %result = {instruction}
      %place = getelementptr {type}, ptr %results, i32 %index
      store {type} %result, ptr %place
      %following = add i32 %index, 1
      %is_finished = icmp eq i32 %following, {len(a)}
      br i1 %is_finished, label %done, label %next
    done:
      ret i32 0
    }}"""
    pairs, code = np.stack([a, b], axis=1), to_object(llvm_ir, HEXAGON)
    spec = qnnc.TensorSpec("pairs", a.dtype, pairs.shape)
    sides = (spec,), (spec._replace(shape=a.shape),)
    artifact = Artifact(
        HEXAGON.name, HEXAGON.triple, (), None, *sides, 0, (code,), aligned_bytes(0)
    )
    return emulated_model(artifact, None, 1).run({"pairs": pairs})


def every_pair(values):
    return (each.ravel() for each in np.meshgrid(values, values))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_hexagon_divides_without_a_compiler_runtime(dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    shifts = random.integers(0, limits.bits, 60).astype(dtype)
    ends = np.array([limits.min, limits.max, 0, 1], dtype)
    a, b = every_pair(np.concatenate([random_array(random, 60, dtype) >> shifts, ends]))
    is_defined = (b != 0) & ~((a == limits.min) & (b.astype(float) == -1))
    a, b = a[is_defined], b[is_defined]
    sign, type = "u" if limits.min == 0 else "s", f"i{limits.bits}"
    remainder = np.fmod(a, b)
    assert_same_bits(on_hexagon(f"{sign}rem {type} %a, %b", type, a, b), [remainder])
    assert_same_bits(on_hexagon(f"{sign}div {type} %a, %b", type, a, b), [(a - remainder) // b])


def awkward_floats(dtype, count):
    """Any bits at all, few bits so that products tie, subnormals, and the special values."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    bits = random_array(random, count, f"u{info.bits // 8}")
    shifts = random.integers(0, info.bits, count).astype(bits.dtype)
    special = [0, -0.0, 1, 0.5, 1.5, 3, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    parts = [bits, bits >> shifts, bits << shifts]
    return np.concatenate([*(part.view(dtype) for part in parts), np.array(special, dtype)])


def test_hexagon_rounds_floats_correctly_without_a_compiler_runtime():
    x = awkward_floats(np.float32, 20_000)
    a, b = every_pair(awkward_floats(np.float64, 70))
    with np.errstate(all="ignore"):
        roots, products, quotients = np.sqrt(x), a * b, a / b
    assert_same_bits(on_hexagon("call float @llvm.sqrt(float %a)", "float", x, x), [roots])
    assert_same_bits(on_hexagon("fmul double %a, %b", "double", a, b), [products])
    assert_same_bits(on_hexagon("fdiv double %a, %b", "double", a, b), [quotients])


def test_saved_model_refuses_a_cpu_that_lacks_a_feature(tmp_path):
    artifact = qnnc.compile(dense_layer()).artifact
    write_artifact(
        replace(artifact, features=(*artifact.features, "amx-fp64")), tmp_path / "m.qnnc"
    )
    with pytest.raises(qnnc.TargetError, match="cannot run here: this CPU lacks amx-fp64"):
        qnnc.load(tmp_path / "m.qnnc")
