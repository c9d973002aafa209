"""The bound on a product's sum, which decides where 32 bits are enough."""

import numpy as np
import pytest

from qnnc.dialects import qnn
from qnnc.dialects.tensors import NARROW_INTEGERS, constant_op
from qnnc.transforms.integer_ranges import largest_sum


@pytest.mark.parametrize("dtype", NARROW_INTEGERS, ids=str)
def test_bound_for_extreme_weights(dtype):
    limits = np.iinfo(dtype)
    extremes = [limits.min, 0, 1, limits.max]
    for zero_point in extremes:
        arrays = (np.ones((1, 4), "uint8"), np.array(0, "uint8"))
        arrays += (np.array([extremes], dtype), np.array(zero_point, dtype))
        op = qnn.DenseOp(*(constant_op(each).result for each in arrays))
        exact = 255 * sum(abs(weight - zero_point) for weight in extremes)
        assert largest_sum(op) == exact <= largest_sum(op, read_weights=False)
