"""The implementation that multiplies bytes with an instruction whose sums are only 16 bits wide.

The weights that could overflow those sums are lowered, and what is taken off them goes into a table
of outliers. The nest gets two more operands, which its body does not read: the table, which the
whole model shares, and where in it each run of `OUTLIER_COLUMNS` columns starts. The kernel adds
the outliers' products to the sums, in one of two ways:

    by element   each entry is (offset in the lhs, column, weight); cheapest when there are few
    by vector    each entry is (word, word, column, weights, weights), for eight rows at a time
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import lcm, prod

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
from qnnc.lowering.linalg.saturation import WORD, Split, fits_16_bits, split_outliers
from qnnc.lowering.linalg.tiles import TILE, Option, Problem, repeats, tile_options
from qnnc.lowering.nest import Access, Nest

JOINED = "joined"
OUTLIERS = "outliers"
BY_ELEMENT, BY_VECTOR = "by-element", "by-vector"
OUTLIER_COLUMNS = 8
VECTOR_ROWS = 8

_MOST_ROWS = 32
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
        share = len(split_outliers(sample, joined).values) / sample.size
        for cycles, attributes in tile_options(problem, instruction, target, joined):
            height = attributes[TILE].get_values()[0]  # pyright: ignore[reportAttributeAccessIssue]
            for way, more in _corrections(problem, height, share):
                extra = {JOINED: IntegerAttr(joined, i64), OUTLIERS: StringAttr(way)}
                yield Option(cycles + more, {**attributes, **extra})


def _corrections(problem: Problem, tile_rows: int, share: float) -> Iterator[tuple[str, float]]:
    """The ways to add the outliers, with their cycles, if that share of the weights are such."""
    columns, depth = estimate(problem.columns), problem.depth * problem.taps
    outliers = share * columns * depth
    yield BY_ELEMENT, 1.6 * estimate(problem.rows) * outliers
    height = rows_at_once(problem.rows, tile_rows)
    if problem.depth % (VECTOR_ROWS * WORD) == 0 and height * depth <= _MOST_TRANSPOSED_BYTES:
        transposing = 0.4 * columns + depth * max(1, columns / 128) / 14
        each = (0.14 * height + 1) * outliers + height * transposing
        yield BY_VECTOR, repeats(problem.rows, height) * each


def rows_at_once(rows: int, tile_rows: int) -> int:
    """For outliers by vector: whole vectors and whole tiles, with little over at the end."""
    unit = lcm(VECTOR_ROWS, tile_rows)
    heights = range(unit, max(unit, _MOST_ROWS) + 1, unit)
    return min(heights, key=lambda height: repeats(rows, height) * (height + VECTOR_ROWS))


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
        if outliers_of(nest) == BY_VECTOR:
            flat = np.ravel_multi_index(places, split.kept.shape[1:])
            columns, entries = _pair_up(columns, flat, split.values)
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
        groups = columns // OUTLIER_COLUMNS
        order = np.lexsort((_ranks(columns), groups))
        count = -(-len(split.kept) // OUTLIER_COLUMNS)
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


def _pair_up(columns: Array, places: Array, values: Array) -> tuple[Array, Array]:
    """Entries for two outliers of a column each, wherever their sum fits 16 bits too."""
    words = np.zeros((len(values) + 1, WORD), np.int8)  # the last stands for no outlier
    words[np.arange(len(values)), places % WORD] = values
    (first,) = np.nonzero(_ranks(columns) % 2 == 0)
    second = np.where(np.append(columns, -1)[first + 1] == columns[first], first + 1, -1)
    lanes = np.concatenate([words[each].reshape(-1, 2, 2) for each in (first, second)], axis=2)
    is_apart = ~fits_16_bits(lanes).all(axis=1)
    first = np.concatenate([first, second[is_apart]])
    second = np.concatenate([np.where(is_apart, -1, second), np.full(is_apart.sum(), -1)])
    order = np.argsort(first)
    first, second, packed = first[order], second[order], words.view(np.int32).ravel()
    fields = places[first] // WORD, places[second] // WORD, columns[first]
    return columns[first], np.stack([*fields, packed[first], packed[second]], axis=1)
