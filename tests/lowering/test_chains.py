"""Chained kernels give the bits that they give apart."""

import numpy as np
import onnx
import pytest
from runnable import compile_runnable
from support import assert_same_bits

from qnnc.compiler import rewritten_program
from qnnc.lowering.linalg.chaining import ChainKernels, members
from qnnc.lowering.pipeline import PASSES, pipeline, run_passes

slow = pytest.mark.slow


def parse(signature, nodes):
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    constants = "<float s = {0.03}, uint8 z = {117}, float p = {0.004}, uint8 zp = {3}>"
    return onnx.parser.parse_model(f"{header} g {signature} {constants} {{ {nodes} }}")


def attention(batch, queries, keys, depth, *, quantized, gives_weights=False):
    def fake(name, parameters):
        quantize = f"{name}q = QuantizeLinear({name}, {parameters})\n"
        exact = f"{name}d = Identity({name})\n"
        return (
            f"{quantize} {name}d = DequantizeLinear({name}q, {parameters})\n"
            if quantized
            else exact
        )

    weights = f", float[{batch}, 3, {queries}, {keys}] w" * gives_weights
    return parse(
        f"""(float[{batch}, {queries}, 3, {depth}] q, float[{batch}, {keys}, 3, {depth}] k,
             float[{batch}, {keys}, 3, {depth}] v, float[{batch}, 1, 1, {keys}] mask)
            => (float[{batch}, 3, {queries}, {depth}] y{weights})""",
        f"""{fake("q", "s, z")} {fake("k", "s, z")} {fake("v", "s, z")}
            qt = Transpose<perm = [0, 2, 1, 3]>(qd)
            kt = Transpose<perm = [0, 2, 3, 1]>(kd)
            vt = Transpose<perm = [0, 2, 1, 3]>(vd)
            scores = MatMul(qt, kt)
            masked = Add(scores, mask)
            w = Softmax(masked)
            {fake("w", "p, zp")}
            y = MatMul(wd, vt)""",
    )


def chain_lengths_if_bits_are_kept(model, target, *bindings):
    compiled = []
    for skipped in (None, ChainKernels):
        program = rewritten_program(model)
        passes = pipeline(program, target, "linalg")
        run_passes(program.module, [each for each in passes if type(each) is not skipped])
        if skipped is None:
            lengths = [len(members(each)) for each in program.kernels if members(each)]
        run_passes(program.module, [each() for each in PASSES["loops"]])
        compiled.append(compile_runnable(program.module, target))
    random = np.random.default_rng(0)
    for sizes in bindings or [{}]:
        inputs = {
            spec.name: random.normal(size=[sizes.get(n, n) for n in spec.shape]).astype(np.float32)
            for spec in compiled[0].inputs
        }
        assert_same_bits(*(each.run(inputs) for each in compiled))
    return lengths


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")


@pytest.mark.parametrize(
    "target, quantized",
    [
        ("host", True),
        ("x86-avx2", False),
        pytest.param("x86-avx2", True, marks=slow),
        pytest.param("arm-i8mm", True, marks=slow),
        pytest.param("hexagon-hvx", True, marks=slow),
    ],
)
def test_attention_with_ragged_blocks(target, quantized):
    model = attention(2, 67, 37, 24, quantized=quantized)
    assert max(chain_lengths_if_bits_are_kept(model, target)) >= 6


def test_attention_of_any_length():
    model = attention("b", "m", "n", 16, quantized=True)
    sizes = {"b": 1, "m": 1, "n": 1}, {"b": 2, "m": 61, "n": 19}, {"b": 1, "m": 5, "n": 300}
    assert max(chain_lengths_if_bits_are_kept(model, "host", *sizes)) >= 6


def test_what_others_read_is_a_result():
    model = attention(1, 20, 16, 16, quantized=False, gives_weights=True)
    assert max(chain_lengths_if_bits_are_kept(model, "host")) >= 5


@pytest.mark.parametrize("width", [35, 4000])
def test_a_normalization_and_the_range_of_its_result(width):
    model = parse(
        f"(float[1, n, {width}] x, float[{width}] g) => (uint8[1, n, {width}] y, float t, uint8 u)",
        "h = LayerNormalization(x, g)\n y, t, u = DynamicQuantizeLinear(h)",
    )
    # The mean, the variance, the result, and its two extremes.
    assert chain_lengths_if_bits_are_kept(model, "host", {"n": 1}, {"n": 59}) == [5]


def test_a_kernel_that_needs_other_rows_is_not_chained():
    model = parse(
        "(float[32, 32] x) => (float[32, 32] y)",
        "m = ReduceMax(x, last)\n t = Transpose(m)\n y = Sub(x, t)",
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), "last"))
    assert chain_lengths_if_bits_are_kept(model, "host") == []
