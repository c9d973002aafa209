"""Tensors that are views of another's memory."""

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i64
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.tensors import Shape, constant_op, dtype_of, shape_of, tensor_type
from qnnc.lowering.ir.size_values import split_sizes

View = tensor.ReshapeOp | tensor.CollapseShapeOp | tensor.ExpandShapeOp


def reshape(builder: Builder, value: SSAValue, shape: Shape) -> SSAValue:
    dtype = dtype_of(value)
    result = tensor_type(shape, dtype)
    if is_fixed(*shape):
        listed = builder.insert(constant_op(np.array(shape, np.int64))).result
        return builder.insert(tensor.ReshapeOp(value, listed, result)).result
    # xDSL's verifier of `tensor.reshape` multiplies the marks of symbolic sizes as if numbers.
    if (rank := len(shape_of(value))) > 1:
        collapse = tensor.CollapseShapeOp.create(
            operands=[value],
            result_types=[tensor_type([prod(shape)], dtype)],
            properties={"reassociation": _one_group(rank)},
        )
        value = builder.insert(collapse).result
    if len(shape) > 1:
        sizes, symbolic = split_sizes(builder, shape)
        expand = tensor.ExpandShapeOp(value, symbolic, _one_group(len(shape)), sizes, result)
        value = builder.insert(expand).result
    return value


def _one_group(rank: int) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    return ArrayAttr([ArrayAttr(IntegerAttr(axis, i64) for axis in range(rank))])


def order_after_reshape(old: Shape, order: Sequence[int], new: Shape) -> list[int] | None:
    """The order in which the axes of `new` lie in memory, where those of `old` lie in `order`.

    None if an axis of `new` takes in axes of `old` that do not follow each other in memory.
    """
    # An axis is known in both shapes by the product of the sizes before it.
    runs, end = list[int](), None
    for axis in (axis for axis in order if old[axis] != 1):
        if (start := prod(old[:axis])) != end:
            runs.append(start)
        end = start * old[axis]
    run, run_of_axis = -1, list[int]()
    for axis, size in enumerate(new):
        if size != 1 and (start := prod(new[:axis])) in runs:
            run = runs.index(start)
        run_of_axis.append(run)
    if 0 in old or not set(run_of_axis) >= set(range(len(runs))):
        return None
    return sorted(range(len(new)), key=run_of_axis.__getitem__)


def axis_starts(shape: Shape) -> set[int]:
    """For each axis, the product of the sizes before it."""
    return {prod(shape[:axis]) for axis in range(len(shape))}


def nearest_order_for_reshape(old: Shape, order: Sequence[int], new: Shape) -> list[int]:
    """Like `order`, but the axes that `new` merges follow each other, where the first one lay."""
    starts, groups = axis_starts(new), list[list[int]]()
    for axis in range(len(old)):
        groups += [[]] * (prod(old[:axis]) in starts)
        groups[-1].append(axis)
    groups.sort(key=lambda group: min(map(order.index, group)))
    return [axis for group in groups for axis in group]


def storage(value: SSAValue) -> SSAValue:
    """The tensor whose memory `value` is a view of."""
    while isinstance(value.owner, View):
        value = value.owner.operands[0]
    return value


def memory_of(value: SSAValue) -> SSAValue:
    """As `storage`, and also through the casts that spell its sizes in other symbols."""
    while isinstance((value := storage(value)).owner, tensor.CastOp):
        value = value.owner.source
    return value
