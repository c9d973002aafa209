"""Placing buffers in one arena, so that those which are never alive together share memory."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from qnnc.dialects.sizes import unit_of

ALIGNMENT = 64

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
        places, size = _plan_region(region)
        offsets |= {key: end + place * unit for key, place in places.items()}
        end += size * unit
    return offsets, end


def _plan_region(buffers: Mapping[_K, Lifetime]) -> tuple[dict[_K, int], int]:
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
        end = offset + align(buffer.size)
        arena_size = max(arena_size, end)
        for step in steps:
            taken.setdefault(step, []).append((offset, end))
    return offsets, arena_size
