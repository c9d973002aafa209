"""The builder's ops against hand-worked values and formulas that share no code with the product."""

import math

import numpy as np
import pytest
from checks import Checks, scales, stored
from support import assert_same_bits, on_all_targets, on_native_targets

import qnnc

F32 = np.float32
ROUNDINGS = ["half_even", "upward", "to_nearest"]


@pytest.fixture
def b():
    return Checks()


def every_value(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


# Requantize


@on_all_targets
def test_each_rounding_breaks_ties_its_own_way(b, target):
    x = b.given([-7, -6, -2, 2, 6, 7, 10], "int32")
    for rounding, ratio, expected in [
        ("half_even", 0.25, [-2, -2, 0, 0, 2, 2, 2]),
        ("upward", 0.25, [-2, -1, 0, 1, 2, 2, 3]),
        ("to_nearest", 0.25, [-2, -2, -1, 1, 2, 2, 3]),
        ("upward", -0.25, [2, 2, 1, 0, -1, -2, -2]),
        ("to_nearest", -0.25, [2, 2, 1, -1, -2, -2, -3]),
    ]:
        # The zero point is added after rounding, so it never decides a tie.
        result = b.requantize(x, **scales(ratio, 0, 1, 11), rounding=rounding)
        b.expect(result, np.add(expected, 11))
    b.check(target)


@on_all_targets
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantize_neither_truncates_nor_wraps(b, rounding, target):
    def requantize(x, ratio, zero_point=0, output_zero_point=0):
        parameters = scales(ratio, zero_point, 1, output_zero_point)
        return b.requantize(x, **parameters, rounding=rounding, dtype="int32")

    low, high = -(2**31), 2**31 - 1
    wide = b.given([-(2**63), -(2**40), 3 * 2**33, 2**62], "int64")
    narrow = b.given([low, -1, 0, 1, high], "int32")
    b.expect(requantize(wide, 2.0**-33), [-(2**30), -128, 3, 2**29])
    b.expect(requantize(wide, 1), [low, low, high, high])
    b.expect(requantize(wide, 1e-38), [0, 0, 0, 0])
    b.expect(requantize(narrow, 4, 0, 5), [low, 1, 5, 9, high])
    b.expect(requantize(narrow, 1e30), [low, low, 0, high, high])
    b.expect(requantize(narrow, 2.0**-70, 0, 5), [5] * 5)
    b.expect(requantize(narrow, 0, 0, 5), [5] * 5)
    b.expect(requantize(narrow, 2.0**-8), [-(2**23), 0, 0, 0, 2**23])
    b.expect(requantize(narrow, 2.0**-8, low), [0, 2**23, 2**23, 2**23, 2**24])
    b.check(target)


@on_all_targets
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_requantize_saturates_on_both_sides_of_the_bound_that_spares_a_clamp(b, dtype, target):
    """Below 2^22 steps nothing is clamped in floats, and from -1.5 x 2^23 down that would wrap."""
    counts = np.append([-(2**15), 2**15 - 1], b.draw(110, "int16") >> np.arange(110) % 16)
    x, limits = b.given(counts, "int16"), np.iinfo(dtype)
    for ratio in (0.5, 127.99, 128, 383, -385, 600, 1e30):
        steps = np.rint(counts.astype(F32) * F32(ratio)).astype(np.float64)
        result = b.requantize(x, **scales(ratio, 0, 1, 7), dtype=dtype)
        b.expect(result, np.clip(steps + 7, limits.min, limits.max))
    b.check(target)


def in_fixed_point(count, ratio, rounding):
    """Shifts of Python's integers, which have no width to overflow."""
    fraction, exponent = math.frexp(ratio)
    multiplier = int(math.copysign(int(abs(fraction) * 2**31 + 0.5), fraction))
    product, shift = (count << max(exponent, 0)) * multiplier, 31 + max(-exponent, 0)
    return (product + (1 << shift - 1) - (rounding == "to_nearest" and product < 0)) >> shift


@on_all_targets
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantize_per_axis_with_any_ratio(b, rounding, target):
    input_scale = F32([1e-30, 1e-12, 3e-7, -1e-3, 0.3, 0.5, -0.5, 0.99999994, 7, 2e9, -1e20])
    output_scale = F32([1e7, 3, -0.7, 0.11, 0.3, 1, 4, 1, 3, 1.7, 1e-9])
    for source, dtype in [("uint8", "int8"), ("int32", "uint16"), ("int64", "int32")]:
        # Shifted, so that every magnitude occurs, and some value of each channel is in range.
        shifts = b.random.integers(0, np.iinfo(source).bits, (37, 11)).astype(source)
        x = b.draw((37, 11), source) >> np.maximum(shifts, source == "int64")
        zero_point, output_zero_point = np.arange(11), b.draw(11, dtype) // 2
        bias = b.random.integers(-99, 99, 11, np.int32)
        counts = x.astype(np.int64) - zero_point + bias
        if rounding == "half_even":
            with np.errstate(over="ignore"):
                steps = counts.astype(F32) * (input_scale / output_scale)
        else:
            ratios = input_scale.astype(np.float64) / output_scale
            steps = np.frompyfunc(in_fixed_point, 3, 1)(counts, ratios, rounding)
        parameters = scales(input_scale, zero_point, output_scale, output_zero_point)
        result = b.requantize(b.given(x), **parameters, bias=bias, rounding=rounding, dtype=dtype)
        b.expect(result, stored(steps, output_zero_point, dtype))
    b.check(target)


# Arithmetic between two tensors


@on_all_targets
def test_add_and_subtract_round_once_or_each_operand(b, target):
    x, y = b.given([1, 1, -1, 3, 127], "int8"), b.given([1, -1, -1, 0, -128], "int8")
    halves = {"lhs_scale": 0.5, "rhs_scale": 0.5, "output_scale": 1, "output_zero_point": 10}
    for rounding, sums, differences in [
        (None, [11, 10, 9, 12, 10], [10, 11, 10, 12, 127]),
        ("half_even", [10, 10, 10, 12, 10], [10, 10, 10, 12, 127]),
        ("upward", [12, 11, 10, 12, 10], [10, 11, 10, 12, 127]),
        ("to_nearest", [12, 10, 8, 12, 10], [10, 12, 10, 12, 127]),
    ]:
        b.expect(b.add(x, y, **halves, operand_rounding=rounding), sums)
        b.expect(b.subtract(x, y, **halves, operand_rounding=rounding), differences)

    large = b.given([2**31 - 1, -(2**31), 2**24 + 1], "int32")
    ones = {"lhs_scale": 1, "rhs_scale": 1, "output_scale": 1, "operand_rounding": "upward"}
    b.expect(b.add(large, large, **ones), [2**31 - 1, -(2**31), 2**25 + 2])
    b.check(target)


@on_all_targets
def test_mul(b, target):
    x, y = b.given([11, 9, 13, 255, 0], "uint8"), b.given([0, 0, 0, 127, 127], "int8")
    parameters = {"lhs_scale": 0.5, "lhs_zero_point": 10, "rhs_scale": 0.25, "rhs_zero_point": -2}
    for rounding, expected in [
        ("half_even", [100, 100, 102, 255, 0]),
        ("upward", [101, 100, 102, 255, 0]),
        ("to_nearest", [101, 99, 102, 255, 0]),
    ]:
        to = {"output_scale": 0.5, "output_zero_point": 100}
        b.expect(b.mul(x, y, **parameters, **to, rounding=rounding), expected)

    # The product of two 16-bit operands needs 33 bits.
    wide = b.given([65535, 256], "uint16")
    parameters = {"lhs_scale": 1, "rhs_scale": 1, "rhs_zero_point": 65535, "output_scale": 2**16}
    b.expect(b.mul(wide, b.given([0], "uint16"), **parameters, dtype="int32"), [-65534, -256])

    # A scalar scale with a vector of zero points, and the other way round.
    square = b.given([[3, 3], [5, 5]], "int8")
    parameters = {"lhs_scale": 1, "lhs_zero_point": [1, 2], "rhs_scale": [1, 2], "output_scale": 1}
    b.expect(b.mul(square, square, **parameters, axis=0), [[6, 6], [30, 30]])
    b.expect(b.mul(square, square, **parameters, axis=1), [[6, 6], [20, 30]])
    b.check(target)


@on_native_targets
@pytest.mark.parametrize("dtypes", [("uint8", "int8", "uint8"), ("int16", "uint16", "int16")])
def test_arithmetic_broadcasts_with_per_axis_parameters(b, dtypes, target):
    lhs, rhs = b.given(b.draw((3, 5, 1, 19), dtypes[0])), b.given(b.draw((5, 2, 1), dtypes[1]))
    parameters = {"dtype": dtypes[2]}
    for role, dtype in zip(("lhs", "rhs", "output"), dtypes, strict=True):
        parameters[f"{role}_scale"] = b.random.uniform(1, 3, 5) / np.iinfo(dtype).max
        parameters[f"{role}_zero_point"] = b.draw(5, dtype) // 2
    b.check_against_reference(
        target,
        b.subtract(lhs, rhs, **parameters),
        b.subtract(lhs, rhs, **parameters, operand_rounding="to_nearest"),
        b.add(lhs, rhs, **parameters, operand_rounding="upward"),
        *(b.mul(lhs, rhs, **parameters, rounding=rounding) for rounding in ROUNDINGS),
    )


@on_all_targets
def test_concatenate_requantizes_what_differs(b, target):
    parts = [b.given([[7, -128]], "int8"), b.given([[99, 105, 255]], "uint8")]
    parts.append(b.given([[-100]], "int8"))
    parameters = {"input_scales": [1, 0.5, 1], "input_zero_points": [60, 100, 0]}
    for rounding, middle in [
        ("half_even", [60, 62]),
        ("upward", [60, 63]),
        ("to_nearest", [59, 63]),
    ]:
        result = b.concatenate(
            parts, **parameters, output_scale=1, output_zero_point=60, rounding=rounding
        )
        b.expect(result, [[7, -128, *middle, 127, -40]])

    # float32 cannot hold this value, so it survives only if it is copied.
    large = b.given([2**24 + 1], "int32")
    b.expect(
        b.concatenate([large, large], 0, input_scales=[3, 6], output_scale=3), [2**24 + 1, 2**25]
    )
    b.check(target)


@on_all_targets
def test_average_rounds_and_pads_with_the_zero_point(b, target):
    x = b.given([[[[103, 104, 104]]]], "uint8")
    window = {"padding": (0, 1, 0, 0), "count_padding": True}
    b.expect(b.avg_pool2d(x, (1, 3), **window, **scales(1, 100, 1, 50)), [[[[52, 54]]]])
    wide = b.given(np.full((1, 1, 200, 200), 65535), "uint16")
    b.expect(b.avg_pool2d(wide, 200, **scales(1, 0, 5, 0)), [[[[13107]]]])
    b.check(target)


# Functions of one tensor

FUNCTIONS = {
    "abs": abs,
    "erf": math.erf,
    "exp": math.exp,
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "log": lambda x: math.log(x) if x > 0 else math.nan if x else -math.inf,
    "rsqrt": lambda x: x**-0.5 if x > 0 else math.nan if x else math.inf,
    "sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "sqrt": lambda x: x**0.5 if x >= 0 else math.nan,
    "tanh": math.tanh,
}


@on_all_targets
def test_tables_for_every_input(b, target):
    """Where the function is undefined, the result is the zero point."""
    for names, source, scale, dtype, output_scale in [
        (FUNCTIONS, "int8", 0.037, "uint8", 0.021),
        (["gelu", "log"], "uint8", 0.037, "int16", 0.0002),
        (["tanh"], "int16", 0.0001, "int8", 0.01),
        (["sigmoid"], "uint16", 0.0001, "uint16", 0.00002),
    ]:
        values = every_value(source)
        x, real = b.given(values), (values.astype(F32) - 21) * F32(scale)
        for name in names:
            result = getattr(b, name)(x, **scales(scale, 21, output_scale, 90), dtype=dtype)
            mapped = F32([FUNCTIONS[name](each) for each in real.tolist()])
            b.expect(result, stored(mapped / F32(output_scale), 90, dtype))
    b.check(target)


@on_all_targets
def test_functions_with_run_time_parameters(b, target):
    parameters = scales(b.given(0.25, F32), b.given(4, "int8"), b.given([0.5], F32), -3)
    x = b.given([-12, 4, 8, 20, 104], "int8")
    b.expect(b.sqrt(x, **parameters), [-3, -3, -1, 1, 7])
    b.expect(b.sigmoid(x, **parameters), [-3, -2, -2, -1, -1])
    b.expect(b.leaky_relu(x, 0.25, **parameters), [-5, -3, -1, 5, 47])
    b.check(target)


@on_native_targets
def test_functions_with_degenerate_scales(b, target):
    x, results = b.given(every_value("int8")), []
    for scale, output_scale in [(1, 0), (0, 0), (-0.1, 0.1), (np.inf, 1), (3e38, 1e-38)]:
        parameters = scales(scale, 1, output_scale, 2)
        results += [b.leaky_relu(x, 0, **parameters), b.exp(x, **parameters)]
    b.check_against_reference(target, *results)


@on_all_targets
def test_leaky_relu(b, target):
    x = b.given([0, 94, 98, 100, 101, 255], "uint8")
    b.expect(b.leaky_relu(x, 0.125, **scales(2, 100, 1, 20)), [0, 18, 20, 20, 22, 255])
    b.expect(b.leaky_relu(x, -1, **scales(1, 100, 1, 0), dtype="int8"), [100, 6, 2, 0, 1, 127])
    wide = b.given([-32768, 32767], "int16")
    b.expect(b.leaky_relu(wide, 0.25, **scales(1, 32767, 1, 0)), [-16384, 0])
    b.check(target)


@on_all_targets
def test_softmax_is_within_half_a_step(b, target):
    results, expected = [], []
    for shape, axis, source, scale, dtype in [
        ((3, 197), -1, "int8", 1 / 64, "uint16"),
        ((4, 10), -1, "int8", 1, "uint8"),
        ((2, 7, 5), 1, "uint8", 0.02, "uint8"),
        ((33, 2), 0, "uint8", 40, "uint8"),
        ((3, 1), 1, "int8", 0.1, "uint8"),
        ((2, 21), 1, "int16", 0.0002, "uint16"),
    ]:
        x, steps = b.draw(shape, source), np.iinfo(dtype).max
        parameters = scales(scale, 7, 1 / steps, 0)
        results.append(b.softmax(b.given(x), **parameters, axis=axis, dtype=dtype))
        powers = np.exp((x - x.max(axis, keepdims=True).astype(np.float64)) * scale)
        expected.append(steps * powers / powers.sum(axis, keepdims=True))
    outputs = b.run(target, results)
    assert_same_bits(outputs, b.run("reference", results))
    for actual, real in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, real, rtol=0, atol=0.51)


# To and from floats


@on_all_targets
def test_blocks(b, target):
    scale, zero_point = [[1, 0.5, 4], [2, 1, 0.25]], [[0, 8, 15], [1, 2, 3]]
    real, steps = [[1, 2, 3, -4, -8], [2, 4, 6, 8, 1]], [[1, 2, 14, 0, 13], [2, 3, 8, 10, 7]]
    b.expect(b.quantize(b.given(real, F32), scale, zero_point, block_size=2, dtype="uint8"), steps)
    b.expect(b.dequantize(b.given(steps, "uint8"), scale, zero_point, block_size=2), real)

    x, scale = b.draw((3, 37, 5), "int16"), b.random.uniform(1, 2, (3, 3, 5)).astype(F32)
    real = (x.astype(F32) + 7) * scale.repeat(16, 1)[:, :37]
    b.expect(b.dequantize(b.given(x), b.given(scale), -7, axis=-2, block_size=16), real)
    b.expect(b.quantize(b.given(real), scale, -7, axis=-2, block_size=16, dtype="int16"), x)
    b.check(target)


@on_all_targets
def test_dequantize_to_float16_stays_finite(b, target):
    x = b.given([-32768, -3, 683, 32767], "int16")
    b.expect(b.dequantize(x, 3, dtype="float16"), [-65504, -9, 2048, 65504])
    assert b.check(target)[0].dtype == np.float16


@on_all_targets
def test_dynamic_quantize(b, target):
    for real, steps, scale, zero_point in [
        ([-10, 0, 1, 3, 500], [0, 5, 5, 7, 255], 2, 5),
        ([51, 102, 255, 255, np.nan], [51, 102, 255, 255, 0], 1, 0),
        ([-127.5, -1, -1, -1, -1], [0, 253, 253, 253, 253], 0.5, 255),
        ([0, 0, 0, 0, 0], [0, 0, 0, 0, 0], 1, 0),
    ]:
        results = b.dynamic_quantize(b.given(real, F32))
        for result, expected in zip(results, (steps, scale, zero_point), strict=True):
            b.expect(result, expected)
    b.check(target)


@on_native_targets
def test_dynamically_quantized_layer(b, target):
    x, scale, zero_point = b.dynamic_quantize(b.given(b.draw((3, 7, 131), F32)))
    sums = b.dense(x, b.draw((19, 131), "int8"), input_zero_point=zero_point)
    scale = b.product_scale(scale, b.random.uniform(0.01, 0.02, 19))
    b.check_against_reference(target, x, b.dequantize(sums, scale, axis=-1))


@on_native_targets
def test_dynamic_quantize_with_degenerate_ranges(b, target):
    rows = [[np.inf, 1, -2], [3e38, -3e38, 1], [1e-45, 0, 0], [1e-39, -1e-40, 0], [np.nan] * 3]
    results = [each for row in rows for each in b.dynamic_quantize(b.given(row, F32))]
    b.check_against_reference(target, *results)


@on_all_targets
def test_simulated_ops_follow_their_code(b, target):
    real = [[-1000, -1.25, 0.75], [1.5, 2.5, 2.0**40]]
    x, parameters = b.given(real, F32), {"scale": [0.5, 1], "zero_point": [3, -1], "axis": 0}
    for code, steps, restored in [
        (0, real, real),
        (1, [[-128, 1, 5], [1, 1, 127]], [[-65.5, -1, 1], [2, 2, 128]]),
        (2, [[0, 1, 5], [1, 1, 255]], [[-1.5, -1, 1], [2, 2, 256]]),
        (3, [[-1997, 1, 5], [1, 1, 2**31]], [[-1000, -1, 1], [2, 2, 2**31]]),
        (4, real, real),
    ]:
        code = b.given(code, "int32")
        simulated = b.simulated_quantize(x, code, **parameters)
        b.expect(simulated, steps)
        b.expect(b.simulated_dequantize(simulated, code, **parameters), restored)
    b.check(target)


# Moving and clamping


@on_all_targets
def test_shape_ops(b, target):
    values = b.draw((3, 5, 7), "uint8")
    x, lows = b.given(values), np.uint8([0, 50, 100, 150, 200])
    b.expect(b.slice(x, [1, -4], [99, -1]), values[1:, -4:-1])
    b.expect(b.slice(x, [-1, 0], [-99, 3], axes=[-1, 0], steps=[-3, 2]), values[::2, :, ::-3])
    b.expect(b.expand_dims(x, -2), values[:, :, None])
    widths = [(0, 1), (2, 0), (1, 3)]
    b.expect(b.pad(x, widths, 200), np.pad(values, widths, constant_values=200))
    b.expect(b.concatenate([x, values[:, :2], x]), np.hstack([values, values[:, :2], values]))
    b.expect(b.gather(x, [[4, -5], [1, 1]], axis=1), values[:, [[4, 0], [1, 1]]])
    b.expect(b.gather(x, b.given([-1, 3, -4, 2**40], "int64")), values[[2, 2, 0, 2]])
    b.expect(b.cast(x, "int8"), values.view(np.int8))
    b.expect(b.clip(x, lows, 220), values.clip(lows[:, None], 220))
    b.expect(b.clip(x, high=lows[:3], axis=0), np.minimum(values, lows[:3, None, None]))
    b.expect(b.bias_add(x, lows), values + lows[:, None])
    b.check(target)


# Mistakes

KERNEL = np.ones((4, 4, 1, 1), np.int8)
UNIT = scales(1, 0, 1, 0)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda b, x: b.conv2d(x, KERNEL, layout="NHW"), "permutation of NCHW, not 'NHW'"),
        (lambda b, x: b.conv2d(x, KERNEL[0], kernel_layout="HWIO"), "must have rank 4 (HWIO)"),
        (lambda b, x: b.conv2d(x, KERNEL, weight_zero_point=[1, 2, 3]), "a vector of 4"),
        (lambda b, x: b.conv2d(x, KERNEL, groups=1.5), "groups must fit int64"),
        (lambda b, x: b.conv2d_transpose(x, KERNEL, padding=3), "sizes must be positive"),
        (lambda b, x: b.conv1d(KERNEL[0], KERNEL[:, :, 0], padding=(1, 2, 3)), "(left, right)"),
        (lambda b, x: b.batch_matmul(x, KERNEL[:, 0, 0, 0], transpose_rhs=True), "rank 2 or more"),
        (lambda b, x: b.requantize(x, **UNIT, rounding="UPWARD"), "half_even, upward, to_nearest"),
        (lambda b, x: b.requantize(x, **scales(1, 0, 0, 0), rounding="upward"), "other than 0"),
        (lambda b, x: b.dequantize(x, 1, dtype="int8"), "float32 or float16"),
        (lambda b, x: b.dequantize(x, [1, 2], block_size=2), "of shape (1, 2, 5, 6)"),
        (lambda b, x: b.dequantize(x, 1, axis=(0, 1)), "axis must be one integer"),
        (lambda b, x: b.dequantize(x, 1, True), "must hold numbers, not bool"),
        (lambda b, x: b.leaky_relu(x, math.nan, **UNIT), "alpha must be one finite number"),
        (lambda b, x: b.tanh(x, **scales([1] * 4, 0, 1, 0)), "input_scale must be a scalar"),
        (
            lambda b, x: b.avg_pool2d(x, 1, **scales([1] * 4, 0, 1, 0), axis=1, layout="NHWC"),
            "pooled",
        ),
        (lambda b, x: b.concatenate([]), "at least one input"),
        (lambda b, x: b.concatenate(x), "inputs must be a sequence"),
        (lambda b, x: b.concatenate([x, x], output_zero_point=3), "needs both input_scales"),
        (lambda b, x: b.concatenate([x, x], input_scales=[1], output_scale=1), "each of the 2"),
        (lambda b, x: b.slice(x, [0, 0], [1]), "equally long"),
        (lambda b, x: b.slice(x, 0, 1, steps=0), "steps must not be 0"),
        (lambda b, x: b.slice(x, 3, 3, axes=1), "is empty"),
        (lambda b, x: b.slice(x, 0, 1, axes=4), "axis 4 is out of range"),
        (lambda b, x: b.pad(x, [(1, 1)]), "one pair for each axis"),
        (lambda b, x: b.gather(x, [1]), "leave axis 0"),
    ],
)
def test_mistakes_are_explained(b, build, cause):
    with pytest.raises(qnnc.ModelError) as error:
        build(b, b.input("x", (1, 4, 5, 6), "uint8"))
    assert cause in str(error.value)
