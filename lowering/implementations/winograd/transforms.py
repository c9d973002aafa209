"""Winograd's matrices, and the proof that they lose nothing.

With these integer matrices, `At ((G g Gt) * (Bt d B)) A` is 576 times the convolution of a 6x6
patch `d` with a filter `g`. Both transformed operands fit 16 bits, and everything after them may
wrap at 32. Since 576 is 9 x 64 and 9 has an inverse modulo 2^32, the true sum comes back whenever
it fits the 26 bits that are left. The weights must prove that for every input.
"""

import numpy as np

from qnnc.dialects.tensors import Array, DType
from qnnc.lowering.implementations.contraction import positive_part
from qnnc.lowering.ir.expressions import Expr

SIDE, PATCH = 4, 6

BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]])
AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 4]])


def sums_survive(filters: Array, input: DType) -> bool:
    """Whether each filter's sum is within 26 signed bits for all inputs. Filters come first."""
    weights, limits = filters.reshape(len(filters), -1), np.iinfo(input)
    positive = positive_part(weights).sum(axis=1, dtype=np.int64)
    negative = weights.sum(axis=1, dtype=np.int64) - positive
    largest = positive * limits.max + negative * limits.min
    smallest = positive * limits.min + negative * limits.max
    return bool(largest.max() < 2**25 and smallest.min() >= -(2**25))


def unscale(sums: Expr) -> Expr:
    return sums * int(np.uint32(pow(9, -1, 2**32)).view(np.int32)) >> 6


def transform_filters(filters: Array) -> Array:
    """From (column, 3, 3, depth) to (column, 6, 6, depth)."""
    # In floats for BLAS. No entry passes 144 x 128, so nothing is rounded.
    flat, matrix = filters.reshape(len(filters), 9, -1), np.kron(G, G).astype(np.float32)
    transformed = np.empty((len(flat), PATCH * PATCH, flat.shape[-1]), np.int16)
    for column, each in enumerate(flat):  # so that the floats stay in the cache
        transformed[column] = matrix @ each
    return transformed.reshape(len(filters), PATCH, PATCH, -1)
