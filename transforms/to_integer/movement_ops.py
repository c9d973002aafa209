"""The ops that only move or choose values, and where they take the parameters' axis."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Shape, dtype_of, shape_of
from qnnc.transforms.rewriting import Declined, rebuilt

Layout = nn.ReshapeOp | nn.TransposeOp
Movement = Layout | nn.SliceOp | nn.BroadcastOp | nn.GatherOp
"""Copies elements of its first operand."""
Extreme = nn.MaxPool2DOp | nn.ReduceMaxOp | nn.ReduceMinOp
"""Chooses among the elements of one operand by their order."""
Clamp = nn.MaximumOp | nn.MinimumOp
Merge = nn.ConcatenateOp | nn.SelectOp | nn.PadOp | Clamp
"""Takes each element from one of several operands."""
Selection = Movement | Extreme | Merge


def data_operands(op: Selection) -> Sequence[SSAValue]:
    """The operands whose values reach the result, unlike indices and conditions."""
    if isinstance(op, nn.SelectOp):
        return op.operands[1:]
    return op.operands[:1] if isinstance(op, nn.GatherOp) else op.operands[:]


def apply_to(op: Selection, *data: SSAValue) -> TensorOp:
    """`op` on other data, of the same shapes but of any type."""
    before = [op.condition] if isinstance(op, nn.SelectOp) else []
    after = [op.indices] if isinstance(op, nn.GatherOp) else []
    return rebuilt(op, [*before, *data, *after], shape_of(op.result), dtype_of(data[0]))


def gathered_axis(op: nn.GatherOp) -> int:
    return op.axis.value.data % len(shape_of(op.input))


def axis_after(op: Movement | Extreme, axis: int) -> int:
    """The axis of the result that `axis` of the input becomes. A slice may shorten it."""
    if (carried := _carry(op, axis)) is None:
        raise _lost(op, axis)
    return carried


def axis_before(op: Movement | Extreme, axis: int) -> int:
    """The axis of the input that becomes `axis` of the result."""
    for candidate in range(len(shape_of(op.input))):
        if _carry(op, candidate) == axis:
            return candidate
    raise _lost(op, axis)


def _carry(op: Movement | Extreme, axis: int) -> int | None:
    old, new = shape_of(op.input), shape_of(op.result)
    match op:
        case nn.TransposeOp():
            return op.permutation.get_values().index(axis)
        case nn.SliceOp():
            return axis
        case nn.BroadcastOp():
            carried = axis + len(new) - len(old)
            return carried if new[carried] == old[axis] else None
        case nn.GatherOp():
            if axis == gathered_axis(op):
                return None
            return axis if axis < gathered_axis(op) else axis + len(new) - len(old)
        case nn.MaxPool2DOp():
            return axis if axis < 2 else None
        case nn.ReduceOp():
            return None if axis in op.reduced_axes else axis
        case nn.ReshapeOp():
            for candidate, extent in enumerate(new):
                if extent == old[axis] and prod(new[:candidate]) == prod(old[:axis]):
                    return candidate
            return None


def _lost(op: Operation, axis: int) -> Declined:
    return Declined(op, f"it does not keep axis {axis}, along which its parameters lie")


def broadcast_axis(source: qnn.ScaledOp, result: SSAValue) -> int | None:
    """The axis of `result` along which the parameters lie, once `source` is broadcast to it."""
    axis = source.channel_axis
    return None if axis is None else axis + len(shape_of(result)) - len(shape_of(source.result))


def channel_shape(op: qnn.ScaledOp) -> Shape:
    """The shape in which a vector of parameters broadcasts against the op's result."""
    if op.channel_axis is None:
        return ()
    extent, *inner = shape_of(op.result)[op.channel_axis :]
    return (extent, *[1] * len(inner))
