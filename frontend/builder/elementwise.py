"""Builder methods for arithmetic between two tensors, and for clamping."""

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.frontend.arguments import to_int, to_rounding
from qnnc.frontend.builder.core import BuilderCore, Operand, checked

_Quantized = tuple[Operand, Operand, Operand]
"""A tensor, its scale and its zero point."""


class ElementwiseMethods(BuilderCore):
    @checked
    def add(
        self,
        lhs: Operand,
        rhs: Operand,
        *,
        lhs_scale: Operand,
        rhs_scale: Operand,
        output_scale: Operand,
        lhs_zero_point: Operand = 0,
        rhs_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        axis: int = 1,
        operand_rounding: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Add two quantized tensors. The result has the type of `lhs` unless `dtype` is given.

        The sum is rounded once. With `operand_rounding`, each operand is rounded instead.
        """
        return self._binary(
            qnn.AddOp,
            (lhs, lhs_scale, lhs_zero_point),
            (rhs, rhs_scale, rhs_zero_point),
            (output_scale, output_zero_point, dtype),
            axis,
            operand_rounding=_operand_rounding(operand_rounding),
        )

    @checked
    def subtract(
        self,
        lhs: Operand,
        rhs: Operand,
        *,
        lhs_scale: Operand,
        rhs_scale: Operand,
        output_scale: Operand,
        lhs_zero_point: Operand = 0,
        rhs_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        axis: int = 1,
        operand_rounding: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """`lhs - rhs`, with the arguments of `add`."""
        return self._binary(
            qnn.SubtractOp,
            (lhs, lhs_scale, lhs_zero_point),
            (rhs, rhs_scale, rhs_zero_point),
            (output_scale, output_zero_point, dtype),
            axis,
            operand_rounding=_operand_rounding(operand_rounding),
        )

    @checked
    def mul(
        self,
        lhs: Operand,
        rhs: Operand,
        *,
        lhs_scale: Operand,
        rhs_scale: Operand,
        output_scale: Operand,
        lhs_zero_point: Operand = 0,
        rhs_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        axis: int = 1,
        rounding: str = qnn.HALF_EVEN,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Multiply two quantized tensors exactly, and requantize the product."""
        return self._binary(
            qnn.MulOp,
            (lhs, lhs_scale, lhs_zero_point),
            (rhs, rhs_scale, rhs_zero_point),
            (output_scale, output_zero_point, dtype),
            axis,
            rounding=StringAttr(to_rounding("rounding", rounding)),
        )

    @checked
    def product_scale(self, input_scale: Operand, weight_scale: Operand) -> SSAValue:
        """The scale of a product's result, for scales that may be known only at run time."""
        input_scale = self._value("input_scale", input_scale, np.float32)
        weight_scale = self._value("weight_scale", weight_scale, np.float32)
        return self._add(nn.MulOp(input_scale, weight_scale))

    @checked
    def bias_add(self, x: Operand, bias: Operand, *, axis: int = 1) -> SSAValue:
        """Add a vector along `axis`. Integers wrap, unlike the `bias` of `requantize`."""
        x = self._value("x", x)
        bias = self._value("bias", bias, dtype_of(x))
        return self._add(nn.BiasAddOp(x, bias, to_int("axis", axis)))

    @checked
    def relu(self, x: Operand, zero_point: Operand = 0, *, axis: int = 1) -> SSAValue:
        """Raise what is below `zero_point` to it."""
        x = self._value("x", x)
        return self._add(nn.MaximumOp(x, self._bound("zero_point", zero_point, x, axis)))

    @checked
    def clip(
        self, x: Operand, low: Operand | None = None, high: Operand | None = None, *, axis: int = 1
    ) -> SSAValue:
        """Clamp the stored values. Each bound is a scalar, or a vector along `axis`."""
        x = self._value("x", x)
        if low is not None:
            x = self._add(nn.MaximumOp(x, self._bound("low", low, x, axis)))
        if high is not None:
            x = self._add(nn.MinimumOp(x, self._bound("high", high, x, axis)))
        return x

    def _bound(self, role: str, bound: Operand, x: SSAValue, axis: int) -> SSAValue:
        bound, shape, axis = (
            self._value(role, bound, dtype_of(x)),
            shape_of(x),
            to_int("axis", axis),
        )
        if qnn.is_scalar(bound):
            return self._reshaped(bound, ()) if shape_of(bound) else bound
        qnn.Forms(shape, axis).check(role, bound, [dtype_of(x)])
        inner_axes = len(shape) - 1 - check_axis(axis, shape)
        return self._reshaped(bound, shape_of(bound) + (1,) * inner_axes)

    def _binary(
        self,
        kind: type[qnn.BinaryOp],
        lhs: _Quantized,
        rhs: _Quantized,
        output: tuple[Operand, Operand, DTypeLike | None],
        axis: int,
        **properties: Attribute | None,
    ) -> SSAValue:
        left, right = self._value("lhs", lhs[0]), self._value("rhs", rhs[0])
        left_source = self._quantization("lhs_", *lhs[1:], dtype_of(left))
        right_source = self._quantization("rhs_", *rhs[1:], dtype_of(right))
        scale, zero_point, dtype = output
        dtype = dtype_of(left) if dtype is None else dtype
        to = self._quantization("output_", scale, zero_point, dtype)
        axis = to_int("axis", axis)
        return self._add(kind(left, left_source, right, right_source, to, axis, **properties))


def _operand_rounding(rounding: str | None) -> StringAttr | None:
    return None if rounding is None else StringAttr(to_rounding("operand_rounding", rounding))
