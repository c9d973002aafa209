"""Fixed-point arithmetic, in which a scale is an integer multiplier and a shift."""

from functools import reduce
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, broadcast_shapes, check_dtype, require
from qnnc.dialects.nn.pooling import AVERAGE_POOL, AveragePool, pool_properties
from qnnc.dialects.nn.window import Window
from qnnc.dialects.qnn.conversions import ROUNDED_DTYPES
from qnnc.dialects.qnn.rounding import TO_NEAREST, TWICE, UPWARD
from qnnc.dialects.tensors import (
    ACCUMULATORS,
    INTEGERS,
    NARROW_INTEGERS,
    Shape,
    constant_value,
    dtype_of,
    shape_of,
)


@irdl_op_definition
class RescaleOp(TensorOp):
    """`sat(round(x * multiplier / 2^shift) + zero_point)` with `x = input + bias`, in integers.

    All the operands broadcast. A shift is from 0 to 63, and one outside counts as the nearest.

    `upward` and `to_nearest` round once, with ties toward positive infinity or away from zero.
    They work modulo 2^64.

    `twice` is the rounding of TFLite. It takes `x * 2^max(31 - shift, 0)` modulo 2^32, multiplies
    that, and divides by 2^31 with ties upward. It then divides by `2^max(shift - 31, 0)` with ties
    away from zero.
    """

    name = "qnn.rescale"
    ROUNDINGS: ClassVar = UPWARD, TO_NEAREST, TWICE
    LARGEST_SHIFT: ClassVar = 63

    input = operand_def(TensorType)
    multiplier = operand_def(TensorType)
    shift = operand_def(TensorType)
    zero_point = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    rounding = prop_def(StringAttr)

    assembly_format = (
        "$input `by` `(` $multiplier `,` $shift `)` `to` $zero_point (`bias` $bias^)? "
        "`rounding` $rounding" + TYPES
    )

    def __init__(
        self,
        input: SSAValue,
        multiplier: SSAValue,
        shift: SSAValue,
        zero_point: SSAValue,
        bias: SSAValue | None = None,
        rounding: str = TWICE,
    ) -> None:
        operands = input, multiplier, shift, zero_point, bias
        super().__init__(operands, dtype_of(zero_point), rounding=StringAttr(rounding))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, INTEGERS)
        check_dtype("multiplier", self.multiplier, [np.dtype(np.int32)])
        check_dtype("shift", self.shift, [np.dtype(np.int32)])
        check_dtype("result", self.result, ROUNDED_DTYPES)
        check_dtype("zero_point", self.zero_point, [dtype_of(self.result)])
        if self.bias is not None:
            check_dtype("bias", self.bias, ACCUMULATORS)
        require(
            self.rounding.data in self.ROUNDINGS,
            f"rounding must be one of {self.ROUNDINGS}, not {self.rounding.data!r}",
        )
        if (shift := constant_value(self.shift)) is not None:
            require(
                shift.min() >= 0 and shift.max() <= self.LARGEST_SHIFT,
                f"shifts must be from 0 to {self.LARGEST_SHIFT}, "
                f"not from {shift.min()} to {shift.max()}",
            )
        return reduce(broadcast_shapes, map(shape_of, self.operands))


@irdl_op_definition
class MeanPool2DOp(AveragePool):
    """The exact mean of each window's stored integers, rounded with ties away from zero."""

    name = "qnn.mean_pool2d"
    assembly_format = "$input" + AVERAGE_POOL + TYPES

    def __init__(self, input: SSAValue, window: Window, count_padding: bool = False) -> None:
        super().__init__([input], dtype_of(input), **pool_properties(window, count_padding))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NARROW_INTEGERS)
        check_dtype("result", self.result, [dtype_of(self.input)])
        return super().infer_shape()
