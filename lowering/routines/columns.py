"""What routines that walk down the columns of a matrix share."""

from collections.abc import Callable
from functools import cache

from xdsl.ir import Block

from qnnc.artifact.sizes import always_holds
from qnnc.dialects.tensors import DType
from qnnc.lowering.ir.expressions import Expr, maximum, minimum, to_body
from qnnc.lowering.ir.structured import Index, ScalarCode

_STRIP = 256
"""How many columns a task takes: enough that two tasks seldom write to one cache line."""
_COMBINATIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "set": lambda old, new: new,
    "add": Expr.__add__,
    "mul": Expr.__mul__,
    "max": maximum,
    "min": minimum,
}


def strips(columns: int) -> int:
    return 1 if always_holds(_STRIP - columns) else -(-columns // _STRIP)


def strip(code: ScalarCode, number: Index, columns: int) -> tuple[Index, Index]:
    """Its first column, and the one after its last."""
    if strips(columns) == 1:
        return 0, columns
    return number * _STRIP, code.minimum(number * _STRIP + _STRIP, columns)


@cache
def combination(name: str, dtype: DType) -> Block:
    """Takes two scalars."""
    lhs, rhs, result = (Expr((), dtype) for _ in range(3))
    return to_body([lhs, rhs, result], _COMBINATIONS[name](lhs, rhs))
