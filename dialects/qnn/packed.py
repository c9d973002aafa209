"""Weights of 2, 4 or 8 bits that stay packed, with a scale and a zero point for each block.

They are constant bytes of shape `(units, blocks, bytes of a block)`, filled low bits first, and a
block is whole 32-bit words. A weight `w` stands for `f32(w - zero_point) * scale`. The zero
points are bytes, or a matrix of floats. A vector of float levels, one for each `w`, may take their
place: `levels[w] * scale`. Weights of 32 bits are floats, `w * scale`, and their zero point is 0.
"""

from abc import ABC

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    check_dtype,
    check_rank,
    require,
    require_equal,
)
from qnnc.dialects.qnn.parameters import Forms, Quantization
from qnnc.dialects.tensors import FLOAT32, INTEGERS, Shape, constant_value, dtype_of, shape_of

PACKED_BITS = (2, 4, 8)
FLOAT_BITS = 32
LONGEST_BLOCK = 2**16
"""This many products of bytes still fit 32 bits."""

_BYTE = np.dtype(np.uint8)
_WEIGHTS = "$weights `from` `(` $scale `,` $zero_point `)` `bits` $bits"


def can_pack(bits: int, block_size: int) -> bool:
    return bits * block_size % 32 == 0 and block_size <= LONGEST_BLOCK


class PackedOp(TensorOp, ABC):
    weights = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero_point = operand_def(TensorType)
    bits = prop_def(IntegerAttr[I64])

    @property
    def block_size(self) -> int:
        return shape_of(self.weights)[2] * 8 // self.bits.value.data

    @property
    def has_floats(self) -> bool:
        return self.bits.value.data == FLOAT_BITS

    @property
    def has_integer_steps(self) -> bool:
        return not self.has_floats and dtype_of(self.zero_point) != FLOAT32

    @property
    def has_levels(self) -> bool:
        return dtype_of(self.zero_point) == FLOAT32 and len(shape_of(self.zero_point)) != 2

    @property
    def matrix(self) -> Shape:
        """Units and depth."""
        units, blocks, _ = shape_of(self.weights)
        return units, blocks * self.block_size

    def check_weights(self) -> Shape:
        bits = self.bits.value.data
        require(
            bits in PACKED_BITS or self.has_floats,
            f"bits must be one of {PACKED_BITS}, or {FLOAT_BITS} for floats, not {bits}",
        )
        check_dtype("weights", self.weights, [_BYTE])
        check_dtype("result", self.result, [FLOAT32])
        check_rank("weights", self.weights, 3, "units, blocks, bytes")
        require(
            can_pack(bits, self.block_size),
            f"a block must be whole words, of at most {LONGEST_BLOCK} weights, "
            f"not {self.block_size} of {bits} bits",
        )
        forms = Forms(self.matrix, axis=1, block_size=self.block_size)
        forms.check("scale", self.scale, [FLOAT32])
        if self.has_floats:
            zero = constant_value(self.zero_point)
            is_zero = zero is not None and (zero.shape, zero.dtype) == ((), _BYTE) and not zero
            require(is_zero, "float weights need one zero point of type ui8, which is 0")
        elif self.has_levels:
            shape = shape_of(self.zero_point)
            require(shape == (2**bits,), f"{bits} bits need {2**bits} levels, not shape {shape}")
        else:
            forms.check("zero_point", self.zero_point, [_BYTE, FLOAT32])
        require(
            all(constant_value(each) is not None for each in self.operands[-3:]),
            "the weights, their scale and their zero point must be constants",
        )
        return self.matrix


@irdl_op_definition
class PackedDenseOp(PackedOp):
    """`input (..., depth)` times the transpose of the weights.

    A float input is summed in order, as by `nn.dense`. An int8 one has a scale for each block too.
    Each block's sum of `input * (w - zero_point)` is then exact, and the blocks are added in order:
    `y = fma(f32(sum), f32(input_scale * scale), y)`.

    With a float input, the zero points may be a matrix of floats. Or a vector of float levels may
    take their place, and a weight `w` then stands for `levels[w] * scale`. Or, with 32 bits and a
    zero point of 0, the weights are themselves floats.
    """

    name = "qnn.packed_dense"

    input = operand_def(TensorType)
    input_scale = opt_operand_def(TensorType)

    assembly_format = "$input (`scale` $input_scale^)? `,` " + _WEIGHTS + TYPES

    def __init__(
        self,
        input: SSAValue,
        weights: SSAValue,
        source: Quantization,
        bits: int,
        input_scale: SSAValue | None = None,
    ) -> None:
        operands = [input, input_scale, weights, *source]
        super().__init__(operands, FLOAT32, bits=IntegerAttr(bits, i64))

    def infer_shape(self) -> Shape:
        (units, depth), shape = self.check_weights(), shape_of(self.input)
        check_dtype("input", self.input, [np.dtype(np.int8) if self.input_scale else FLOAT32])
        message = f"input must end in an axis of size {depth}, not have shape {shape}"
        require(shape, message)
        require_equal(shape[-1], depth, message)
        if self.input_scale:
            require(
                self.has_integer_steps, "weights or zero points that are floats need a float input"
            )
            forms = Forms(shape, axis=-1, block_size=self.block_size)
            forms.check("input_scale", self.input_scale, [FLOAT32])
        return (*shape[:-1], units)


@irdl_op_definition
class PackedGatherOp(PackedOp):
    """Rows of the weights, as floats. The indices count as those of `nn.gather` do."""

    name = "qnn.packed_gather"

    indices = operand_def(TensorType)

    assembly_format = "$indices `of` " + _WEIGHTS + TYPES

    def __init__(
        self, indices: SSAValue, weights: SSAValue, source: Quantization, bits: int
    ) -> None:
        super().__init__([indices, weights, *source], FLOAT32, bits=IntegerAttr(bits, i64))

    def infer_shape(self) -> Shape:
        check_dtype("indices", self.indices, INTEGERS)
        return (*shape_of(self.indices), self.check_weights()[1])
