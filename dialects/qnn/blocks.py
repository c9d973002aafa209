"""Quantization in blocks: each run of `block_size` elements along `axis` has its own parameters.

A 4-bit or 2-bit tensor is held in 8 bits.
"""

from abc import ABC

from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_axis, check_dtype, require
from qnnc.dialects.qnn.parameters import Forms, Quantization
from qnnc.dialects.tensors import FLOAT32, NARROW_INTEGERS, DType, Shape, dtype_of, shape_of

_PARAMETERS = " `(` $scale `,` $zero_point `)` `axis` $axis `block_size` $block_size" + TYPES


class BlockedOp(TensorOp, ABC):
    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero_point = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])
    block_size = prop_def(IntegerAttr[I64])

    def __init__(
        self, input: SSAValue, parameters: Quantization, axis: int, block_size: int, dtype: DType
    ) -> None:
        super().__init__(
            [input, *parameters],
            dtype,
            axis=IntegerAttr(axis, i64),
            block_size=IntegerAttr(block_size, i64),
        )

    def _check(self, stored: str, real: str) -> Shape:
        check_dtype(stored, getattr(self, stored), NARROW_INTEGERS)
        check_dtype(real, getattr(self, real), [FLOAT32])
        shape, block_size = shape_of(self.input), self.block_size.value.data
        require(block_size > 0, f"block_size must be positive, not {block_size}")
        forms = Forms(shape, check_axis(self.axis.value.data, shape), block_size=block_size)
        forms.check("scale", self.scale, [FLOAT32])
        forms.check("zero_point", self.zero_point, [dtype_of(getattr(self, stored))])
        return shape


@irdl_op_definition
class QuantizeBlocksOp(BlockedOp):
    """`qnn.quantize` for each block."""

    name = "qnn.quantize_blocks"
    assembly_format = "$input `to`" + _PARAMETERS

    def __init__(self, input: SSAValue, to: Quantization, axis: int, block_size: int) -> None:
        super().__init__(input, to, axis, block_size, dtype_of(to.zero_point))

    def infer_shape(self) -> Shape:
        return self._check(stored="result", real="input")


@irdl_op_definition
class DequantizeBlocksOp(BlockedOp):
    """`qnn.dequantize` for each block."""

    name = "qnn.dequantize_blocks"
    assembly_format = "$input `from`" + _PARAMETERS

    def __init__(self, input: SSAValue, source: Quantization, axis: int, block_size: int) -> None:
        super().__init__(input, source, axis, block_size, FLOAT32)

    def infer_shape(self) -> Shape:
        return self._check(stored="input", real="result")
