"""`Model.stream`."""

import pickle
from copy import copy

import numpy as np
import pytest
from model_kinds import compile_as, on_every_kind
from stateful_models import F32, STATE, counter, decoder, running_sum
from support import assert_same_bits

import qnnc

X = np.arange(6, dtype=F32).reshape(2, 3)
PAST = "past_key_values.0.key"


@pytest.fixture(scope="module")
def model():
    return qnnc.compile(running_sum(), "reference")


@on_every_kind
def test_streams_keep_their_own_state(kind):
    model = compile_as(kind, running_sum())
    first, second = model.stream(state=STATE), model.general.stream(STATE)
    for step in (1, 2, 3):
        assert_same_bits(first.run({"input": X}), [2 * step * X])
        assert_same_bits(second.run(-X[1:]), [-2 * step * X[1:]])
    first.reset()
    assert_same_bits(first.run({"input": [[1, 2, 3]]}), [F32([[2, 4, 6]])])


def test_the_state_is_read_and_set_by_copying(model):
    stream, other = model.stream(STATE), model.stream(STATE)
    assert [each.name for each in (*stream.inputs, *stream.outputs)] == ["input", "twice"]
    assert stream.state == {}
    stream.run(X)
    other.state = state = stream.state
    assert_same_bits([state["state"]], [X])
    state["state"][:] = 7
    for each in (copy(stream), pickle.loads(pickle.dumps(stream)), stream, other):
        assert_same_bits(each.run(X), [4 * X])


@pytest.mark.parametrize("source", [running_sum(2), running_sum(None)])
def test_a_batch_may_be_fixed_or_unnamed(source):
    stream = qnnc.compile(source, "reference").stream(STATE)
    assert_same_bits([*stream.run(X), *stream.run(X)], [2 * X, 4 * X])


def test_an_axis_that_never_grows_is_the_batch():
    stream = qnnc.compile(counter(), "reference").stream(STATE)
    assert_same_bits([*stream.run(X), *stream.run(X)], [X, X + 4])


def test_a_cache_pairs_up_by_itself_and_survives_a_failure():
    model = qnnc.compile(decoder(), "reference")
    assert [each.name for each in model.stream().inputs] == ["ids", "step"]
    stream = model.stream({"step": "next"})
    stream.state = {PAST: [[5]]}
    assert_same_bits(stream.run({"ids": [[1, 2]]}), [F32([8])])
    with pytest.raises(qnnc.InputError, match="index 10 is out of range"):
        stream.run({"ids": [[10]]})
    assert_same_bits(stream.run({"ids": [[3]]}), [F32([11])])
    assert_same_bits([*stream.state.values()], [np.array(2, np.int32), F32([[5, 1, 2, 3]])])


@pytest.mark.parametrize("target", ["host", "reference"])
def test_a_cache_starts_empty(target):
    stream = qnnc.compile(decoder(), target, compile_at_run=False).stream({"step": "next"})
    assert_same_bits(stream.run({"ids": [[1, 2], [3, 4]]}), [F32([3, 7])])
    assert_same_bits(stream.run({"ids": [[5], [6]]}), [F32([8, 13])])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (None, r"needs state=\{input: output\}.* inputs are \['input', 'state'\]"),
        (["state"], "must be a dict from input names to output names, not list"),
        ({"stateN": "state"}, "input 'stateN', not one of .* each key is an input"),
        ({"state": "out"}, r"output 'out', not one of \['stateN', 'twice'\]$"),
        ({"state": "twice", "input": "twice"}, "'twice' to more than one input"),
    ],
)
def test_wrong_pairs(model, state, message):
    with pytest.raises(qnnc.InputError, match=message):
        model.stream(state)


def test_an_output_must_suit_its_input():
    with pytest.raises(
        qnnc.InputError, match=r"'sums' \(float32.* cannot be the state for .*'step'"
    ):
        qnnc.compile(decoder(), "reference").stream({"step": "sums"})


def test_mistakes_leave_the_state_as_it_was(model):
    stream = model.stream(STATE)
    with pytest.raises(
        qnnc.InputError, match=r"'input' must have shape \('batch', 3\), not \(3,\)"
    ):
        stream.run(X[0])
    stream.run(X)
    with pytest.raises(qnnc.InputError, match=r"batch = 2, .*\(2, 3\)\}, until it is set or reset"):
        stream.run(X[:1])
    with pytest.raises(qnnc.InputError, match="unknown input 'state'; the stream takes 'input'"):
        stream.run({"input": X, "state": X})
    for state, message in ((X, "a dict"), ({"x": X}, "has no 'x'"), ({"state": X.T}, "have shape")):
        with pytest.raises(qnnc.InputError, match=message):
            stream.state = state
    assert_same_bits(stream.run(X), [4 * X])
