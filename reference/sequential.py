"""The meaning of the `nn` ops that take their elements one after another."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array
from qnnc.reference.interpreter import meaning

_COMBINATIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@meaning.register
def cumulative_sum(op: nn.CumulativeSumOp, input: Array) -> Array:
    step = 1 if op.reverse is None else -1
    terms = np.moveaxis(input, op.summed_axis, 0)[::step]
    if op.exclusive is not None:
        terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
    return np.moveaxis(np.add.accumulate(terms, 0, input.dtype)[::step], 0, op.summed_axis)


@meaning.register
def scatter(op: nn.ScatterOp, input: Array, indices: Array, updates: Array) -> Array:
    is_kept = (indices >= 0) & (indices < len(input))
    result, indices, updates = input.copy(), indices[is_kept], updates[is_kept]
    if op.combination.data == "set":
        rows, last = np.unique(indices[::-1], return_index=True)
        result[rows] = updates[::-1][last]
        return result
    combine = _COMBINATIONS[op.combination.data]
    combine.at(result, indices, updates)
    if input.dtype.kind != "f" or combine not in (np.maximum, np.minimum):
        return result
    # NumPy picks either of two zeros. Here -0 is the lesser.
    combine.at(signs := np.copysign(1, input), indices, np.copysign(1, updates))
    return np.where(result == 0, np.copysign(0, signs), result)
