"""Arithmetic between two quantized tensors. They broadcast, and `axis` is the result's."""

from abc import ABC
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.dialects.base import TYPES, broadcast_shapes, check_dtype, require
from qnnc.dialects.qnn.conversions import ROUNDED_DTYPES
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp, axis_property
from qnnc.dialects.qnn.rounding import HALF_EVEN, ROUNDING, check_rounding
from qnnc.dialects.tensors import NARROW_INTEGERS, DType, Shape, constant_value, dtype_of, shape_of

_OPERANDS = (
    "$lhs `from` `(` $lhs_scale `,` $lhs_zero_point `)` `,` "
    "$rhs `from` `(` $rhs_scale `,` $rhs_zero_point `)` "
    "`to` `(` $output_scale `,` $output_zero_point `)`" + AXIS
)


class BinaryOp(ScaledOp, ABC):
    OPERAND_DTYPES: ClassVar[tuple[DType, ...]] = ROUNDED_DTYPES

    lhs = operand_def(TensorType)
    lhs_scale = operand_def(TensorType)
    lhs_zero_point = operand_def(TensorType)
    rhs = operand_def(TensorType)
    rhs_scale = operand_def(TensorType)
    rhs_zero_point = operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)

    def __init__(
        self,
        lhs: SSAValue,
        lhs_source: Quantization,
        rhs: SSAValue,
        rhs_source: Quantization,
        to: Quantization,
        axis: int | None = None,
        **properties: Attribute | None,
    ) -> None:
        super().__init__(
            [lhs, *lhs_source, rhs, *rhs_source, *to],
            dtype_of(to.zero_point),
            axis=axis_property(axis, *lhs_source, *rhs_source, *to),
            **properties,
        )

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"lhs_": self.lhs, "rhs_": self.rhs, "output_": self.result}

    def infer_shape(self) -> Shape:
        check_dtype("lhs", self.lhs, self.OPERAND_DTYPES)
        check_dtype("rhs", self.rhs, self.OPERAND_DTYPES)
        check_dtype("result", self.result, ROUNDED_DTYPES)
        shape = broadcast_shapes(shape_of(self.lhs), shape_of(self.rhs))
        self.check_parameters(shape)
        for name in ("rounding", "operand_rounding"):
            if isinstance(rounding := self.properties.get(name), StringAttr):
                check_rounding(rounding, [self.lhs_scale, self.rhs_scale], self.output_scale)
        return shape


class AdditiveOp(BinaryOp, ABC):
    """`sat(rne(f32(f32((a - za) * Ma) + f32((b - zb) * Mb))) + z)` with `Ma = f32(sa / s)`.

    With `operand_rounding`, each operand is instead requantized on its own, by that rounding, to
    the output's scale in 32 bits. The sum is then exact. That is how TVM adds.
    """

    operand_rounding = opt_prop_def(StringAttr)

    assembly_format = _OPERANDS + " (`operand_rounding` $operand_rounding^)?" + TYPES


@irdl_op_definition
class AddOp(AdditiveOp):
    name = "qnn.add"


@irdl_op_definition
class SubtractOp(AdditiveOp):
    name = "qnn.subtract"


@irdl_op_definition
class MulOp(BinaryOp):
    """Requantizes the exact product `(a - za) * (b - zb)` from the scale `f32(sa * sb)`."""

    name = "qnn.mul"
    OPERAND_DTYPES: ClassVar = NARROW_INTEGERS

    rounding = prop_def(StringAttr, default_value=StringAttr(HALF_EVEN))

    assembly_format = _OPERANDS + ROUNDING + TYPES

    def infer_shape(self) -> Shape:
        shape = super().infer_shape()
        lhs, rhs = constant_value(self.lhs_scale), constant_value(self.rhs_scale)
        if self.rounding.data != HALF_EVEN and lhs is not None and rhs is not None:
            with np.errstate(over="ignore"):
                is_finite = np.isfinite(lhs * rhs).all()
            require(is_finite, f"rounding {self.rounding} needs lhs_scale * rhs_scale to fit f32")
        return shape
