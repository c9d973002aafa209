"""Where narrow sums apply, and what their outliers would cost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.kernel.completions import BY_ELEMENT, BY_VECTOR
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.packing import pack_panels, pack_product
from qnnc.lowering.implementations.dot_product.tiles import (
    MOST_HELD,
    Problem,
    fitting_tiles,
    product_options,
    repeats,
)
from qnnc.lowering.implementations.narrow_sums.saturation import WORD, split_outliers
from qnnc.lowering.implementations.narrow_sums.table import (
    RUN_COLUMNS,
    VECTOR_ROWS,
    bundled,
    rows_at_once,
)
from qnnc.lowering.implementations.record import Option, Packing
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.nest import Nest

NAME = "narrow-sums"

_MOST_TRANSPOSED_BYTES = 256 * 1024  # they are on the stack
_SAMPLED_WEIGHTS = 2**15
_FEW_OUTLIERS = 0.001
"""Of the weights. With more than these, twice as long a sum has far too many."""


class ProductOfBytes(NamedTuple):
    """One that the target's instruction with 16-bit sums can take."""

    contraction: Contraction
    instruction: DotProduct
    sample: Array
    """The weights of some of the columns, each with its depth last."""

    @staticmethod
    def match(nest: Nest, target: Target) -> "ProductOfBytes | None":
        instruction = next((each for each in target.instructions if each.saturates), None)
        if instruction is None or (contraction := Contraction.match(nest)) is None:
            return None
        weights = constant_value(nest.inputs[1].value)
        dtypes = contraction.lhs_dtype, contraction.rhs_dtype, dtype_of(nest.element_type)
        if weights is None or dtypes != (instruction.lhs, instruction.rhs, np.int32):
            return None
        is_broadcast = None in map(position, nest.inputs[1].indices)
        if contraction.batch or contraction.group_width or is_broadcast or not contraction.depth:
            return None
        weights = weights.transpose(contraction.weight_axes)
        sample = weights[:: max(1, weights.size // _SAMPLED_WEIGHTS)]
        return ProductOfBytes(contraction, instruction, sample)


def narrow_options(nest: Nest, target: Target) -> Iterator[Option]:
    match = ProductOfBytes.match(nest, target)
    if match is None or not _has_fixed_strides(match.contraction):
        return
    problem, instruction, sample = Problem.of(match.contraction), match.instruction, match.sample
    for joined in (1, 2, 4, 8, 16):
        zeros = np.zeros((*sample.shape[:-1], -sample.shape[-1] % (WORD * joined)), np.int8)
        panels = np.concatenate([sample, zeros], axis=-1).reshape(len(sample), -1, 1, WORD)
        _, columns, _, values = split_outliers(np.ascontiguousarray(panels), joined)
        outliers, bundles = len(values) / len(sample), len(bundled(columns, values)) / len(sample)
        for choice, cycles, per_outlier, per_bundle in _costs(problem, instruction, target, joined):
            yield Option(cycles + per_outlier * outliers + per_bundle * bundles, choice)
        if joined >= MOST_HELD and len(values) > sample.size * _FEW_OUTLIERS:
            return


@lru_cache(maxsize=1024)
def _costs(
    problem: Problem, instruction: DotProduct, target: Target, joined: int
) -> list[tuple[Choice, float, float, float]]:
    """Each choice's own cycles, and those for an outlier and for a bundle in every column."""
    columns, depth = estimate(problem.columns), problem.depth * problem.taps
    run, costs = RUN_COLUMNS[BY_VECTOR], list[tuple[Choice, float, float, float]]()
    can_transpose = problem.depth >= VECTOR_ROWS and problem.depth % 16 == 0
    can_transpose &= VECTOR_ROWS * depth <= _MOST_TRANSPOSED_BYTES
    for cycles, tile in fitting_tiles(problem, instruction, target, joined):
        choice = partial(Choice, NAME, instruction.name, tile, joined)
        costs.append((choice(BY_ELEMENT), cycles, 1.6 * estimate(problem.rows) * columns, 0))
        if can_transpose and run % tile.columns == 0:
            chunks = repeats(problem.rows, rows_at_once(tile))
            cycles += chunks * (12 * columns + 3 * depth * max(1, columns / (2 * run)))
            costs.append((choice(BY_VECTOR), cycles, 0, chunks * 9 * columns))
    return costs


def _has_fixed_strides(contraction: Contraction) -> bool:
    """The table holds offsets into the lhs, so strides along the reduction must be numbers.

    That of its first loop need not: it steps from row to row of an image.
    """
    assert contraction.depth is not None
    nest, (_, depth_axis), lhs = contraction.nest, contraction.depth, contraction.nest.inputs[0]
    shape, loops = shape_of(lhs.value), range(len(nest.shape) + 1, len(nest.extents))
    stepped = [axis for axis, index in enumerate(lhs.indices) if index.used_dims() & {*loops}]
    outermost = min((axis for axis in stepped if axis != depth_axis), default=len(shape))
    return is_fixed(*shape[outermost + 1 :])


def pack_narrow(nest: Nest, packing: Packing) -> SSAValue:
    contraction = Contraction.of(nest)
    if contraction.depth is None or _has_fixed_strides(contraction):
        return pack_panels(contraction, packing)
    # The layout has put a symbolic size inside the window since the choice was made.
    _, choice = min(product_options(nest, packing.target), key=lambda option: option.cycles)
    return pack_product(replace(nest, attributes=choice.on(nest)), packing)
