"""Floats of 16 bits or fewer. A tensor of them holds their bit patterns, as unsigned integers."""

from abc import ABC
from typing import Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_dtype, require
from qnnc.dialects.tensors import FLOAT32, FLOAT64, DType, Shape, shape_of


class FloatFormat(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    bias: int
    nan: Literal["ieee", "all ones", "minus zero", "none"]
    """Which patterns are NaN. Only IEEE's way has infinities."""

    @property
    def sign(self) -> int:
        """The sign bit, which is also the number of patterns without it."""
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def largest(self) -> int:
        """The pattern of the largest finite value."""
        reserved = {"ieee": 1 << self.mantissa_bits, "all ones": 1}.get(self.nan, 0)
        return self.sign - 1 - reserved

    @property
    def canonical_nan(self) -> int:
        """What a NaN becomes."""
        quiet = self.largest + 1 + (1 << self.mantissa_bits) // 2
        return {"ieee": quiet, "none": 0}.get(self.nan, self.largest + 1)

    @property
    def dtype(self) -> DType:
        return np.dtype(np.uint8 if self.sign <= 256 else np.uint16)


FLOAT_FORMATS = {
    "bf16": FloatFormat(8, 7, 127, "ieee"),
    "e5m2": FloatFormat(5, 2, 15, "ieee"),
    "e5m2fnuz": FloatFormat(5, 2, 16, "minus zero"),
    "e4m3fn": FloatFormat(4, 3, 7, "all ones"),
    "e4m3fnuz": FloatFormat(4, 3, 8, "minus zero"),
    "e3m2fn": FloatFormat(3, 2, 3, "none"),
    "e2m3fn": FloatFormat(2, 3, 1, "none"),
    "e2m1fn": FloatFormat(2, 1, 1, "none"),
    "e8m0fnu": FloatFormat(8, 0, 127, "all ones"),
}
"""The last has only the powers of two: no sign, no zero and no denormals."""


class SmallFloatOp(TensorOp, ABC):
    input = operand_def(TensorType)
    format = prop_def(StringAttr)

    @property
    def float_format(self) -> FloatFormat:
        return _format_named(self.format.data)


def _format_named(name: str) -> FloatFormat:
    require(name in FLOAT_FORMATS, f"format must be one of {', '.join(FLOAT_FORMATS)}, not {name}")
    return FLOAT_FORMATS[name]


@irdl_op_definition
class EncodeOp(SmallFloatOp):
    """The bits of the nearest value in a small float format, with ties to even.

    A format is `bf16`, `e5m2`, `e5m2fnuz`, `e4m3fn`, `e4m3fnuz`, `e3m2fn`, `e2m3fn` or `e2m1fn`.
    What is too large becomes infinite, or else NaN. With `saturate`, or if the format has neither,
    it becomes the largest value. Every NaN gives one pattern, which is 0 if the format has no NaN.
    """

    name = "nn.encode"

    saturate = opt_prop_def(UnitAttr)

    assembly_format = "$input `to` $format (`saturate` $saturate^)?" + TYPES

    def __init__(self, input: SSAValue, format: str, saturate: bool = False) -> None:
        super().__init__(
            [input],
            _format_named(format).dtype,
            format=StringAttr(format),
            saturate=UnitAttr() if saturate else None,
        )

    @property
    def saturates(self) -> bool:
        return self.saturate is not None or self.float_format.nan == "none"

    def infer_shape(self) -> Shape:
        require(self.float_format.mantissa_bits, f"{self.format.data} has no even values to tie to")
        check_dtype("input", self.input, [FLOAT32, FLOAT64])
        check_dtype("result", self.result, [self.float_format.dtype])
        return shape_of(self.input)


@irdl_op_definition
class DecodeOp(SmallFloatOp):
    """The values of bits in a format of `nn.encode`, or in `e8m0fnu`. Spare bits are ignored.

    A `lazy` one is not folded, so its constant stays small, and each run decodes it.
    """

    name = "nn.decode"

    lazy = opt_prop_def(UnitAttr)

    assembly_format = "$input `from` $format (`lazy` $lazy^)?" + TYPES

    def __init__(self, input: SSAValue, format: str, lazy: bool = False) -> None:
        super().__init__(
            [input], FLOAT32, format=StringAttr(format), lazy=UnitAttr() if lazy else None
        )

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, [self.float_format.dtype])
        check_dtype("result", self.result, [FLOAT32])
        return shape_of(self.input)
