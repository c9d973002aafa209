"""The NumPy meaning of the linalg stage, which lets `qopt --check-each` compare its passes.

It follows the ops, and not the implementation that a generic is marked with.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import cf, func, tensor
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from qnnc.dialects.program import describe
from qnnc.dialects.scopes import BRANCHING
from qnnc.dialects.tensors import Array, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.lowering.interpreter.control_flow import Values, evaluate_routine_op, run_region
from qnnc.lowering.interpreter.generics import Vector, evaluate_generic
from qnnc.lowering.interpreter.scalars import evaluate_scalar
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.reshaping import View
from qnnc.lowering.ir.size_values import join_sizes, with_values


class Fault(Exception):
    """A check of a steered `main` has failed."""

    def __init__(self, check: cf.AssertOp) -> None:
        self.check = check


def run_main(
    main: func.FuncOp,
    arguments: Sequence[Array],
    observer: Callable[[Operation, list[Array]], None],
) -> list[Array]:
    """Any vector of sizes comes first. `observer` hears each op's results, and may change them."""

    def evaluate(op: Operation, values: Values) -> list[Array]:
        if type(op) in BRANCHING:
            return evaluate_routine_op(op, values, evaluate)
        with np.errstate(all="ignore"):
            results = evaluate_op(op, values, arguments[0] if arguments else ())
        observer(op, results)
        return results

    return run_region(main.body, arguments, {}, evaluate)


def evaluate_op(op: Operation, values: Values, sizes: Vector) -> list[Array]:
    """The op's results. `sizes` has the values that s0, s1 and so on have now."""
    if (dialect := op.dialect_name()) in ("arith", "math"):
        return [np.asarray(evaluate_scalar(op, *(values[each] for each in op.operands)))]
    if dialect in ("scf", "memref", "bufferization"):
        return evaluate_routine_op(op, values, partial(evaluate_op, sizes=sizes))

    def fixed(symbolic: Sequence[int]) -> list[int]:
        return [int(with_values(size, sizes)) for size in symbolic]

    def part(op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> tuple[Array, ...]:
        starts = fixed(join_sizes(op.static_offsets.get_values(), op.offsets))
        counts = fixed(join_sizes(op.static_sizes.get_values(), op.sizes))
        axes = zip(starts, counts, map(int, op.static_strides.get_values()), strict=True)
        return np.ix_(*(start + step * np.arange(count) for start, count, step in axes))

    operands = [values[operand] for operand in op.operands]
    match op:
        case func.CallOp():
            return _call(op, operands, sizes)
        case cf.AssertOp():
            if not operands[0]:
                raise Fault(op)
            return []
        case tensor.CastOp():
            result = operands[0]
        case GenericOp():
            result = evaluate_generic(op, values, sizes)
        case FillOp():
            result = np.full_like(operands[1], operands[0])
        case tensor.EmptyOp():
            result = np.zeros(fixed(shape_of(op.tensor)), dtype_of(op.tensor))
        case tensor.ExtractOp():
            result = operands[0][tuple(operands[1:])]
        case tensor.PadOp():
            padding = Padding.of(op)
            widths = [*zip(fixed(padding.low), fixed(padding.high), strict=True)]
            result = np.pad(operands[0], widths, constant_values=values[padding.value])
        case tensor.ExtractSliceOp():
            result = operands[0][part(op)]
        case tensor.InsertSliceOp():
            result = operands[1].copy()
            result[part(op)] = operands[0]
        case _ if isinstance(op, View):
            result = operands[0].reshape(fixed(shape_of(op.results[0])))
        case _:
            raise UnsupportedError(f"{describe(op)} has no NumPy meaning")
    return [np.asarray(result, order="C")]


def _call(op: func.CallOp, operands: Sequence[Array], sizes: Vector) -> list[Array]:
    function = SymbolTable.lookup_symbol(op, op.callee)
    if not isinstance(function, func.FuncOp) or function.is_declaration:
        raise ModelError(f"{op.callee} has no body")
    return run_region(function.body, operands, {}, partial(evaluate_op, sizes=sizes))
