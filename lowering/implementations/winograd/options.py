"""Where Winograd applies, and what it costs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import Array, constant_value, dtype_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.tiles import Problem, fitting_tiles, instructions_for
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.implementations.winograd.transforms import PATCH, SIDE, sums_survive
from qnnc.lowering.ir.affine import Linear, position
from qnnc.lowering.ir.nest import Nest

NAME = "winograd"

_INT16 = np.dtype(np.int16)
_MAX_CHANNELS = 512  # a task's transformed patches are on its stack
_BYTES_PER_CYCLE = 4  # of weights, which come from memory once in each run, partly fetched ahead


@dataclass(frozen=True)
class Convolution3x3:
    """A contraction that is a 3x3 convolution with stride 1 and constant weights."""

    contraction: Contraction
    filters: Array
    """Column, 3, 3, depth."""
    pixel: tuple[int, int]
    """The loops down and across the result."""
    image_axes: tuple[int, int]

    @staticmethod
    def match(nest: Nest) -> "Convolution3x3 | None":
        if len(nest.reduction) != 3 or nest.reduction[:2] != (3, 3):
            return None
        contraction, rank = Contraction.match(nest), len(nest.shape)
        if contraction is None or contraction.batch or contraction.group_width == 1:
            return None
        image, rhs = nest.inputs
        if (weights := constant_value(rhs.value)) is None:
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
    dtypes = contraction.lhs_dtype.itemsize, contraction.rhs_dtype, dtype_of(nest.element_type)
    if dtypes != (1, np.int8, np.int32) or not is_fixed(depth, contraction.column_count):
        return
    if (
        depth % 16
        or depth > _MAX_CHANNELS
        or not sums_survive(match.filters, contraction.lhs_dtype)
    ):
        return
    patches = prod(
        -(-nest.shape[dim] // (SIDE if dim in match.pixel else 1)) for dim in contraction.rows
    )
    columns, group_width, points = contraction.column_count, contraction.group_width, PATCH * PATCH
    # A symbolic batch counts as 1, at which the weights cost most beside the arithmetic.
    problem = Problem(estimate(patches, 1), columns, depth, points, _INT16, _INT16, group_width)
    channels = depth * columns // (group_width or columns)
    transforms = problem.rows * (8 * channels + 12 * columns) * 32 / target.vector_bytes
    traffic = (2 * points - 9) * depth * columns / _BYTES_PER_CYCLE
    scale = estimate(patches) / problem.rows
    for instruction in list(instructions_for(_INT16, _INT16, target))[:1]:
        for cycles, tile in fitting_tiles(problem, instruction, target):
            choice = Choice(NAME, instruction.name, tile)
            yield Option((cycles + transforms + traffic) * scale, choice)
