"""The text of a model that branches, loops or decides sizes says all that it computes."""

from functools import cache

import pytest
from steered_graphs import GRAPHS
from support import assert_same_bits, slow
from upstream_mlir import run_upstream

import qnnc
from qnnc.dialects.program import Program
from qnnc.driver.sources import to_module
from qnnc.frontend.text import parse, to_text
from qnnc.lowering.pipeline import pipeline, run_passes

LOOP_AND_BRANCH = "loops_within_loops"
EACH_KIND = LOOP_AND_BRANCH, "rows_until_done", "growing_cache", "masked_update", "lstm"
# MLIR 22's expand-strided-metadata crashes on the two dynamic sizes of that reshape.
UPSTREAM_RUNS = [name for name in GRAPHS if name != "reshape_to_data"]


@cache
def original(name):
    """The graph, and each run's inputs and outputs."""
    graph, runs = GRAPHS[name]()
    model = qnnc.compile(graph, compile_at_run=False)
    return graph, [(inputs, model.run(inputs)) for inputs in runs]


def assert_compiles_on(text, runs):
    module = parse(text, "the text")
    assert to_text(module) == text
    model = qnnc.compile(module)
    for inputs, outputs in runs:
        assert_same_bits(model.run(inputs), outputs)


def lowered(graph, stage):
    program = Program(to_module(graph, "the graph"))
    run_passes(program.module, pipeline(program, None, stage))
    return program


@pytest.mark.parametrize("stage", ["linalg", *map(slow, ["qnn", "loops", "llvm"])])
def test_text_of_each_stage(stage):
    graph, runs = original(LOOP_AND_BRANCH)
    assert_compiles_on(to_text(lowered(graph, stage).module), runs)


@pytest.mark.slow
def test_a_check_must_name_one_of_the_faults():
    text = to_text(lowered(original(LOOP_AND_BRANCH)[0], "loops").module)
    with pytest.raises(qnnc.ModelError, match=r"must start with its fault, from 1 to \d"):
        qnnc.compile(parse(text.replace('"2: stopped"', '"99: stopped"'), "the text"))


@pytest.mark.slow
@pytest.mark.parametrize("name", EACH_KIND)
def test_text_after_each_pass(name):
    (graph, runs), seen = original(name), set()
    program = Program(to_module(graph, "the graph"))
    for each in pipeline(program, None):
        run_passes(program.module, [each])
        if (text := to_text(program.module)) not in seen:
            seen.add(text)
            assert_compiles_on(text, runs)


@pytest.mark.parametrize("name", [n if n == LOOP_AND_BRANCH else slow(n) for n in UPSTREAM_RUNS])
def test_upstream_computes_the_same_bits(name):
    graph, runs = original(name)
    program = lowered(graph, "linalg")
    for inputs, outputs in runs[:2]:
        assert_same_bits(run_upstream(program, inputs, outputs), outputs)
