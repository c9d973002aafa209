"""The rewrites keep the float meaning: a step differs only where float rounding decides it.

How far rounding can move a value is measured, by computing each float op again several times with
its result disturbed in the last bits.
"""

import numpy as np
from support import assert_same_bits

from fuzz.stepping import are_same, assert_all, copy, exposing, laid_out, run_as_written
from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import describe
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.pipeline import pipeline, run_passes

_TRIALS = 5
_DISTURBANCE = 2.0**-20
_MARGIN = 8
"""Together, these allow about 1e-5 of a value that no cancellation has magnified."""


def rewritten(program):
    program = copy(program)
    run_passes(program.module, pipeline(program, None, "qnn"))
    program.module.verify()
    return program


def assert_keeps_meaning(written, result, inputs):
    """`result` is `written` after the rewrites."""
    outputs = run_as_written(result, inputs)
    exposed = exposing(written, _is_decision)
    if len(exposed.signature.outputs) == len(outputs):
        _follow(written, inputs, outputs)
        return
    decisions = run_as_written(rewritten(exposed), inputs)
    _follow(exposed, inputs, decisions)
    # A value that is an output keeps some rewrites from applying, so hold those to the same steps.
    if not all(are_same(*pair).all() for pair in zip(outputs, decisions, strict=False)):
        _follow(exposed, inputs, [*outputs, *decisions[len(outputs) :]])


def assert_rewrites_are_done(result, inputs):
    """Compiling from the text of the qnn stage runs them again, which must change no result."""
    if not (again := rewritten(result)).module.is_structurally_equivalent(result.module):
        assert_same_bits(run_as_written(again, inputs), run_as_written(result, inputs))


def _is_decision(value):
    """A quantize's result, or a float that an op turns into integers in some other way."""
    if isinstance(value.owner, qnn.QuantizeOp):
        return True
    others = qnn.DynamicQuantizeOp | qnn.QuantizeBlocksOp | qnn.SimulatedOp | nn.LessOp
    others |= nn.EncodeOp
    is_float = dtype_of(value).kind == "f"
    return is_float and any(isinstance(use.operation, others) for use in value.uses)


def _follow(program, inputs, outputs):
    ops, values, claims = laid_out(program, inputs, outputs)
    random, trials = np.random.default_rng(0), [{} for _ in range(_TRIALS)]

    def doubt(value):
        with np.errstate(invalid="ignore"):
            own = values[value].astype(float)
            others = [trial.get(value, own) for trial in trials]
            gaps = [np.where(are_same(each, own), 0, abs(each - own)) for each in others]
        return _MARGIN * np.nan_to_num(np.max(gaps, axis=0), nan=np.inf, posinf=np.inf)

    for op in ops:
        operands = [values[each] for each in op.operands]
        values.update(zip(op.results, reference.evaluate(op, operands), strict=True))
        if op.operands and dtype_of(op.results[0]).kind == "f":
            for trial in trials:
                disturbed = [trial.get(each, values[each]) for each in op.operands]
                trial[op.results[0]] = _disturb(reference.evaluate(op, disturbed)[0], random)
        for value in op.results:
            expected = values[value]
            for actual in claims.get(value, ()):
                is_right = are_same(actual, expected)
                if is_right.all():
                    pass
                elif isinstance(op, qnn.QuantizeOp):
                    is_right |= _is_near_tie(op, operands, doubt(op.input), actual, expected)
                elif expected.dtype.kind == "f":
                    with np.errstate(invalid="ignore"):
                        is_right |= np.isinf(doubt(value))
                        is_right |= abs(actual.astype(float) - expected) <= doubt(value)
                assert_all(is_right, actual, expected, f"the rewrites change {describe(op)}")
            if value in claims and _is_decision(value):
                values[value] = claims[value][-1]
                for trial in trials:
                    trial.pop(value, None)


def _disturb(values, random):
    with np.errstate(all="ignore"):
        size = np.maximum(abs(values.astype(float)) * _DISTURBANCE, 2.0**-147 * (values != 0))
        moved = values + size * random.uniform(-1, 1, values.shape)
        return np.where(np.isfinite(values), moved, values).astype(values.dtype)


def _is_near_tie(op, operands, doubt, actual, expected):
    real, *parameters = operands
    with np.errstate(all="ignore"):
        doubt = doubt + abs(np.nan_to_num(real)) * _DISTURBANCE
        ends = [(real + sign * doubt).astype(real.dtype) for sign in (-1, 1)]
    low, high = np.sort([reference.evaluate(op, [end, *parameters])[0] for end in ends], 0)
    # Where the doubt is many steps wide, the float graph itself does not decide on one of two.
    is_undecided = high.astype(int) - low > _MARGIN
    is_one_step = abs(actual.astype(int) - expected) <= 1
    return np.isinf(doubt) | ((low <= actual) & (actual <= high) & (is_one_step | is_undecided))
