"""The fixed-point ops: the reference against exact fractions, and the code against it."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest
from runnable import compile_runnable
from support import assert_same_bits, random_array, slow
from xdsl.builder import Builder
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

import qnnc
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import constant_op, tensor_type
from qnnc.reference.fixed_point import scaled

ROUNDINGS = qnn.RescaleOp.ROUNDINGS
TARGETS = ["host", *map(slow, ("generic", "arm-dotprod", "hexagon-hvx"))]
EXTREMES = [0, 1, -1, 2**30, -(2**30), 2**31 - 1, -(2**31)]


def module_of(inputs, write):
    """`write(constant, *arguments)` gives the ops whose results are the outputs."""
    body = Block(arg_types=[tensor_type(each.shape, each.dtype) for each in inputs.values()])
    builder = Builder(InsertPoint.at_end(body))
    ops = write(lambda array: builder.insert(constant_op(np.asarray(array))).result, *body.args)
    results = [builder.insert(op).result for op in list(ops)]
    return Program.create(body, results, [*inputs], [f"y{n}" for n in range(len(results))]).module


def check(target, inputs, write):
    module = module_of(inputs, write)
    expected = qnnc.compile(module, "reference").run(inputs)
    assert_same_bits(compile_runnable(module, target).run(inputs), expected)


def exactly(value, multiplier, shift, rounding):
    def upward(fraction):
        return floor(fraction + Fraction(1, 2))

    def to_nearest(fraction):
        return upward(fraction) if fraction > 0 else -upward(-fraction)

    if rounding != qnn.TWICE:
        rounded = upward if rounding == qnn.UPWARD else to_nearest
        return rounded(Fraction(value * multiplier, 2**shift))
    raised = (value * 2 ** max(31 - shift, 0) + 2**31) % 2**32 - 2**31
    high = upward(Fraction(raised * multiplier, 2**31))
    return to_nearest(Fraction(high, 2 ** max(shift - 31, 0)))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_reference_is_exact(rounding):
    values, shifts = [*EXTREMES, *range(-7, 8), 12345678], (0, 1, 2, 30, 31, 32, 33, 62, 63)
    cases = [(x, m, s) for x in values for m in (*EXTREMES, 1518500250) for s in shifts]
    actual = scaled(*np.transpose(cases), rounding)
    assert actual.tolist() == [exactly(*case, rounding) for case in cases]


@pytest.mark.parametrize("target", TARGETS)
def test_any_operands_at_run_time(target):
    random = np.random.default_rng(0)
    x, m = (np.int32([*EXTREMES, 3, -3, *random_array(random, 7, "int32")]) for _ in range(2))
    inputs = {"x": x, "m": m[:, None], "s": np.arange(-2, 66, dtype=np.int32)[:, None, None]}

    def write(constant, x, m, s):
        for rounding in ROUNDINGS:
            for zero_point in (np.int32(0), np.uint8(7)):
                yield qnn.RescaleOp(x, m, s, constant(zero_point), rounding=rounding)

    check(target, inputs, write)


@pytest.mark.parametrize("target", TARGETS)
def test_every_bounded_input_by_constants(target):
    """Powers of 2 among the multipliers make ties of both roundings."""
    random = np.random.default_rng(1)
    inputs = {"x": np.arange(-(2**15), 2**15, 3, dtype=np.int16)[:, None]}
    multipliers = np.int32(
        [0, 2**30, 2**30, 3 << 29, 2**31 - 1, *random.integers(2**30, 2**31, 11)]
    )

    def write(constant, x):
        for shifts, zero_point, bias in (
            (np.arange(28, 44), np.int8(3), 100),
            (np.arange(31, 47), np.int8(-128), -100),
            (np.arange(48, 64), np.uint8(200), 2**29 - 2**15 - 1),
            (np.arange(48, 64), np.uint8(200), 2**29),
            (np.arange(20, 36), np.int32(0), 0),
            (np.full(16, 33), np.int16(-9), 1),
        ):
            operands = multipliers, np.int32(shifts), zero_point, np.int32(bias)
            yield qnn.RescaleOp(x, *map(constant, operands))
        yield qnn.RescaleOp(x, *map(constant, (np.int32(2**30), np.int32(29), np.int16(1))))

    check(target, inputs, write)


@pytest.mark.parametrize("target", TARGETS)
def test_one_rounding_on_either_side_of_32_bits(target):
    inputs = {"x": np.int16([*range(-(2**15), 2**15, 5), 2**15 - 1])[:, None]}
    shifts = np.int32([1, 2, 9, 16, 30])

    def write(constant, x):
        for rounding in (qnn.UPWARD, qnn.TO_NEAREST):
            for multiplier in (1, -3, 49_000, 2**16):
                operands = np.int32(multiplier), shifts, np.int16(2**15 - 99), np.int32(-2)
                yield qnn.RescaleOp(x, *map(constant, operands), rounding=rounding)

    check(target, inputs, write)


@pytest.mark.parametrize("target", TARGETS)
def test_mean_pool(target):
    random = np.random.default_rng(2)
    shape = (1, 8, 24, 24)
    inputs = {dtype: random_array(random, shape, dtype) for dtype in ("int8", "int16")}
    inputs["int16"][:, 0] = -(2**15)

    def write(_, narrow, wide):
        yield qnn.MeanPool2DOp(narrow, nn.Window((2, 3), padding=(1, 1, 0, 1)))
        yield qnn.MeanPool2DOp(wide, nn.Window((24, 22)))

    check(target, inputs, write)
