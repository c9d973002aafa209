"""Between floats and integers, and from one scale to another.

`rne` rounds to nearest with ties to even, `sat` clamps to the result's type, and `f32` marks each
rounding to float32. A NaN that is about to be rounded counts as 0.
"""

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from qnnc.dialects.base import TYPES, check_dtype
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp, axis_property
from qnnc.dialects.qnn.rounding import HALF_EVEN, ROUNDING, check_rounding
from qnnc.dialects.tensors import (
    ACCUMULATORS,
    FLOAT32,
    INTEGERS,
    NARROW_INTEGERS,
    Shape,
    dtype_of,
    shape_of,
)

ROUNDED_DTYPES = (*NARROW_INTEGERS, ACCUMULATORS[0])
"""The types that a float can be rounded to."""


@irdl_op_definition
class QuantizeOp(ScaledOp):
    """`sat(rne(f32(input / scale)) + zero_point)`, with a true division."""

    name = "qnn.quantize"

    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero_point = operand_def(TensorType)

    assembly_format = "$input `to` `(` $scale `,` $zero_point `)`" + AXIS + TYPES

    def __init__(self, input: SSAValue, to: Quantization, axis: int | None = None) -> None:
        super().__init__([input, *to], dtype_of(to.zero_point), axis=axis_property(axis, *to))

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"": self.result}

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, [FLOAT32])
        check_dtype("result", self.result, ROUNDED_DTYPES)
        return self.check_parameters(shape_of(self.input)).tensor


@irdl_op_definition
class DequantizeOp(ScaledOp):
    """`f32(f32(input - zero_point) * scale)`. The difference is exact."""

    name = "qnn.dequantize"

    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero_point = operand_def(TensorType)

    assembly_format = "$input `from` `(` $scale `,` $zero_point `)`" + AXIS + TYPES

    def __init__(self, input: SSAValue, source: Quantization, axis: int | None = None) -> None:
        super().__init__([input, *source], FLOAT32, axis=axis_property(axis, *source))

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"": self.input}

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, INTEGERS)
        check_dtype("result", self.result, [FLOAT32])
        return self.check_parameters(shape_of(self.input)).tensor


@irdl_op_definition
class RequantizeOp(ScaledOp):
    """`sat(rne(f32(v * M)) + output_zero_point)` with `M = f32(input_scale / output_scale)`.

    The bias is in steps of the input's scale, and its type says how it is added. With an integer
    bias, `v = f32(input - input_zero_point + bias)` and the sum is exact. With a float bias,
    `v = f32(f32(input - input_zero_point) + bias)`.

    That is the rounding `half_even`. The others use integers only: see `rounding.py`.
    """

    name = "qnn.requantize"

    input = operand_def(TensorType)
    input_scale = operand_def(TensorType)
    input_zero_point = operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    rounding = prop_def(StringAttr, default_value=StringAttr(HALF_EVEN))

    assembly_format = (
        "$input `from` `(` $input_scale `,` $input_zero_point `)` "
        "`to` `(` $output_scale `,` $output_zero_point `)` (`bias` $bias^)?"
        + AXIS
        + ROUNDING
        + TYPES
    )

    def __init__(
        self,
        input: SSAValue,
        source: Quantization,
        to: Quantization,
        axis: int | None = None,
        bias: SSAValue | None = None,
        rounding: str = HALF_EVEN,
    ) -> None:
        parameters = (*source, *to, bias)
        super().__init__(
            [input, *parameters],
            dtype_of(to.zero_point),
            axis=axis_property(axis, *parameters),
            rounding=StringAttr(rounding),
        )

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"input_": self.input, "output_": self.result}

    def parameters(self) -> list[SSAValue]:
        return list(self.operands[1:])

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, INTEGERS)
        check_dtype("result", self.result, ROUNDED_DTYPES)
        forms = self.check_parameters(shape_of(self.input))
        check_rounding(self.rounding, [self.input_scale], self.output_scale)
        if self.bias is not None:
            floats = [FLOAT32] if self.rounding.data == HALF_EVEN else []
            forms.check("bias", self.bias, [*ACCUMULATORS, *floats])
        return forms.tensor
