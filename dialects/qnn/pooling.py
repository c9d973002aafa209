"""Quantized pools. A maximum needs no scales, so `nn.max_pool2d` serves integers too."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from qnnc.dialects.base import TYPES, check_dtype, require
from qnnc.dialects.nn.pooling import AVERAGE_POOL, AveragePool, pool_properties
from qnnc.dialects.nn.window import Window
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp, axis_property
from qnnc.dialects.tensors import NARROW_INTEGERS, Shape, dtype_of


@irdl_op_definition
class AvgPool2DOp(ScaledOp, AveragePool):
    """Requantizes each window's exact sum of `input - input_zero_point` by `f32(M / count)`.

    `M` is `f32(input_scale / output_scale)`. Cells that only `ceil_mode` adds are never counted.
    """

    name = "qnn.avg_pool2d"

    input = operand_def(TensorType)
    input_scale = operand_def(TensorType)
    input_zero_point = operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)

    assembly_format = (
        "$input `from` `(` $input_scale `,` $input_zero_point `)` "
        "`to` `(` $output_scale `,` $output_zero_point `)`" + AXIS + AVERAGE_POOL + TYPES
    )

    def __init__(
        self,
        input: SSAValue,
        source: Quantization,
        to: Quantization,
        window: Window,
        count_padding: bool = False,
        axis: int | None = None,
    ) -> None:
        super().__init__(
            [input, *source, *to],
            dtype_of(to.zero_point),
            axis=axis_property(axis, *source, *to),
            **pool_properties(window, count_padding),
        )

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"input_": self.input, "output_": self.result}

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NARROW_INTEGERS)
        check_dtype("result", self.result, NARROW_INTEGERS)
        shape = super().infer_shape()
        axis = self.axis.value.data if self.axis is not None else 1
        require(
            axis not in (2, 3, -2, -1),
            f"parameters may not lie along the pooled axis {axis} of {shape}",
        )
        return self.check_parameters(shape).tensor
