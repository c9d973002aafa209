"""Builder methods that go between floats and integers, and from one scale to another."""

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT16, FLOAT32, dtype_of
from qnnc.errors import ModelError
from qnnc.frontend.arguments import to_dtype, to_int, to_rounding
from qnnc.frontend.builder.core import BuilderCore, Operand, checked


class ConversionMethods(BuilderCore):
    @checked
    def quantize(
        self,
        x: Operand,
        scale: Operand,
        zero_point: Operand = 0,
        *,
        axis: int = 1,
        block_size: int | None = None,
        dtype: DTypeLike = "int8",
    ) -> SSAValue:
        """With `block_size`, a parameter has the rank of `x`: one entry a block along `axis`."""
        x, axis = self._value("x", x, "float32"), to_int("axis", axis)
        to = self._quantization("", scale, zero_point, dtype)
        if block_size is None:
            return self._add(qnn.QuantizeOp(x, to, axis))
        return self._add(qnn.QuantizeBlocksOp(x, to, axis, to_int("block_size", block_size)))

    @checked
    def dequantize(
        self,
        x: Operand,
        scale: Operand,
        zero_point: Operand = 0,
        *,
        axis: int = 1,
        block_size: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> SSAValue:
        """A float16 result is clamped to the finite range."""
        if (dtype := to_dtype(dtype)) not in (FLOAT32, FLOAT16):
            raise ModelError(f"dtype must be float32 or float16, not {dtype}")
        x, axis = self._value("x", x), to_int("axis", axis)
        source = self._quantization("", scale, zero_point, dtype_of(x))
        real = self._add(
            qnn.DequantizeOp(x, source, axis)
            if block_size is None
            else qnn.DequantizeBlocksOp(x, source, axis, to_int("block_size", block_size))
        )
        if dtype == FLOAT32:
            return real
        limits = np.finfo(np.float16)
        real = self._add(nn.MaximumOp(real, self.constant(limits.min, FLOAT32)))
        real = self._add(nn.MinimumOp(real, self.constant(limits.max, FLOAT32)))
        return self._add(nn.CastOp(real, FLOAT16))

    @checked
    def requantize(
        self,
        x: Operand,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        bias: Operand | None = None,
        axis: int = 1,
        rounding: str = qnn.HALF_EVEN,
        dtype: DTypeLike = "int8",
    ) -> SSAValue:
        """Change the scale. `bias` counts steps of `input_scale`, and never wraps."""
        x, axis = self._value("x", x), to_int("axis", axis)
        source = self._quantization("input_", input_scale, input_zero_point, dtype_of(x))
        to = self._quantization("output_", output_scale, output_zero_point, dtype)
        bias = None if bias is None else self._value("bias", bias)
        rounding = to_rounding("rounding", rounding)
        return self._add(qnn.RequantizeOp(x, source, to, axis, bias, rounding))

    @checked
    def dynamic_quantize(self, x: Operand) -> tuple[SSAValue, SSAValue, SSAValue]:
        """`x` in uint8, and the scale and zero point that were chosen to cover its range."""
        op = qnn.DynamicQuantizeOp(self._value("x", x, "float32"))
        self._block.add_op(op)
        return op.result, op.scale, op.zero_point

    @checked
    def simulated_quantize(
        self, x: Operand, code: Operand, scale: Operand, zero_point: Operand = 0, *, axis: int = 1
    ) -> SSAValue:
        """Quantize, but keep floats. `code` is 1 for int8, 2 for uint8 and 3 for int32.

        With any other code, `x` passes through.
        """
        return self._simulated(qnn.SimulatedQuantizeOp, x, code, scale, zero_point, axis)

    @checked
    def simulated_dequantize(
        self, x: Operand, code: Operand, scale: Operand, zero_point: Operand = 0, *, axis: int = 1
    ) -> SSAValue:
        """Dequantize what `simulated_quantize` gave for the same `code`."""
        return self._simulated(qnn.SimulatedDequantizeOp, x, code, scale, zero_point, axis)

    @checked
    def cast(self, x: Operand, dtype: DTypeLike) -> SSAValue:
        """Convert without a scale. Integers wrap; a float drops its fraction, and saturates."""
        return self._add(nn.CastOp(self._value("x", x), to_dtype(dtype)))

    def _simulated(
        self,
        kind: type[qnn.SimulatedOp],
        x: Operand,
        code: Operand,
        scale: Operand,
        zero_point: Operand,
        axis: int,
    ) -> SSAValue:
        x, code = self._value("x", x, "float32"), self._value("code", code, "int32")
        parameters = self._quantization("", scale, zero_point, "int32")
        return self._add(kind(x, code, parameters, to_int("axis", axis)))
