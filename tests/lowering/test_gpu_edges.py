"""What a GPU's kernels cannot assume once sizes are decided: alignment, and elements to read."""

import numpy as np
import pytest
from gpus import AMPERE, DP4A, TURING, VULKAN, compile_for_gpu, on_targets, run_checked
from steered_graphs import LOOP, ints
from support import Graph, assert_same_bits, random_array

import qnnc

pytestmark = pytest.mark.slow
everywhere = on_targets(DP4A, TURING, AMPERE, VULKAN)


def stored(*shape, dtype="int8"):
    return random_array(np.random.default_rng(shape), shape, dtype)


def assert_same_for_each(source, target, runs):
    """Returns the model."""
    reference = qnnc.compile(source, "reference")
    model = compile_for_gpu(source, target, compile_at_run=False)
    for inputs in runs:
        assert_same_bits(run_checked(model, inputs), reference.run(inputs))
    return model


@everywhere
def test_windows_that_start_at_any_byte(target):
    g = Graph()
    x, k = g.input("x", (5, 96), "int8"), g.input("k", (1,), "int64")
    window = g.Slice(x, k, g.Add(k, ints(32)), ints(1))
    tail = g.Slice(g.Reshape(x, ints(-1)), k, ints(480))
    last = g.Slice(g.input("y", (5, "n"), "int8"), ints(-32), ints(2**62), ints(1))
    products = (
        g.MatMulInteger(each, stored(32, 16)) for each in (g.Reshape(window, ints(5, 32)), last)
    )
    source = g.model(g.Neg(window), g.Neg(tail), g.Neg(last), g.ReduceMax(last, ints(1)), *products)
    runs = [{"x": stored(5, 96), "k": ints(k), "y": stored(5, 32 + k)} for k in (0, 1, 6, 16, 63)]
    assert_same_for_each(source, target, runs)


@on_targets(AMPERE, VULKAN)
@pytest.mark.parametrize("width", [1, 3, 6, 16, "width"])
def test_stacked_rows_that_share_words(width, target):
    g = Graph()

    def step(g, state, row):
        state = g.Max(g.Neg(state), row)
        return state, state, g.Greater(row, np.int8(0)), g.Cast(row, to=5)

    x = g.input("x", ("steps", width), "int8")
    body = g.subgraph(step, "int8", "int8")
    results = g.Scan(g.Gather(x, np.int64(0)), x, body=body, num_scan_inputs=1, outputs=4)
    shapes = [(7, 5), (1, 2), (3, 32)] if width == "width" else [(7, width), (1, width)]
    assert_same_for_each(g.model(*results), target, [{"x": stored(*each)} for each in shapes])


@everywhere
def test_products_with_no_rows_columns_or_depth(target):
    g = Graph()
    x, k = g.input("x", (70, 24), "int8"), g.input("k", (1,), "int64")
    rows = g.Slice(x, ints(0), k)
    columns = g.Transpose(rows)
    source = g.model(
        g.MatMulInteger(rows, stored(24, 16), np.int8(3)),
        g.MatMulInteger(x, columns, np.int8(3), np.int8(-2)),
        g.MatMulInteger(columns, rows, np.int8(3), np.int8(-2)),
    )
    runs = [{"x": stored(70, 24), "k": ints(k)} for k in (0, 5, 70, 0)]
    assert_same_for_each(source, target, runs)


@everywhere
def test_an_empty_cache_in_a_model_that_is_not_steered(target):
    g = Graph()
    past, x = g.input("past", (2, "m", 7), "int8"), g.input("x", (2, "n", 7), "int8")
    present = g.Concat(past, x, axis=1)
    source = g.model(
        present,
        g.MatMulInteger(x, g.Transpose(present, perm=[0, 2, 1])),
        g.MatMulInteger(g.Transpose(past, perm=[0, 2, 1]), past),
        g.ReduceSum(g.Cast(past, to=6), ints(1)),
        g.Neg(past),
    )
    runs = [{"past": stored(2, m, 7), "x": stored(2, n, 7)} for m, n in [(0, 3), (5, 1), (0, 1)]]
    assert assert_same_for_each(source, target, runs).artifact.steering is None


@everywhere
def test_convolutions_and_pools_of_a_decided_length(target):
    g = Graph()
    x, k = g.input("x", (3, 8, 40), "uint8"), g.input("k", (2,), "int64")
    x = g.Slice(x, ints(0, 0), k, ints(0, 2))
    padded = g.Pad(x, ints(0, 0, 2, 0, 0, 1))
    source = g.model(
        g.ConvInteger(padded, stored(16, 8, 3), np.uint8(9)),
        g.ConvInteger(padded, stored(8, 1, 3), np.uint8(9), group=8),
        g.MaxPool(padded, kernel_shape=[3], strides=[2]),
    )
    sizes = (3, 40), (0, 7), (2, 0), (0, 0), (1, 5)
    runs = [{"x": stored(3, 8, 40, dtype="uint8"), "k": ints(*k)} for k in sizes]
    assert_same_for_each(source, target, runs)


@everywhere
def test_a_cache_of_bytes_that_grows_in_a_loop(target):
    g = Graph()
    x = g.input("x", ("n", 5), "int8")

    def step(g, i, goes_on, cache):
        sums = g.MatMulInteger(g.Transpose(cache), cache)
        return goes_on, g.Concat(cache, g.Unsqueeze(g.Gather(x, i), ints(0)), axis=0), sums

    body = g.subgraph(step, *LOOP, "int8")
    results = g.Loop(g.Shape(x, end=1), None, stored(0, 5), body=body, outputs=2)
    assert_same_for_each(g.model(*results), target, [{"x": stored(n, 5)} for n in (3, 18)])


@on_targets(AMPERE, VULKAN)
def test_routines_on_nothing(target):
    g = Graph()
    x, k = g.input("x", (9, 5), "int32"), g.input("k", (1,), "int64")
    rows = g.Slice(x, ints(0), k)
    source = g.model(
        *(g.CumSum(rows, np.int64(axis), reverse=axis, exclusive=1 - axis) for axis in (0, 1)),
        g.CumSum(rows, np.int64(0), reverse=1),
        *g.TopK(rows, ints(2), outputs=2),
        *g.TopK(x, k, axis=0, outputs=2),
        g.NonZero(rows),
        g.ArgMax(rows, axis=1),
        g.ReduceMax(g.Transpose(rows), ints(1)),
    )
    runs = [{"x": stored(9, 5, dtype="int32") % 7, "k": ints(k)} for k in (0, 4, 0, 1)]
    assert_same_for_each(source, target, runs)
