"""How large an integer can get, for any input. This decides where 32 bits are enough."""

from math import prod

import numpy as np
from xdsl.ir import Attribute, SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.qnn.products import LONGEST_SYMBOLIC_SUM
from qnnc.dialects.tensors import ACCUMULATORS, Array, DType, constant_value, dtype_of, shape_of

INT32_MAX = 2**31 - 1
_STEPS_FOLLOWED = 4


def largest_of_type(dtype: DType) -> int:
    limits = np.iinfo(dtype)
    return max(-limits.min, limits.max)


def total_fits_32_bits(*values: SSAValue) -> bool:
    """Whether 32 bits hold their sum. The weights are read only if their type leaves a doubt."""
    return any(
        sum(largest_magnitude(value, read_weights) for value in values) <= INT32_MAX
        for read_weights in (False, True)
    )


def largest_magnitude(value: SSAValue, read_weights: bool = True) -> int:
    if (constant := constant_value(value)) is not None:
        return max(-int(constant.min()), int(constant.max()))
    of_type = largest_of_type(dtype_of(value))
    if isinstance(value.owner, qnn.QuantizedProduct):
        return min(largest_sum(value.owner, read_weights), of_type)
    return of_type


def largest_rescaled_input(op: qnn.RescaleOp, steps: int = _STEPS_FOLLOWED) -> int:
    """A bound on `input + bias`. It follows the arithmetic that makes them for so many steps."""
    return sum(_largest_result(each, steps) for each in (op.input, op.bias) if each is not None)


def _largest_result(value: SSAValue, steps: int) -> int:
    bound, op = largest_magnitude(value), value.owner
    if not steps or dtype_of(value) not in ACCUMULATORS:
        return bound
    if isinstance(op, nn.CastOp) and dtype_of(op.input).kind in "iu":
        return min(bound, _largest_result(op.input, steps - 1))
    if isinstance(op, nn.AddOp | nn.SubtractOp | nn.MulOp):
        lhs, rhs = (_largest_result(each, steps - 1) for each in op.operands)
        return min(bound, lhs * rhs if isinstance(op, nn.MulOp) else lhs + rhs)
    if isinstance(op, qnn.RescaleOp) and (shift := constant_value(op.shift)) is not None:
        product = largest_rescaled_input(op, steps - 1) * largest_magnitude(op.multiplier)
        return min(bound, (product >> int(shift.min())) + 2 + largest_magnitude(op.zero_point))
    return bound


def largest_sum(op: qnn.QuantizedProduct, read_weights: bool = True) -> int:
    """A bound on the magnitude of the true sum, whatever the op's result type."""
    weights, zero_point = constant_value(op.weights), constant_value(op.weight_zero_point)
    is_grouped = isinstance(op, qnn.Conv2DTransposeOp) and op.groups.value.data > 1
    if weights is None or zero_point is None or is_grouped or not read_weights:
        depth = prod(shape_of(op.weights)[axis] for axis in op.WEIGHT_REDUCED_AXES)
        weight_sum = (depth if is_fixed(depth) else LONGEST_SYMBOLIC_SUM) * _largest_step(
            op.weight_zero_point
        )
    else:
        zero_point = zero_point.reshape(-1, *[1] * (-1 - op.WEIGHT_CHANNEL_AXIS))
        steps = _distances(weights, zero_point)
        weight_sum = int(steps.sum(op.WEIGHT_REDUCED_AXES, np.int64).max())
    return _largest_step(op.input_zero_point) * weight_sum


def exact_product(
    kind: type[qnn.QuantizedProduct], *operands: SSAValue, **properties: Attribute | None
) -> qnn.QuantizedProduct:
    """A product that cannot wrap: its result is i32 if that holds every sum, and i64 if not."""
    input, input_zero_point, weights, weight_zero_point = operands
    op = kind(input, input_zero_point, weights, weight_zero_point, "int32", **properties)
    if any(largest_sum(op, read_weights) <= INT32_MAX for read_weights in (False, True)):
        return op
    op.erase()
    return kind(input, input_zero_point, weights, weight_zero_point, "int64", **properties)


def _distances(weights: Array, zero_point: Array) -> Array:
    """`|weights - zero_point|`, without widening: what wraps is right once read as unsigned."""
    if zero_point.any():
        distances = np.maximum(weights, zero_point) - np.minimum(weights, zero_point)
    else:
        distances = abs(weights)
    return distances.view(f"u{weights.itemsize}")


def _largest_step(zero_point: SSAValue) -> int:
    """A bound on `|q - zero_point|` over every `q` of the zero point's type."""
    limits = np.iinfo(dtype_of(zero_point))
    if (constant := constant_value(zero_point)) is None:
        return limits.max - limits.min
    return max(limits.max - int(constant.min()), int(constant.max()) - limits.min)
