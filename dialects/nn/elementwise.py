"""Arithmetic on floats or on stored integers, element by element. Integers wrap, as in ONNX."""

from abc import ABC
from functools import reduce
from typing import ClassVar

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    broadcast_shapes,
    check_axis,
    check_dtype,
    require,
)
from qnnc.dialects.tensors import BOOL, FLOAT32, NUMBERS, DType, Shape, dtype_of, shape_of


class BinaryOp(TensorOp, ABC):
    """Broadcasts as NumPy does."""

    DTYPES: ClassVar[tuple[DType, ...]] = NUMBERS
    COMPARES: ClassVar[bool] = False

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    assembly_format = "$lhs `,` $rhs" + TYPES

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__([lhs, rhs], BOOL if self.COMPARES else dtype_of(lhs))

    def infer_shape(self) -> Shape:
        check_dtype("lhs", self.lhs, self.DTYPES)
        check_dtype("rhs", self.rhs, [dtype_of(self.lhs)])
        check_dtype("result", self.result, [BOOL if self.COMPARES else dtype_of(self.lhs)])
        return broadcast_shapes(shape_of(self.lhs), shape_of(self.rhs))


@irdl_op_definition
class AddOp(BinaryOp):
    """`lhs + rhs`."""

    name = "nn.add"


@irdl_op_definition
class SubtractOp(BinaryOp):
    """`lhs - rhs`."""

    name = "nn.subtract"


@irdl_op_definition
class MulOp(BinaryOp):
    """`lhs * rhs`."""

    name = "nn.mul"


@irdl_op_definition
class MaximumOp(BinaryOp):
    """The larger operand, or NaN if either is. ReLU and Clip are made of this and `minimum`."""

    name = "nn.maximum"
    DTYPES: ClassVar = (*NUMBERS, BOOL)


@irdl_op_definition
class MinimumOp(BinaryOp):
    """The smaller operand, or NaN if either is."""

    name = "nn.minimum"
    DTYPES: ClassVar = (*NUMBERS, BOOL)


@irdl_op_definition
class DivideOp(BinaryOp):
    """`lhs / rhs`. Integers round toward zero, and give 0 when divided by 0."""

    name = "nn.divide"


@irdl_op_definition
class PowerOp(BinaryOp):
    """`lhs` to the power of `rhs`."""

    name = "nn.power"
    DTYPES: ClassVar = (FLOAT32,)


@irdl_op_definition
class EqualOp(BinaryOp):
    """`lhs == rhs`."""

    name = "nn.equal"
    DTYPES: ClassVar = (*NUMBERS, BOOL)
    COMPARES: ClassVar = True


@irdl_op_definition
class LessOp(BinaryOp):
    """`lhs < rhs`."""

    name = "nn.less"
    COMPARES: ClassVar = True


@irdl_op_definition
class SelectOp(TensorOp):
    """`chosen` where the condition holds, and `otherwise` elsewhere. All three broadcast."""

    name = "nn.select"

    condition = operand_def(TensorType)
    chosen = operand_def(TensorType)
    otherwise = operand_def(TensorType)

    assembly_format = "$condition `,` $chosen `,` $otherwise" + TYPES

    def __init__(self, condition: SSAValue, chosen: SSAValue, otherwise: SSAValue) -> None:
        super().__init__([condition, chosen, otherwise], dtype_of(chosen))

    def infer_shape(self) -> Shape:
        check_dtype("condition", self.condition, [BOOL])
        check_dtype("otherwise", self.otherwise, [dtype_of(self.chosen)])
        check_dtype("result", self.result, [dtype_of(self.chosen)])
        return reduce(broadcast_shapes, map(shape_of, self.operands))


@irdl_op_definition
class BiasAddOp(TensorOp):
    """Adds a vector along one axis."""

    name = "nn.bias_add"

    input = operand_def(TensorType)
    bias = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    assembly_format = "$input `,` $bias `axis` $axis" + TYPES

    def __init__(self, input: SSAValue, bias: SSAValue, axis: int) -> None:
        super().__init__([input, bias], dtype_of(input), axis=IntegerAttr(axis, i64))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("bias", self.bias, [dtype_of(self.input)])
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape, bias = shape_of(self.input), shape_of(self.bias)
        axis = check_axis(self.axis.value.data, shape)
        require(
            bias == (shape[axis],),
            f"bias must be a vector of {shape[axis]} along axis {axis} of {shape}, not {bias}",
        )
        return shape


@irdl_op_definition
class CastOp(TensorOp):
    """Converts to any other type.

    An integer wraps into another, and anything rounds to the nearest float. A float drops its
    fraction to become an integer: it saturates, and NaN gives 0. Anything but 0 is true.
    """

    name = "nn.cast"

    input = operand_def(TensorType)

    assembly_format = "$input" + TYPES

    def __init__(self, input: SSAValue, dtype: DTypeLike) -> None:
        super().__init__([input], dtype)

    def infer_shape(self) -> Shape:
        return shape_of(self.input)
