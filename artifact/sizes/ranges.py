"""Ranges whose start or length may be a size."""

from dataclasses import dataclass
from typing import NoReturn, cast

from qnnc.artifact.sizes.algebra import SizeNeeded, is_fixed


@dataclass(frozen=True)
class _SymbolicRange:
    start: int
    size: int
    step: int

    @property
    def stop(self) -> int:
        return self.start + self.size * self.step

    def __bool__(self) -> bool:
        return True

    def __len__(self, *_: object) -> NoReturn:
        raise SizeNeeded.of(self.start, self.size)

    __iter__ = __getitem__ = __len__


def sized_range(start: int, count: int, step: int = 1) -> range:
    """A `range`, or for symbolic sizes what stands for one."""
    if is_fixed(start, count):
        return range(start, start + count * step, step)
    return cast(range, _SymbolicRange(start, count, step))


def whole_range(size: int) -> range:
    return sized_range(0, size)


def count_of(taken: range) -> int:
    return taken.size if isinstance(taken, _SymbolicRange) else len(taken)
