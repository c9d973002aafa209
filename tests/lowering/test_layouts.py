"""A tensor's layout in memory changes how a kernel walks it, and never a bit of the result."""

import itertools
from math import prod

import numpy as np
import pytest
from runnable import compile_runnable, on_every_target
from support import (
    Graph,
    assert_matches_reference,
    assert_same_bits,
    on_native_targets,
    random_array,
    random_inputs,
)

import qnnc
from qnnc.lowering.ir.affine import inverse
from qnnc.lowering.ir.reshaping import order_after_reshape


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")


def test_a_layout_passes_a_reshape_whenever_that_moves_nothing():
    shapes = [each for each in itertools.product((1, 2, 3, 4, 6, 12), repeat=3) if prod(each) == 12]
    orders = list(itertools.permutations(range(3)))
    for old, order, new in itertools.product(shapes, orders, shapes):
        addresses = np.arange(12).reshape([old[axis] for axis in order]).transpose(inverse(order))
        reshaped = addresses.reshape(new)
        free = [each for each in orders if (reshaped.transpose(each).ravel() == range(12)).all()]
        found = order_after_reshape(old, order, new)
        assert tuple(found) in free if found is not None else not free, (old, order, new)


def channels_first(g, shape, dtype):
    """An image that the graph sees as NCHW, and that lies in memory as NHWC."""
    return g.Transpose(g.input("x", shape, dtype), perm=[0, 3, 1, 2])


@on_native_targets
@pytest.mark.parametrize("shape", [(2, 7, 9, 21), (1, 4, 4, 5), (1, 3, 5, 40)])
def test_rows_that_lie_side_by_side_are_summed_in_the_same_order(target, shape):
    random, channels = np.random.default_rng(0), shape[-1]
    scale, shift = random_array(random, (2, channels), "float32")
    x = random_array(random, shape, "float32") * 1000
    results = []
    for is_transposed in (True, False):
        g, given = Graph(), x if is_transposed else x.transpose(0, 3, 1, 2)
        image = (
            channels_first(g, shape, "float32")
            if is_transposed
            else g.input("x", given.shape, "float32")
        )
        rows = g.Reshape(image, [0, 0, -1])
        model = g.model(g.InstanceNormalization(image, scale, shift), g.ReduceMax(rows, [2]))
        results.append(qnnc.compile(model, target).run({"x": given}))
    assert_same_bits(*results)


@on_native_targets
def test_a_layout_passes_a_reshape_of_symbolic_sizes(target):
    g = Graph()
    image = channels_first(g, ("batch", "height", 6, 8), "int32")
    rows = g.Neg(g.Reshape(image, [0, 0, -1]))
    model = g.model(g.Add(rows, g.Slice(g.Pad(rows, [1, 0], None, [1]), [0], [8], [1])))
    for shape in [(1, 1, 6, 8), (3, 5, 6, 8)]:
        x = np.arange(prod(shape), dtype=np.int32).reshape(shape)
        expected = -x.transpose(0, 3, 1, 2).reshape(shape[0], 8, -1)
        expected[:, 1:] += expected[:, :-1].copy()
        assert_same_bits(qnnc.compile(model, target).run({"x": x}), [expected])


@on_every_target
def test_a_short_last_axis_is_interleaved(target):
    b, dtypes = qnnc.Builder(), ("uint8", "int16", "float32")
    planes = [
        b.input(f"{dtype}x{ways}", (2, ways, 37), dtype) for dtype in dtypes for ways in (2, 3, 4)
    ]
    model = compile_runnable(b.build(*(b.transpose(each, (0, 2, 1)) for each in planes)), target)
    inputs = random_inputs(model)
    assert_same_bits(model.run(inputs), [each.transpose(0, 2, 1) for each in inputs.values()])


@on_every_target
def test_a_gather_of_runs_and_of_single_elements(target):
    g, cells = Graph(), np.array([4, 0, 1, 2, 3, 3, -1])
    image = channels_first(g, (2, 5, 6, 43), "uint8")
    rows = g.input("rows", (3,), "int64")
    outputs = [g.Gather(image, cells, axis=axis) for axis in (1, 2, 3)]
    model = compile_runnable(g.model(*outputs, g.Gather("x", rows, axis=2)), target)
    x = random_array(np.random.default_rng(0), (2, 5, 6, 43), "uint8")
    expected = [x.transpose(0, 3, 1, 2).take(cells, axis) for axis in (1, 2, 3)]
    actual = model.run({"x": x, "rows": np.array([5, -6, 2])})
    assert_same_bits(actual, [*expected, x.take([5, -6, 2], 2)])


@on_native_targets
def test_a_gather_whose_positions_are_nearly_a_run(target):
    """The sum of a row's start and its indices looks like a run, until the lanes are compared."""
    g, order = Graph(), np.arange(64, dtype=np.int32)
    order[[20, 27]] = order[[27, 20]]
    model = g.model(g.GatherElements(g.input("x", (2, 64), "float32"), [order, order], axis=1))
    assert_matches_reference(model, target)


@on_native_targets
def test_upsampling_keeps_no_table_as_large_as_its_result(target, tmp_path):
    g = Graph()
    image = channels_first(g, (1, 16, 16, 64), "float32")
    scales = np.float32([1, 1, 2, 2])
    model = g.model(*(g.Resize(image, None, scales, mode=mode) for mode in ("linear", "nearest")))
    linear, _ = assert_matches_reference(model, target)
    qnnc.compile(model, target).save(path := tmp_path / "model.qnnc")
    assert path.stat().st_size < linear.nbytes / 4
