"""Recognising GELU, which exporters spell out before opset 20."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, dtype_of, scalar_value
from qnnc.transforms.rewriting import Rewrite, Rule


def recognise_gelu(op: nn.MulOp, rewrite: Rewrite) -> SSAValue | None:
    """`0.5 * x * (1 + erf(x / sqrt(2)))`, with the factors in any order."""
    factors = _factors(op)
    halves = [each for each in factors if _is_number(each, 0.5)]
    if dtype_of(op.result) != FLOAT32 or len(factors) != 3 or len(halves) != 1:
        return None
    factors.remove(halves[0])
    for x, other in (factors, factors[::-1]):
        erf = _without(other, nn.AddOp, 1)
        if erf is None or not isinstance(erf.owner, nn.ErfOp) or x.type != op.result.type:
            continue
        scaled = erf.owner.input
        if x in (_without(scaled, nn.DivideOp, 2**0.5), _without(scaled, nn.MulOp, 0.5**0.5)):
            return rewrite.emit(nn.GeluOp(x), erf.owner)
    return None


def _factors(op: nn.MulOp) -> list[SSAValue]:
    """The operands, with one of them taken apart if it is a product that nothing else reads."""
    for inner, other in (op.operands, reversed(op.operands)):
        if isinstance(inner.owner, nn.MulOp) and inner.has_one_use():
            return [*inner.owner.operands, other]
    return []


def _without(value: SSAValue, kind: type[nn.BinaryOp], number: float) -> SSAValue | None:
    """`x`, if `value` is that op on `x` and the number."""
    if not isinstance(op := value.owner, kind):
        return None
    if _is_number(op.rhs, number):
        return op.lhs
    return op.rhs if kind is not nn.DivideOp and _is_number(op.lhs, number) else None


def _is_number(value: SSAValue, number: float) -> bool:
    scalar = scalar_value(value)
    return scalar is not None and bool(np.isclose(scalar.item(), number, 2e-7, 0))


RULES = [Rule(nn.MulOp, recognise_gelu)]
