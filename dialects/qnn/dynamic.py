"""Quantization that is decided at run time."""

from abc import ABC
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from qnnc.dialects.base import TYPES, check_dtype, check_tensor_type, require
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp, axis_property, is_scalar
from qnnc.dialects.tensors import FLOAT32, DType, Shape, shape_of, tensor_type

_INT32 = np.dtype(np.int32)


@irdl_op_definition
class DynamicQuantizeOp(IRDLOperation):
    """Quantizes to uint8 with the parameters that cover the input's range and 0, as ONNX does.

    `scale = f32(f32(max - min) / 255)`, or 1 if `max` equals `min`, and `zero_point` is
    `sat(rne(f32(-min / scale)))`. NaNs take no part in the range.
    """

    name = "qnn.dynamic_quantize"

    input = operand_def(TensorType)
    result = result_def(TensorType)
    scale = result_def(TensorType)
    zero_point = result_def(TensorType)
    traits = traits_def(Pure())

    assembly_format = "$input" + TYPES

    def __init__(self, input: SSAValue) -> None:
        check_dtype(f"{self.name}: input", input, [FLOAT32])
        super().__init__(operands=[input], result_types=self._types_for(input))

    @staticmethod
    def _types_for(input: SSAValue) -> tuple[TensorType, ...]:
        stored = tensor_type(shape_of(input), np.uint8)
        return stored, tensor_type((), FLOAT32), tensor_type((), np.uint8)

    def verify_(self) -> None:
        check_tensor_type(self.input.type)
        check_dtype("input", self.input, [FLOAT32])
        expected = self._types_for(self.input)
        require(
            self.result_types == expected, f"the results must be {', '.join(map(str, expected))}"
        )


class SimulatedOp(ScaledOp, ABC):
    """Works on floats throughout. A run-time `code` picks the type that it stands in for."""

    CODES: ClassVar[dict[int, DType]] = {1: np.dtype(np.int8), 2: np.dtype(np.uint8), 3: _INT32}
    """With any other code, the input passes through."""

    input = operand_def(TensorType)
    code = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero_point = operand_def(TensorType)

    assembly_format = "$input `as` $code `with` `(` $scale `,` $zero_point `)`" + AXIS + TYPES

    def __init__(
        self, input: SSAValue, code: SSAValue, parameters: Quantization, axis: int | None = None
    ) -> None:
        super().__init__([input, code, *parameters], FLOAT32, axis=axis_property(axis, *parameters))

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"": self.code}  # the zero point holds i32, as the code does

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, [FLOAT32])
        check_dtype("result", self.result, [FLOAT32])
        check_dtype("code", self.code, [_INT32])
        require(is_scalar(self.code), f"code must be a scalar, not of shape {shape_of(self.code)}")
        return self.check_parameters(shape_of(self.input)).tensor


@irdl_op_definition
class SimulatedQuantizeOp(SimulatedOp):
    """What `qnn.quantize` to int32 gives, clamped to the chosen type, as a float."""

    name = "qnn.simulated_quantize"


@irdl_op_definition
class SimulatedDequantizeOp(SimulatedOp):
    """`f32(f32(input - f32(zero_point)) * scale)`."""

    name = "qnn.simulated_dequantize"
