"""Measured sums are exact for any input, and above all for those that meet the proof's bounds."""

import itertools
import re

import numpy as np
import pytest
from forced_choices import assert_exact, convolution, forced
from runnable import compile_runnable
from support import random_array

import qnnc
from qnnc.codegen.llvm_ir import to_llvm_parts
from qnnc.codegen.targets import find_target
from qnnc.dialects.program import Program
from qnnc.lowering.implementations.measured_sums.bounds import LENGTHS, measure_weights
from qnnc.lowering.pipeline import pipeline, run_passes

ROWS = 4
"""A whole tile, so that each case has a schedule of its own."""


def assert_products(inputs, weights):
    b, x = qnnc.Builder(), np.repeat(inputs, ROWS, axis=0).astype(np.uint8)
    module = b.build(b.dense(b.input("x", x.shape, "uint8"), weights.astype(np.int8)))
    (sums,) = forced(module, "x86-avx2", "measured-sums").run({"x": x})
    np.testing.assert_array_equal(sums[::ROWS], inputs @ weights.T)
    np.testing.assert_array_equal(sums, np.repeat(sums[::ROWS], ROWS, axis=0))


@pytest.mark.parametrize("spread", [0, 1, 30, 400])
def test_each_limit_is_the_largest_that_the_weights_prove(spread):
    weights = np.random.default_rng(0).normal(0, spread, (32, 640)).clip(-128, 127).astype(np.int8)
    panels = np.ascontiguousarray(weights.reshape(2, 16, -1, 4).swapaxes(1, 2))
    stored, totals, limits = measure_weights(panels)
    np.testing.assert_array_equal(stored.astype(int) - 128, panels)
    np.testing.assert_array_equal(totals.ravel(), weights.sum(axis=1))
    squares = (weights.astype(int).reshape(32, 20, 8, 2, 2) ** 2).sum(axis=(2, 4))
    for last, earlier in itertools.product(range(20), range(LENGTHS - 1)):
        if earlier <= last:
            largest = squares[:, last - earlier : last + 1].sum(axis=1).max()
            limit, again = divmod(int(limits[last, earlier]), 2**16)
            assert limit == again and 2 * limit * largest <= 32767**2
            assert limit == 32767 or 2 * (limit + 1) * largest > 32767**2
    assert not limits[:, -1].any()


@pytest.mark.parametrize("weight", [128, 89, 23, 3])
def test_inputs_that_are_parallel_to_the_weights(weight):
    """Then the inequality is an equality. The two lanes go opposite ways, so the centre is 128."""
    depth, lanes = 32 * (LENGTHS + 2), np.array([1, 1, -1, -1])
    signs = np.array([[1, 1, 1, 1], [-1, -1, -1, -1], lanes, -lanes])
    weights = np.tile(signs * weight, depth // 4).clip(-128, 127)
    # Each piece's lanes total every number from 0 to 16 x 127.
    shares = (np.arange(16 * 127 + 1)[:, None] + np.arange(16)) // 16
    piece = np.concatenate([shares.reshape(-1, 8, 2)] * 2, axis=2) * lanes
    assert_products(128 + np.tile(piece.reshape(-1, 32), depth // 32), weights)


@pytest.mark.parametrize("centre", [0, 100, 255])
@pytest.mark.parametrize("values", [(-128, 0, 127), (-3, 0, 3)])
def test_a_lone_pair_of_any_size(centre, values):
    """The other weights are 0, so only the pair can overflow. It is outside the centre's sample."""
    weights = np.zeros((9, 256), int)
    weights[:, :2] = list(itertools.product(values, repeat=2))
    pairs = np.array(list(itertools.product(range(256), (0, 36, 37, 64, 100, 163, 164, 191, 255))))
    inputs = np.full((len(pairs), 256), centre)
    inputs[:, :2] = pairs
    assert_products(inputs, weights)


def test_the_largest_digits_in_any_number_of_words():
    weights, random = np.repeat([[-128], [127]], 256, axis=1), np.random.default_rng(0)
    is_outside_sample = np.arange(256) // 32 % 2 == 0
    cases = itertools.product((0, 15, 128, 240, 255), (0, 15, 128, 240, 255), np.arange(1, 9) / 8)
    inputs = [
        np.where(is_outside_sample & (random.random(64) < share).repeat(4), other, centre)
        for centre, other, share in cases
    ]
    assert_products(np.array(inputs), weights)


@pytest.mark.parametrize(
    "shape, weights, options, dtype",
    [
        ((2, 3, 11, 9), (13, 3, 5, 3), {"strides": 2, "padding": 2}, "uint8"),
        ((1, 21, 5, 5), (70, 21, 2, 1), {"dilations": 2}, "int8"),
        ((3, 96, 7, 6), (19, 96, 3, 3), {"strides": 2, "padding": 1}, "uint8"),
        ((1, 2048, 1, 43), (600, 2048, 1, 1), {}, "int8"),
        (("n", 64, "m", "m"), (9, 64, 3, 3), {"padding": 1}, "uint8"),
    ],
)
def test_awkward_shapes_with_inputs_of_every_spread(shape, weights, options, dtype, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    module = convolution(shape, random_array(random, weights, "int8") // 2, dtype, **options)
    shape = [{"n": 3, "m": 7}.get(size, size) for size in shape]
    tails = (random.standard_t(3, shape) * spread + 100 for spread in (0, 2, 8, 20, 200))
    inputs = ((each.clip(0, 255) + limits.min).astype(dtype) for each in tails)
    assert_exact(forced(module, "x86-avx2", "measured-sums"), module, *inputs)


def test_every_height_of_the_last_tile(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    b, random = qnnc.Builder(), np.random.default_rng(0)
    weights = random_array(random, (40, 96), "int8")
    module = b.build(b.dense(b.input("x", ("n", "m", 96), "uint8"), weights))
    inputs = (random_array(random, (1, rows, 96), "uint8") for rows in range(1, 17))
    assert_exact(forced(module, "x86-avx2", "measured-sums"), module, *inputs)


def test_layers_of_different_depths_share_one_scheduler():
    b, random = qnnc.Builder(), np.random.default_rng(0)
    depths = {"x": 256, "y": 512, "z": 1056}
    inputs = {name: random_array(random, (48, depth), "uint8") for name, depth in depths.items()}
    weights = {name: np.full((256, depth), 33, np.int8) for name, depth in depths.items()}
    module = b.build(
        *(b.dense(b.input(n, x.shape, "uint8"), weights[n]) for n, x in inputs.items())
    )

    lowered = Program(module.clone())
    run_passes(lowered.module, pipeline(lowered, "x86-avx2"))
    parts = to_llvm_parts(lowered.module, find_target("x86-avx2"))
    uses = re.findall(r"(define|call) void @schedule_4_rows", "".join(each.text for each in parts))
    assert uses == ["define", "call", "call", "call"]

    for name, sums in zip(inputs, compile_runnable(module, "x86-avx2").run(inputs), strict=True):
        np.testing.assert_array_equal(sums, inputs[name].astype(int) @ weights[name].T)


def test_a_deep_product_keeps_its_inputs_off_the_stack():
    def deep(depth):
        return convolution((1, depth, 8, 4), np.full((8, depth, 1, 1), -128))

    assert forced(deep(2**14 + 1), "x86-avx2", "measured-sums") is None
    x = random_array(np.random.default_rng(0), (1, 2**14, 8, 4), "uint8")
    assert_exact(forced(deep(2**14), "x86-avx2", "measured-sums"), deep(2**14), x)
