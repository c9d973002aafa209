"""Joining quantized tensors."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    var_operand_def,
)

from qnnc.dialects.base import TYPES, TensorOp, check_dtype, require
from qnnc.dialects.nn.joins import concatenated_shape
from qnnc.dialects.qnn.conversions import ROUNDED_DTYPES
from qnnc.dialects.qnn.parameters import Forms, Quantization
from qnnc.dialects.qnn.rounding import HALF_EVEN, ROUNDING, check_rounding
from qnnc.dialects.tensors import FLOAT32, Shape, dtype_of, shape_of


@irdl_op_definition
class ConcatenateOp(TensorOp):
    """Requantizes each input whose type or parameters differ from the output's, and joins them.

    Each input has one scale and one zero point.
    """

    name = "qnn.concatenate"

    inputs = var_operand_def(TensorType)
    scales = var_operand_def(TensorType)
    zero_points = var_operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])
    rounding = prop_def(StringAttr, default_value=StringAttr(HALF_EVEN))

    irdl_options = (SameVariadicOperandSize(),)

    assembly_format = (
        "`(` $inputs `)` `from` `(` `[` $scales `]` `,` `[` $zero_points `]` `)` "
        "`to` `(` $output_scale `,` $output_zero_point `)` `axis` $axis" + ROUNDING + TYPES
    )

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        sources: Sequence[Quantization],
        to: Quantization,
        axis: int,
        rounding: str = HALF_EVEN,
    ) -> None:
        require(len(inputs) == len(sources), f"{self.name}: each input needs its own parameters")
        super().__init__(
            [inputs, [each.scale for each in sources], [each.zero_point for each in sources], *to],
            dtype_of(to.zero_point),
            axis=IntegerAttr(axis, i64),
            rounding=StringAttr(rounding),
        )

    @property
    def sources(self) -> list[Quantization]:
        return list(map(Quantization, self.scales, self.zero_points))

    @property
    def to(self) -> Quantization:
        return Quantization(self.output_scale, self.output_zero_point)

    def infer_shape(self) -> Shape:
        shape = concatenated_shape(self.inputs, self.axis.value.data)
        tensors = zip((*self.inputs, self.result), (*self.sources, self.to), strict=True)
        for tensor, (scale, zero_point) in tensors:
            check_dtype("each tensor", tensor, ROUNDED_DTYPES)
            forms = Forms(shape if tensor is self.result else shape_of(tensor), None)
            forms.check("each scale", scale, [FLOAT32])
            forms.check("each zero point", zero_point, [dtype_of(tensor)])
        check_rounding(self.rounding, self.scales, self.output_scale)
        return shape
