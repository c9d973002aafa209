"""Whole models on GPUs, their text at each stage, their files and their errors."""

import subprocess

import numpy as np
import onnx
import pytest
from gpus import (
    AMPERE,
    CUDA,
    DP4A,
    HOPPER,
    ON_DEVICE,
    ROCM,
    VULKAN,
    assemble_ptx,
    assert_matches_reference,
    compile_for_gpu,
    on_targets,
    require_device,
    run_checked,
)
from runnable import unavailable
from support import DIGITS, Graph, assert_same_bits, random_array, slow
from test_selection import detections, model_of
from test_symbolic import encoder, tokens
from xdsl.dialects import arith, scf
from xdsl.rewriter import InsertPoint, Rewriter

import qnnc
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.compiler import lower, rewritten_program
from qnnc.dialects import kernel
from qnnc.driver.packaging import assemble
from qnnc.runtime.system_tools import NO_LLD, find_lld, find_program
from qnnc.tools import qopt
from qnnc.tools.inspect_targets import gpu_rows

F32, I64 = np.float32, np.int64


@on_targets(*CUDA, VULKAN)
def test_a_saved_model_loads_and_runs_again(target, tmp_path):
    require_device(target)
    qnnc.compile(DIGITS, target).save(path := tmp_path / "digits.qnnc")
    model, reference = qnnc.load(path, emulate=not ON_DEVICE), qnnc.compile(DIGITS, "reference")
    assert model.target == target
    for image in np.random.default_rng(0).random((2, 1, 1, 8, 8), F32):
        inputs = {"image": image}
        assert_same_bits(run_checked(model, inputs), reference.run(inputs))
    if target != VULKAN:
        assert not any(spilt for _, spilt in assemble_ptx(model.plan.code, target).values())


@pytest.mark.parametrize(
    ("target", "stage"),
    [(AMPERE, "linalg"), (AMPERE, "loops"), (AMPERE, "llvm"), (VULKAN, "loops")],
)
def test_text_of_each_stage_compiles_to_the_same_code(target, stage, tmp_path):
    random, b = np.random.default_rng(0), qnnc.Builder()
    x = b.input("x", ("batch", 8, 5, 5), "uint8")
    sums = b.conv2d(x, random_array(random, (16, 8, 3, 3), "int8"), input_zero_point=3, padding=1)
    (source := tmp_path / "qnn.mlir").write_text(str(b.build(sums)))
    path = tmp_path / "stage.mlir"
    assert qopt.main([str(source), "--target", target, "--stop-after", stage, "-o", str(path)]) == 0
    resumed, direct = qnnc.compile(path).artifact, qnnc.compile(source, target).artifact
    assert (resumed.target, resumed.objects) == (target, direct.objects)
    assert resumed.weights.tobytes() == direct.weights.tobytes()


def transformer_block():
    """Each op as its result's names, a function of a graph and its operands, and their names."""
    random, width, length = np.random.default_rng(0), 64, 37
    table, gains = (random_array(random, shape, F32) for shape in ((50, width), width))
    weights = random_array(random, (width, 3 * width), "int8")
    mask = np.where(np.arange(length) < 30, 0, np.finfo(F32).min).astype(F32)

    def project(g, stored, scale, zero_point):
        sums = g.Cast(g.MatMulInteger(stored, weights, zero_point), to=onnx.TensorProto.FLOAT)
        return g.q(g.Mul(sums, g.Mul(scale, F32(0.002))), 0.04, np.uint8(131))

    def heads(g, x, part, order):
        x = g.Slice(x, [part * width], [(part + 1) * width], [2])
        return g.Transpose(g.Reshape(x, [2, length, 2, -1]), perm=order)

    def score(g, x):
        operands = heads(g, x, 0, [0, 2, 1, 3]), heads(g, x, 1, [0, 2, 3, 1])
        sums = g.MatMulInteger(*operands, np.uint8(131), np.uint8(131))
        return g.Mul(g.Cast(sums, to=onnx.TensorProto.FLOAT), F32(3e-4))

    def mix(g, shares, x):
        operands = g.q(shares, 1 / 255, np.uint8(0)), heads(g, x, 2, [0, 2, 1, 3])
        sums = g.Transpose(g.MatMulInteger(*operands, None, np.uint8(131)), perm=[0, 2, 1, 3])
        return g.Reshape(g.dq(sums, 1.5e-4, None), [2, length, width])

    return {"ids": random.integers(0, 50, (2, length))}, [
        ("x", lambda g, ids: g.Gather(table, ids), "ids"),
        ("normal", lambda g, x: g.LayerNormalization(x, gains), "x"),
        ("stored scale zero", lambda g, x: g.DynamicQuantizeLinear(x, outputs=3), "normal"),
        ("qkv", project, "stored scale zero"),
        ("scores", score, "qkv"),
        ("shares", lambda g, x: g.Softmax(g.Add(x, mask)), "scores"),
        ("mixed", mix, "shares qkv"),
        ("y", lambda g, mixed, x: g.Gelu(g.Add(mixed, x)), "mixed x"),
    ]


@on_targets(DP4A, HOPPER, VULKAN)
def test_a_transformer_block_op_by_op(target):
    """Each op gets the reference's operands, so that an error of one ulp cannot grow."""
    values, ops = transformer_block()
    for results, build, operands in ops:
        feed = {name: values[name] for name in operands.split()}
        source = model_of(build, feed)
        expected = qnnc.compile(source, "reference").run(feed)
        actual = run_checked(compile_for_gpu(source, target), feed)
        if results in ("normal", "shares", "y"):
            np.testing.assert_allclose(actual, expected, 0, 1e-5 * abs(expected[0]).max())
        else:
            assert_same_bits(actual, expected)
        values |= zip(results.split(), expected, strict=True)


@on_targets(AMPERE, ROCM, slow("rocm-gfx1100"))
def test_an_encoder_of_any_length_gives_the_bits_of_the_cpu(target):
    model, on_cpu = compile_for_gpu(encoder(), target), qnnc.compile(encoder())
    for inputs in tokens(1, 1), tokens(3, 37), tokens(2, 16):
        assert_same_bits(run_checked(model, inputs), on_cpu.run(inputs))


@on_targets(DP4A, AMPERE, ROCM, VULKAN)
def test_quantizing_ties_infinities_and_nan(target):
    b = qnnc.Builder()
    x = np.array([0.25, 0.75, -0.25, -1.25, 1e9, np.inf, -np.inf, np.nan, -0.0, 63.3, 1e-40], F32)
    stored = b.quantize(b.input("x", x.shape, F32), 0.5, 3, dtype="int8")
    assert_matches_reference(b.build(stored, b.dequantize(stored, 0.3, 3)), target, {"x": x})


@on_targets(AMPERE, VULKAN)
def test_top_k_and_suppression(target):
    feed = detections(1, 3, 60)

    def build(g, boxes, scores):
        kept = g.NonMaxSuppression(boxes, scores, [5], F32([0.3]), F32([0]), center_point_box=1)
        return [kept, *g.TopK(scores, [4], outputs=2)]

    assert_matches_reference(model_of(build, feed), target, feed)


@pytest.mark.parametrize("target, count", [(VULKAN, 49), slow(AMPERE, 600)])
def test_more_inputs_than_a_kernel_takes(target, count):
    g = Graph()
    parts = [g.input(f"x{n}", (2, 1 + n % 3), np.int8) for n in range(count)]
    model = assert_matches_reference(g.model(g.Concat(*parts, axis=1)), target)
    assert max(len(each.views) for each in model.plan.launches) <= 32


def test_more_blocks_than_a_vulkan_grid_is_wide():
    g, x = Graph(), np.arange(2**22 + 131, dtype=np.int32)
    source = g.model(g.Neg(g.input("x", x.shape, x.dtype)))
    assert assert_matches_reference(source, VULKAN, {"x": x}).plan.launches[0].blocks > 2**15


@pytest.mark.skipif(ON_DEVICE, reason="the limit is lavapipe's")
def test_a_loop_that_lavapipe_cuts_short_fails_the_run():
    def summed(length):
        b = qnnc.Builder()
        source = b.build(b.dense(b.input("x", (1, length), "int16"), np.ones((8, length), np.int8)))
        return compile_for_gpu(source, VULKAN).run({"x": np.ones((1, length), np.int16)})[0]

    with pytest.raises(qnnc.TargetError, match="65,535 turns"):
        summed(70_000)
    assert (summed(65_000) == 65_000).all()


@on_targets(*(name for name in GPU_TARGETS if name.startswith("rocm")))
def test_rocm_builds_a_code_object_whose_ir_can_be_emulated(target, tmp_path):
    if not find_lld() or not (objdump := find_program("llvm-objdump-22")):
        unavailable(f"llvm-objdump-22 is not installed, or {NO_LLD}")
    b = qnnc.Builder()
    weights = np.arange(24 * 80).astype(np.int8).reshape(24, 80)
    model = qnnc.compile(b.build(b.dense(b.input("x", (5, 80), "int8"), weights)), target)
    (path := tmp_path / "model.hsaco").write_bytes(model.plan.code)
    listing = subprocess.check_output([objdump, "-d", "-T", path], text=True)
    assert "elf64-amdgpu" in listing and "v_dot4" in listing and "s_barrier" in listing
    assert all(f" {launch.kernel}.kd\n" in listing for launch in model.plan.launches)
    model.save(path := tmp_path / "model.qnnc")
    x = random_array(np.random.default_rng(0), (5, 80), np.int8)
    assert_same_bits(qnnc.load(path, emulate=True).run(x), [x.astype(np.int32) @ weights.T])


def test_a_tensor_too_large_to_index_is_refused():
    b = qnnc.Builder()
    model = qnnc.compile(b.build(b.dequantize(b.input("x", ("n",), "int8"), 0.5, 0)), AMPERE)
    with pytest.raises(qnnc.QnncError, match="must be under 2 GiB, and one has 2147483648 bytes"):
        model.plan.launches[0].with_sizes({"n": 2**29})


def test_a_gpu_model_is_no_c_library(tmp_path):
    with pytest.raises(qnnc.QnncError, match="a library for C needs a CPU target, not cuda-sm80"):
        qnnc.export(DIGITS, tmp_path / "digits.o", AMPERE)


def test_every_gpu_target_is_listed():
    rows = {name: (instruction, status) for name, instruction, status in gpu_rows()}
    assert list(rows) == list(GPU_TARGETS)
    assert rows[DP4A][0] == "dp4a.s8.s8" and rows[DP4A][1].startswith("runs ")
    assert rows[ROCM][1].startswith("runs")


def test_a_launch_under_a_test_that_the_plan_cannot_state_is_refused():
    target = GPU_TARGETS["cuda-sm80"]
    lower(program := rewritten_program(DIGITS), target, None)
    launch = next(op for op in program.main.body.ops if isinstance(op, kernel.LaunchOp))
    always = arith.ConstantOp.from_int_and_width(1, 1)
    branch = scf.IfOp(always, [], [scf.YieldOp()])
    Rewriter.insert_op([always, branch], InsertPoint.before(launch))
    launch.detach()
    Rewriter.insert_op(launch, InsertPoint.at_start(branch.true_region.block))
    with pytest.raises(
        qnnc.UnsupportedError, match=r"tests only by arith\.andi, and by arith\.cmpi"
    ):
        assemble(program, target)
