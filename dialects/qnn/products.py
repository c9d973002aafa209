"""Exact sums of `(input - input_zero_point) * (weights - weight_zero_point)`.

The result has zero point 0 and the product of the operands' scales, so the ops take no scales.
An i32 result wraps, as ONNX's does; an i64 result holds any sum.
"""

from abc import ABC
from math import prod

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.base import TYPES, check_dtype, with_extent
from qnnc.dialects.nn.products import (
    CONVOLUTION,
    TRANSPOSED_CONVOLUTION,
    BatchMatmul,
    Convolution,
    Dense,
    Product,
    TransposedConvolution,
)
from qnnc.dialects.qnn.parameters import Forms
from qnnc.dialects.tensors import ACCUMULATORS, NARROW_INTEGERS, Shape, dtype_of, shape_of

LONGEST_SYMBOLIC_SUM = 2**15
"""A limit on a symbolic depth. This many products of bytes still fit 32 bits."""

_OPERANDS = "$input `zero_point` $input_zero_point `,` $weights `zero_point` $weight_zero_point"


class QuantizedProduct(Product, ABC):
    input = operand_def(TensorType)
    input_zero_point = operand_def(TensorType)
    weights = operand_def(TensorType)
    weight_zero_point = operand_def(TensorType)

    def __init__(
        self,
        input: SSAValue,
        input_zero_point: SSAValue,
        weights: SSAValue,
        weight_zero_point: SSAValue,
        dtype: DTypeLike = "int32",
        **properties: Attribute | None,
    ) -> None:
        super().__init__([input, input_zero_point, weights, weight_zero_point], dtype, **properties)

    def conditions(self) -> list[int]:
        depth = prod(shape_of(self.weights)[axis] for axis in self.WEIGHT_REDUCED_AXES)
        return [] if is_fixed(depth) else [LONGEST_SYMBOLIC_SUM - depth]

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NARROW_INTEGERS)
        check_dtype("weights", self.weights, NARROW_INTEGERS)
        check_dtype("result", self.result, ACCUMULATORS)
        shape = super().infer_shape()  # pyright: ignore[reportAbstractUsage]
        input = shape_of(self.input)
        Forms(input, self.ROW_AXIS if len(input) > 1 else None, self.INPUT_REDUCED_AXIS).check(
            "input_zero_point", self.input_zero_point, [dtype_of(self.input)]
        )
        self._weight_forms(shape).check(
            "weight_zero_point", self.weight_zero_point, [dtype_of(self.weights)]
        )
        return shape

    def _weight_forms(self, result: Shape) -> Forms:
        return Forms(shape_of(self.weights), self.WEIGHT_CHANNEL_AXIS, self.WEIGHT_REDUCED_AXES[0])


@irdl_op_definition
class Conv2DOp(QuantizedProduct, Convolution):
    """Convolves an NCHW input with OIHW weights. Padding holds the input's zero point."""

    name = "qnn.conv2d"
    assembly_format = _OPERANDS + CONVOLUTION + TYPES


@irdl_op_definition
class Conv2DTransposeOp(QuantizedProduct, TransposedConvolution):
    """The transposed convolution of an NCHW input with IOHW weights.

    A vector of weight zero points has one for each output channel, in all the groups.
    """

    name = "qnn.conv2d_transpose"
    assembly_format = _OPERANDS + TRANSPOSED_CONVOLUTION + TYPES

    def _weight_forms(self, result: Shape) -> Forms:
        return Forms(with_extent(shape_of(self.weights), 1, result[1]), axis=1, reduced=0)


@irdl_op_definition
class DenseOp(QuantizedProduct, Dense):
    """`input (..., depth)` times the transpose of `weights (units, depth)`."""

    name = "qnn.dense"
    assembly_format = _OPERANDS + TYPES


@irdl_op_definition
class BatchMatmulOp(QuantizedProduct, BatchMatmul):
    """`input (..., rows, depth)` times `weights (..., depth, units)`; leading axes broadcast."""

    name = "qnn.batch_matmul"
    assembly_format = _OPERANDS + TYPES
