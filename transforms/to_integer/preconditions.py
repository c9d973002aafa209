"""What several rules ask of their operands."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc import reference
from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import (
    FLOAT16,
    FLOAT32,
    NARROW_INTEGERS,
    Array,
    constant_value,
    dtype_of,
    shape_of,
)
from qnnc.transforms.rewriting import Declined

_FLOAT32_RANGE = 1.02 * float(np.finfo(np.float32).max)
"""With room for an attention mask that is calibrated to end at the lowest float, or a step past."""


def dequantized(value: SSAValue) -> qnn.DequantizeOp | None:
    """The op that makes `value` from an 8-bit or 16-bit tensor, if there is one."""
    op = value.owner
    return (
        op if isinstance(op, qnn.DequantizeOp) and dtype_of(op.input) in NARROW_INTEGERS else None
    )


def before_float16(value: SSAValue) -> SSAValue | None:
    """The float32 tensor, if any, that gives `value` when it is cast to float16 and back."""
    back = value.owner
    there = back.input.owner if isinstance(back, nn.CastOp) else None
    if not isinstance(there, nn.CastOp):
        return None
    dtypes = tuple(map(dtype_of, (there.input, there.result, value)))
    return there.input if dtypes == (FLOAT32, FLOAT16, FLOAT32) else None


def real_constant(value: SSAValue, depth: int = 3) -> Array | None:
    """A constant, or what a few ops make of dequantized constants, which folding leaves alone."""
    op = value.owner
    if depth == 0 or not isinstance(op, TensorOp) or not op.operands:
        return constant_value(value)
    if not is_fixed(*shape_of(value)):
        return None
    operands: list[Array] = []
    for operand in op.operands:
        if (known := real_constant(operand, depth - 1)) is None:
            return None
        operands.append(known)
    return reference.evaluate(op, operands)[0]


def is_normal(values: Array) -> Array:
    """Where a float32 is finite, and large enough to have its full precision."""
    return np.isfinite(values) & (abs(values) >= np.finfo(np.float32).tiny)


def require_positive(op: Operation, scale: SSAValue) -> None:
    """Only a positive scale keeps the order of values."""
    values = constant_value(scale)
    if values is None or not (np.isfinite(values) & (values > 0)).all():
        raise Declined(op, "its scale is not known to be positive")


def require_ratio(op: Operation, scale: Array | None, output_scale: Array | None) -> None:
    """Integer ops multiply by the ratio of two scales, which float32 must be able to hold."""
    if scale is None or output_scale is None:
        return
    if not (is_normal(scale / output_scale) | ((scale == 0) & is_normal(output_scale))).all():
        raise Declined(op, "the ratio of its scales is outside float32's normal range")


def require_multiplier(op: Operation, scale: SSAValue, output_scale: SSAValue) -> None:
    require_ratio(op, constant_value(scale), constant_value(output_scale))


def require_product(op: Operation, lhs: Array | None, rhs: Array | None) -> None:
    if lhs is None or rhs is None:
        return
    products = lhs * rhs
    if not (is_normal(products) | (((lhs == 0) | (rhs == 0)) & (products == 0))).all():
        raise Declined(op, "the product of its scales is outside float32's normal range")


def largest(source: qnn.DequantizeOp) -> float:
    """The largest magnitude that it could give. A run-time scale is taken to be moderate."""
    scale, zero_point = map(constant_value, source.quantization())
    limits = np.iinfo(dtype_of(source.input))
    if zero_point is None:
        zero_point = np.array([limits.min, limits.max])
    steps = max(limits.max - int(zero_point.min()), int(zero_point.max()) - limits.min)
    return steps * (1.0 if scale is None else float(abs(scale).max()))


def require_no_overflow(op: Operation, *magnitudes: float) -> None:
    """An integer form would not reproduce the float form's infinities and NaNs."""
    if not all(each <= _FLOAT32_RANGE for each in magnitudes):
        raise Declined(op, "its values could overflow float32")


def require_scalars(op: Operation, *conversions: qnn.ScaledOp) -> None:
    for conversion in conversions:
        if (axis := conversion.channel_axis) is not None:
            raise Declined(op, f"it needs one scale and zero point, but they vary on axis {axis}")


def common_axis(op: Operation, *axes: int | None) -> int | None:
    distinct = {axis for axis in axes if axis is not None}
    if len(distinct) > 1:
        raise Declined(op, f"its parameters lie along different axes, {sorted(distinct)}")
    return next(iter(distinct), None)
