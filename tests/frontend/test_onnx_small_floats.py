"""float8, float6, float4 and bfloat16, held against the types of ml_dtypes, which onnx brings."""

import ml_dtypes
import numpy as np
import pytest
from gpus import AMPERE, VULKAN, compile_for_gpu
from one_input_graphs import F32, I8, U8, graph_of, sample, scales
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from runnable import compile_runnable
from support import Graph, assert_same_bits, slow

import qnnc
from qnnc.codegen.targets import TARGETS
from qnnc.dialects.program import Program
from qnnc.frontend.onnx import import_model
from qnnc.lowering.pipeline import pipeline, run_passes

E4M3, E5M2, FLOAT4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
E8M0, BFLOAT16 = ml_dtypes.float8_e8m0fnu, ml_dtypes.bfloat16
TYPES = [E4M3, E5M2, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz, FLOAT4]
TYPES += [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]
on_both_targets = pytest.mark.parametrize("target", ["reference", "host"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def patterns(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits).astype(f"u{np.dtype(dtype).itemsize}")


def around_ties(dtype):
    """Each value and each midpoint, with their neighbours in float32, and what lies beyond."""
    values = patterns(dtype).view(dtype).astype(float)
    values = np.unique(values[np.isfinite(values)])
    ends = [2 * values[0] - values[1]], [2 * values[-1] - values[-2]]
    values = np.concatenate([ends[0], values, ends[1]])
    exact = F32([*values, *(values[1:] + values[:-1]) / 2, -0.0, np.inf, -np.inf, 1e-44])
    return np.concatenate([exact, *(np.nextafter(exact, F32(end)) for end in (np.inf, -np.inf))])


@on_both_targets
def test_every_pattern_is_decoded(target):
    g, types = Graph(25), [*TYPES, E8M0]
    names = [g.input(f"x{index}", (f"n{index}",), each) for index, each in enumerate(types)]
    model = qnnc.compile(g.model(*(g.Cast(each, to=1) for each in names)), target)
    results = model.run(dict(zip(names, map(patterns, types), strict=True)))
    assert_same_bits(results, [patterns(each).view(each).astype(F32) for each in types])


@on_both_targets
@pytest.mark.parametrize("saturate", [0, 1])
def test_every_tie_is_rounded_to_even(saturate, target):
    x = np.concatenate([around_ties(each) for each in (*TYPES, BFLOAT16)])

    def build(g, x):
        casts = (g.Cast(x, to=code(each), saturate=saturate) for each in (*TYPES, BFLOAT16))
        return [g.Cast(each, to=1) for each in casts]

    expected = []
    for dtype in TYPES:
        largest = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
        expected.append(x.clip(-largest, largest).astype(dtype).astype(F32))
    results = qnnc.compile(graph_of(x, build, 25), target).run({"x": x})
    assert_same_bits(results, [*expected, x.astype(BFLOAT16).astype(F32)])


@on_both_targets
def test_nan_has_one_pattern_and_float64_rounds_once(target):
    x = np.array([np.nan, -np.nan, 1.0625 + 1e-12, 1.0625])

    def build(g, x):
        small = [g.Cast(x, to=code(each)) for each in TYPES[:5]]
        return [*small, g.IsNaN(small[2])]

    *results, is_nan = qnnc.compile(graph_of(x, build, 25), target).run({"x": x})
    assert [each[:2].tolist() for each in results] == [[n, n] for n in (127, 126, 128, 128, 0)]
    assert results[0][2:].view(E4M3).tolist() == [1.125, 1]
    assert is_nan.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 127, 128, 128, 254, 254, 255]),
        ({"round_mode": "down"}, [0, 127, 127, 127, 254, 254, 255]),
        ({"round_mode": "nearest", "saturate": 0}, [255, 127, 127, 128, 255, 255, 255]),
    ],
)
def test_powers_of_two(options, expected):
    x = F32([0, 1, 1.4, 1.5, 3e38, np.inf, np.nan])
    model = graph_of(x, lambda g, x: g.Cast(x, to=code(E8M0), **options), 25)
    assert_same_bits(qnnc.compile(model, "reference").run({"x": x}), [U8(expected)])


@pytest.mark.parametrize("target", ["reference", slow("host")])
@pytest.mark.parametrize(
    ("dtype", "scale", "options"),
    [
        (E4M3, scales(), {"saturate": 0}),
        (E5M2, scales(7), {"axis": -2}),
        (E4M3, scales(3, 4, 6), {"axis": 1, "block_size": 2}),
        (E5M2, scales(3, 7, 2).astype(BFLOAT16), {"axis": 2, "block_size": 3}),
        (FLOAT4, (scales(3, 1, 6) * 50).astype(E8M0), {"axis": 1, "block_size": 2**40}),
    ],
)
def test_quantize_and_dequantize(dtype, scale, options, target):
    x, shared = sample(F32, 3, 7, 6) * 3, {k: v for k, v in options.items() if k != "saturate"}
    g = Graph(25)
    g.input("x", x.shape if scale.ndim == 3 else ("n", 7, "w"), F32)
    stored = g.QuantizeLinear("x", scale, output_dtype=code(dtype), **options)
    model = g.model(stored, g.DequantizeLinear(stored, scale, **shared))

    precision = BFLOAT16 if scale.dtype == BFLOAT16 else F32
    spread = scale.astype(precision).reshape(-1, 1) if scale.ndim == 1 else scale.astype(precision)
    if "block_size" in options:
        axis = options["axis"]
        spread = spread.take(np.arange(x.shape[axis]) // options["block_size"], axis)
    steps, largest = x.astype(precision) / spread, float(ml_dtypes.finfo(dtype).max)
    steps = steps.clip(-largest, largest) if options.get("saturate", 1) else steps
    real = (steps.astype(dtype).astype(F32) * spread.astype(F32)).astype(precision).astype(F32)
    bits, actual = qnnc.compile(model, target, compile_at_run=False).run({"x": x})
    assert_same_bits([bits, actual], [steps.astype(dtype).view(U8), real])


def weights_of(g, dtype, shape, axis):
    values = sample(F32, *shape).astype(dtype)
    if dtype == BFLOAT16:
        return g.Cast(values, to=1)
    if dtype != FLOAT4:
        return g.DequantizeLinear(values, scales(shape[1 - axis]), axis=1 - axis)
    scale = scales(*(size // (32 if each == axis else 1) for each, size in enumerate(shape)))
    return g.DequantizeLinear(values, scale.astype(E8M0), axis=axis, block_size=32, output_dtype=1)


@pytest.mark.parametrize(("dtype", "bits"), [(FLOAT4, 4), slow(E4M3, 8), slow(BFLOAT16, 16)])
def test_weights_stay_small(dtype, bits, tmp_path):
    g, size = Graph(25), 512
    table, weights = (weights_of(g, dtype, (size, size), axis) for axis in (1, 0))
    rows = g.Gather(table, g.input("ids", ("n",), "int64"))
    model, feed = g.model(g.MatMul(rows, weights)), {"ids": np.int64([3, -1, 77])}
    qnnc.compile(model).save(tmp_path / "small.qnnc")
    stored_bytes = size**2 * (max(bits, 8) + bits) / 8  # a table's rows are whole bytes
    assert (tmp_path / "small.qnnc").stat().st_size < stored_bytes + 60_000
    (actual,) = qnnc.load(tmp_path / "small.qnnc").run(feed)
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_small_floats_that_are_quantized_reach_an_integer_product():
    def build(g, x):
        stored = g.q(weights_of(g, BFLOAT16, (32, 16), 0), 0.02, I8(0))
        return g.MatMul(g.dq(x, 0.1, U8(0)), g.dq(stored, 0.02, I8(0)))

    module = import_model(graph_of(sample(U8, 2, 32), build))
    run_passes(module, pipeline(Program(module), None, "qnn", strict=True))
    assert "qnn.dense" in str(module) and "nn.decode" not in str(module)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.Add(x, x), "float8_e4m3fn tensors are not supported here; dequantize"),
        (lambda g, x: g.DequantizeLinear(x, scales(3)), "its scale must be .* a vector of 4"),
        (lambda g, x: g.DequantizeLinear(x, scales(2, 3), block_size=2), r"of shape \(2, 2\)"),
        (lambda g, x: g.DequantizeLinear(x, scales(2, 2), block_size=-2), "must not be negative"),
        (lambda g, x: g.DequantizeLinear(x, F32(1), U8(0)), "its zero point is uint8"),
        (lambda g, x: g.Cast(x, to=TensorProto.FLOAT8E8M0, round_mode="odd"), "round_mode must"),
    ],
)
def test_mistakes(build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        import_model(graph_of(np.zeros((2, 4), E4M3), build, 25))


@pytest.mark.slow
@pytest.mark.parametrize("target", [*TARGETS, AMPERE, VULKAN])
def test_small_floats_on_every_target(target):
    def build(g, x):
        small = [g.Cast(x, to=code(each), saturate=0) for each in (*TYPES[:5], E8M0, BFLOAT16)]
        weights = weights_of(g, FLOAT4, (32, 9), 0)
        return [*small, *(g.Cast(each, to=1) for each in small), weights]

    feed = {"x": np.concatenate([*map(around_ties, TYPES), F32([np.nan])])}
    model = graph_of(feed["x"], build, 25)
    compile = compile_runnable if target in TARGETS else compile_for_gpu
    assert_same_bits(compile(model, target).run(feed), qnnc.compile(model, "reference").run(feed))
