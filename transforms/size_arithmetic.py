"""Folding arithmetic on shapes while the sizes in them are still symbols."""

import operator
from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.sizes import SizeNeeded, always_holds, is_fixed, may_hold
from qnnc.dialects import nn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import (
    ACCUMULATORS,
    BOOL,
    Array,
    constant_op,
    constant_value,
    dtype_of,
    shape_of,
)
from qnnc.reference.interpreter import meaning

LONGEST = 64
"""A longer tensor is data rather than a shape."""


def sizes_in(value: SSAValue) -> Array | None:
    """The contents of a tensor, if each element is an integer or a `Size`."""
    if isinstance(value.owner, nn.SizesOp):
        return value.owner.values
    array = constant_value(value)
    return None if array is None or array.dtype.kind not in "iub" else array


def sizes_op(values: Array, dtype: np.dtype) -> Operation:
    if is_fixed(*values.flat):
        return constant_op(values.astype(np.int64).astype(dtype))
    return nn.SizesOp(values, dtype)


def _equal(lhs: int, rhs: int) -> bool:
    if lhs != rhs and may_hold(lhs - rhs) and may_hold(rhs - lhs):
        raise SizeNeeded.of(lhs, rhs)
    return lhs == rhs


def _divide(lhs: int, rhs: int) -> int:
    """Rounding down is rounding toward zero only for what is not negative."""
    if not is_fixed(rhs) and may_hold(rhs - 1):
        return lhs // rhs  # which leaves nothing over, or else raises
    if not always_holds(lhs) or not always_holds(rhs - 1):
        raise SizeNeeded.of(lhs, rhs)
    return lhs // rhs


BINARY: dict[type[Operation], Callable[[int, int], int]] = {
    nn.AddOp: operator.add,
    nn.SubtractOp: operator.sub,
    nn.MulOp: operator.mul,
    nn.DivideOp: _divide,
    nn.MaximumOp: max,
    nn.MinimumOp: min,
    nn.EqualOp: _equal,
    nn.LessOp: operator.lt,
}
_REDUCTIONS = {nn.ReduceProductOp: operator.mul, nn.ReduceSumOp: operator.add}
Movement = nn.ReshapeOp | nn.TransposeOp | nn.BroadcastOp | nn.SliceOp | nn.ConcatenateOp


def fold_sizes(op: TensorOp) -> Operation | None:
    """The `nn.sizes` or the constant that an op on `nn.sizes` comes to."""
    shape, dtype = shape_of(op.result), dtype_of(op.result)
    if not is_fixed(*shape) or prod(shape) > LONGEST or dtype not in (*ACCUMULATORS, BOOL):
        return None
    if not any(isinstance(operand.owner, nn.SizesOp) for operand in op.operands):
        return None
    operands = [each for each in map(sizes_in, op.operands) if each is not None]
    if len(operands) < len(op.operands):
        return None
    try:
        values = _evaluate(op, [each.astype(object) for each in operands])
    except SizeNeeded:
        return None  # it is computed at run time instead
    return None if values is None else sizes_op(np.array(values, object).reshape(shape), dtype)


def _evaluate(op: TensorOp, operands: list[Array]) -> object:
    if type(op) in BINARY:
        return [BINARY[type(op)](*pair) for pair in np.broadcast(*operands)]
    if type(op) in _REDUCTIONS and prod(shape_of(op.result)) == 1:
        return reduce(_REDUCTIONS[type(op)], operands[0].flat)  # pyright: ignore[reportArgumentType]
    if isinstance(op, nn.SelectOp):
        return np.where(operands[0].astype(bool), *operands[1:])
    if isinstance(op, nn.CastOp) and dtype_of(op.result) != BOOL:
        return operands[0]
    return meaning(op, *operands) if isinstance(op, Movement | nn.GatherOp) else None
