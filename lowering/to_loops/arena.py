"""Placing buffers in one arena, so that those which are never alive together share memory."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import gcd
from typing import TypeVar

from qnnc.artifact.sizes import is_fixed, unit_of

ALIGNMENT = 64
_SMALL_COUNT = 4 * ALIGNMENT

_K = TypeVar("_K", bound=Hashable)


@dataclass
class Lifetime:
    size: int
    first: int
    last: int
    """The first and the last step of the plan that touch the buffer."""


def align(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def plan_arena(buffers: Mapping[_K, Lifetime]) -> tuple[dict[_K, int], int]:
    """Each buffer's offset, and the arena's size.

    Buffers whose sizes are multiples of the same symbolic unit, such as `batch * length`, are
    planned together in that unit. The regions of the different units lie end to end.
    """
    regions: dict[int, dict[_K, Lifetime]] = {}
    for key, buffer in buffers.items():
        count, unit = unit_of(buffer.size)
        regions.setdefault(unit, {})[key] = replace(buffer, size=count)
    offsets: dict[_K, int] = {}
    end = 0
    for unit, region in regions.items():
        # Aligning a count of 4 would make `4 * length` bytes take `64 * length`. Where all counts
        # are small, it is the bytes of their common factor that are aligned.
        counts = [buffer.size for buffer in region.values()]
        is_small = not is_fixed(unit) and max(counts) < _SMALL_COUNT
        grain = gcd(ALIGNMENT, *counts) if is_small else ALIGNMENT
        places, size = _plan_region(region, grain)
        stride = align(grain * unit)
        offsets |= {key: end + place // grain * stride for key, place in places.items()}
        end += size // grain * stride
    return offsets, end


def _plan_region(buffers: Mapping[_K, Lifetime], grain: int) -> tuple[dict[_K, int], int]:
    """Largest first, each takes the lowest gap."""
    offsets: dict[_K, int] = {}
    taken: dict[int, list[tuple[int, int]]] = {}  # for each step, the ranges in use
    arena_size = 0
    for key, buffer in sorted(buffers.items(), key=lambda item: -item[1].size):
        steps = range(buffer.first, buffer.last + 1)
        offset = 0
        for start, end in sorted({span for step in steps for span in taken.get(step, ())}):
            if offset + buffer.size <= start:
                break
            offset = max(offset, end)
        offsets[key] = offset
        end = offset + align(buffer.size, grain)
        arena_size = max(arena_size, end)
        for step in steps:
            taken.setdefault(step, []).append((offset, end))
    return offsets, arena_size
