"""Recognising a decoder's caches: the inputs that it appends tokens to, and gives back."""

from xdsl.ir import SSAValue

from qnnc.artifact.steering import TOKENS
from qnnc.dialects import nn
from qnnc.dialects.nn.control import yielded
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import shape_of


def ways_of(value: SSAValue) -> list[SSAValue]:
    """What each branch gives for it, or else itself."""
    if not isinstance(op := value.owner, nn.IfOp):
        return [value]
    return [yielded(region)[op.results.index(value)] for region in op.regions]


def past_of(value: SSAValue) -> SSAValue | None:
    """The tensor that it appends tokens to, if it does."""
    if isinstance(op := value.owner, nn.AppendOp):
        return op.past
    if isinstance(op, nn.ConcatenateOp) and len(op.inputs) == 2 and len(shape_of(value)) == 4:
        return op.inputs[0] if op.axis.value.data % 4 == TOKENS else None
    return None


def presents(program: Program) -> list[tuple[int, SSAValue]]:
    """Each value that appends to an input, after the index of the output that it becomes."""
    body = program.main.body.block
    outputs = enumerate(body.last_op.operands if body.last_op else ())
    return [(n, way) for n, each in outputs for way in ways_of(each) if past_of(way) in body.args]
