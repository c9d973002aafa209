"""Arithmetic on floats or on stored integers, element by element. Integers wrap, as in ONNX."""

from abc import ABC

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
from qnnc.dialects.tensors import INTEGERS, Shape, dtype_of, shape_of


class BinaryOp(TensorOp, ABC):
    """Broadcasts as NumPy does."""

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    assembly_format = "$lhs `,` $rhs" + TYPES

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__([lhs, rhs], dtype_of(lhs))

    def infer_shape(self) -> Shape:
        check_dtype("rhs", self.rhs, [dtype_of(self.lhs)])
        check_dtype("result", self.result, [dtype_of(self.lhs)])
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


@irdl_op_definition
class MinimumOp(BinaryOp):
    """The smaller operand, or NaN if either is."""

    name = "nn.minimum"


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
    """Converts integers: to another integer type by wrapping, or to the nearest float."""

    name = "nn.cast"

    input = operand_def(TensorType)

    assembly_format = "$input" + TYPES

    def __init__(self, input: SSAValue, dtype: DTypeLike) -> None:
        super().__init__([input], dtype)

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, INTEGERS)
        return shape_of(self.input)
