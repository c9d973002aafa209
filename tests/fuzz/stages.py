"""Printed IR parses back, and compiling resumes from it."""

from itertools import takewhile

from upstream_mlir import assert_upstream_verifies
from xdsl.dialects.builtin import StringAttr

from fuzz.stepping import copy
from qnnc.dialects.program import STAGES, Program
from qnnc.frontend import text
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.implementations.choice import IMPLEMENTATION, LOOPS
from qnnc.lowering.ir.nest import generics
from qnnc.lowering.linalg.selection import (
    SelectImplementations,
    undecided,
)
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target


def reparsed(program, generic=False):
    printed = text.to_text(program.module, generic)
    module = text.parse(printed, f"the {program.stage} stage")
    assert text.to_text(module, generic) == printed, f"the {program.stage} stage prints differently"
    if program.stage == "linalg":
        assert_upstream_verifies(printed)
    return Program(module)


def lowered(program, target, text_stages=(), random=None, as_loops=False):
    """A copy that is ready for `qnnc.compile`, and the implementations that it uses.

    It has been through the text of each of `text_stages`. With `random`, each layer takes
    any option that a tuning log could choose: layers this small would seldom get the others. With
    `as_loops`, every reduction is marked as plain loops once it has been packed for another.
    """
    program, used = copy(program), set()

    def note_implementations(_):
        if program.is_on_tensors:
            for generic in generics(program.steps):
                used.add(getattr(generic.attributes.get(IMPLEMENTATION), "data", None))

    passes = pipeline(program, target, "linalg", rewrites=False)
    before = list(takewhile(lambda each: type(each) is not SelectImplementations, passes))
    run_passes(program.module, before, after_each=note_implementations)
    if random and before != passes:
        _choose_at_random(program, target, random)
    run_passes(program.module, passes[len(before) :], after_each=note_implementations)
    for op in program.module.walk() if as_loops else ():
        if IMPLEMENTATION in op.attributes:
            op.attributes[IMPLEMENTATION] = StringAttr(LOOPS)
    for stage in STAGES[1:]:
        if stage in text_stages:
            if stage != "linalg":
                run_passes(program.module, pipeline(program, target, stage))
            program = reparsed(program)
    return program, used - {None}


def _choose_at_random(program, target, random):
    for generic, nest in undecided(program):
        kinds = {}
        for option in ranked_options(nest, choose_target(program, target)):
            kinds.setdefault(option.choice.implementation, []).append(option.choice.attributes)
        weights = [{"loops": 1, "dot-product": 3}.get(name, 6) for name in kinds]
        generic.attributes |= random.choice(*random.choices([*kinds.values()], weights))
