"""The table that `kernel.add_outliers` reads."""

from collections.abc import Sequence

import numpy as np

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.kernel.completions import BY_ELEMENT, BY_VECTOR
from qnnc.dialects.tensors import Array
from qnnc.lowering.implementations.choice import Tile
from qnnc.lowering.implementations.narrow_sums.saturation import Split, fits_16_bits

RUN_COLUMNS = {BY_ELEMENT: 8, BY_VECTOR: 64}
VECTOR_ROWS = 32
BUNDLE = 4


def rows_at_once(tile: Tile) -> int:
    """For outliers by vector: the whole tiles that one vector holds."""
    return VECTOR_ROWS - VECTOR_ROWS % tile.rows


def outlier_table(
    split: Split, way: str, extents: Sequence[int], lhs_strides: Sequence[int]
) -> tuple[Array, Array]:
    """The entries, and where each run of columns starts. `extents` are the reduction's."""
    columns, run = split.columns, RUN_COLUMNS[way]
    if way == BY_VECTOR:
        entries = _vector_entries(columns, split.places * VECTOR_ROWS, split.values)
        # Sweeping through the lhs keeps the part of it that is in use in the cache.
        columns, turns = entries[:, -1], entries[:, 0]
    else:
        steps = np.array(np.unravel_index(split.places, extents))
        apart = int(not is_fixed(lhs_strides[0]))
        offsets = np.array(lhs_strides[apart:]) @ steps[apart:]
        entries = np.stack([offsets, columns, split.values, *steps[:apart]], axis=1)
        # Taking the columns in turn keeps an entry from waiting for the sum of the one before.
        turns = _ranks(columns)

    panels, _, width, _ = split.kept.shape
    groups, count = columns // run, -(-panels * width // run)
    starts = np.searchsorted(groups, np.arange(count + 1)) * entries.shape[1]
    return entries[np.lexsort((turns, groups))].astype(np.int32).ravel(), starts.astype(np.int32)


def _ranks(columns: Array) -> Array:
    """How many entries of the same column come before each. The columns are ascending."""
    return np.arange(len(columns)) - np.searchsorted(columns, columns)


def bundled(columns: Array, values: Array) -> Array:
    """A row of indices for each few outliers of one column whose sum fits 16 bits. -1 is none."""
    ranks, slots = _ranks(columns), np.arange(BUNDLE)
    values = np.append(values, np.int8(0))

    def bundles(starts: Array) -> tuple[Array, Array]:
        (first,) = np.nonzero(starts)
        counts = np.concatenate([first[1:], [len(columns)]]) - first
        return np.where(slots < counts[:, None], first[:, None] + slots, -1), counts

    starts = ranks % BUNDLE == 0
    for size in (BUNDLE // 2, 1):
        members, counts = bundles(starts)
        starts |= np.repeat(~fits_16_bits(values[members]), counts) & (ranks % size == 0)
    return bundles(starts)[0]


def _vector_entries(columns: Array, offsets: Array, values: Array) -> Array:
    members = bundled(columns, values)
    weights = np.append(values, np.int8(0))[members]
    # Each pair fills a word twice over, because a word is the least that a load can broadcast.
    pairs = weights.view(np.int16).repeat(2, axis=1).view(np.int32)
    return np.column_stack([np.append(offsets, 0)[members], pairs, columns[members[:, 0]]])
