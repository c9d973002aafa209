"""`qnn.rescale`: in 32-bit lanes where the input's range allows, and else in 64."""

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import NARROW_INTEGERS, Array
from qnnc.lowering.ir.expressions import Expr, Known, Read, known, literal, maximum, minimum, where
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.rounding import saturated
from qnnc.transforms.integer_ranges import INT32_MAX, largest_magnitude, largest_rescaled_input

_HEADROOM = 2
"""In bits. With it, the upper word of a product has one bit more than the first rounding keeps."""


@lower.register
def rescale(op: qnn.RescaleOp, emitter: Emitter) -> Expr:
    input, multiplier, shift, zero_point, *bias = (emitter[each] for each in op.operands)
    is_twice = op.rounding.data == qnn.TWICE
    wide = np.int32 if is_twice else np.int64
    value = sum((each.astype(wide) for each in bias), input.astype(wide))
    total = _twice_in_32_bits(op, emitter, value) if is_twice else _once_in_32_bits(op, emitter)
    if total is not None:
        return saturated(total, zero_point.dtype)

    shift = minimum(maximum(shift, 0), op.LARGEST_SHIFT)
    if is_twice:
        raised = (value << maximum(31 - shift, 0)).astype(np.int64)
        high = (raised * multiplier.astype(np.int64) + 2**30) >> 31
        steps = _shifted(high, maximum(shift - 31, 0), qnn.TO_NEAREST)
    else:
        steps = _shifted(value * multiplier.astype(np.int64), shift, op.rounding.data)
    if not zero_point.is_zero():
        steps = minimum(maximum(steps, -(2**32)), 2**32) + zero_point.astype(np.int64)
    return saturated(steps, zero_point.dtype)


def _shifted(value: Expr, shift: Expr, rounding: str) -> Expr:
    """All but the last bit go first, so that adding a half cannot overflow."""
    shift = shift.astype(np.int64)
    last = minimum(shift, 1)
    if rounding == qnn.TO_NEAREST:  # 1 less moves only a tie
        value = where(value < 0, maximum(value, last - (2**63 - 1) - 1) - last, value)
    doubled = value >> (shift - last)
    return (doubled >> last) + (doubled & last)


def _once_in_32_bits(op: qnn.RescaleOp, emitter: Emitter) -> Expr | None:
    """With the zero point, where the whole product fits."""
    input, multiplier, shift, zero_point, *bias = (emitter[each] for each in op.operands)
    if not (isinstance(multiplier, Known) and isinstance(shift, Known)) or shift.array.min() < 1:
        return None
    if zero_point.dtype not in NARROW_INTEGERS:
        return None
    largest = largest_rescaled_input(op) * max(largest_magnitude(op.multiplier), 1)
    if largest + 2 ** (int(shift.array.max()) - 1) > INT32_MAX - 2**16:
        return None
    value = sum((each.astype(np.int32) for each in bias), input.astype(np.int32))
    if (multiplier.array != 1).any():
        value *= multiplier
    half = known(np.int32(1) << shift.array - 1)
    if op.rounding.data == qnn.TO_NEAREST:
        half = where(value < 0, half - 1, half)
    return ((value + half) >> shift) + zero_point.astype(np.int32)


def _twice_in_32_bits(op: qnn.RescaleOp, emitter: Emitter, value: Expr) -> Expr | None:
    """Both roundings and the zero point, as one addition and one shift of a product's upper word.

    With `t = floor(4 x m / 2^32)`, the first rounding gives `h = (t + 1) >> 1`, and the second
    `(h + 2^(s - 1) - (x < 0)) >> s`. Together that is `(t + 1 + 2^s - 2 (x < 0)) >> (s + 1)`.
    """
    multiplier, shift, zero_point = (emitter[each] for each in op.operands[1:4])
    if not (isinstance(multiplier, Known) and isinstance(shift, Known)):
        return None
    if not isinstance(zero_point, Known) or multiplier.array.min() < 0:
        return None
    left = np.maximum(31 - shift.array, 0)
    if largest_rescaled_input(op) << (int(left.max()) + _HEADROOM) > INT32_MAX:
        return None
    if zero_point.dtype not in NARROW_INTEGERS and not zero_point.is_zero():
        return None
    if (multiplier.array == 2**30).all() and left.all():  # a whole power of 2: nothing to round
        return (value << _uniform(left - 1)) + zero_point.astype(np.int32)

    raised = value << _uniform(left + _HEADROOM)
    # Read as a run-time tensor, the multiplier stays 32 bits wide, and LLVM sees an upper word.
    factor = Read(multiplier.shape, multiplier.dtype, emitter.tensor(multiplier))
    upper = ((raised.astype(np.int64) * factor.astype(np.int64)) >> 32).astype(np.int32)
    right = np.clip(shift.array.astype(np.int64) - 31, 0, 30)  # from 30 on, every result is 0
    above = 1 + np.where(right > 0, 1 << right, 0)
    offset = zero_point.array.astype(np.int64) << (right + 1)
    if is_folded := bool((abs(above + offset) < 2**30 - 2).all()):
        above += offset
    half = known(above.astype(np.int32))
    if not (zero_point.array == np.iinfo(zero_point.dtype).min).all():  # or else negatives saturate
        half = where(value < 0, known((above - 2 * (right > 0)).astype(np.int32)), half)
    steps = (upper + half) >> known((right + 1).astype(np.int32))
    return steps if is_folded else steps + zero_point.astype(np.int32)


def _uniform(shift: Array) -> Expr:
    """A left shift is nearly always the same for all channels and layers, so it is code."""
    return literal(int(shift.max()), np.int32) if np.ptp(shift) == 0 else known(shift)
