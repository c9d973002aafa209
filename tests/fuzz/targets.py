"""A target gives the reference's bits, but for float functions and sums, which come close."""

from itertools import chain

import numpy as np
from gpus import compile_for_gpu
from runnable import compile_runnable

from fuzz.stages import lowered
from fuzz.stepping import are_same, assert_all, exposing, laid_out
from qnnc import reference
from qnnc.codegen.targets import GPU_TARGETS, find_target
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import describe
from qnnc.dialects.tensors import dtype_of

_TOLERANCE = 1e-5
_SCORE_ERROR = 2.0**-22
"""Of an attention's score, as a share of its terms."""
_SUMS = nn.Product | nn.ReduceSumOp | nn.ReduceMeanOp | nn.AvgPool2DOp
_FUNCTIONS = nn.UnaryOp | nn.PowerOp | nn.SoftmaxOp | nn.ReduceProductOp
_EXACT_FUNCTIONS = nn.AbsOp | nn.FloorOp | nn.RoundOp | nn.LeakyReluOp


def run_on(program, feeds, target, text_stages=(), random=None, as_loops=False):
    """`program` has been rewritten. Returns each run's outputs, and the implementations."""

    def run(*options):
        ready, used = lowered(program, target, *options)
        compile = compile_for_gpu if target in GPU_TARGETS else compile_runnable
        return list(map(compile(ready.module, target).run, feeds)), used

    state = random and random.getstate()
    outputs, used = run(text_stages, random)
    if as_loops and used - {"loops"}:
        if random:
            random.setstate(state)
        relabelled, _ = run((), random, True)
        for actual, expected in zip(chain(*relabelled), chain(*outputs), strict=True):
            what = f"plain loops differ from {sorted(used)} on {target}"
            assert_all(_are_same_bits(actual, expected), actual, expected, what)
        used |= {f"{name} as loops" for name in used - {"loops"}}
    return outputs, used


def gives_the_hosts_bits(target):
    return find_target(target).architecture in ("x86_64", "aarch64")


def assert_matches_reference(program, feeds, target, *options):
    """`options` are those of `run_on`. Returns the targets and the implementations that ran."""
    exposed = exposing(program, _is_approximate)
    has_islands = len(exposed.signature.outputs) > len(program.signature.outputs)
    if not has_islands or not gives_the_hosts_bits(target):
        outputs, used = run_on(exposed, feeds, target, *options)
        for inputs, own in zip(feeds, outputs, strict=True):
            _follow(exposed, inputs, own, target)
        return {target}, used

    # The host is judged op by op, and the graph as a whole must then give the host's bits.
    steps, _ = run_on(exposed, feeds, "host")
    outputs, used = run_on(program, feeds, target, *options)
    for inputs, own_steps, own in zip(feeds, steps, outputs, strict=True):
        _follow(exposed, inputs, own_steps, "host")
        for actual, expected in zip(own, own_steps, strict=False):
            what = f"{target} differs from the host's op-by-op results"
            assert_all(_are_same_bits(actual, expected), actual, expected, what)
    return {target, "host"}, used


def _is_approximate(value):
    op = value.owner
    is_inexact = isinstance(op, _SUMS | _FUNCTIONS) and not isinstance(op, _EXACT_FUNCTIONS)
    is_inexact |= isinstance(op, nn.AttentionOp) or _is_packed_float_product(op)
    return is_inexact and dtype_of(value).kind == "f"


def _is_packed_float_product(op):
    return isinstance(op, qnn.PackedDenseOp) and not op.input_scale


def _are_same_bits(actual, expected):
    same_sign = (np.signbit(actual) == np.signbit(expected)) | (expected != 0)
    return are_same(actual, expected) & same_sign


def _follow(program, inputs, outputs, target):
    ops, values, claims = laid_out(program, inputs, outputs)
    for op in ops:
        operands = [values[each] for each in op.operands]
        for value, expected in zip(op.results, reference.evaluate(op, operands), strict=True):
            values[value] = expected
            for actual in claims.get(value, ()):
                if _is_approximate(value):
                    is_right = _is_close(op, operands, actual, expected)
                else:
                    is_right = _are_same_bits(actual, expected)
                assert_all(is_right, actual, expected, f"{describe(op)} on {target}")
                values[value] = actual


def _is_close(op, operands, actual, expected):
    sizes = abs(expected)
    may_overflow = False
    if isinstance(op, _SUMS):  # terms may cancel, but their roundings do not
        (sizes,) = reference.evaluate(op, [abs(each) for each in operands])
        may_overflow = np.isinf(sizes)
    elif _is_packed_float_product(op):
        (weights,) = reference.evaluate(op, [np.eye(op.matrix[1], dtype=np.float32), *operands[1:]])
        with np.errstate(all="ignore"):
            may_overflow = np.isinf(sizes := abs(operands[0]) @ abs(weights))
    elif isinstance(op, nn.AttentionOp):
        sizes = _attention_size(op, *operands)
        may_overflow = ~np.isfinite(sizes)
    elif isinstance(op, nn.GeluOp):  # in the negative tail, 1 and the error function cancel
        sizes = np.minimum(abs(operands[0]), np.maximum(sizes, 1))
    bound = _TOLERANCE * sizes[np.isfinite(sizes)].max(initial=0) + np.finfo(np.float32).tiny
    with np.errstate(invalid="ignore"):
        is_close = abs(actual.astype(float) - expected) <= bound
    return is_close | are_same(actual, expected) | may_overflow


def _attention_size(op, queries, keys, values, first, end, sink, bias=0):
    """An error in a score is a relative one in its weight, and so grows with the score's terms."""
    with np.errstate(all="ignore"):
        longest = [np.linalg.norm(each, axis=-1).max() for each in (queries, keys)]
        terms = np.prod(longest) * op.scale.value.data + np.abs(bias).max()
        return np.array([abs(values).max() * (1 + terms * _SCORE_ERROR / _TOLERANCE)])
