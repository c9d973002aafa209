"""Where a float tensor comes from, and where it goes."""

from collections.abc import Callable
from math import inf
from types import UnionType

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import constant_value, dtype_of
from qnnc.transforms.to_integer.movement_ops import Selection, data_operands
from qnnc.transforms.to_integer.preconditions import before_float16

_DEPTH = 12
"""How many ops back the search goes. It keeps the pass linear in the size of the graph."""
_LARGEST = float(np.finfo(np.float32).max)
LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


def comes_from_integers(value: SSAValue, depth: int = _DEPTH) -> bool:
    """Whether simple arithmetic makes `value` of dequantized tensors and constants.

    Such a value is never NaN, which quantizes to the zero point and so would not keep its order.
    """
    op = value.owner
    if (constant := constant_value(value)) is not None:
        return not np.isnan(constant).any()
    if depth and (unrounded := before_float16(value)) is not None:
        return comes_from_integers(unrounded, depth - 1)
    if depth and isinstance(op, Selection):
        return all(comes_from_integers(each, depth - 1) for each in data_operands(op))
    return is_finite(value, depth)


def is_finite(value: SSAValue, depth: int = _DEPTH) -> bool:
    return _magnitude(value, depth) < _LARGEST


def _magnitude(value: SSAValue, depth: int) -> float:
    """A bound on `|value|`, or infinity if it might not be finite."""
    op = value.owner
    if (constant := constant_value(value)) is not None:
        bound = float(abs(constant).max())
    elif isinstance(op, qnn.DequantizeOp):
        scale = constant_value(op.scale)
        steps = 2.0 ** (8 * dtype_of(op.input).itemsize)
        bound = inf if scale is None else float(abs(scale).max()) * steps
    elif (unrounded := before_float16(value)) is not None:
        bound = _magnitude(unrounded, depth)
        bound = bound if bound <= LARGEST_FLOAT16 else inf
    elif depth and isinstance(op, Operation):
        bound = _magnitude_of_result(op, lambda operand: _magnitude(operand, depth - 1))
    else:
        bound = inf
    return bound if bound < _LARGEST else inf


def _magnitude_of_result(op: Operation, of: Callable[[SSAValue], float]) -> float:
    if isinstance(op, Selection):
        return max(map(of, data_operands(op)))
    match op:
        case nn.AddOp() | nn.SubtractOp() | nn.BiasAddOp():
            return sum(map(of, op.operands))
        case nn.MulOp():
            return of(op.lhs) * of(op.rhs)
        case nn.DivideOp() if (divisor := constant_value(op.rhs)) is not None and divisor.all():
            return of(op.lhs) / float(abs(divisor).min())
        case nn.AvgPool2DOp() | nn.ReduceMeanOp():
            return of(op.input)
        case _:
            return inf


def only_feeds(value: SSAValue, ends: type[Operation] | UnionType, through: UnionType) -> bool:
    """Whether every path from `value` passes only ops of the kinds `through`, to one of `ends`."""
    pending, seen = [value], set[Operation]()
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if user in seen or isinstance(user, ends):
                continue
            if not isinstance(user, through):
                return False
            seen.add(user)
            pending.extend(user.results)
    return True
