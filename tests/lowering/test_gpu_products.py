"""Products on GPUs: awkward shapes, every tile, and real networks' convolutions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from gpus import (
    AMPERE,
    DP4A,
    TURING,
    VULKAN,
    assemble_ptx,
    assert_matches_reference,
    compile_for_gpu,
    on_targets,
    run_checked,
)
from support import assert_same_bits, random_array
from test_products import CONVOLUTIONS, TYPE_PAIRS
from test_workloads import ROWS, convolve, padding, products

import qnnc
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.implementations.choice import Tile
from qnnc.lowering.linalg import selection

QUICK_PRODUCTS = 20e6


def pytest_generate_tests(metafunc):
    """By default each case takes one target, and the targets take turns."""
    everything = metafunc.config.getoption("--all-workloads")

    def cases(numbers, targets):
        pairs = itertools.product(enumerate(numbers), enumerate(targets))
        return [(n, t) for (i, n), (j, t) in pairs if everything or i % len(targets) == j]

    if "convolution" in metafunc.fixturenames:
        numbers = range(len(CONVOLUTIONS))
        metafunc.parametrize(("convolution", "target"), cases(numbers, [AMPERE, DP4A, VULKAN]))
    if "workload" in metafunc.fixturenames:
        limit = 10 * QUICK_PRODUCTS if everything else QUICK_PRODUCTS
        numbers = [number for number, row in enumerate(ROWS) if products(row) < limit]
        numbers = numbers if everything else numbers[:: len(numbers) // 4]
        metafunc.parametrize(("workload", "target"), cases(numbers, [AMPERE, DP4A]))


def test_awkward_convolution(convolution, target):
    input_shape, weight_shape, options = CONVOLUTIONS[convolution]
    input_dtype, weight_dtype = TYPE_PAIRS[convolution % len(TYPE_PAIRS)]
    random, b = np.random.default_rng(convolution), qnnc.Builder()
    sums = b.conv2d(
        b.input("x", input_shape, input_dtype),
        random_array(random, weight_shape, weight_dtype),
        input_zero_point=random_array(random, (), input_dtype),
        weight_zero_point=random_array(random, weight_shape[:1], weight_dtype),
        **options,
    )
    assert_matches_reference(b.build(sums), target)


def test_workload(workload, target):
    row, random, b = ROWS[workload], np.random.default_rng(0), qnnc.Builder()
    image = random_array(random, (row["batch"], row["in_channels"], *[row["size"]] * 2), "uint8")
    shape = (row["out_channels"], row["in_channels"], *[row["kernel"]] * 2)
    weights = random_array(random, shape, "int8")
    sums = b.conv2d(
        b.input("x", image.shape, "uint8"),
        weights,
        input_zero_point=3,
        strides=row["stride"],
        dilations=row["dilation"],
        padding=padding(row),
    )
    model = compile_for_gpu(b.build(sums), target)
    has_tensor_cores = target != DP4A and row["out_channels"] > 8
    assert model.instruction.startswith("mma" if has_tensor_cores else "dp4a")
    (actual,) = model.run({"x": image})
    np.testing.assert_array_equal(actual, convolve(row, image - 3.0, weights.astype(float)))


@pytest.mark.parametrize(
    ("target", "blocking", "depth"),
    [
        (AMPERE, (128, 128, 1), 336),
        (AMPERE, (128, 64, 1), 200),
        (AMPERE, (16, 64, 1), 4),
        (AMPERE, (64, 16, 3), 240),
        (AMPERE, (32, 32, 1), 401),
        (TURING, (128, 128, 1), 144),
        (TURING, (16, 128, 2), 144),
        (DP4A, (128, 64, 1), 136),
        (DP4A, (16, 8, 2), 160),
        (DP4A, (32, 16, 1), 64),
        (VULKAN, (64, 32, 2), 160),
    ],
)
def test_tile(target, blocking, depth, monkeypatch):
    """With more than one tile each way, and a last step that is short."""

    def only_that_tile(*arguments):
        best, *_ = ranked_options(*arguments)
        splits = blocking[2] if blocking[2] > 1 else None
        return [best._replace(choice=replace(best.choice, tile=Tile(*blocking[:2]), splits=splits))]

    monkeypatch.setattr(selection, "ranked_options", only_that_tile)
    random, b = np.random.default_rng(0), qnnc.Builder()
    rows, columns = blocking[0] + 21, blocking[1] + 16
    x, weights = (
        b.input("x", (rows, depth), "uint8"),
        random_array(random, (columns, depth), "int8"),
    )
    y = b.requantize(
        b.dense(x, weights, input_zero_point=77),
        bias=random.integers(-9999, 9999, columns, np.int32),
        input_scale=(random.uniform(0.005, 0.01, columns) / depth**0.5).astype(np.float32),
        output_scale=1,
        output_zero_point=-5,
    )
    model = assert_matches_reference(b.build(y), target)
    if target != VULKAN:
        assert not any(spilt for _, spilt in assemble_ptx(model.plan.code, target).values())


@pytest.mark.parametrize(("target", "instruction"), [(AMPERE, "mma.m16n8k32"), (DP4A, "dp4a")])
def test_every_pair_of_signs_at_its_extremes(target, instruction):
    b, inputs, outputs, expected = qnnc.Builder(), {}, [], []
    for number, dtypes in enumerate(TYPE_PAIRS):
        x, w = (np.array([np.iinfo(each).min, np.iinfo(each).max], each) for each in dtypes)
        x, w = np.tile(x[:, None], (3, 80)), np.tile(w, (80, 8))
        inputs |= {f"x{number}": x, f"w{number}": w}
        operands = b.input(f"x{number}", x.shape, x.dtype), b.input(f"w{number}", w.shape, w.dtype)
        outputs.append(b.batch_matmul(*operands))
        expected.append(x.astype(np.int32) @ w)
    model = compile_for_gpu(b.build(*outputs), target)
    assert_same_bits(run_checked(model, inputs), expected)
    assert model.instruction == f"{instruction}.s8.s8"


def test_a_long_sum_for_few_results_is_split_to_fill_the_device():
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random_array(random, (64, 512, 3, 3), "int8")
    sums = b.conv2d(b.input("x", (1, 512, 7, 7), "uint8"), weights, input_zero_point=9, padding=1)
    model = assert_matches_reference(b.build(sums), AMPERE)
    (product,) = (each for each in model.plan.launches if each.kernel.startswith("dot"))
    assert product.blocks >= 32  # the smallest tiles would make 4


def test_dp4a_takes_the_groups_that_are_too_narrow_for_tensor_cores():
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random_array(random, (24, 12, 3, 3), "int8")
    sums = b.conv2d(b.input("x", (2, 36, 6, 5), "uint8"), weights, input_zero_point=9, groups=3)
    assert assert_matches_reference(b.build(sums), AMPERE).instruction == "dp4a.u8.s8"


@on_targets(AMPERE, VULKAN)
def test_transposed_and_depthwise_convolutions_and_pools(target):
    random, b = np.random.default_rng(0), qnnc.Builder()

    def narrowed(sums):
        return b.requantize(sums, input_scale=0.002, output_scale=1, output_zero_point=7)

    x, weights = b.input("x", (2, 5, 4, 3), "int8"), random_array(random, (5, 16, 2, 2), "int8")
    x = narrowed(b.conv2d_transpose(x, weights, input_zero_point=-3, strides=2))
    weights = random_array(random, (16, 1, 3, 3), "int8")
    x = narrowed(b.conv2d(x, weights, input_zero_point=7, groups=16, padding=1))
    assert_matches_reference(b.build(x, b.max_pool2d(x, 3, strides=2)), target)


@on_targets(TURING, VULKAN)
def test_batch_matmul_with_every_size_symbolic(target):
    random, b = np.random.default_rng(0), qnnc.Builder()
    x, w = b.input("x", ("b", "m", "k"), "int8"), b.input("w", ("b", "k", "n"), "uint8")
    model = compile_for_gpu(b.build(b.batch_matmul(x, w, weight_zero_point=200)), target)
    for batch, rows, depth, columns in (1, 1, 1, 1), (2, 70, 130, 37), (3, 5, 16, 64):
        x = random_array(random, (batch, rows, depth), "int8")
        w = random_array(random, (batch, depth, columns), "uint8")
        expected = x.astype(np.int32) @ (w.astype(np.int32) - 200)
        assert_same_bits(run_checked(model, {"x": x, "w": w}), [expected])


@on_targets(AMPERE, VULKAN)
def test_wide_operands_and_sums_take_plain_loops(target):
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random_array(random, (7, 40), "int16")
    sums = b.dense(b.input("x", (3, 40), "uint16"), weights, input_zero_point=1234)
    model = assert_matches_reference(b.build(sums), target)
    assert (model.instruction, model.outputs[0].dtype) == (None, np.int64)
