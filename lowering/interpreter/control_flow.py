"""The meaning of a routine's loops and buffers, a scalar at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import arith, bufferization, memref, scf
from xdsl.ir import Operation, Region, SSAValue

from qnnc.dialects.tensors import Array, dtype_of, shape_of
from qnnc.errors import ModelError

Values = dict[SSAValue, Array]
Evaluate = Callable[[Operation, Values], list[Array]]


def run_region(
    region: Region, arguments: Sequence[Array], values: Values, evaluate: Evaluate
) -> list[Array]:
    """Returns its terminator's operands."""
    values.update(zip(region.block.args, arguments, strict=True))
    *ops, terminator = region.block.ops
    for op in ops:
        values.update(zip(op.results, evaluate(op, values), strict=True))
    return [values[each] for each in terminator.operands]


def evaluate_routine_op(op: Operation, values: Values, evaluate: Evaluate) -> list[Array]:
    def run(region: Region, *arguments: Array) -> list[Array]:
        return run_region(region, arguments, values, evaluate) if region.blocks else []

    operands = [values[operand] for operand in op.operands]
    match op:
        case scf.ForOp() if _is_test_of_many(op):
            indices = np.arange(*map(int, operands[:3]))
            return [np.asarray(run(op.body, indices, operands[3])[0].any() | operands[3])]
        case scf.ForOp() | scf.ParallelOp():
            carried = operands[3:]
            for index in np.arange(*map(int, operands[:3])):
                carried = run(op.body, np.asarray(index), *carried)
            return carried
        case scf.IfOp():
            return run(op.true_region if operands[0] else op.false_region)
        case scf.WhileOp():
            while (tested := run(op.before_region, *operands))[0]:
                operands = run(op.after_region, *tested[1:])
            return tested[1:]
        case memref.AllocOp() | memref.AllocaOp():
            return [np.zeros([*map(int, operands)] or shape_of(op.memref), dtype_of(op.memref))]
        case memref.LoadOp():
            return [np.asarray(operands[0][_inside(*operands)])]
        case memref.StoreOp():
            operands[1][_inside(*operands[1:])] = operands[0]
            return []
        case memref.ExtractAlignedPointerAsIndexOp():
            return [np.asarray(operands[0].ctypes.data)]
        case bufferization.ToBufferOp() | bufferization.ToTensorOp():
            return operands
    raise ModelError(f"{op.name} has no NumPy meaning")


def _is_test_of_many(loop: scf.ForOp) -> bool:
    """Whether it only ORs tests together, so that all its steps can be taken at once."""
    *ops, terminator = loop.body.ops
    if len(loop.results) != 1 or not ops or not isinstance(last := ops[-1], arith.OrIOp):
        return False
    found, is_pure = loop.body.block.args[1], all(op.results and not op.regions for op in ops)
    is_carried = found.get_user_of_unique_use() is last is terminator.operands[0].owner
    return is_pure and is_carried and dtype_of(found) == np.bool_


def _inside(buffer: Array, index: Array) -> Array:
    if np.any(index < 0) or np.any(index >= len(buffer)):
        raise ModelError("a routine reaches outside a buffer")
    return index
