"""Running, saving and stopping models that branch, loop or decide sizes."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from runnable import compile_runnable
from steered_graphs import GRAPHS, LOOP, floats, ints
from support import Graph, assert_same_bits, slow

import qnnc
from qnnc.compiler import rewritten_program
from qnnc.driver.sources import to_module


def graphs(*quick):
    return pytest.mark.parametrize("name", [n if n in quick else slow(n) for n in GRAPHS])


@graphs("rows_until_done")
def test_a_saved_model_gives_the_same_bits(name, tmp_path):
    graph, runs = GRAPHS[name]()
    model = qnnc.compile(graph, compile_at_run=False)
    model.save(path := tmp_path / "model.qnnc")
    loaded = qnnc.load(path, threads=1)
    assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
    for inputs in runs:
        assert_same_bits(loaded.run(inputs), model.run(inputs))


@graphs()
def test_arm_gives_the_same_bits(name):
    graph, runs = GRAPHS[name]()
    host, arm = (compile_runnable(graph, each) for each in ("host", "arm-dotprod"))
    for inputs in runs:
        assert_same_bits(arm.run(inputs), host.run(inputs))


def loop_while(rows):
    """It goes on for as long as `x` is positive."""
    g = Graph()
    x = g.input("x", (), "float32")

    def step(g, i, goes_on, value):
        return g.Greater(x, np.float32(0)), g.Neg(value), *rows(g, value)

    body = g.subgraph(step, *LOOP, "float32")
    results = g.Loop(None, np.True_, x, body=body, outputs=len(body.output) - 1)
    return g.model(*np.atleast_1d(results).tolist())


@pytest.mark.parametrize("target", ["host", "reference"])
def test_ctrl_c_ends_an_endless_loop(target):
    model = qnnc.compile(loop_while(lambda g, value: []), target, threads=1)
    threads = threading.enumerate()
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.run({"x": np.float32(1)})
    assert time.monotonic() - started < 3
    timer.join()
    assert threading.enumerate() == threads
    assert model.run({"x": np.float32(-2)}) == [2]


def sum_of_ones():
    g = Graph()
    ones = g.Expand(g.input("x", (1, 1), "float32"), g.input("shape", (2,), "int64"), name="grow")
    return g.model(g.ReduceSum(g.Exp(ones), keepdims=0))


@pytest.mark.parametrize("target", ["host", "reference"])
def test_sizes_past_a_limit_are_an_error_that_leaves_the_model_usable(target):
    model, x = qnnc.compile(sum_of_ones(), target), np.zeros((1, 1), np.float32)
    for shape, message in [
        ((2**20, 2**20), "2,147,483,647"),
        ((2**31, 1), "node 'grow': a size must be from 0 to 2147483647, .* makes it 2147483648"),
        ((3, -2), "node 'grow': .* makes it -2"),
    ]:
        with pytest.raises(qnnc.InputError, match=message):
            model.run({"x": x, "shape": ints(*shape)})
        assert model.run({"x": x, "shape": ints(3, 5)}) == [15]


@pytest.mark.slow
def test_the_arena_has_its_limit_too(monkeypatch):
    monkeypatch.setattr("qnnc.runtime.steered_runs.MAX_ARENA_BYTES", 2**20)
    model, x = qnnc.compile(sum_of_ones()), np.zeros((1, 1), np.float32)
    with pytest.raises(qnnc.InputError, match=r"GiB in all, since \w+ is 3,000 and \w+ is 2,000"):
        model.run({"x": x, "shape": ints(2000, 3000)})
    assert model.run({"x": x, "shape": ints(100, 200)}) == [20000]


def test_an_endless_loop_that_stacks_rows_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr("qnnc.runtime.steered_runs.MAX_ARENA_BYTES", 2**20)
    model = qnnc.compile(loop_while(lambda g, value: [g.Expand(value, ints(100))]))
    with pytest.raises(qnnc.InputError, match=r"would pass the limit .* since step_\d+ is 2,\d+"):
        model.run({"x": np.float32(1)})


@pytest.mark.parametrize("as_text", [False, slow(True)])
@pytest.mark.parametrize("rows, expected", [(2, (2, 3)), slow(9, (18, 4))])
def test_fixed_sizes_fold_the_branch_that_they_decide(rows, expected, as_text):
    g = Graph()
    x = g.input("x", ("n", 4), "float32")
    long = g.subgraph(lambda g: [g.Concat(x, g.Tanh(x), axis=0)])
    short = g.subgraph(lambda g: [g.MatMul(x, floats(4, 3))])
    graph = g.model(g.If(g.Greater(g.Size(x), np.int64(20)), then_branch=long, else_branch=short))
    source, shapes = to_module(graph, "the graph") if as_text else graph, {"x": (rows, 4)}
    assert rewritten_program(source).steering is not None
    assert rewritten_program(source, shapes=shapes).steering is None
    model, inputs = qnnc.compile(source, shapes=shapes), {"x": floats(rows, 4)}
    assert model.outputs[0].shape == expected
    assert_same_bits(model.run(inputs), qnnc.compile(source).run(inputs))
