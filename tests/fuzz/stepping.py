"""Comparing op by op on equal inputs, so that one rounding's difference cannot grow.

The side under test returns chosen values as further outputs. The other side walks the graph, judges
each of them when it gets there, and carries on from it.
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.rewriter import Rewriter

import qnnc
from qnnc.artifact.sizes import Size
from qnnc.dialects.program import Program, default_output_names
from qnnc.dialects.tensors import shape_of
from qnnc.transforms.specialize import substitute_sizes


def copy(program):
    return Program(program.module.clone())


def run_as_written(program, inputs):
    return qnnc.compile(program.module, "reference", rewrites=False).run(inputs)


def exposing(program, is_exposed):
    """A copy that returns some of its values too, after its own outputs."""
    program = copy(program)
    *ops, terminator = program.main.body.block.ops
    results = [
        *terminator.operands,
        *(each for op in ops for each in op.results if is_exposed(each)),
    ]
    Rewriter.replace_op(terminator, func.ReturnOp(*results))
    program.main.update_function_type()
    names = default_output_names(len(results))
    program.module.attributes["qnnc.outputs"] = ArrayAttr(map(StringAttr, names))
    return program


def laid_out(program, inputs, outputs):
    """The ops at the given sizes, the arguments' arrays, and `outputs` by value."""
    main, arrays = program.main.clone(), [inputs[name] for name in program.input_names]
    sizes = {
        size.name: extent
        for argument, array in zip(main.args, arrays, strict=True)
        for size, extent in zip(shape_of(argument), array.shape, strict=True)
        if isinstance(size, Size)
    }
    substitute_sizes(main, sizes)
    *ops, terminator = main.body.block.ops
    claims = {}
    for value, array in zip(terminator.operands, outputs, strict=True):
        claims.setdefault(value, []).append(array)
    return ops, dict(zip(main.args, arrays, strict=True)), claims


def assert_all(is_right, actual, expected, what):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if not is_right.all():
        wrong = ~is_right
        raise AssertionError(
            f"{what}: {wrong.sum()} of {wrong.size} are wrong: "
            f"{actual[wrong][:4]} should be {expected[wrong][:4]}"
        )


def are_same(actual, expected):
    return (actual == expected) | ((actual != actual) & (expected != expected))
