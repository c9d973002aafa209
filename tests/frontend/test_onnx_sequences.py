"""Sequences of tensors, as TorchScript exports its lists."""

import numpy as np
import onnx
import pytest
from onnx import helper
from steered_graphs import LOOP, floats, ints
from support import Graph, run_onnx_runtime, slow

import qnnc
from qnnc.compiler import rewritten_program

F32, I64 = np.float32, np.int64
LIST = helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, None))
OPTIONAL = helper.make_optional_type_proto(helper.make_tensor_type_proto(1, None))
SIGNS = [floats(5, 4), -abs(floats(3, 4)), abs(floats(1, 4)), floats(40, 4)]


def loop(g, count, step, *initial, types):
    inputs = *LOOP, *[F32] * len(types)
    body = g.subgraph(lambda g, i, goes_on, *state: [goes_on, *step(g, i, *state)], *inputs)
    for declared, type in zip(body.input[2:], types, strict=True):
        if type is not F32:
            declared.type.CopyFrom(type)
    return g.Loop(count, None, *initial, body=body, outputs=len(initial))


def length(g, x):
    return g.Squeeze(g.Shape(x, end=1))


def first_rows(g, x, i):
    return g.Slice(x, ints(0), g.Add(i, ints(1)))


def stack(g, sequence, axis=0):
    return g.ConcatFromSequence(sequence, axis=axis, new_axis=1)


def appended_at_each_step(g, x):
    def step(g, i, state, rows):
        state = g.Tanh(g.Add(state, g.Gather(x, i)))
        return state, g.SequenceInsert(g.SequenceInsert(rows, state), g.Neg(state))

    _, rows = loop(g, length(g, x), step, floats(4), g.SequenceEmpty(), types=(F32, LIST))
    return stack(g, rows), stack(g, rows, -1), g.ConcatFromSequence(rows, axis=0)


def appended_in_other_sizes(g, x):
    def step(g, i, rows, columns):
        part = first_rows(g, x, i)
        return g.SequenceInsert(rows, part), g.SequenceInsert(columns, g.Transpose(part))

    initial = g.SequenceConstruct(x), g.SequenceEmpty()
    rows, columns = loop(g, length(g, x), step, *initial, types=(LIST, LIST))
    joined = g.ConcatFromSequence(rows, axis=0), g.ConcatFromSequence(columns, axis=1)
    return *joined, g.SequenceAt(rows, I64(1)), g.SequenceAt(columns, I64(-1))


def read_back_and_appended_at_some_steps(g, x):
    def step(g, i, sums):
        row = g.Gather(x, i)
        longer = g.subgraph(
            lambda g: [g.SequenceInsert(sums, g.Add(g.SequenceAt(sums, I64(-1)), row))]
        )
        is_kept = g.Greater(g.ReduceSum(row, keepdims=0), F32(0))
        return [g.If(is_kept, then_branch=longer, else_branch=g.subgraph(lambda g: [sums]))]

    sums = loop(g, length(g, x), step, g.SequenceConstruct(floats(4)), types=[LIST])
    return stack(g, sums), g.SequenceLength(sums)


def each_step_reads_all_before_it(g, x):
    def step(g, i, rows):
        def add(g, j, total):
            return [g.Add(total, g.SequenceAt(rows, j))]

        total = loop(g, g.SequenceLength(rows), add, g.Gather(x, i), types=[F32])
        return [g.SequenceInsert(rows, g.Tanh(total))]

    return [stack(g, loop(g, length(g, x), step, g.SequenceEmpty(), types=[LIST]))]


def replaced_in_place(g, x):
    def step(g, i, parts):
        place = g.Mod(i, I64(3))
        doubled = g.Mul(g.SequenceAt(parts, place), F32(-1.25))
        return [g.SequenceInsert(g.SequenceErase(parts, place), doubled, place)]

    parts = g.SequenceConstruct(x, floats(2, 4), g.Neg(x))
    parts = loop(g, length(g, x), step, parts, types=[LIST])
    return g.ConcatFromSequence(parts, axis=0), g.ConcatFromSequence(g.SequenceErase(parts), axis=0)


def chunks_with_a_shorter_last(g, x):
    chunks = g.SplitToSequence(x, I64(2))

    def step(g, i, done):
        return [g.SequenceInsert(done, g.Softmax(g.SequenceAt(chunks, i), axis=0))]

    done = loop(g, g.SequenceLength(chunks), step, g.SequenceEmpty(), types=[LIST])
    return [g.ConcatFromSequence(done, axis=0)]


def rows_repeated_by_the_data(g, x):
    """As `torch.repeat_interleave` is exported."""
    ones = g.ConstantOfShape(g.Shape(x, end=1), value=onnx.numpy_helper.from_array(ints(1)))
    counts = g.Cast(g.Abs(g.Mul(g.Gather(x, I64(0), axis=1), F32(2))), to=7)
    rows, counts = g.SplitToSequence(x, ones), g.SplitToSequence(counts, ones)

    def step(g, i, done):
        shape = g.Concat(g.SequenceAt(counts, i), ints(4), axis=0)
        return [g.SequenceInsert(done, g.Expand(g.SequenceAt(rows, i), shape))]

    done = loop(g, length(g, x), step, g.SequenceEmpty(), types=[LIST])
    return [g.ConcatFromSequence(done, axis=0)]


def cut_and_joined_again(g, x):
    rows, columns = g.SplitToSequence(x, keepdims=0), g.SplitToSequence(x, ints(1, 3), axis=1)
    rotated = g.SequenceInsert(g.SequenceErase(columns, I64(0)), g.SequenceAt(columns, I64(0)))
    return stack(g, rows, 1), g.SequenceAt(rows, I64(-1)), g.ConcatFromSequence(rotated, axis=1)


def known_one_by_one(g, x):
    parts = g.SequenceInsert(g.SequenceConstruct(x, g.Neg(x), g.Relu(x)), g.Abs(x), I64(-1))
    parts = g.SequenceErase(parts, I64(0))
    return stack(g, parts, 1), g.ConcatFromSequence(parts, axis=-1), g.SequenceLength(parts)


def scan_outputs_that_each_step_sizes(g, x):
    def step(g, i, goes_on):
        pair = g.Slice(g.Concat(x, x, axis=0), g.Add(i, ints(0)), g.Add(i, ints(2)))
        return goes_on, pair, g.Gather(x, i), g.Transpose(pair)

    def largest(g, row):
        return [g.Compress(row, g.Equal(row, g.ReduceMax(row)))]

    stacks = g.Loop(length(g, x), None, body=g.subgraph(step, *LOOP), outputs=3)
    return *stacks, g.Scan(x, body=g.subgraph(largest, F32), num_scan_inputs=1)


def state_that_starts_as_none(g, x):
    def step(g, i, state):
        row = g.Gather(x, i)
        later = g.subgraph(lambda g: [g.Tanh(g.Add(g.OptionalGetElement(state), row))])
        first = g.subgraph(lambda g: [row])
        return [g.Optional(g.If(g.OptionalHasElement(state), then_branch=later, else_branch=first))]

    none = g.Optional(type=helper.make_tensor_type_proto(1, None))
    state = loop(g, length(g, x), step, none, types=[OPTIONAL])
    return g.OptionalGetElement(state), g.OptionalHasElement(state), g.OptionalHasElement(none)


QUICK = [appended_at_each_step, appended_in_other_sizes]
OTHERS = [
    *(read_back_and_appended_at_some_steps, each_step_reads_all_before_it, replaced_in_place),
    *(chunks_with_a_shorter_last, rows_repeated_by_the_data),
    *(cut_and_joined_again, known_one_by_one),
    *(scan_outputs_that_each_step_sizes, state_that_starts_as_none),
]


def model_of(write):
    g = Graph()
    return g.model(*write(g, g.input("x", ("n", 4), F32)))


@pytest.mark.parametrize(
    ("write", "target"),
    [
        *((write, "reference") for write in QUICK + OTHERS),
        *((write, "host") for write in QUICK),
        *(pytest.param(write, "host", marks=pytest.mark.slow) for write in OTHERS),
    ],
)
def test_agrees_with_onnx_runtime(write, target, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    model = qnnc.compile(source := model_of(write), target, compile_at_run=False)
    for x in SIGNS:
        expected = run_onnx_runtime(source, {"x": x})
        for ours, theirs in zip(model.run({"x": x}), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


def test_appending_copies_nothing_that_came_before():
    text = str(rewritten_program(model_of(appended_at_each_step)).module)
    assert "nn.loop" in text and "binds" not in text


def test_a_list_that_is_known_needs_no_steering():
    assert rewritten_program(model_of(known_one_by_one)).steering is None


def _stack_of_other_sizes(g, x):
    def step(g, i, rows):
        return [g.SequenceInsert(rows, first_rows(g, x, i))]

    return [stack(g, loop(g, length(g, x), step, g.SequenceEmpty(), types=[LIST]))]


def _scan_output_of_other_sizes(g, x):
    body = g.subgraph(lambda g, i, goes_on: [goes_on, first_rows(g, x, i)], *LOOP)
    return [g.Loop(length(g, x), None, body=body)]


def _row_past_the_end(g, x):
    return [g.SequenceAt(g.SplitToSequence(x), g.Cast(g.ReduceSum(x, keepdims=0), to=7))]


@pytest.mark.parametrize("target", ["reference", slow("host")])
@pytest.mark.parametrize(
    "write", [_stack_of_other_sizes, _scan_output_of_other_sizes, _row_past_the_end]
)
def test_a_run_checks_sizes_and_positions(write, target):
    model = qnnc.compile(model_of(write), target)
    assert model.run({"x": np.zeros((1, 4), F32)})[0].size == 4
    with pytest.raises(qnnc.InputError, match=r"node .(Concat|Sequence|Loop)"):
        model.run({"x": np.ones((3, 4), F32)})


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda g, x: g.SequenceConstruct(x), "not supported as inputs or outputs"),
        (lambda g, x: g.Relu(g.SequenceConstruct(x)), "input 0 is a sequence"),
        (lambda g, x: g.SequenceLength(x), "input 0 must be a sequence"),
        (lambda g, x: g.SequenceAt(g.SequenceConstruct(x), I64(1)), "not in a sequence of 1"),
        (lambda g, x: stack(g, g.SequenceEmpty()), "its sequence is empty"),
        (lambda g, x: g.OptionalGetElement(g.SequenceConstruct(x)), "optional sequences"),
        (lambda g, x: stack(g, g.SequenceConstruct(x, ints(1))), "both float32 and int64"),
        (lambda g, x: stack(g, g.SplitToSequence(x, ints(1, 2), axis=1)), "add up to 4"),
    ],
)
def test_refusal(write, cause):
    g = Graph()
    with pytest.raises(qnnc.QnncError, match=cause):
        qnnc.compile(g.model(write(g, g.input("x", (3, 4), F32))), "reference")
