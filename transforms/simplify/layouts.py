"""Merging and cancelling transposes and reshapes. All of it is exact."""

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.transforms.rewriting import Rewrite, Rule, rebuilt

# No dequantize: a transpose is cheaper before it than after.
_Elementwise = (
    nn.UnaryOp
    | nn.BinaryOp
    | nn.BiasAddOp
    | qnn.RequantizeOp
    | qnn.BinaryOp
    | qnn.TableOp
    | qnn.LeakyReluOp
)
_Epilogue = nn.BinaryOp | nn.CastOp | qnn.DequantizeOp


def merge_reshapes(op: nn.ReshapeOp, rewrite: Rewrite) -> SSAValue | None:
    if not isinstance(inner := op.input.owner, nn.ReshapeOp):
        return None
    return rewrite.emit(nn.ReshapeOp(inner.input, shape_of(op.result)), op)


def merge_transposes(op: nn.TransposeOp, rewrite: Rewrite) -> SSAValue | None:
    if not isinstance(inner := op.input.owner, nn.TransposeOp):
        return None
    first = inner.permutation.get_values()
    permutation = [first[axis] for axis in op.permutation.get_values()]
    return rewrite.emit(nn.TransposeOp(inner.input, permutation), op)


def reshape_for_transpose(op: nn.TransposeOp, rewrite: Rewrite) -> SSAValue | None:
    """A transpose that moves only axes of size 1 moves no element."""
    long_axes = [axis for axis in op.permutation.get_values() if shape_of(op.input)[axis] != 1]
    if long_axes != sorted(long_axes):
        return None
    return rewrite.emit(nn.ReshapeOp(op.input, shape_of(op.result)), op)


def sink_transposes(op: _Elementwise, rewrite: Rewrite) -> SSAValue | None:
    """f(transpose(a), transpose(b)) -> transpose(f(a, b)), on the way to another transpose.

    Converters from NHWC wrap each convolution in a pair, with activations and sums in between.
    """
    shape, tensors = shape_of(op.result), _tensor_operands(op)
    owners = (op.operands[index].owner for index in tensors)
    moves = {each for each in owners if isinstance(each, nn.TransposeOp)}
    permutations = {move.permutation.get_values() for move in moves}
    if len(permutations) != 1 or len(permutation := permutations.pop()) != len(shape):
        return None
    if len(moves) == 1 and not _meets_transpose(op):
        return None
    inverse = tuple(np.argsort(permutation).tolist())

    operands, constants = list(op.operands), dict[int, Array]()
    for index in tensors:
        if isinstance(move := operands[index].owner, nn.TransposeOp):
            operands[index] = move.input
        elif (constant := constant_value(operands[index])) is not None:
            constants[index] = constant
        # A shortcut around a convolution can share the transpose that leads into it. That one then
        # has two users, so the rule cannot undo itself.
        elif all(each.result.has_one_use() for each in moves) and (
            shared := _transpose_for_others(operands[index], inverse, op)
        ):
            operands[index] = shared.result
        else:
            return None
    for index, constant in constants.items():
        if constant.size > 1:
            constant = constant.reshape((1,) * (len(shape) - constant.ndim) + constant.shape)
            operands[index] = rewrite.constant(constant.transpose(inverse))
    new = rebuilt(op, operands, tuple(shape[axis] for axis in inverse), dtype_of(op.result))
    if isinstance(axis := op.properties.get("axis"), IntegerAttr):
        new.properties["axis"] = IntegerAttr(permutation[axis.value.data % len(shape)], i64)
    return rewrite.emit(nn.TransposeOp(rewrite.emit(new, op), permutation), op)


def _tensor_operands(op: _Elementwise) -> tuple[int, ...]:
    """The positions of the operands that are no parameters."""
    if isinstance(op, qnn.BinaryOp):
        return 0, 3
    return (0, 1) if isinstance(op, nn.BinaryOp) else (0,)


def _transpose_for_others(
    value: SSAValue, permutation: tuple[int, ...], op: Operation
) -> nn.TransposeOp | None:
    for use in value.uses:
        if (
            isinstance(move := use.operation, nn.TransposeOp)
            and move.permutation.get_values() == permutation
            and any(each.operation is not op for each in move.result.uses)
            and move.is_before_in_block(op)
        ):
            return move
    return None


def _meets_transpose(op: TensorOp) -> bool:
    """Whether elementwise ops lead from `op` to a transpose, or join it with one."""
    pending, seen = [op], set[Operation]()
    while pending:
        for use in pending.pop().result.uses:
            if isinstance(user := use.operation, nn.TransposeOp):
                return True
            if isinstance(user, _Elementwise) and user not in seen:
                if any(isinstance(each.owner, nn.TransposeOp) for each in user.operands):
                    return True
                seen.add(user)
                pending.append(user)
    return False


def reshape_rows_of_dense(op: nn.ReshapeOp, rewrite: Rewrite) -> SSAValue | None:
    """reshape(bias(dense(reshape(x)))) -> bias(dense(x)).

    Gemm takes only matrices, so exporters flatten around it. `qnn.dense` takes any rank, and
    without the reshape, what follows it can join its epilogue.
    """
    shape = shape_of(op.result)
    if not shape or shape[-1:] != shape_of(op.input)[-1:]:
        return None
    epilogue: list[tuple[_Epilogue, SSAValue]] = []
    value = op.input
    while value.has_one_use() and isinstance(step := value.owner, _Epilogue):
        matrices = [operand for operand in step.operands if len(shape_of(operand)) > 1]
        if len(matrices) != 1 or shape_of(matrices[0]) != shape_of(value):
            return None
        last = len(shape_of(value)) - 1
        if isinstance(step, qnn.DequantizeOp) and step.channel_axis not in (None, last):
            return None
        (value,) = matrices
        epilogue.insert(0, (step, value))
    dense = value.owner
    if not value.has_one_use() or not isinstance(dense, qnn.DenseOp):
        return None
    if not isinstance(dense.input.owner, nn.ReshapeOp) or not qnn.is_scalar(dense.input_zero_point):
        return None

    rows = rewrite.emit(nn.ReshapeOp(dense.input, (*shape[:-1], -1)), op)
    result = rewrite.emit(
        rebuilt(dense, [rows, *dense.operands[1:]], shape, dtype_of(value)), dense
    )
    for step, matrix in epilogue:
        operands = [result if operand is matrix else operand for operand in step.operands]
        new = rebuilt(step, operands, shape, dtype_of(step.result))
        if "axis" in new.properties:
            new.properties["axis"] = IntegerAttr(len(shape) - 1, i64)
        result = rewrite.emit(new, step)
    return result


RULES = [
    Rule(nn.ReshapeOp, merge_reshapes),
    Rule(nn.TransposeOp, merge_transposes),
    Rule(nn.TransposeOp, reshape_for_transpose),
    Rule(_Elementwise, sink_transposes),
    Rule(nn.ReshapeOp, reshape_rows_of_dense),
]
