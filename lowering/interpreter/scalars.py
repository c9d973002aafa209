"""The NumPy meaning of scalar `arith` and `math` ops, for whole arrays of scalars at once.

An integer is held signed, whatever the ops take it for.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import Array, DType, constant_value, dtype_of
from qnnc.errors import UnsupportedError
from qnnc.lowering.ir.expressions import fma, known


def _unsigned(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def _on_unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: function(*map(_unsigned, arrays))


def _same(array: Array) -> Array:
    return array


def _fused(*arrays: Array) -> Array:
    return fma(*map(known, arrays)).array  # pyright: ignore[reportAttributeAccessIssue]


# Each result is then converted to the op's type, which is all that a cast does.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("arith.addi", "arith.addf"), np.add),
    **dict.fromkeys(("arith.subi", "arith.subf"), np.subtract),
    **dict.fromkeys(("arith.muli", "arith.mulf"), np.multiply),
    **dict.fromkeys(("arith.maxsi", "arith.maximumf"), np.maximum),
    **dict.fromkeys(("arith.minsi", "arith.minimumf"), np.minimum),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.trunci", "arith.index_cast"), _same),
    **dict.fromkeys(("arith.extsi", "arith.sitofp", "arith.fptosi"), _same),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), _unsigned),
    "arith.fptoui": lambda real: real.astype(np.uint64),
    "arith.maxui": _on_unsigned(np.maximum),
    "arith.minui": _on_unsigned(np.minimum),
    "arith.divf": np.divide,
    "arith.divsi": lambda lhs, rhs: (lhs - np.fmod(lhs, rhs)) // rhs,
    "arith.divui": _on_unsigned(np.floor_divide),
    "arith.remsi": np.fmod,
    "arith.remui": _on_unsigned(np.remainder),
    "arith.negf": np.negative,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": _on_unsigned(np.right_shift),
    "arith.select": np.where,
    "math.absf": np.abs,
    "math.fma": _fused,
    "math.roundeven": np.rint,
    "math.sqrt": np.sqrt,
}


def evaluate_scalar(op: Operation, *operands: Array) -> Array:
    """The operands broadcast."""
    match op:
        case arith.ConstantOp(value=IntegerAttr() | FloatAttr() as constant):
            result = constant.value.data
        case arith.ConstantOp() if (array := constant_value(op.result)) is not None:
            return array
        case arith.BitcastOp():
            return operands[0].view(_dtype(op.result))
        case arith.CmpiOp():
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            arrays = map(_unsigned, operands) if predicate[0] == "u" else operands
            result = getattr(operator, predicate[-2:])(*arrays)
        case arith.CmpfOp():
            predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
            result = _compare_floats(predicate, *operands)
        case _ if op.name in _FUNCTIONS:
            result = _FUNCTIONS[op.name](*operands)
        case _:
            raise UnsupportedError(f"{describe(op)} has no NumPy meaning")
    return np.asarray(result).astype(_dtype(op.results[0]), copy=False)


def _dtype(value: SSAValue) -> DType:
    return np.dtype(np.int64) if isinstance(value.type, IndexType) else dtype_of(value)


def _compare_floats(predicate: str, lhs: Array, rhs: Array) -> Any:
    has_nan = np.isnan(lhs) | np.isnan(rhs)
    plain = {"false": False, "true": True, "ord": ~has_nan, "uno": has_nan}
    if predicate in plain:
        return plain[predicate]
    holds = getattr(operator, predicate[1:])(lhs, rhs)
    return holds | has_nan if predicate[0] == "u" else holds & ~has_nan
