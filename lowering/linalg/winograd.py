"""Exact integer Winograd F(4x4, 3x3): a quarter of the multiplies of a 3x3 convolution.

With these integer matrices, `At ((G g Gt) * (Bt d B)) A` is 576 times the convolution of a 6x6
patch `d` with a filter `g`. Both transformed operands fit 16 bits, and everything after them may
wrap at 32. Since 576 is 9 x 64 and 9 has an inverse modulo 2^32, the true sum comes back whenever
it fits the 26 bits that are left. The weights must prove that for every input.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import Array, DType, constant_value, dtype_of
from qnnc.lowering.affine import Linear, position
from qnnc.lowering.expressions import Expr
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.tiles import Option, Problem, instructions_for, tile_options
from qnnc.lowering.nest import Nest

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

_INT16 = np.dtype(np.int16)
_MAX_CHANNELS = 512  # a task's transformed patches are on its stack
_BYTES_PER_CYCLE = 3  # of weights, which come from memory once in each run


def sums_survive(filters: Array, input: DType) -> bool:
    """Whether each filter's sum is within 26 signed bits for all inputs. Filters come first."""
    weights, limits = filters.reshape(len(filters), -1), np.iinfo(input)
    positive = np.maximum(weights, 0).sum(axis=1, dtype=np.int64)
    negative = np.minimum(weights, 0).sum(axis=1, dtype=np.int64)
    largest = positive * limits.max + negative * limits.min
    smallest = positive * limits.min + negative * limits.max
    return bool(largest.max() < 2**25 and smallest.min() >= -(2**25))


def unscale(sums: Expr) -> Expr:
    return sums * int(np.uint32(pow(9, -1, 2**32)).view(np.int32)) >> 6


def transform_filters(filters: Array) -> Array:
    """From (column, 3, 3, depth) to (column, 6, 6, depth)."""
    # In floats for BLAS. No entry passes 144 x 128, so nothing is rounded.
    flat = filters.reshape(len(filters), 9, -1).astype(np.float32)
    transformed = np.kron(G, G).astype(np.float32) @ flat
    return transformed.astype(_INT16).reshape(len(filters), PATCH, PATCH, -1)


@dataclass(frozen=True)
class Convolution3x3:
    """A contraction that is an ungrouped 3x3 convolution with stride 1 and constant weights."""

    contraction: Contraction
    filters: Array
    """Column, 3, 3, depth."""
    pixel: tuple[int, int]
    """The loops down and across the result."""
    image_axes: tuple[int, int]

    @staticmethod
    def match(nest: Nest) -> "Convolution3x3 | None":
        contraction, rank = Contraction.match(nest), len(nest.shape)
        if contraction is None or contraction.batch or contraction.group_width:
            return None
        image, rhs = nest.inputs
        weights = constant_value(rhs.value)
        if weights is None or len(nest.reduction) != 3 or nest.reduction[:2] != (3, 3):
            return None
        found: list[tuple[int, int]] = []
        for tap in (rank, rank + 1):
            for axis, index in enumerate(Linear.of([each], [1]) for each in image.indices):
                others = [dim for dim in index.strides if dim != tap]
                if list(index.strides.values()) == [1, 1] and len(others) == 1:
                    found.append((others[0], axis))
        if len(found) != 2 or len(contraction.rows) != 3:
            return None
        pixel, axes = zip(*found, strict=True)
        order = np.argsort([position(index) or 0 for index in rhs.indices])
        return Convolution3x3(contraction, weights.transpose(order), pixel, axes)  # pyright: ignore[reportArgumentType]


def winograd_options(nest: Nest, target: Target) -> Iterator[Option]:
    if (match := Convolution3x3.match(nest)) is None:
        return
    contraction, depth = match.contraction, nest.reduction[-1]
    image = [nest.shape[dim] for dim in match.pixel]
    dtypes = contraction.lhs_dtype.itemsize, contraction.rhs_dtype, dtype_of(nest.element_type)
    if dtypes != (1, np.int8, np.int32) or not is_fixed(*image):
        return
    if (
        depth % 16
        or depth > _MAX_CHANNELS
        or not sums_survive(match.filters, contraction.lhs_dtype)
    ):
        return
    patches = contraction.row_count // prod(image) * prod(-(-size // SIDE) for size in image)
    columns, points = contraction.column_count, PATCH * PATCH
    # A symbolic batch counts as 1, at which the weights cost most beside the arithmetic.
    problem = Problem(estimate(patches, 1), columns, depth, points, _INT16, _INT16)
    transforms = problem.rows * (8 * depth + 12 * columns) * 32 / target.vector_bytes
    traffic = (2 * points - 9) * depth * columns / _BYTES_PER_CYCLE
    scale = estimate(patches) / problem.rows
    for instruction in list(instructions_for(_INT16, _INT16, target))[:1]:
        for option in tile_options(problem, instruction, target):
            yield option._replace(cycles=(option.cycles + transforms + traffic) * scale)
