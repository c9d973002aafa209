"""Models of one product, whose implementation a test chooses."""

import numpy as np
from runnable import compile_runnable
from support import assert_same_bits

import qnnc
from qnnc.dialects.program import Program
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.linalg.selection import undecided
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target


def before_the_choice(module, target="x86-avx2"):
    """The program, its one product, and the options for that."""
    program = Program(module.clone())
    passes = pipeline(program, target, "linalg")
    names = [each.name for each in passes]
    run_passes(program.module, passes[: names.index("select-implementations")])
    ((generic, nest),) = undecided(program)
    options = ranked_options(nest, choose_target(program, target))
    return program, generic, [each.choice for each in options]


def forced(module, target, *words):
    """A model whose one product takes the best option that has all the words in its name."""
    program, generic, options = before_the_choice(module, target)
    matches = [each for each in options if all(word in str(each) for word in words)]
    if not matches:
        return None
    generic.attributes |= matches[0].attributes
    return compile_runnable(program.module, target)


def convolution(shape, weights, dtype="uint8", **options):
    b = qnnc.Builder()
    return b.build(b.conv2d(b.input("x", shape, dtype), weights.astype(np.int8), **options))


def assert_exact(model, module, *inputs):
    reference = qnnc.compile(module, "reference")
    for x in inputs:
        assert_same_bits(model.run({"x": x}), reference.run({"x": x}))
