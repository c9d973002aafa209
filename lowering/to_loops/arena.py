"""Placing buffers in one arena, so that those which are never alive together share memory."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import TypeVar

from qnnc.artifact.sizes import estimate, is_fixed, unit_of
from qnnc.artifact.upper_bounds import UpperBound, upper_bound, whole_units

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

    With symbolic sizes, a plan for their usual values decides which buffer lies above which. Each
    then starts at a bound on the ends of those below it.
    """
    usual = {key: replace(each, size=estimate(each.size)) for key, each in buffers.items()}
    offsets, size = _first_fit(usual)
    if is_fixed(*(each.size for each in buffers.values())):
        return offsets, size
    tops, whole = defaultdict[int, UpperBound](UpperBound), UpperBound()
    for key in sorted(buffers, key=offsets.__getitem__):
        size, steps = buffers[key].size, range(buffers[key].first, buffers[key].last + 1)
        start = reduce(or_, {id(tops[step]): tops[step] for step in steps}.values())
        offsets[key] = ALIGNMENT * whole_units(start, ALIGNMENT)
        is_even = is_fixed(size) or unit_of(size)[0] % ALIGNMENT == 0
        end = start + upper_bound(align(size) if is_even else size + ALIGNMENT - 1)
        tops.update(dict.fromkeys(steps, end))
        whole |= end
    return offsets, ALIGNMENT * whole_units(whole, ALIGNMENT)


def _first_fit(buffers: Mapping[_K, Lifetime]) -> tuple[dict[_K, int], int]:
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
