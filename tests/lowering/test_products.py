"""Convolutions and matrix products of awkward shapes and extreme values."""

import itertools

import numpy as np
import pytest
from support import assert_matches_reference, on_all_targets, on_native_targets, random_array

import qnnc
from qnnc.codegen.targets import TARGETS

# input, weights, options
CONVOLUTIONS = [
    ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    ((1, 3, 9, 11), (5, 3, 3, 2), {"padding": (2, 0, 1, 3)}),
    ((2, 7, 8, 5), (17, 7, 3, 3), {"strides": (2, 1), "padding": 1}),
    ((3, 2, 12, 12), (33, 2, 2, 3), {"dilations": (3, 2), "strides": (1, 3)}),
    ((1, 5, 4, 4), (300, 5, 1, 1), {"padding": (5, 6)}),
    ((1, 6, 7, 7), (32, 3, 3, 3), {"groups": 2, "padding": 1}),
    ((2, 9, 5, 6), (24, 3, 1, 2), {"groups": 3}),
    ((1, 12, 6, 6), (9, 4, 3, 3), {"groups": 3, "padding": 1}),
    ((1, 19, 9, 9), (19, 1, 3, 3), {"groups": 19, "padding": 1, "strides": 2}),
    ((1, 4, 6, 6), (8, 1, 3, 3), {"groups": 4}),
    ((1, 8, 3, 3), (2, 4, 3, 3), {"groups": 2}),
]
TYPE_PAIRS = list(itertools.product(["int8", "uint8"], repeat=2))


@on_native_targets
@pytest.mark.parametrize("number", range(len(CONVOLUTIONS)))
def test_convolution(number, target):
    input_shape, weight_shape, options = CONVOLUTIONS[number]
    random = np.random.default_rng(number)
    b = qnnc.Builder()
    outputs = []
    for index, (input_dtype, weight_dtype) in enumerate(TYPE_PAIRS):
        zero_points = {
            "input_zero_point": random_array(random, (), input_dtype),
            "weight_zero_point": random_array(random, weight_shape[: index % 2], weight_dtype),
        }
        x = b.input(f"x{index}", input_shape, input_dtype)
        weights = random_array(random, weight_shape, weight_dtype)
        outputs.append(b.conv2d(x, weights, **zero_points, **options))
    assert_matches_reference(b.build(*outputs), target)


@on_native_targets
@pytest.mark.parametrize("number", range(len(CONVOLUTIONS)))
def test_convolution_with_run_time_weights_and_zero_points(number, target):
    input_shape, weight_shape, options = CONVOLUTIONS[number]
    b = qnnc.Builder()
    sums = b.conv2d(
        b.input("x", input_shape, "uint8"),
        b.input("w", weight_shape, "int8"),
        input_zero_point=b.input("zx", (1,), "uint8"),
        weight_zero_point=b.input("zw", weight_shape[:1], "int8"),
        **options,
    )
    assert_matches_reference(b.build(sums), target)


@on_native_targets
@pytest.mark.parametrize(
    ("input_shape", "units"),
    [((1,), 1), ((31,), 7), ((1, 64), 1000), ((13, 5), 19), ((2, 3, 9), 70)],
)
@pytest.mark.parametrize("dtypes", [("uint8", "int8"), ("int16", "uint8"), ("uint16", "int16")])
def test_dense(input_shape, units, dtypes, target):
    random = np.random.default_rng(0)
    b = qnnc.Builder()
    sums = b.dense(
        b.input("x", input_shape, dtypes[0]),
        random_array(random, (units, input_shape[-1]), dtypes[1]),
        input_zero_point=random_array(random, input_shape[-2:-1], dtypes[0]),
        weight_zero_point=random_array(random, units, dtypes[1]),
    )
    assert_matches_reference(b.build(sums), target)


@on_native_targets
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ((5, 7), (7, 3)),
        ((3, 7, 9), (3, 9, 20)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((4, 5), (2, 5, 1)),
        ((2, 3, 1, 1), (1, 1, 1, 33)),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_batch_matmul(lhs, rhs, is_constant, target):
    random = np.random.default_rng(0)
    b = qnnc.Builder()
    sums = b.batch_matmul(
        b.input("x", lhs, "int8"),
        random_array(random, rhs, "uint8") if is_constant else b.input("w", rhs, "uint8"),
        input_zero_point=random_array(random, lhs[-2], "int8"),
        weight_zero_point=random_array(random, rhs[-1], "uint8"),
    )
    assert_matches_reference(b.build(sums), target)


@on_native_targets
def test_constant_input(target):
    random = np.random.default_rng(0)
    b = qnnc.Builder()
    image = random_array(random, (1, 3, 4, 4), "uint8")
    sums = b.conv2d(image, b.input("w", (5, 3, 3, 3), "int8"), input_zero_point=200, padding=1)
    assert_matches_reference(b.build(sums), target)


@on_all_targets
@pytest.mark.parametrize("depth", [2, 65_793, 65_794, 140_000])
def test_sums_past_32_bits_are_exact(depth, target):
    b = qnnc.Builder()
    weights = np.full((2, depth), [[127], [-128]], np.int8)
    model = qnnc.compile(b.build(b.dense(b.input("x", (depth,), "uint8"), weights)), target)
    (sums,) = model.run({"x": np.full(depth, 255, np.uint8)})
    assert sums.dtype == (np.int32 if depth <= 65_793 else np.int64)
    assert sums.tolist() == [255 * 127 * depth, 255 * -128 * depth]


@on_native_targets
def test_wide_convolution_keeps_the_dot_product(target):
    b = qnnc.Builder()
    sums = b.conv2d(b.input("x", (1, 900, 9, 10), "uint8"), np.full((9, 900, 9, 9), -128, np.int8))
    model = qnnc.compile(b.build(sums), target)
    (actual,) = model.run({"x": np.full((1, 900, 9, 10), 255, np.uint8)})
    assert model.instruction == TARGETS[target].instruction.name
    assert actual.dtype == np.int64
    assert (actual == 900 * 81 * 255 * -128).all()


@on_native_targets
def test_instruction_means_what_its_record_says(target):
    instruction = TARGETS[target].instruction
    random = np.random.default_rng(0)
    limits = np.iinfo(np.int8)
    rhs = random.choice([limits.min, limits.max], (instruction.lanes, instruction.depth))
    b = qnnc.Builder()
    sums = b.dense(b.input("x", (instruction.depth,), instruction.lhs), rhs.astype(np.int8))
    model = qnnc.compile(b.build(sums), target)
    assert model.instruction == instruction.name
    for extreme in (np.iinfo(instruction.lhs).min, np.iinfo(instruction.lhs).max):
        lhs = np.full(instruction.depth, extreme, instruction.lhs)
        expected = instruction.evaluate(np.zeros(instruction.lanes, np.int32), lhs, rhs.ravel())
        np.testing.assert_array_equal(model.run({"x": lhs})[0], expected)
