"""A model takes the sizes at which it is right, and no others."""

import json
from fractions import Fraction

import numpy as np
import onnx
import pytest
from support import Graph, assert_same_bits, random_array, run_onnx_runtime

import qnnc
from qnnc.artifact.sizes import symbol
from qnnc.artifact.valid_sizes import ValidSizes
from qnnc.compiler import rewritten_program
from qnnc.dialects.program import Program
from qnnc.frontend.onnx.ops.resize_attributes import _longest_proven
from qnnc.lowering.implementations.choice import WHEN_SMALL, Choice, WhenSmall
from qnnc.lowering.linalg.selection import SelectImplementations, undecided
from qnnc.lowering.linalg.tuning_log import workload
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.tools import cli

F32, I64 = np.float32, np.int64


def model_of(build, shape):
    g = Graph()
    return g.model(build(g, g.input("x", shape, F32)))


def ramp(*shape):
    return {"x": np.arange(np.prod(shape), dtype=F32).reshape(shape)}


def resampled(dtype):
    def build(g, x):
        length = g.Cast(g.Shape(x), to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        scaled = g.Div(g.Mul(length, dtype(441)), dtype(160))
        return g.ConstantOfShape(g.Cast(g.Floor(scaled) if dtype == F32 else scaled, to=7))

    return model_of(build, ["n"])


def test_a_size_passes_through_floats_only_while_they_hold_it():
    model = qnnc.compile(source := resampled(F32), "reference")
    assert_same_bits(model.general.run(ramp(38043)), run_onnx_runtime(source, ramp(38043)))
    with pytest.raises(qnnc.InputError, match=r"441 \* n <= 16777215, but n is 38199"):
        model.general.run(ramp(38199))
    expected = run_onnx_runtime(source, ramp(38199))
    assert len(expected[0]) != 38199 * 441 // 160
    assert_same_bits(model.run(ramp(38199)), expected)
    assert_same_bits(
        qnnc.compile(source, "reference", shapes={"x": [38199]}).run(ramp(38199)), expected
    )
    wide = qnnc.compile(source := resampled(np.float64), "reference", compile_at_run=False)
    assert_same_bits(wide.run(ramp(38199)), run_onnx_runtime(source, ramp(38199)))


@pytest.mark.parametrize("factor", [1 / 3, 0.7, 1.5, 0.6])
def test_a_resize_has_the_length_that_float32_gives(factor):
    source = model_of(lambda g, x: g.Resize(x, None, F32([factor])), ["n"])
    sizing = qnnc.compile(source, "reference", compile_at_run=False).sizing
    simple = Fraction(factor).limit_denominator(1000)
    longest = max(_longest_proven(float(F32(factor)), simple), 2**16)
    assert longest > 10**6
    sizes = np.arange(1, longest + 1)
    expected = (sizes.astype(F32) * F32(factor)).astype(I64)
    assert (sizes * simple.numerator // simple.denominator == expected).all()
    assert sizing.resolve([(longest,)]).output_shapes == [(expected[-1],)]
    with pytest.raises(qnnc.InputError, match="the model needs"):
        sizing.resolve([(longest + 1,)])


@pytest.mark.parametrize(
    ("shape", "new", "good", "bad"),
    [
        (["h", "w"], [-1, 2], [(3, 4), (4, 3)], (3, 5)),
        ([6, "n"], [-1, 4], [(6, 2), (6, 6)], (6, 3)),
        (["b", "h", 2, "w"], [0, 12, -1], [(5, 2, 2, 3), (1, 3, 2, 4)], (6, 2, 2, 2)),
    ],
)
def test_an_open_reshape_needs_only_that_the_count_divides(shape, new, good, bad):
    source = model_of(lambda g, x: g.Neg(g.Reshape(g.Abs(x), I64(new))), shape)
    model = qnnc.compile(source, compile_at_run=False)
    for each in good:
        assert_same_bits(model.run(ramp(*each)), run_onnx_runtime(source, ramp(*each)))
    with pytest.raises(qnnc.InputError, match="the model needs"):
        model.run(ramp(*bad))


@pytest.mark.parametrize("image", [(1, 2, 4, 4), (1, 2, "h", "w")])
def test_a_user_cannot_write_minus_one_for_a_whole_axis(image):
    b, scales = qnnc.Builder(), {"input_scale": 1, "output_scale": 1}
    x = b.input("x", image, "uint8")
    for pool in (lambda: b.max_pool2d(x, (-1, 2)), lambda: b.avg_pool2d(x, -1, **scales)):
        with pytest.raises(qnnc.ModelError, match="kernel must be 2 positive integers"):
            pool()
    for build in (
        lambda g, x: g.MaxPool(x, kernel_shape=[-1, 2]),
        lambda g, x: g.AveragePool(x, kernel_shape=[2, -1], auto_pad="SAME_UPPER"),
        lambda g, x: g.MaxPool(g.Unsqueeze(x, I64([2])), kernel_shape=[-1, 1, 1]),
        lambda g, x: g.Expand(x, I64([-1, 2, 1, 1])),
    ):
        with pytest.raises(qnnc.ModelError, match=r"positive|must say"):
            qnnc.compile(model_of(build, image), "reference").run(ramp(1, 2, 4, 4))


def test_a_transposed_convolution_to_a_stated_shape_specializes(caplog):
    filters = random_array(np.random.default_rng(0), (1, 1, 3), F32)
    source = model_of(
        lambda g, x: g.ConvTranspose(x, filters, strides=[2], output_shape=[8]), [1, 1, "n"]
    )
    model = qnnc.compile(source, "reference")
    assert "'n' cannot stay symbolic" in caplog.text
    expected = run_onnx_runtime(source, ramp(1, 1, 4))
    np.testing.assert_allclose(model.run(ramp(1, 1, 4)), expected, rtol=1e-5)


def test_the_builder_says_which_sizes_must_agree():
    b = qnnc.Builder()
    x, y = (b.input(name, (size, 3), "float32") for name, size in ("xm", "yn"))
    with pytest.raises(qnnc.ModelError, match=r"sizes m and n must agree.*give them one name"):
        b.product_scale(x, y)


def test_advice_past_a_bound_does_not_ask_for_more():
    n = symbol("n")
    assert ValidSizes("n", [n // 2 - 1]).advice(1) == "n may be 2 or more"
    assert ValidSizes("n", [n // 2 - 1, 50 - n // 2]).advice(200) == "101 would do"


def test_verify_names_its_own_flag(tmp_path, capsys):
    onnx.save(model_of(lambda g, x: g.Relu(x), ["n"]), path := tmp_path / "m.onnx")
    assert cli.main(["verify", str(path), "--target", "generic"]) == 1
    assert "give --shape or --data" in capsys.readouterr().err


def test_a_tuning_log_moves_a_branch_and_keeps_it(tmp_path):
    b, target = qnnc.Builder(), "x86-avx2"
    x = b.max_pool2d(b.input("x", (1, 256, "h", "w"), "uint8"), 1, strides=32)
    filters = random_array(np.random.default_rng(0), (256, 256, 3, 3), np.int8) // 4
    program = rewritten_program(b.build(b.conv2d(x, filters, padding=1)))
    passes = pipeline(program, target, "linalg")
    run_passes(program.module, passes[: [*map(type, passes)].index(SelectImplementations)])
    key = workload([*undecided(program)][-1][1])

    def branch(log=None):
        module = program.module.clone()
        run_passes(module, [SelectImplementations(target, tuning=log)])
        (layer,) = (op for op in Program(module).main.walk() if WHEN_SMALL in op.attributes)
        return Choice.read(layer.attributes), WhenSmall.of(layer.attributes[WHEN_SMALL])

    large, small = branch()
    record, limits = {"version": 1, "target": target, "workload": key}, []
    for winner in (large, small.choice):
        lines = (
            json.dumps(record | {"choice": str(each), "microseconds": 1 + (each != winner)})
            for each in (large, small.choice)
        )
        (log := tmp_path / "log.jsonl").write_text("\n".join(lines))
        tuned_large, tuned_small = branch(str(log))
        assert (tuned_large, tuned_small.choice) == (large, small.choice)
        limits.append(tuned_small.below)
    assert limits[0] <= small.below <= limits[1] != limits[0]
