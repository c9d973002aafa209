"""The meaning of the fixed-point ops."""

import numpy as np
from numpy.typing import ArrayLike

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning
from qnnc.reference.windows import window_counts, window_sums


def _halved(value: Array, times: Array | int, rounding: str) -> Array:
    """`value / 2^times`, from its whole part and its remainder."""
    whole = value >> times
    twice_rest = (value - (whole << times)).astype(np.uint64) * np.uint64(2)
    one = np.uint64(1) << np.asarray(times, np.uint64)
    is_tie_up = (value >= 0) | (rounding == qnn.UPWARD)
    return whole + np.where(is_tie_up, twice_rest >= one, twice_rest > one)


def scaled(value: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rounding: str) -> Array:
    """What `qnn.rescale` has before it adds the zero point, in int64."""
    value, multiplier, shift = (np.asarray(each, np.int64) for each in (value, multiplier, shift))
    shift = shift.clip(0, qnn.RescaleOp.LARGEST_SHIFT)
    if rounding != qnn.TWICE:
        return _halved(value * multiplier, shift, rounding)
    raised = (value << np.maximum(31 - shift, 0)).astype(np.int32)
    high = _halved(raised * multiplier, 31, qnn.UPWARD)
    return _halved(high, np.maximum(shift - 31, 0), qnn.TO_NEAREST)


@meaning.register
def rescale(
    op: qnn.RescaleOp,
    input: Array,
    multiplier: Array,
    shift: Array,
    zero_point: Array,
    *bias: Array,
) -> Array:
    steps = scaled(sum(bias, input.astype(np.int64)), multiplier, shift, op.rounding.data)
    limits = np.iinfo(zero_point.dtype)
    return np.clip(steps.astype(np.float64) + zero_point, limits.min, limits.max)


@meaning.register
def mean_pool(op: qnn.MeanPool2DOp, input: Array) -> Array:
    sums, counts = window_sums(op, input.astype(np.int64)), window_counts(op).astype(np.int64)
    return np.sign(sums) * ((2 * abs(sums) + counts) // (2 * counts))
