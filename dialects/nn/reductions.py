"""Ops that look along whole axes. A reduced axis stays, with size 1."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    check_axes,
    check_axis,
    check_dtype,
    unless_empty,
    with_extent,
)
from qnnc.dialects.tensors import BOOL, FLOAT32, NUMBERS, DType, Shape, dtype_of, integers, shape_of


class ReduceOp(TensorOp, ABC):
    """The largest, mean, smallest, product or sum over `axes`, which stay, with size 1."""

    DTYPES: ClassVar[tuple[DType, ...]] = NUMBERS

    input = operand_def(TensorType)
    axes = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `over` $axes" + TYPES

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        super().__init__([input], dtype_of(input), axes=integers(axes))

    @property
    def reduced_axes(self) -> Shape:
        return check_axes(self.axes.get_values(), shape_of(self.input))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, self.DTYPES)
        check_dtype("result", self.result, [dtype_of(self.input)])
        axes = self.reduced_axes
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape_of(self.input)))


@irdl_op_definition
class ReduceSumOp(ReduceOp):
    name = "nn.reduce_sum"


@irdl_op_definition
class ReduceProductOp(ReduceOp):
    name = "nn.reduce_product"


@irdl_op_definition
class ReduceMeanOp(ReduceOp):
    name = "nn.reduce_mean"
    DTYPES: ClassVar = (FLOAT32,)


@irdl_op_definition
class ReduceMaxOp(ReduceOp):
    name = "nn.reduce_max"
    DTYPES: ClassVar = (*NUMBERS, BOOL)


@irdl_op_definition
class ReduceMinOp(ReduceOp):
    name = "nn.reduce_min"
    DTYPES: ClassVar = (*NUMBERS, BOOL)


class AlongAxisOp(TensorOp, ABC):
    input = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    assembly_format = "$input `over` $axis" + TYPES

    @property
    def reduced_axis(self) -> int:
        return check_axis(self.axis.value.data, shape_of(self.input))


class ArgExtremeOp(AlongAxisOp, ABC):
    """The first index of the extreme value, or of a NaN if there is one."""

    def __init__(self, input: SSAValue, axis: int) -> None:
        super().__init__([input], np.int64, axis=IntegerAttr(axis, i64))

    def conditions(self) -> list[int]:
        return [unless_empty(shape_of(self.input)[self.reduced_axis] - 1, shape_of(self.result))]

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("result", self.result, [np.dtype(np.int64)])
        return with_extent(shape_of(self.input), self.reduced_axis, 1)


@irdl_op_definition
class ArgMaxOp(ArgExtremeOp):
    name = "nn.argmax"


@irdl_op_definition
class ArgMinOp(ArgExtremeOp):
    name = "nn.argmin"


@irdl_op_definition
class SoftmaxOp(AlongAxisOp):
    """`e / sum(e)` with `e = exp(x - max(x))`. A masked entry gives exactly 0."""

    name = "nn.softmax"

    def __init__(self, input: SSAValue, axis: int) -> None:
        super().__init__([input], FLOAT32, axis=IntegerAttr(axis, i64))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, [FLOAT32])
        check_dtype("result", self.result, [FLOAT32])
        check_axis(self.axis.value.data, shape_of(self.input))
        return shape_of(self.input)
