"""Laying caches out so that a stream can append to them in place. See artifact/steering.py."""

from dataclasses import replace

from xdsl.dialects import func
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import Size
from qnnc.artifact.steering import CAPACITY, PITCH, TOKENS, Decided, Steering
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.size_values import numbered
from qnnc.transforms.caches import presents


def tie_caches(program: Program) -> dict[SSAValue, Size]:
    """Lists the tied inputs and outputs in the steering. Returns the pitch of each cache's values.

    The symbols must have been numbered.
    """
    inputs, outputs = program.main.args, program.steps[-1].operands
    tied, lengths = dict[int, int](), dict[SSAValue, int]()
    for index, present in presents(program):
        op, output = present.owner, outputs[index]
        if not isinstance(op, nn.AppendOp) or index in tied:
            continue
        if op.past.has_one_use() and _is_given_once(present) and _is_given_once(output):
            tied[index] = inputs.index(op.past)
            lengths[op.past] = shape_of(op.past)[TOKENS]
            lengths[present] = lengths[output] = shape_of(output)[TOKENS]
    if not tied:
        return {}

    distinct = [*dict.fromkeys(lengths.values())]
    names = CAPACITY, *(f"{PITCH}{number}" for number in range(len(distinct)))
    steering = program.steering or Steering((), (), may_not_end=False)
    program.steering = replace(
        steering,
        sizes=(*steering.sizes, *map(Decided, names)),
        tied=tuple((input, output) for output, input in tied.items()),
    )
    first = program.slots.index(names[1])
    return {
        value: numbered(first + distinct.index(length), may_be_0=True)
        for value, length in lengths.items()
    }


def _is_given_once(value: SSAValue) -> bool:
    return sum(isinstance(use.operation, func.ReturnOp | nn.YieldOp) for use in value.uses) == 1
