"""product(dequantize(x), dequantize(w)) -> dequantize(integer product(x, w))."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.transforms.ranges import exact_product
from qnnc.transforms.to_integer.rule import Declined, Rewrite, Rule, dequantized, is_normal

_INTEGER_FORMS: dict[type[nn.FloatProduct], type[qnn.QuantizedProduct]] = {
    nn.Conv2DOp: qnn.Conv2DOp,
    nn.DenseOp: qnn.DenseOp,
    nn.BatchMatmulOp: qnn.BatchMatmulOp,
}


def multiply_integers(op: nn.FloatProduct, rewrite: Rewrite) -> SSAValue:
    input = _operand(op, "input", op.ROW_AXIS)
    weights = _operand(op, "weights", op.WEIGHT_CHANNEL_AXIS)
    _require_scale_product(op, input.scale, weights.scale)

    operands = input.input, input.zero_point, weights.input, weights.zero_point
    sums = rewrite.emit(exact_product(_INTEGER_FORMS[type(op)], *operands, **op.properties), op)
    zero = rewrite.constant(np.zeros((), dtype_of(sums)))
    axis = op.RESULT_CHANNEL_AXIS % len(shape_of(sums))

    def dequantize(scale: SSAValue) -> SSAValue:
        return rewrite.emit(qnn.DequantizeOp(sums, qnn.Quantization(scale, zero), axis), op)

    if qnn.is_scalar(input.scale):
        return dequantize(rewrite.emit(nn.MulOp(input.scale, weights.scale), op))
    # A scale for each row and one for each channel do not make a vector, so they apply in turn.
    row_scales = rewrite.emit(nn.ReshapeOp(input.scale, (*shape_of(input.scale), 1)), op)
    return rewrite.emit(nn.MulOp(dequantize(weights.scale), row_scales), op)


def _operand(op: nn.FloatProduct, role: str, free_axis: int | None) -> qnn.DequantizeOp:
    value = getattr(op, role)
    if (source := dequantized(value)) is None:
        raise Declined(op, f"its {role} operand is not quantized")
    axis = source.channel_axis
    if axis is not None and axis - len(shape_of(value)) != free_axis:
        raise Declined(
            op, f"the parameters of its {role} operand lie along axis {axis}, inside the sum"
        )
    return source


def _require_scale_product(op: nn.FloatProduct, *scales: SSAValue) -> None:
    input, weights = map(constant_value, scales)
    if input is None or weights is None:
        return
    products = np.outer(input, weights)
    has_zero_factor = ~np.outer(input != 0, weights != 0)
    if not (is_normal(products) | (has_zero_factor & (products == 0))).all():
        raise Declined(op, "the product of its scales is outside float32's normal range")


RULES = [Rule(nn.FloatProduct, multiply_integers)]
