"""The checks of a graph that branches, loops or decides sizes.

A value inside a region cannot be returned, so these compare op by op in other ways. What steers
such a graph must be exact, so that every side takes the same way.
"""

import onnx
from support import assert_same_bits, run_onnx_runtime

from fuzz.stepping import assert_all, copy, run_as_written
from fuzz.targets import assert_matches_reference, gives_the_hosts_bits, run_on
from fuzz.unrolling import unrolled
from qnnc.dialects import qnn
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.tools.pass_check import PassCheck
from qnnc.tools.tolerance import FLOAT_TOLERANCE, differing
from qnnc.transforms.to_integer import FakeQuantizationToInteger

_WHOLE_GRAPH_TOLERANCE = 1e-3


def assert_import_keeps_meaning(source, written, inputs):
    """Against ONNX Runtime, for a graph in which no quantizer can turn a rounding into a step."""
    is_float = not any(op.dialect_name() == qnn.QNN.name for op in written.steps)
    if is_float and isinstance(source, onnx.ModelProto):
        pairs = zip(run_as_written(written, inputs), run_onnx_runtime(source, inputs), strict=True)
        for actual, expected in pairs:
            _assert_close(actual, expected, _WHOLE_GRAPH_TOLERANCE, "against ONNX Runtime")


def assert_rewrites_keep_meaning(written, inputs):
    """As `qopt --check-each` judges the rewrite that may move a near-tie."""
    program = copy(written)
    check = PassCheck(program.module, inputs)
    run_passes(program.module, pipeline(program, None, "qnn"))
    check.after(FakeQuantizationToInteger())


def assert_steers_like_reference(program, feeds, target, *options):
    """As `assert_matches_reference`."""
    outputs, used = run_on(program, feeds, target, *options)
    judge = "host" if gives_the_hosts_bits(target) else target
    if judge != target:
        for own, hosts in zip(outputs, run_on(program, feeds, judge)[0], strict=True):
            assert_same_bits(own, hosts)
    for inputs, own in zip(feeds, outputs, strict=True):
        straight, expected = unrolled(program, inputs)
        assert_same_bits(run_as_written(program, inputs), expected)
        assert [(n.shape, n.dtype) for n in own] == [(n.shape, n.dtype) for n in expected]
        if any(differing(*pair, FLOAT_TOLERANCE).any() for pair in zip(own, expected, strict=True)):
            _assert_is_only_rounding(straight, inputs, [n for n in own if n.size], judge)
    return {target, judge}, used


def _assert_is_only_rounding(straight, inputs, outputs, target):
    """The same steps in a straight line give those outputs too, and are right op by op."""
    feeds = [{name: inputs[name] for name in straight.input_names}]
    assert_matches_reference(straight, feeds, target)
    ((expected,), _) = run_on(straight, feeds, target)
    for pair in zip(outputs, expected, strict=True):
        tolerance = 0 if gives_the_hosts_bits(target) else FLOAT_TOLERANCE
        _assert_close(*pair, tolerance, f"against the unrolled graph on {target}")


def _assert_close(actual, expected, tolerance, what):
    assert actual.shape == expected.shape, what
    assert_all(~differing(actual, expected, tolerance), actual, expected, what)
