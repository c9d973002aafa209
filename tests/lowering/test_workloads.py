"""Real networks' convolution shapes, against a convolution that shares no code with qnnc."""

import csv
import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from runnable import compile_runnable
from support import DATA

import qnnc
from qnnc.codegen.targets import TARGETS, find_target

with (DATA / "conv2d-workloads.csv").open(newline="") as table:
    ROWS = [
        {key: int(value) if value.isdigit() else value for key, value in row.items()}
        for row in csv.DictReader(table)
    ]
TYPE_PAIRS = list(itertools.product(["int8", "uint8"], repeat=2))
QUICK_PRODUCTS = 60e6


def products(row):
    pixels = row["batch"] * (row["size"] // row["stride"]) ** 2
    return pixels * row["in_channels"] * row["out_channels"] * row["kernel"] ** 2


def pytest_generate_tests(metafunc):
    """By default, each of the smaller rows with one of the four pairs of types in turn.

    Those run on the host, and every other target gets two of the smallest.
    """
    everything = metafunc.config.getoption("--all-workloads")
    named = metafunc.config.getoption("--workload-targets")
    cases = [
        (number, pair)
        for number, row in enumerate(ROWS)
        for index, pair in enumerate(TYPE_PAIRS)
        if everything or (products(row) < QUICK_PRODUCTS and index == number % len(TYPE_PAIRS))
    ]
    runs = [(*case, target) for target in named or ["host"] for case in cases]
    if not named:
        smallest = iter(sorted(cases, key=lambda case: products(ROWS[case[0]])))
        others = (name for name in reversed(TARGETS) if name != find_target("host").name)
        runs += [(*next(smallest), target) for target in others for _ in range(2)]
    metafunc.parametrize(
        ("row", "input_dtype", "weight_dtype", "target"),
        [
            pytest.param(ROWS[number], *pair, target, id=f"{number}-{'-'.join(pair)}-{target}")
            for number, pair, target in runs
        ],
    )


def padding(row):
    return [row[f"pad_{side}"] for side in ("top", "left", "bottom", "right")]


def convolve(row, image, weights):
    """In float64, which holds these sums exactly."""
    top, left, bottom, right = padding(row)
    stride, dilation = row["stride"], row["dilation"]
    span = (row["kernel"] - 1) * dilation + 1
    padded = np.pad(image, [(0, 0), (0, 0), (top, bottom), (left, right)])
    windows = sliding_window_view(padded, (span, span), axis=(2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    sums = [np.tensordot(weights, sample, axes=([1, 2, 3], [0, 3, 4])) for sample in windows]
    return np.stack(sums).astype(np.int64)


def test_workload(row, input_dtype, weight_dtype, target):
    random = np.random.default_rng(0)
    input_limits, weight_limits = np.iinfo(input_dtype), np.iinfo(weight_dtype)
    channels, kernel = row["out_channels"], row["kernel"]
    input_shape = (row["batch"], row["in_channels"], row["size"], row["size"])
    weight_shape = (channels, row["in_channels"], kernel, kernel)
    input_zero_point = input_limits.min + 3
    weight_zero_point = weight_limits.min + random.integers(1, 100, channels) * 2 + 1
    bias = random.integers(-20_000, 20_000, channels, np.int32) if row["bias"] else None

    def draw(limits, shape):
        return random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    images = [draw(input_limits, input_shape), np.full(input_shape, input_limits.max, input_dtype)]
    weight_sets = [
        draw(weight_limits, weight_shape),
        np.full(weight_shape, weight_limits.max, weight_dtype),
        np.full(weight_shape, weight_limits.min, weight_dtype),
    ]
    scale = np.float32(1 / (100 * np.sqrt(np.prod(weight_shape[1:]))))

    b = qnnc.Builder()
    x = b.input("x", input_shape, input_dtype)
    outputs = []
    for weights in weight_sets:
        sums = b.conv2d(
            x,
            weights,
            input_zero_point=input_zero_point,
            weight_zero_point=weight_zero_point,
            strides=row["stride"],
            dilations=row["dilation"],
            padding=padding(row),
        )
        y = b.requantize(sums, bias=bias, input_scale=scale, output_scale=1, output_zero_point=-5)
        outputs += [sums, b.relu(y, -5) if row["relu"] else y]
    model = compile_runnable(b.build(*outputs), target)
    assert model.instruction is not None

    for image in images:
        actual = iter(model.run({"x": image}))
        for weights in weight_sets:
            steps = weights.astype(float) - weight_zero_point[:, None, None, None]
            sums = convolve(row, image.astype(float) - input_zero_point, steps)
            np.testing.assert_array_equal(next(actual), sums)
            sums += 0 if bias is None else bias[:, None, None]
            rounded = np.rint(sums.astype(np.float32) * scale) - 5
            np.testing.assert_array_equal(
                next(actual), rounded.clip(-5 if row["relu"] else -128, 127)
            )
