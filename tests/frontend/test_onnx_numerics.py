"""ONNX ops that the importer spells out in arithmetic: float64 functions, Mod, Pow and bfloat16."""

import math

import numpy as np
import pytest
from one_input_graphs import BFLOAT16
from onnx import TensorProto
from support import Graph, assert_same_bits

import qnnc
import qnnc.backend

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from the expected values

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan]
erf = np.vectorize(math.erf)


def run(build, *arrays, target="reference"):
    g = Graph(opset=29)
    feed = {g.input(f"x{index}", x.shape, x.dtype): x for index, x in enumerate(arrays)}
    return qnnc.backend.run_model(g.model(build(g, *feed)), feed, target=target)[0]


def floats(dtype, count=2000, seed=0):
    """Of every size, denormals included."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    anything = np.frombuffer(random.bytes(count * info.dtype.itemsize), dtype)
    ordinary = random.standard_normal(count) * 10 ** random.uniform(-3, 3, count)
    ends = [info.max, info.smallest_normal, info.smallest_subnormal, 7 * info.smallest_subnormal]
    return np.concatenate([anything, ordinary, ends, SPECIAL]).astype(dtype)


def every_pair(lhs, rhs):
    return [each.ravel() for each in np.meshgrid(lhs, rhs)]


def assert_within(actual, expected, ulps):
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite], strict=True)
    errors = (abs(actual - expected) / np.spacing(np.minimum(abs(expected), 1e308)))[is_finite]
    assert errors.max() <= ulps


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Exp", np.exp),
        ("Log", np.log),
        ("Log1p", np.log1p),
        ("Sqrt", np.sqrt),
        ("Tanh", np.tanh),
        ("Erf", erf),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_float64_functions(op, function):
    x = np.concatenate([floats("float64"), np.linspace(-750, 712, 999), np.linspace(-7, 7, 999)])
    assert_within(run(lambda g, x: getattr(g, op)(x), x), function(x), ulps=6)


def test_float64_function_natively():
    x = floats("float64")
    assert_within(run(lambda g, x: g.Log(x), x, target="host"), np.log(x), ulps=6)


@pytest.mark.parametrize(
    ("op", "function"), [("Floor", np.floor), ("Ceil", np.ceil), ("Round", np.rint)]
)
def test_float64_rounding(op, function):
    x = np.concatenate([floats("float64"), 2.0**52 + np.arange(-3, 4, 0.5)])
    assert_same_bits([run(lambda g, x: getattr(g, op)(x), x)], [function(x)])


@pytest.mark.parametrize(
    ("dtype", "fmod", "target"),
    [
        ("float16", 1, "reference"),
        ("float32", 0, "reference"),
        ("float32", 1, "reference"),
        ("float64", 0, "reference"),
        ("float64", 1, "host"),
    ],
)
def test_mod_is_exact(dtype, fmod, target):
    a, b = every_pair(floats(dtype, 60), floats(dtype, 60, seed=1))
    result = run(lambda g, a, b: g.Mod(a, b, fmod=fmod), a, b, target=target)
    assert_same_bits([result], [(np.fmod if fmod else np.mod)(a, b)])


def test_mod_of_constants_folds():
    a, b = every_pair(np.float32(SPECIAL), np.float32(SPECIAL))
    result = run(lambda g, x: g.Mul(g.Mod(a, b, fmod=1), x), np.float32([1]))
    assert_same_bits([result], [np.fmod(a, b)])


def test_float64_power():
    a, b = every_pair([*SPECIAL, 2, 1e-3, -1.01, 7.3], [*SPECIAL, -3, 10, 63, 64, -65, 40.1, 1e300])
    result = run(lambda g, a, b: g.Pow(a, b), a, b)
    np.testing.assert_allclose(result, np.power(a, b), rtol=1e-13, strict=True)
    assert result[(a == 2) & (b == 10)] == 1024


@pytest.mark.parametrize("exponent_dtype", ["int64", "float32"])
def test_integer_power(exponent_dtype):
    cases = [(3, 39, 3**39), (-2, 63, -(2**63)), (0, 0, 1), (0, 64, 0), (5, -1, 0), (-1, -3, -1)]
    cases += [(-1, 1001, -1), (-1, 1000, 1)]
    if exponent_dtype == "float32":
        cases += [(10, 0.5, 3), (4, -0.5, 0), *((n * n, 1.5, n**3) for n in range(999))]
    a, b, expected = zip(*cases, strict=True)
    result = run(lambda g, a, b: g.Pow(a, b), np.int64(a), np.array(b, exponent_dtype))
    assert result.tolist() == list(expected)


@pytest.mark.parametrize("target", ["reference", "host"])
def test_cast_rounds_to_bfloat16(target):
    ties = (np.arange(2**16, dtype=np.uint32) << 16 | 0x8000).view(np.float32)
    x = np.concatenate([floats("float32"), ties])

    def there_and_back(g, x):
        return g.Cast(g.Cast(x, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)

    expected = x.astype(BFLOAT16).astype(np.float32)
    assert_same_bits([run(there_and_back, x, target=target)], [expected])


def test_compiled_model_holds_bfloat16_in_float32():
    g = Graph()
    model = g.model(g.Mul(g.input("x", (1,), BFLOAT16), np.float32([3]).astype(BFLOAT16)))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.BFLOAT16
    outputs = qnnc.compile(model, "reference").run({"x": np.float32([255])})
    assert_same_bits(outputs, [np.float32([765])])
    (rounded,) = qnnc.backend.run_model(
        model, np.float32([255]).astype(BFLOAT16), target="reference"
    )
    assert (rounded.dtype, float(rounded[0])) == (BFLOAT16, 764)
