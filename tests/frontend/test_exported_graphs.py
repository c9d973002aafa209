"""What exporters write around branches, loops and open sizes, each cut down to a few nodes."""

import numpy as np
import pytest
from onnx import helper
from steered_graphs import LAST, LOOP, floats, ints
from support import Graph, run_onnx_runtime, slow

import qnnc
from qnnc.compiler import rewritten_program

F32, I64 = np.float32, np.int64
on_both = pytest.mark.parametrize("target", ["reference", "host"])
slow_on_host = pytest.mark.parametrize("target", ["reference", slow("host")])


@pytest.fixture(autouse=True)
def _check_bounds(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")


def assert_agrees(model, source, *runs):
    for arrays in runs:
        names = (each.name for each in source.graph.input)
        inputs = dict(zip(names, map(np.asarray, arrays), strict=True))
        for ours, theirs in zip(model.run(inputs), run_onnx_runtime(source, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


def compiled_once(source, target, *runs):
    model = qnnc.compile(source, target, compile_at_run=False)
    assert_agrees(model, source, *runs)
    return model


def size_of(g, x, axis):
    return g.Gather(g.Shape(x), ints(axis))


def joined(g, *sizes):
    return g.Concat(*(ints(each) if isinstance(each, int) else each for each in sizes), axis=0)


@on_both
@pytest.mark.parametrize("time", [0, 1])
def test_reverse_sequence(time, target):
    g, order = Graph(), slice(None, None, 1 - 2 * time)
    x, lengths = g.input("x", (*("t", "b")[order], 2), F32), g.input("lengths", ("b",), I64)
    source = g.model(g.ReverseSequence(x, lengths, time_axis=time, batch_axis=1 - time))
    x = floats(*(5, 3)[order], 2)
    model = compiled_once(source, target, (x, ints(5, 0, 2)), (floats(1, 1, 2), ints(1)))
    for wrong in (6, -1):
        with pytest.raises(qnnc.InputError, match="must be from 0 to 5"):
            model.run({"x": x, "lengths": ints(5, wrong, 2)})


@pytest.mark.parametrize(
    ("lengths", "axes", "cause"),
    [
        (ints(1, 5), {}, "lengths must be from 0 to 4"),
        (ints(1, 1, 1), {}, "3 lengths for a batch of 2"),
        (ints(1, 1), {"time_axis": 1}, "axes must be the first two"),
    ],
)
def test_invalid_reverse_sequence(lengths, axes, cause):
    g = Graph()
    with pytest.raises(qnnc.ModelError, match=cause):
        qnnc.compile(g.model(g.ReverseSequence(g.input("x", (4, 2), F32), lengths, **axes)))


@on_both
def test_a_loop_that_carries_its_weights_and_axes(target):
    def step(g, i, goes_on, weights, state, axes, first, second):
        state = g.Tanh(g.MatMul(state, weights))
        return goes_on, weights, state, axes, second, first, g.ReduceSum(state, axes)

    g = Graph()
    x, count = g.input("x", ("n", 4), F32), g.input("count", (), I64)
    body = g.subgraph(step, *LOOP, F32, F32, I64, F32, F32)
    carried = floats(4, 4), x, ints(1), floats(2), floats(2, seed=1)
    source = g.model(*g.Loop(count, None, *carried, body=body, outputs=6))
    compiled_once(source, target, (floats(3, 4), 5), (floats(1, 4), 2))


def test_weights_that_a_loop_carries_are_multiplied_in_integers():
    def step(g, i, goes_on, state, weights):
        product = g.MatMul(g.dq(state, 0.1, np.uint8(128)), g.dq(weights, 0.01, np.int8(0)))
        return goes_on, g.q(product, 0.1, np.uint8(128)), weights

    g, weights = Graph(), (floats(4, 4) * 30).astype(np.int8)
    body = g.subgraph(step, *LOOP, np.uint8, np.int8)
    last, _ = g.Loop(I64(3), None, g.input("x", (2, 4), np.uint8), weights, body=body, outputs=2)
    text = str(rewritten_program(g.model(last)).module)
    (arguments,) = (line for line in text.splitlines() if "^bb" in line)
    assert "qnn.dense" in text
    assert "4x4xi8" not in arguments


@on_both
def test_an_input_that_one_branch_reads_may_be_empty(target):
    g = Graph()
    x, past = g.input("x", ("n", 4), F32), g.input("past", ("m", 4), F32)
    cached = g.subgraph(lambda g: [g.Softmax(g.MatMul(x, g.Transpose(past)))])
    fresh = g.subgraph(lambda g: [g.Softmax(g.MatMul(x, g.Transpose(x)))])
    source = g.model(g.If(g.input("use", (1,), bool), then_branch=cached, else_branch=fresh))
    runs = [(floats(3, 4), floats(m, 4), [m > 0]) for m in (0, 5)]
    compiled_once(source, target, *runs)


def _write_step(g, table, row, start):
    """`table[start : start + 1] = row`, as Paddle exports it."""
    end = g.Min(size_of(g, table, 0), g.Add(start, ints(1)))
    shape = g.Shape(g.Slice(table, start, end, ints(0)))
    places = g.Reshape(g.Range(g.Squeeze(start), g.Squeeze(end), I64(1)), ints(-1, 1))
    return g.ScatterElements(table, g.Tile(places, ints(1, 4)), g.Expand(row, shape))


@slow_on_host
def test_assigning_to_a_slice_that_the_data_places(target):
    g = Graph()
    x, start = g.input("x", ("n", 4), F32), g.input("start", (1,), I64)
    source = g.model(_write_step(g, x, floats(1, 4), start))
    compiled_once(source, target, (floats(5, 4), ints(3)), (floats(1, 4), ints(0)))


@on_both
def test_expand_stretches_either_side(target):
    g = Graph()
    x, shape = g.input("x", ("n", 3), F32), g.input("shape", (2,), I64)
    runs = [(floats(n, 3), ints(*to)) for n, *to in [(1, 4, 3), (4, 1, 1), (4, 4, 1), (1, 0, 3)]]
    model = compiled_once(g.model(g.Expand(x, shape)), target, *runs)
    for wrong in (ints(3, 3), ints(4, 2)):
        with pytest.raises(qnnc.InputError, match="do not broadcast"):
            model.run({"x": floats(4, 3), "shape": wrong})


@slow_on_host
def test_a_square_mask_is_widened_to_a_past_of_symbolic_width(target):
    """As onnxruntime-genai's builder writes a decoder around MultiHeadAttention."""
    g = Graph()
    past, x = g.input("past", (1, 1, "past", "width"), F32), g.input("x", (1, 1, "n", 3), F32)
    present = g.Concat(past, x, axis=2)
    shape = g.Concat(g.Shape(x, end=3), g.Shape(present, start=2, end=3), axis=0)
    source = g.model(g.Expand(g.MatMul(x, g.Transpose(x, perm=(0, 1, 3, 2))), shape), present)
    runs = [(floats(1, 1, past, 3), floats(1, 1, n, 3)) for past, n in [(0, 4), (4, 1), (0, 1)]]
    model = compiled_once(source, target, *runs)
    with pytest.raises(qnnc.InputError):
        model.run({"past": floats(1, 1, 4, 3), "x": floats(1, 1, 2, 3)})


@slow_on_host
def test_a_decided_size_that_the_graph_makes_1_is_stretched(target):
    g = Graph()
    x, count = g.input("x", ("n", 4), F32), g.input("count", (1,), I64)
    rows = g.Slice(x, ints(0), count)
    first = g.Slice(rows, ints(0), ints(1))
    branches = {"then_branch": first, "else_branch": g.Neg(rows)}
    branches = {key: g.subgraph(lambda g, each=each: [each]) for key, each in branches.items()}
    either = g.If(g.Greater(count, ints(2)), **branches)
    body = g.subgraph(lambda g, i, goes_on, total: [goes_on, g.Add(total, rows)], *LOOP, F32)
    total = g.Loop(I64(2), None, floats(1, 4), body=body)
    source = g.model(g.Sub(rows, first), g.Mul(either, rows), total)
    compiled_once(source, target, *((floats(5, 4), ints(count)) for count in (4, 2, 1, 0)))


@slow_on_host
def test_a_decided_size_that_turns_out_1_is_stretched(target):
    g = Graph()
    x, counts = g.input("x", ("n", 4), F32), g.input("counts", (2,), I64)
    first, second = (g.Slice(x, ints(0), n) for n in g.Split(counts, num_outputs=2, outputs=2))
    both, square = g.Add(first, second), g.MatMul(first, g.Transpose(first))
    source = g.model(
        g.Mul(both, second), g.Sub(x, first), g.Add(square, g.Gather(x, I64(0), axis=1))
    )
    runs = [(floats(3, 4), ints(*each)) for each in [(1, 2), (3, 1), (3, 3), (1, 0), (1, 1)]]
    model = compiled_once(source, target, *runs)
    with pytest.raises(qnnc.InputError, match="do not broadcast"):
        model.run({"x": floats(3, 4), "counts": ints(3, 2)})


def test_a_slice_of_a_whole_axis_keeps_its_decided_size():
    g = Graph()
    rows = g.Slice(g.input("x", ("n", 4), F32), ints(0), g.input("count", (1,), I64))
    model = qnnc.compile(g.model(rows, g.Slice(rows, ints(0), ints(LAST))), "reference")
    assert model.outputs[0].shape == model.outputs[1].shape


def test_each_step_draws_its_own_numbers():
    def drawing(g, *_):
        return [np.True_, g.RandomUniform(shape=[8])]

    def looping(g, *_):
        return [np.True_, g.Loop(I64(3), None, body=g.subgraph(drawing, *LOOP))]

    g = Graph()
    source = g.model(g.Loop(g.input("count", (), I64), None, body=g.subgraph(looping, *LOOP)))
    ours, theirs = (
        qnnc.compile(source, n).run({"count": I64(4)})[0] for n in ("host", "reference")
    )
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert len(np.unique(ours)) == 4 * 3 * 8


def _either(g, flag, first, second):
    then, otherwise = (g.subgraph(lambda g, write=write: write(g)) for write in (first, second))
    return g.If(flag, then_branch=then, else_branch=otherwise, outputs=len(then.output))


@slow_on_host
def test_a_value_that_an_early_return_leaves_unset(target):
    g = Graph()
    x, a, b = g.input("x", ("n", 4), F32), *(g.input(name, (), bool) for name in "ab")

    def inner(g):
        return _either(g, b, lambda g: [g.Neg(x), F32(0)], lambda g: [F32(0), g.Relu(x)])

    returned, going_on = _either(g, a, inner, lambda g: [F32(0), x])
    result = _either(g, g.And(a, b), lambda g: [returned], lambda g: [g.Exp(going_on)])
    runs = [(floats(3, 4), a, b) for a in (True, False) for b in (True, False)]
    compiled_once(g.model(result), target, *runs)

    model = compiled_once(g.model(g.Abs(returned)), target, runs[0])
    with pytest.raises(qnnc.InputError, match="a branch gave a scalar 0"):
        model.run({"x": floats(3, 4), "a": np.True_, "b": np.False_})


@on_both
def test_a_pad_from_the_data_may_cut(target):
    g = Graph()
    source = g.model(g.Pad(g.input("x", ("n",), F32), g.input("pads", (2,), I64), F32(7)))
    runs = [(floats(5), ints(*pads)) for pads in [(2, 1), (-2, 3), (1, -4), (-1, -1), (0, 0)]]
    model = compiled_once(source, target, *runs)
    with pytest.raises(qnnc.InputError):
        model.run({"x": floats(5), "pads": ints(-4, -4)})


@slow_on_host
def test_suppression_among_boxes_that_may_be_none(target):
    g = Graph()
    boxes, scores = g.input("boxes", (1, "n", 4), F32), g.input("scores", ("n",), F32)
    is_kept = g.Greater(scores, F32(0))
    kept = g.Compress(boxes, is_kept, axis=1), g.Unsqueeze(g.Compress(scores, is_kept), ints(0, 1))
    source = g.model(g.NonMaxSuppression(*kept, ints(3), F32([0.5])))
    runs = [(floats(1, 9, 4), floats(9)), (floats(1, 2, 4), -abs(floats(2)))]
    compiled_once(source, target, *runs)


def test_a_size_that_the_weights_fix_need_not_be_given():
    g = Graph()
    x = g.Conv(g.input("x", ("n", "channels", "length"), F32), floats(2, 3, 1))
    source = g.model(g.MatMul(x, floats(5, 2)))
    model = compiled_once(source, "reference", [floats(1, 3, 5)], [floats(4, 3, 5)])
    assert model.inputs[0].shape == ("n", 3, 5)
    with pytest.raises(qnnc.ModelError, match="has 4 channels"):
        qnnc.compile(source, "reference", shapes={"x": (1, 4, 5)})


def test_a_branch_does_not_fix_the_size_of_an_input():
    g = Graph()
    x, flag = g.input("x", (2, "n"), F32), g.input("flag", (), bool)
    product = g.subgraph(lambda g: [g.MatMul(x, floats(5, 3))])
    source = g.model(g.If(flag, then_branch=product, else_branch=g.subgraph(lambda g: [x])))
    model = compiled_once(source, "reference", (floats(2, 5), True), (floats(2, 7), False))
    with pytest.raises(qnnc.InputError, match="n is 7"):
        model.run({"x": floats(2, 7), "flag": np.array(True)})


@on_both
def test_a_reshape_to_another_spelling_of_the_same_count(target):
    g = Graph()
    x = g.input("x", (2, "n"), F32)
    n, evens = size_of(g, x, 1), g.Slice(x, ints(0), ints(LAST), ints(1), ints(2))
    source = g.model(g.Reshape(evens, joined(g, g.Sub(n, g.Div(n, ints(2))), 2)))
    compiled_once(source, target, *([floats(2, n)] for n in (1, 2, 7, 10)))


@slow_on_host
@pytest.mark.parametrize("opset", [8, 9, 10])
def test_a_branch_in_an_old_opset(opset, target):
    def enlarged(g):
        part = g.Slice(x, ints(1), ints(3)) if opset > 9 else g.Slice(x, starts=[1], ends=[3])
        if opset == 8:
            return [g.Upsample(part, scales=[1.0, 2.0])]
        return [(g.Resize if opset > 9 else g.Upsample)(part, F32([1, 2]))]

    def padded(g):
        return [g.Softmax(g.Pad(g.Clip(x, min=-0.5, max=0.5), pads=[1, 1, 0, 3], value=1.0))]

    g = Graph(opset)
    x, flag = g.input("x", ("n", 4), F32), g.input("flag", (), bool)
    chosen = g.If(flag, then_branch=g.subgraph(enlarged), else_branch=g.subgraph(padded))
    source = g.model(g.Add(chosen, F32(1)))
    source.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(1, None))
    compiled_once(source, target, *((floats(n, 4), flag) for n in (3, 6) for flag in (True, False)))


def _shifted_windows(g, x, window=3):
    """Swin pads to whole windows, rolls, mixes within each window, and crops."""
    sizes = [size_of(g, x, axis) for axis in (2, 3)]
    pads = [g.Mod(g.Sub(ints(window), g.Mod(size, ints(window))), ints(window)) for size in sizes]
    x = g.Pad(x, joined(g, *[0] * 6, *pads))
    shape, parts = (
        g.Shape(x),
        [g.Slice(x, *ends, ints(2)) for ends in ints([[1], [LAST]], [[0], [1]])],
    )
    rows, columns = (g.Div(size_of(g, x, axis), ints(window)) for axis in (2, 3))
    x = g.Reshape(g.Concat(*parts, axis=2), joined(g, 2, rows, window, columns, window))
    x = g.Softmax(g.Reshape(g.Transpose(x, perm=[0, 1, 3, 2, 4]), ints(-1, window**2)))
    x = g.Transpose(
        g.Reshape(x, joined(g, -1, rows, columns, window, window)), perm=[0, 1, 3, 2, 4]
    )
    return g.Slice(g.Reshape(x, shape), ints(0, 0), joined(g, *sizes), ints(2, 3))


def _merged_patches(g, x):
    """Swin pads to even sizes, and takes the four phases as channels."""
    x = g.Pad(x, joined(g, *[0] * 6, *(g.Mod(size_of(g, x, axis), ints(2)) for axis in (2, 3))))
    phases = ints(0, 0), ints(0, 1), ints(1, 0), ints(1, 1)
    parts = (g.Slice(x, each, ints(LAST, LAST), ints(2, 3), ints(2, 2)) for each in phases)
    return g.Reshape(g.Concat(*parts, axis=1), ints(8, -1))


def _same_padding(g, x, kernel=3, stride=2):
    """BiT computes TensorFlow's padding in floats, and halves it."""

    def width(axis):
        size = g.Cast(size_of(g, x, axis), to=1)
        reach = g.Mul(g.Sub(g.Ceil(g.Div(size, F32(stride))), F32(1)), F32(stride))
        return g.Cast(g.Max(g.Sub(g.Add(reach, F32(kernel)), size), F32(0)), to=7)

    widths = joined(g, 0, 0, width(2), width(3))
    before = g.Div(widths, ints(2))
    padded = g.Pad(x, joined(g, before, g.Sub(widths, before)))
    return g.Conv(padded, floats(2, 2, kernel, kernel), strides=[stride] * 2)


def _residual_of_same_padding(g, x):
    return g.Add(_same_padding(g, x), _same_padding(g, x, kernel=1))


@slow_on_host
@pytest.mark.parametrize("write", [_shifted_windows, _merged_patches, _residual_of_same_padding])
def test_pads_and_shapes_from_an_open_height_and_width(write, target):
    g = Graph()
    source = g.model(write(g, g.input("x", (1, 2, "height", "width"), F32)))
    sizes = [(6, 6), (7, 12), (11, 5), (2, 3), (1, 1)]
    compiled_once(source, target, *([floats(1, 2, *each)] for each in sizes))


def test_formulas_do_not_grow_with_each_pad_that_the_run_decides():
    g = Graph()
    x, pads = g.input("x", (1, 2, "n"), F32), g.input("pads", (2,), I64)
    for _ in range(3):
        x = g.Conv(g.Pad(x, pads, None, ints(2)), floats(2, 2, 3), strides=[2])
    runs = (floats(1, 2, 21), ints(1, 2)), (floats(1, 2, 40), ints(-1, 0))
    assert compiled_once(g.model(x), "reference", *runs).outputs[0].shape[2].count("pad") == 1


def test_a_size_that_no_formula_spells_specializes_where_it_must_be_a_number(caplog):
    g = Graph()
    x = g.input("x", ("n", 4), F32)
    side = g.Cast(g.Sqrt(g.Cast(size_of(g, x, 0), to=1)), to=7)
    source = g.model(g.Squeeze(g.Slice(x, ints(0), side)))
    model = qnnc.compile(source, "reference")
    assert "'n'" in caplog.text
    assert_agrees(model, source, [floats(9, 4)], [floats(3, 4)])
