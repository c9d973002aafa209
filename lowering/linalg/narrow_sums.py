"""The implementation that multiplies bytes with an instruction whose sums are only 16 bits wide.

The weights that could overflow those sums are lowered, and what is taken off them goes into a table
of outliers. The nest gets two more operands, which its body does not read: the table, which the
whole model shares, and where in it each run of `RUN_COLUMNS` columns starts. The kernel adds the
outliers' products to the sums, in one of two ways:

    by element   each entry is (offset in the lhs, column, weight); cheapest when there are few
    by vector    each entry is a bundle: four offsets into a transposed lhs, their weights, and a
                 column. It serves `VECTOR_ROWS` rows at once
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import estimate, is_fixed
from qnnc.dialects.tensors import Array, constant_op, constant_value, dtype_of, shape_of
from qnnc.lowering.affine import ZERO, Linear, position
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.saturation import Split, fits_16_bits, split_outliers
from qnnc.lowering.linalg.tiles import TILE, Option, Problem, Tile, repeats, tile_options
from qnnc.lowering.nest import Access, Nest

JOINED = "joined"
OUTLIERS = "outliers"
BY_ELEMENT, BY_VECTOR = "by-element", "by-vector"
RUN_COLUMNS = {BY_ELEMENT: 8, BY_VECTOR: 64}
VECTOR_ROWS = 32
BUNDLE = 4

_MOST_TRANSPOSED_BYTES = 256 * 1024  # they are on the stack
_SAMPLED_WEIGHTS = 2**15


def joined_of(nest: Nest) -> int:
    """How many words' products are summed in 16 bits before they are widened."""
    joined = nest.attributes.get(JOINED)
    return joined.value.data if isinstance(joined, IntegerAttr) else 1


def outliers_of(nest: Nest) -> str | None:
    way = nest.attributes.get(OUTLIERS)
    return way.data if isinstance(way, StringAttr) else None


def weight_axes(contraction: Contraction) -> list[int]:
    """The axes of the rhs in the order column, taps, depth."""
    assert contraction.depth is not None
    loops = [position(index) or 0 for index in contraction.nest.inputs[1].indices]
    return sorted(range(len(loops)), key=lambda a: (loops[a] == contraction.depth[0], loops[a]))  # pyright: ignore[reportOptionalSubscript]


def has_fixed_strides(contraction: Contraction) -> bool:
    """The table holds offsets into the lhs, so the strides along the reduction must be numbers."""
    assert contraction.depth is not None
    nest, (depth, axis) = contraction.nest, contraction.depth
    _, *inner = [
        size for each, size in enumerate(shape_of(nest.inputs[0].value)) if each != axis
    ] or [1]
    return prod(nest.reduction) == (nest.shape + nest.reduction)[depth] or is_fixed(*inner)


def narrow_sum_options(nest: Nest, target: Target) -> Iterator[Option]:
    instruction = next((each for each in target.instructions if each.saturates), None)
    contraction = Contraction.match(nest)
    if instruction is None or contraction is None or contraction.depth is None:
        return
    weights = constant_value(nest.inputs[1].value)
    dtypes = contraction.lhs_dtype, contraction.rhs_dtype, dtype_of(nest.element_type)
    if weights is None or dtypes != (instruction.lhs, instruction.rhs, np.int32):
        return
    is_broadcast = None in map(position, nest.inputs[1].indices)
    if contraction.batch or contraction.group_width or is_broadcast:
        return
    if not has_fixed_strides(contraction):
        return

    problem, weights = Problem.of(contraction), weights.transpose(weight_axes(contraction))
    sample = weights[:: max(1, weights.size // _SAMPLED_WEIGHTS)]
    for joined in (1, 2, 4):
        _, (columns, *_), values = split_outliers(sample, joined)
        each_column = len(values) / len(sample), len(_bundled(columns, values)) / len(sample)
        for cycles, attributes in tile_options(problem, instruction, target, joined):
            tile = Tile(*attributes[TILE].get_values())  # pyright: ignore[reportAttributeAccessIssue]
            for way, more in _corrections(problem, tile, *each_column):
                extra = {JOINED: IntegerAttr(joined, i64), OUTLIERS: StringAttr(way)}
                yield Option(cycles + more, {**attributes, **extra})


def _corrections(
    problem: Problem, tile: Tile, outliers: float, bundles: float
) -> Iterator[tuple[str, float]]:
    """The ways to add the outliers, with their cycles, if a column has so many on average."""
    columns, depth = estimate(problem.columns), problem.depth * problem.taps
    yield BY_ELEMENT, 1.6 * estimate(problem.rows) * columns * outliers
    run = RUN_COLUMNS[BY_VECTOR]
    can_transpose = problem.depth >= VECTOR_ROWS and problem.depth % 16 == 0
    if can_transpose and VECTOR_ROWS * depth <= _MOST_TRANSPOSED_BYTES and run % tile.columns == 0:
        each = columns * (9 * bundles + 12) + 3 * depth * max(1, columns / (2 * run))
        yield BY_VECTOR, repeats(problem.rows, rows_at_once(tile)) * each


def rows_at_once(tile: Tile) -> int:
    """For outliers by vector: the whole tiles that one vector holds."""
    return VECTOR_ROWS - VECTOR_ROWS % tile.rows


@dataclass
class OutlierTable:
    """One table serves every layer, so that layers with different counts can share a kernel."""

    block: Block
    parts: list[Array] = field(default_factory=list)
    _placeholder: SSAValue | None = None

    def add(
        self, builder: Builder, nest: Nest, split: Split, lhs: Access, loops: list[int]
    ) -> tuple[Access, Access]:
        """The two operands. `loops` are those of the taps and the depth, in the packed `lhs`."""
        columns, *places = split.positions
        run = RUN_COLUMNS[outliers_of(nest) or BY_ELEMENT]
        if outliers_of(nest) == BY_VECTOR:
            flat = np.ravel_multi_index(places, split.kept.shape[1:])
            entries = _vector_entries(columns, flat * VECTOR_ROWS, split.values)
            # Sweeping through the lhs keeps the part of it that is in use in the cache.
            columns, turns = entries[:, -1], entries[:, 0]
        else:
            shape = shape_of(lhs.value)
            strides = Linear.of(lhs.indices, [prod(shape[n + 1 :]) for n in range(len(shape))])
            offsets = sum(
                place * strides.strides[loop]
                for place, loop in zip(places, loops, strict=True)
                if place.any()
            )
            entries = np.stack([offsets + 0 * columns, columns, split.values], axis=1)
            # Taking the columns in turn keeps an entry from waiting for the sum of the one before.
            turns = _ranks(columns)

        groups, count = columns // run, -(-len(split.kept) // run)
        order = np.lexsort((turns, groups))
        starts = np.searchsorted(groups, np.arange(count + 1)) * entries.shape[1]
        starts += sum(part.size for part in self.parts)
        self.parts.append(entries[order].astype(np.int32).ravel())
        if self._placeholder is None:
            self._placeholder = self._constant(np.zeros(1, np.int32))
        listed = builder.insert(constant_op(starts.astype(np.int32))).result
        return Access(self._placeholder, (ZERO,)), Access(listed, (ZERO,))

    def finish(self) -> None:
        if self._placeholder is not None:
            table = np.concatenate([*self.parts, np.zeros(1, np.int32)])
            self._placeholder.replace_all_uses_with(self._constant(table))

    def _constant(self, array: Array) -> SSAValue:
        return Builder(InsertPoint.at_start(self.block)).insert(constant_op(array)).result


def _ranks(columns: Array) -> Array:
    """How many entries of the same column come before each. The columns are ascending."""
    return np.arange(len(columns)) - np.searchsorted(columns, columns)


def _bundled(columns: Array, values: Array) -> Array:
    """A row of indices for each few outliers of one column whose sum fits 16 bits. -1 is none."""
    ranks, slots = _ranks(columns), np.arange(BUNDLE)
    values = np.append(values, np.int8(0))

    def bundles(starts: Array) -> tuple[Array, Array]:
        (first,) = np.nonzero(starts)
        counts = np.diff(first, append=len(columns))
        return np.where(slots < counts[:, None], first[:, None] + slots, -1), counts

    starts = ranks % BUNDLE == 0
    for size in (BUNDLE // 2, 1):
        members, counts = bundles(starts)
        starts |= np.repeat(~fits_16_bits(values[members]), counts) & (ranks % size == 0)
    return bundles(starts)[0]


def _vector_entries(columns: Array, offsets: Array, values: Array) -> Array:
    members = _bundled(columns, values)
    weights = np.append(values, np.int8(0))[members]
    # Each pair fills a word twice over, because a word is the least that a load can broadcast.
    pairs = weights.view(np.int16).repeat(2, axis=1).view(np.int32)
    return np.column_stack([np.append(offsets, 0)[members], pairs, columns[members[:, 0]]])
