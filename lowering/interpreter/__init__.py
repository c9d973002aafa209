"""The NumPy meaning of the linalg stage, which lets `qopt --check-each` compare its passes.

It follows the ops, and not the implementation that a generic is marked with.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects import func, tensor
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import Array, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.lowering.interpreter.control_flow import Values, evaluate_routine_op, run_region
from qnnc.lowering.interpreter.generics import evaluate_generic
from qnnc.lowering.interpreter.scalars import evaluate_scalar
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.reshaping import View
from qnnc.lowering.ir.size_values import join_sizes, with_values


def evaluate_op(op: Operation, values: Values, sizes: Sequence[int]) -> list[Array]:
    """The op's results. `sizes` has the values of s0, s1 and so on."""
    if (dialect := op.dialect_name()) in ("arith", "math"):
        return [np.asarray(evaluate_scalar(op, *(values[each] for each in op.operands)))]
    if dialect in ("scf", "memref", "bufferization"):
        return evaluate_routine_op(op, values, partial(evaluate_op, sizes=sizes))

    def fixed(symbolic: Sequence[int]) -> list[int]:
        return [with_values(size, sizes) for size in symbolic]

    def part(op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> tuple[slice, ...]:
        starts = fixed(join_sizes(op.static_offsets.get_values(), op.offsets))
        counts = fixed(join_sizes(op.static_sizes.get_values(), op.sizes))
        axes = zip(starts, counts, map(int, op.static_strides.get_values()), strict=True)
        return tuple(slice(start, start + count * step, step) for start, count, step in axes)

    operands = [values[operand] for operand in op.operands]
    match op:
        case func.CallOp():
            return _call(op, operands, sizes)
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


def _call(op: func.CallOp, operands: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
    function = SymbolTable.lookup_symbol(op, op.callee)
    if not isinstance(function, func.FuncOp) or function.is_declaration:
        raise ModelError(f"{op.callee} has no body")
    return run_region(function.body, operands, {}, partial(evaluate_op, sizes=sizes))
