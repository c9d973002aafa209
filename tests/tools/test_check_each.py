"""`qopt --check-each` names a wrong pass, and no right one."""

import json

import numpy as np
import onnx
import pytest
from float_models import sequences, transformer
from steered_graphs import GRAPHS, LOOP
from support import DATA, DIGITS, ROOT, Graph, random_array, slow
from test_symbolic import encoder, tokens

import qnnc
from qnnc.dialects.program import Program
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.linalg.selection import undecided
from qnnc.lowering.pipeline import PASSES, pipeline, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.tools import qopt
from qnnc.tools.pass_check import PassCheck
from qnnc.transforms.to_integer import FakeQuantizationToInteger

WRONG = DATA / "wrong_passes.py"
DIGIT = {"image": np.load(DIGITS.with_name("held_out.npz"))["pixels"][:2] / np.float32(16)}


@pytest.fixture
def check(tmp_path, capsys):
    def run(model, inputs, *options):
        """The exit status, and the lines of the report."""
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, model := tmp_path / "model.onnx")
        np.savez(path := tmp_path / "inputs.npz", **inputs)
        status = qopt.main([str(each) for each in (model, "--check-each", path, *options)])
        return status, capsys.readouterr().err.splitlines()

    return run


def assert_right(status, report):
    assert status == 0, report[-1]
    assert len(report) == len(PASSES["qnn"] + PASSES["linalg"])


@pytest.mark.parametrize("target", ["x86-avx2", *map(slow, ["arm-i8mm", "cuda-sm80", "vulkan"])])
def test_only_the_rewrite_to_integers_moves_a_near_tie(check, target):
    status, report = check(DIGITS, DIGIT, "--target", target)
    assert_right(status, report)
    (moved,) = (line for line in report if not line.endswith(": same bits"))
    assert moved.startswith("fake-quantization-to-integer: rounds differently in ")


@pytest.mark.parametrize(
    "before, wrong", [("cse", "nudge-scale"), ("convert-qnn-to-linalg", "forget-signs")]
)
def test_a_wrong_pass_is_named(check, before, wrong):
    passes = ["fake-quantization-to-integer", before, wrong, "cse"]
    status, report = check(DIGITS, DIGIT, "--load", WRONG, "-p", ",".join(passes))
    assert status == 1
    assert [line.partition(":")[0] for line in report] == [*passes[:2], "qopt"]
    assert report[-1].startswith(f"qopt: error: {wrong} changes the result: ")
    assert "values of 'logits' differ" in report[-1]


def test_a_rewrite_to_integers_may_move_one_step_and_no_more(check, monkeypatch):
    g = Graph()
    x = g.dq(g.input("x", (4,), "int8"), 1, np.int8(0))
    model, apply = g.model(g.q(x, 2, np.int8(0))), FakeQuantizationToInteger.apply

    def wrongly(self, ctx, op):
        apply(self, ctx, op)
        (requantize,) = (each for each in op.walk() if each.name == "qnn.requantize")
        scale, other = requantize.input_scale, requantize.output_scale
        requantize.operands = [scale if each is other else each for each in requantize.operands]

    monkeypatch.setattr(FakeQuantizationToInteger, "apply", wrongly)
    assert check(model, {"x": np.int8([0, 2, 0, -2])})[0] == 0
    status, report = check(model, {"x": np.int8([0, 2, 4, -2])})
    assert status == 1
    assert "fake-quantization-to-integer changes the result" in report[-1]


def test_float_islands_and_symbolic_sizes(check):
    g = Graph()
    real = g.Softmax(g.Tanh(g.input("x", ("rows", 33), "float32")))
    model = g.model(real, *g.DynamicQuantizeLinear(real, outputs=3))
    status, report = check(model, {"x": random_array(np.random.default_rng(0), (5, 33), "float32")})
    assert_right(status, report)
    (moved,) = (line for line in report if not line.endswith(": same bits"))
    assert moved.startswith("convert-qnn-to-linalg: rounds differently in ")


@pytest.mark.slow
def test_a_symbolic_encoder(check):
    assert_right(*check(encoder(), tokens(2, 5)))


@pytest.mark.slow
def test_a_quantized_transformer(check):
    assert_right(*check(qnnc.quantize(transformer(), sequences()), sequences()[0]))


def test_routines(check):
    random = np.random.default_rng(0)
    corners = random.random((1, 50, 2), np.float32)
    inputs = {
        "boxes": np.concatenate([corners, corners + np.float32(0.7)], axis=2),
        "scores": random.integers(0, 9, (1, 3, 50)).astype(np.float32) / 8,
    }
    status, report = check(ROOT / "tests" / "filecheck" / "Inputs" / "selection.mlir", inputs)
    assert_right(status, report)
    assert all(line.endswith(": same bits") for line in report)


@pytest.mark.parametrize("word", ["by-element", "by-vector", "winograd"])
def test_packing_for_each_implementation(word):
    random, b = np.random.default_rng(0), qnnc.Builder()
    x = random_array(random, (1, 32, 6, 7), "uint8")
    weights = random_array(random, (11, 32, 3, 3), "int8")
    program = Program(b.build(b.conv2d(b.input("x", x.shape, x.dtype), weights)))
    check, passes = PassCheck(program.module, {"x": x}), pipeline(program, "x86-avx2", "linalg")
    for each in passes:
        if each.name == "select-implementations":
            ((generic, nest),) = undecided(program)
            options = ranked_options(nest, choose_target(program, "x86-avx2"))
            generic.attributes |= next(a for _, a in options if word in str(a)).attributes
        run_passes(program.module, [each])
        assert check.after(each) == "same bits"
    assert word in str(program.module)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", json.loads((DATA / "onnx" / "cases.json").read_text()), ids=lambda case: case["model"]
)
def test_awkward_models(check, case):
    x = np.array(case["x"]["values"], case["x"]["dtype"]).reshape(case["x"]["shape"])
    assert_right(*check(DATA / "onnx" / case["model"], {"x": x}))


def test_mistakes(check, tmp_path):
    status, report = check(DIGITS, {"picture": DIGIT["image"]})
    assert status == 1 and "missing input 'image'" in report[-1]
    qopt.main(
        [
            str(DIGITS),
            "-p",
            "convert-qnn-to-linalg,outline-kernels,bufferize-to-arena",
            "-o",
            str(tmp_path / "m.mlir"),
        ]
    )
    status, report = check(tmp_path / "m.mlir", DIGIT)
    assert status == 1 and "needs a module on tensors" in report[-1]


_QUICK = ("branches_of_other_shapes",)


@pytest.mark.parametrize("name", [each if each in _QUICK else slow(each) for each in GRAPHS])
def test_branches_loops_and_decided_sizes(check, name):
    graph, runs = GRAPHS[name]()
    for inputs in runs[:2]:
        assert_right(*check(graph, inputs))


def test_a_wrong_pass_is_named_in_a_loop(check):
    def step(g, i, goes_on, stored):
        return goes_on, g.q(g.dq(stored, 0.5, np.int8(0)), 0.53, np.int8(0))

    g = Graph()
    x, body = g.input("x", (256,), "int8"), g.subgraph(step, *LOOP, "int8")
    model, x = g.model(g.Loop(np.int64(3), None, x, body=body)), np.arange(256).astype(np.int8)
    passes = "fake-quantization-to-integer,nudge-scale"
    status, report = check(model, {"x": x}, "--load", WRONG, "-p", passes)
    assert status == 1
    assert report[-1].startswith("qopt: error: nudge-scale changes the result: ")
