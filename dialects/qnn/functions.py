"""Functions of one quantized tensor.

Unless its own formula says otherwise, each is `quantize(f(dequantize(input)))`. With constant
parameters it compiles to a table, which has an entry for each value of the input.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import I64, Float32Type, FloatAttr, IntegerAttr, TensorType, f32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects import nn
from qnnc.dialects.base import TYPES, check_axis, check_dtype, require
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp
from qnnc.dialects.tensors import NARROW_INTEGERS, Shape, constant_value, dtype_of, shape_of

_OPERANDS = (
    "$input `from` `(` $input_scale `,` $input_zero_point `)` "
    "`to` `(` $output_scale `,` $output_zero_point `)`"
)


class FunctionOp(ScaledOp, ABC):
    """Its scales and zero points are scalars, so it has no use for an `axis`."""

    input = operand_def(TensorType)
    input_scale = operand_def(TensorType)
    input_zero_point = operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)

    def __init__(
        self, input: SSAValue, source: Quantization, to: Quantization, **properties: Attribute
    ) -> None:
        super().__init__([input, *source, *to], dtype_of(to.zero_point), **properties)

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"input_": self.input, "output_": self.result}

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NARROW_INTEGERS)
        check_dtype("result", self.result, NARROW_INTEGERS)
        require(self.axis is None, "its scales and zero points are scalars, so it takes no axis")
        return self.check_parameters(shape_of(self.input)).tensor


class TableOp(FunctionOp, ABC):
    """`quantize(f(dequantize(input)))`, where `f` is the `nn` op of the same name.

    With constant parameters it compiles to a table. Scales and zero points are scalars.
    """

    FUNCTION: ClassVar[type[nn.UnaryOp]]

    assembly_format = _OPERANDS + AXIS + TYPES


@irdl_op_definition
class AbsOp(TableOp):
    name = "qnn.abs"
    FUNCTION: ClassVar = nn.AbsOp


@irdl_op_definition
class ExpOp(TableOp):
    name = "qnn.exp"
    FUNCTION: ClassVar = nn.ExpOp


@irdl_op_definition
class LogOp(TableOp):
    name = "qnn.log"
    FUNCTION: ClassVar = nn.LogOp


@irdl_op_definition
class SqrtOp(TableOp):
    name = "qnn.sqrt"
    FUNCTION: ClassVar = nn.SqrtOp


@irdl_op_definition
class RsqrtOp(TableOp):
    name = "qnn.rsqrt"
    FUNCTION: ClassVar = nn.RsqrtOp


@irdl_op_definition
class ErfOp(TableOp):
    name = "qnn.erf"
    FUNCTION: ClassVar = nn.ErfOp


@irdl_op_definition
class TanhOp(TableOp):
    name = "qnn.tanh"
    FUNCTION: ClassVar = nn.TanhOp


@irdl_op_definition
class SigmoidOp(TableOp):
    name = "qnn.sigmoid"
    FUNCTION: ClassVar = nn.SigmoidOp


@irdl_op_definition
class GeluOp(TableOp):
    name = "qnn.gelu"
    FUNCTION: ClassVar = nn.GeluOp


@irdl_op_definition
class HardSwishOp(TableOp):
    name = "qnn.hard_swish"
    FUNCTION: ClassVar = nn.HardSwishOp


@irdl_op_definition
class LeakyReluOp(FunctionOp):
    """Requantizes by `M = f32(input_scale / output_scale)`, or below zero by `f32(M * alpha)`."""

    name = "qnn.leaky_relu"

    alpha = prop_def(FloatAttr[Float32Type])

    assembly_format = _OPERANDS + AXIS + " `alpha` $alpha" + TYPES

    def __init__(
        self, input: SSAValue, source: Quantization, to: Quantization, alpha: float
    ) -> None:
        super().__init__(input, source, to, alpha=FloatAttr(alpha, f32))


@irdl_op_definition
class SoftmaxOp(FunctionOp):
    """Quantizes `f32(f32(e) / f32(sum(e)))`, where the sum over the axis `over` is exact.

    `e` is the integer `rne(2^30 * exp(-input_scale * (max(input) - input)))`.
    """

    name = "qnn.softmax"
    ONE: ClassVar = 2**30

    over = prop_def(IntegerAttr[I64])

    assembly_format = _OPERANDS + AXIS + " `over` $over" + TYPES

    def __init__(self, input: SSAValue, source: Quantization, to: Quantization, over: int) -> None:
        super().__init__(input, source, to, over=IntegerAttr(over, i64))

    def infer_shape(self) -> Shape:
        shape = super().infer_shape()
        check_axis(self.over.value.data, shape)
        scale = constant_value(self.input_scale)
        require(
            scale is not None and 0 < scale.item() < float("inf"),
            "input_scale must be a positive constant, because the exponentials are tabulated",
        )
        return shape


TABLE_OPS: tuple[type[TableOp], ...] = (
    AbsOp,
    ExpOp,
    LogOp,
    SqrtOp,
    RsqrtOp,
    ErfOp,
    TanhOp,
    SigmoidOp,
    GeluOp,
    HardSwishOp,
)
