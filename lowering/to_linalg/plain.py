"""Constants, and the `nn` arithmetic that works element by element."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects import arith
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects import nn
from qnnc.dialects.tensors import constant_value
from qnnc.lowering.ir.expressions import Expr, known, maximum, minimum, where
from qnnc.lowering.to_linalg.casts import carrier
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.functions import power


def _divide(lhs: Expr, rhs: Expr) -> Expr:
    if lhs.dtype.kind == "f":
        return lhs / rhs
    # A CPU traps on a division by 0, and on one of the most negative integer by -1.
    if lhs.dtype.kind == "u":
        return where(rhs.equals(0), 0, lhs / maximum(rhs, 1))
    would_trap = rhs.equals(0) | rhs.equals(-1)
    return where(would_trap, lhs * rhs, lhs / where(would_trap, 1, rhs))


_BINARY: dict[type[nn.BinaryOp], Callable[[Expr, Expr], Expr]] = {
    nn.AddOp: Expr.__add__,
    nn.SubtractOp: Expr.__sub__,
    nn.MulOp: Expr.__mul__,
    nn.DivideOp: _divide,
    nn.PowerOp: power,
    nn.MaximumOp: maximum,
    nn.MinimumOp: minimum,
    nn.EqualOp: lambda lhs, rhs: lhs.equals(rhs).astype(np.uint8),
    nn.LessOp: lambda lhs, rhs: (lhs < rhs).astype(np.uint8),
}


@lower.register
def constant(op: arith.ConstantOp, emitter: Emitter) -> Expr:
    if (array := constant_value(op.result)) is None:
        raise PassFailedException(f"a constant must be a dense tensor, not a {op.result.type}")
    return known(array.view(carrier(array.dtype)))


@lower.register
def binary(op: nn.BinaryOp, emitter: Emitter) -> Expr:
    return _BINARY[type(op)](emitter[op.lhs], emitter[op.rhs])


@lower.register
def select(op: nn.SelectOp, emitter: Emitter) -> Expr:
    return where(emitter[op.condition] > 0, emitter[op.chosen], emitter[op.otherwise])


@lower.register
def bias_add(op: nn.BiasAddOp, emitter: Emitter) -> Expr:
    input = emitter[op.input]
    return input + emitter[op.bias].along(op.axis.value.data, len(input.shape))
