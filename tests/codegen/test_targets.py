"""Every instruction of every target, natively or emulated, against the reference."""

import itertools

import numpy as np
import pytest
from runnable import compile_runnable, on_every_target
from support import assert_same_bits, random_array, random_inputs

import qnnc
from qnnc.codegen.targets import TARGETS
from qnnc.dialects.program import Program
from qnnc.lowering.pipeline import pipeline, run_passes

INSTRUCTIONS = [
    pytest.param(name, instruction, id=f"{name}-{instruction.name}")
    for name, target in TARGETS.items()
    for instruction in target.instructions
    if not instruction.is_float and not instruction.saturates
]
"""One that can saturate needs constant weights, and is in test_implementations.py."""


def extremes(random, shape, dtype):
    limits = np.iinfo(dtype)
    return random.choice([limits.min, limits.max], shape).astype(dtype)


def instructions_used(module, target):
    program = Program(module.clone())
    run_passes(program.module, pipeline(program, target, "linalg"))
    return {
        op.attributes["instruction"].data
        for op in program.module.walk()
        if "instruction" in op.attributes
    }


@pytest.mark.parametrize("target, instruction", INSTRUCTIONS)
def test_instruction_on_awkward_shapes_and_extreme_values(target, instruction):
    random, b, outputs = np.random.default_rng(0), qnnc.Builder(), []
    # Two 16-bit operands would overflow the sums, and so take plain loops.
    lhs, rhs = instruction.lhs, np.int8 if instruction.rhs == np.int16 else instruction.rhs
    # Run-time weights keep their signedness. Groups of exactly one vector suit this instruction.
    group = instruction.lanes * instruction.rows
    for name, shape, weights, options in [
        ("odd", (2, 5, 7, 6), (19, 5, 3, 2), {"padding": (2, 0, 1, 1), "strides": (2, 1)}),
        ("deep", (1, 48, 3, 3), (35, 48, 1, 1), {}),
        ("grouped", (1, 6, 4, 5), (2 * group, 3, 2, 2), {"groups": 2}),
        ("depthwise", (1, 3 * group, 5, 4), (3 * group, 1, 3, 3), {"groups": 3 * group}),
    ]:
        x, w = b.input(name, shape, lhs), b.input(f"{name}_weights", weights, rhs)
        zero_point = random_array(random, (), lhs)
        outputs.append(b.conv2d(x, w, input_zero_point=zero_point, **options))
    module = b.build(*outputs)
    assert instruction.name in instructions_used(module, target)

    model, reference = compile_runnable(module, target), qnnc.compile(module, "reference")
    trials = [random_inputs(model)]
    trials.append({each.name: extremes(random, each.shape, each.dtype) for each in model.inputs})
    for ends in itertools.product(("min", "max"), repeat=2):
        trials.append(
            {
                each.name: np.full(
                    each.shape, getattr(np.iinfo(each.dtype), ends[index % 2]), each.dtype
                )
                for index, each in enumerate(model.inputs)
            }
        )
    for inputs in trials:
        assert_same_bits(model.run(inputs), reference.run(inputs))


@on_every_target
def test_every_signedness_takes_the_narrowest_instruction(target):
    random, b, outputs = np.random.default_rng(1), qnnc.Builder(), []
    for lhs, rhs in itertools.product(["int8", "uint8"], repeat=2):
        zero_points = {
            "input_zero_point": random_array(random, (), lhs),
            "weight_zero_point": random_array(random, (), rhs),
        }
        x = b.input(f"{lhs}_{rhs}", (1, 16, 3, 5), lhs)
        weights = random_array(random, (16, 32, 2, 2), rhs)
        outputs.append(b.conv2d_transpose(x, weights, strides=2, **zero_points))
        other = b.input(f"{lhs}_{rhs}_other", (16, 5, 9), rhs)
        outputs.append(b.batch_matmul(x, other, **zero_points))
    module, record = b.build(*outputs), TARGETS[target]
    narrowest = min(
        np.dtype(each.lhs).itemsize for each in record.instructions if not each.saturates
    )
    used = [record.find_instruction(name) for name in instructions_used(module, target)]
    assert max(np.dtype(each.lhs).itemsize for each in used) == narrowest
    model = compile_runnable(module, target)
    inputs = random_inputs(model)
    assert_same_bits(model.run(inputs), qnnc.compile(module, "reference").run(inputs))
