"""The `nn` ops: close to the reference, and the same bits on every native target."""

import itertools

import numpy as np
import pytest
from support import NATIVE_TARGETS, assert_same_bits, random_array
from xdsl.ir import Block

import qnnc
from qnnc.dialects import nn
from qnnc.dialects.program import Program, default_output_names
from qnnc.dialects.tensors import TENSOR_DTYPES, constant_op, tensor_type

F32 = np.float32
INF, NAN, FLT_MAX = np.inf, np.nan, float(np.finfo(F32).max)
SPECIAL = F32([0, -0.0, INF, -INF, NAN, 1, -1, 1e-45, -1e-45, 1e-39, 1e-20, FLT_MAX, -FLT_MAX])

# The others differ from x86-avx2 in their integer instructions only.
TARGETS = [name for name in NATIVE_TARGETS if "vnni" not in name]


class Ops:
    """Collects many results in one module, because compiling takes most of a test's time."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.block, self.feeds, self.results, self.labels = Block(), {}, [], []

    def given(self, values, dtype=F32):
        values = self.feeds[f"input{len(self.feeds)}"] = np.asarray(values, dtype)
        return self.block.insert_arg(tensor_type(values.shape, dtype), len(self.block.args))

    def drawn(self, shape, dtype=F32):
        return self.given(random_array(self.random, shape, dtype), dtype)

    def constant(self, values):
        self.block.add_op(op := constant_op(np.asarray(values, F32)))
        return op.result

    def add(self, op):
        self.block.add_op(op)
        self.results.append(op.result)
        self.labels.append(f"result {len(self.labels)}, {op.name} to {op.result.type}")

    def run(self):
        """The outputs of the reference, and those that all native targets agree on."""
        names = default_output_names(len(self.results))
        module = Program.create(self.block, self.results, list(self.feeds), names).module
        first, *others = (qnnc.compile(module, name, threads=2).run(self.feeds) for name in TARGETS)
        for outputs in others:
            self._assert_same_bits(outputs, first)
        return qnnc.compile(module, "reference", rewrites=False).run(self.feeds), first

    def check_exact(self):
        expected, outputs = self.run()
        self._assert_same_bits(outputs, expected)
        return outputs

    def check_close(self, each_element=False):
        """Within 1e-5 of the largest finite magnitude, or else of each element's own."""
        references, outputs = self.run()
        for label, actual, expected in zip(self.labels, outputs, references, strict=True):
            largest = float(abs(expected[np.isfinite(expected)]).max(initial=0))
            rtol, atol = (1e-5, 1e-37) if each_element else (0, 1e-5 * largest)
            np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=label, strict=True)
        return outputs

    def _assert_same_bits(self, outputs, expected):
        for label, ours, theirs in zip(self.labels, outputs, expected, strict=True):
            try:
                assert_same_bits([ours], [theirs])
            except AssertionError as error:
                raise AssertionError(f"{label}: {error}") from None


@pytest.fixture
def ops():
    return Ops()


def assert_values(outputs, expected):
    for actual, values in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, values, rtol=1e-6)


FUNCTIONS = [
    nn.ExpOp,
    nn.LogOp,
    nn.SqrtOp,
    nn.RsqrtOp,
    nn.ErfOp,
    nn.TanhOp,
    nn.SigmoidOp,
    nn.GeluOp,
    nn.HardSwishOp,
]


def test_functions_at_known_points(ops):
    x = ops.given([-1, 0.25, 4])
    for function in FUNCTIONS:
        ops.add(function(x))
    expected = [
        [0.36787944, 1.2840254, 54.59815],
        [NAN, -1.3862944, 1.3862944],
        [NAN, 0.5, 2],
        [NAN, 2, 0.5],
        [-0.8427008, 0.27632639, 1],
        [-0.7615942, 0.24491866, 0.9993293],
        [0.26894142, 0.5621765, 0.9820138],
        [-0.15865525, 0.14967658, 3.9998733],
        [-1 / 3, 0.13541667, 4],
    ]
    for outputs in ops.run():
        assert_values(outputs, expected)


def test_functions_over_the_usual_range(ops):
    x = ops.given(np.linspace(-9, 9, 10_007))
    for function in FUNCTIONS:
        ops.add(function(x))
    ops.check_close()


def test_functions_at_every_magnitude_and_at_special_values(ops):
    magnitudes = np.geomspace(1e-44, 3e38, 2003)
    edges = [88.7, 88.8, -87.3, -87.4, -103.9, -104, 0.99999994, 1.0000001]
    x = ops.given(np.concatenate([SPECIAL, edges, magnitudes, -magnitudes]))
    for function in FUNCTIONS:
        if function is not nn.GeluOp:
            ops.add(function(x))
    # In GELU's negative tail `1 + erf` cancels, so only its absolute error is small there.
    ops.add(
        nn.GeluOp(ops.given(np.concatenate([SPECIAL, magnitudes, -magnitudes[magnitudes < 1]])))
    )
    ops.check_close(each_element=True)


def test_power(ops):
    values = F32([0, -0.0, INF, -INF, NAN, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-39, 1e10])
    ops.add(nn.PowerOp(ops.given(values[:, None]), ops.given(values)))
    bases, exponents = np.geomspace(1e-3, 1e3, 101), np.linspace(-5, 5, 37)
    ops.add(nn.PowerOp(ops.given(bases[:, None]), ops.given(exponents)))
    x = ops.given(values)
    for exponent in (2, 3, 0.5, -1):
        ops.add(nn.PowerOp(x, ops.constant(exponent)))
    ops.check_close(each_element=True)


def test_ops_that_round_once_are_exact(ops):
    values = np.concatenate([SPECIAL, F32([0.5, 1.5, 2.5, -0.5, -2.7, 0.49999997, 8388607.5, 3])])
    row, column = ops.given(values), ops.given(values[:, None])
    for function in (nn.AbsOp, nn.FloorOp, nn.RoundOp, nn.SqrtOp):
        ops.add(function(row))
    ops.add(nn.LeakyReluOp(row, 0.1))
    for binary in (nn.DivideOp, nn.EqualOp, nn.LessOp):
        ops.add(binary(column, row))
    ops.add(nn.SelectOp(ops.results[-1], column, row))
    ops.add(nn.DivideOp(ops.drawn(19, np.float64), ops.drawn((3, 1), np.float64)))
    _, floors, rounded, *_ = ops.check_exact()
    assert floors[len(SPECIAL) :].tolist() == [0, 1, 2, -1, -3, 0, 8388607, 3]
    assert rounded[len(SPECIAL) :].tolist() == [0, 2, 2, 0, -3, 0, 8388608, 3]


def test_integer_division_never_traps(ops):
    low = -(2**31)
    lhs, rhs = [7, -7, 7, -7, 5, low], [2, 2, -2, -2, 0, -1]
    ops.add(nn.DivideOp(ops.given(lhs, np.int32), ops.given(rhs, np.int32)))
    ops.add(nn.DivideOp(ops.given([255, 200, 9], np.uint8), ops.given([2, 255, 0], np.uint8)))
    ops.add(nn.DivideOp(ops.given([2**62 + 1, -(2**63)], np.int64), ops.given([1, -1], np.int64)))
    ops.add(nn.AbsOp(ops.given([-128, -5, 5], np.int8)))
    ops.add(nn.LessOp(ops.given([1, 2**63], np.uint64), ops.given(2, np.uint64)))
    assert [each.tolist() for each in ops.check_exact()] == [
        [3, -3, -3, 3, 0, low],
        [127, 0, 0],
        [2**62 + 1, -(2**63)],
        [-128, 5, 5],
        [True, False],
    ]


def test_casts_by_hand(ops):
    x = ops.given([NAN, INF, -INF, -1.9, 0.9, -0.0, 300.7, 65520, 2049])
    for dtype in ("int8", "uint8", "int64", "bool", "float16"):
        ops.add(nn.CastOp(x, dtype))
    expected = [
        [0, 127, -128, -1, 0, 0, 127, 127, 127],
        [0, 255, 0, 0, 0, 0, 255, 255, 255],
        [0, 2**63 - 1, -(2**63), -1, 0, 0, 300, 65520, 2049],
        [True, True, True, True, True, False, True, True, True],
        [NAN, INF, -INF, -1.900390625, 0.89990234375, 0, 300.75, INF, 2048],
    ]
    for actual, values in zip(ops.check_exact(), expected, strict=True):
        np.testing.assert_array_equal(actual, values)


def hard_to_cast(dtype):
    """Values around every limit of every type, and ties of the float types."""
    if dtype.kind == "b":
        return [False, True]
    powers = [2**bits for bits in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)]
    sizes = [power + step for power in powers for step in (-1, 0, 1, 3)] + [65519, 65520]
    if dtype.kind != "f":
        # The last would round the wrong way if it went to float32 by way of float64.
        values = [*sizes, *(-size for size in sizes), 2**60 + 2**36 + 1]
        return [each for each in values if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max]
    # The last would round the wrong way if it went to float16 by way of float32.
    sizes += [0.5, 1.5, 255.9, 2**-24, 2**-25, 3 * 2**-25, 6e-5, 1e300, 1 + 2**-11 + 2**-40]
    with np.errstate(over="ignore"):
        return np.array([*SPECIAL.tolist(), *sizes, *(-size for size in sizes)], float).astype(
            dtype
        )


def test_casts_between_all_types(ops):
    inputs = {dtype: ops.given(hard_to_cast(dtype), dtype) for dtype in TENSOR_DTYPES}
    for source, dtype in itertools.permutations(TENSOR_DTYPES, 2):
        ops.add(nn.CastOp(inputs[source], dtype))
    ops.check_exact()


def test_every_float16_survives_a_round_trip(ops):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    ops.add(nn.CastOp(ops.given(halves, np.float16), F32))
    ops.add(nn.CastOp(ops.results[0], np.float16))
    assert_same_bits(ops.check_exact(), [halves.astype(F32), halves])


def test_reductions_by_hand(ops):
    x = ops.given([[1, -2, 4, 4], [3, NAN, -INF, NAN]])
    for kind in (
        nn.ReduceSumOp,
        nn.ReduceProductOp,
        nn.ReduceMeanOp,
        nn.ReduceMaxOp,
        nn.ReduceMinOp,
    ):
        ops.add(kind(x, [1]))
    ops.add(nn.ArgMaxOp(x, 1))
    ops.add(nn.ArgMinOp(x, 1))
    expected = [[7, NAN], [-32, NAN], [1.75, NAN], [4, NAN], [-2, NAN], [2, 1], [1, 1]]
    assert_values([each.ravel() for each in ops.check_exact()], expected)


def test_float_sums(ops):
    x = ops.drawn((3, 5, 37))
    for axes in ([2], [1], [0, -1], [0, 1, 2], []):
        ops.add(nn.ReduceSumOp(x, axes))
    for length in (1, 15, 16, 17, 100_003):
        ops.add(nn.ReduceMeanOp(ops.given(ops.random.uniform(0, 1, (2, length))), [1]))
    ops.add(nn.ReduceProductOp(ops.given(ops.random.uniform(0.9, 1.1, (3, 37))), [1]))
    ops.add(nn.ReduceSumOp(ops.drawn((3, 37), np.float64), [1]))
    ops.check_close()


def test_reductions_that_do_not_round_are_exact(ops):
    negative = ops.given(-ops.random.uniform(1, 2, (3, 5, 37)))
    unsigned, signed = ops.drawn((3, 700), np.uint8), ops.drawn((19, 3), np.int64)
    flags = ops.given([[True] * 19, [False] * 19, [False] * 18 + [True]], bool)
    for op in [
        nn.ReduceMaxOp(negative, [2]),
        nn.ReduceMinOp(negative, [0, 1]),
        nn.ReduceMaxOp(ops.given(np.full((1, 19), -INF)), [1]),
        nn.ReduceMaxOp(unsigned, [0]),
        nn.ReduceMinOp(signed, [0]),
        nn.ReduceSumOp(unsigned, [1]),
        nn.ReduceProductOp(signed, [1]),
        nn.ReduceMaxOp(flags, [1]),
        nn.ReduceMinOp(flags, [1]),
        nn.ArgMaxOp(negative, 1),
        nn.ArgMaxOp(unsigned, -1),
        nn.ArgMinOp(signed, 0),
    ]:
        ops.add(op)
    ops.check_exact()


def test_softmax(ops):
    ops.add(nn.SoftmaxOp(ops.given(np.log([1, 3, 4]) + 5), 0))
    for shape, axis, spread in [
        ((3, 197), -1, 1),
        ((2, 5, 19), 1, 9),
        ((4, 1), 1, 1),
        ((33,), 0, 1e4),
    ]:
        ops.add(nn.SoftmaxOp(ops.given(spread * ops.random.standard_normal(shape)), axis))
    assert_values(ops.check_close()[:1], [[0.125, 0.375, 0.5]])


def test_softmax_gives_masked_entries_nothing(ops):
    scores = ops.random.standard_normal((3, 37))
    is_masked = ops.random.random(37) < 0.5
    scores[0, is_masked], scores[1, is_masked], scores[2] = -FLT_MAX, -INF, -FLT_MAX
    ops.add(nn.SoftmaxOp(ops.given(scores), 1))
    ops.add(nn.SoftmaxOp(ops.given(scores.T), 0))
    rows, columns = ops.check_close()
    for shares in (rows, columns.T):
        np.testing.assert_array_equal(shares[:2] == 0, [is_masked] * 2)
        np.testing.assert_allclose(shares[2], 1 / 37, rtol=1e-6)


def test_products(ops):
    def weights(*shape):
        return ops.constant(random_array(ops.random, shape, F32))

    image = ops.drawn((2, 6, 7, 9))
    window = nn.Window((1, 1), strides=(2, 1), dilations=(1, 2), padding=(1, 0, 2, 1))
    transposed = nn.transposed_convolution_properties(window, 2, (1, 0))
    for op in [
        nn.DenseOp(ops.drawn((1,)), weights(1, 1)),
        nn.DenseOp(ops.drawn((2, 7, 771)), weights(35, 771)),
        nn.BatchMatmulOp(ops.drawn((2, 1, 5, 13)), ops.drawn((3, 13, 19))),
        nn.Conv2DOp(image, weights(17, 6, 3, 2), **nn.convolution_properties(window, 1)),
        nn.Conv2DOp(image, ops.drawn((4, 3, 1, 3)), **nn.convolution_properties(window, 2)),
        nn.Conv2DOp(image, weights(6, 1, 3, 3), **nn.convolution_properties(window, 6)),
        nn.Conv2DTransposeOp(image, weights(6, 5, 3, 2), **transposed),
    ]:
        ops.add(op)
    ops.check_close()


def test_products_round_once_for_each_term(ops):
    """Rounding each term first, or going by way of float64, would miss these results."""
    near_one, tiny = 1 + 2**-12, 2**-24
    x = ops.given([[-1, near_one, 0], [1 + 2 * tiny, 0, 1 + 2 * tiny]])
    ops.add(nn.DenseOp(x, ops.constant([[1, near_one, tiny * (1 - 2 * tiny)]])))
    _, (sums,) = ops.run()
    assert sums.ravel().tolist() == [2**-11 + tiny, 1 + 2 * tiny]


def test_movement_of_any_type(ops):
    for dtype in ("bool", "float16", "int64"):
        values = ops.random.integers(0, 2 if dtype == "bool" else 999, (1, 2, 3, 5))
        x = ops.given(values, dtype)
        ops.add(nn.BroadcastOp(x, (2, 3, 2, 3, 5)))
        ops.add(nn.PadOp(x, ops.given(1, dtype), (0, 0, 1, 2), (0, 1, 0, 1)))
        phases = [values[:, :, row::2, column::2] for row, column in np.ndindex(2, 2)]
        ops.add(nn.InterleaveOp([ops.given(phase, dtype) for phase in phases], (2, 2)))
    np.testing.assert_array_equal(ops.check_exact()[-1], values)
