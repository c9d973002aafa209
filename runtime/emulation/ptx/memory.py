"""Global and shared memory, which check every access."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.runtime.emulation.host_memory import POISON
from qnnc.runtime.emulation.ptx.syntax import PtxError

Array = NDArray[Any]

_ARGUMENT_SHIFT = 40
_BANKS = 32
_SECTOR_BYTES = 32
_NOBODY, _SEVERAL, _IN_FLIGHT = -1, -2, -3


def _check(offsets: Array, size: int, limit: int, what: str) -> None:
    if offsets.min() < 0 or offsets.max() > limit - size:
        outside = offsets[(offsets < 0) | (offsets > limit - size)][0]
        raise PtxError(f"out of bounds: {size} bytes at {outside} of {what}, which has {limit}")


def _check_alignment(addresses: Array, size: int) -> None:
    if np.bitwise_or.reduce(addresses) % size:
        raise PtxError(f"misaligned: an access to {size} bytes is not at a multiple of {size}")


def _distinct(numbers: Array) -> Array:
    """`np.unique`, which is many times slower where it hashes."""
    ordered = np.sort(numbers, axis=None)
    return ordered[np.diff(ordered, prepend=-1) != 0]


def _as_units(memory: Array, size: int) -> Array:
    """With an element for each aligned run of `size` bytes, so that one index moves it whole."""
    return memory[: len(memory) // size * size].view(f"V{size}")


@dataclass
class Traffic:
    """Of global memory, in bytes. Each access of a warp moves whole sectors, and has no cache."""

    used: int = 0
    moved: int = 0

    def add(self, warps: Array, addresses: Array, size: int) -> None:
        asked = _distinct((warps.astype(np.int64) << 52) + addresses)
        self.used += len(asked) * size
        self.moved += len(_distinct(asked // _SECTOR_BYTES)) * _SECTOR_BYTES


class GlobalMemory:
    """Each argument lies far from the others, so no access strays from one tensor into the next."""

    def __init__(self, views: Sequence[tuple[Array, int]]) -> None:
        """Each view is the argument's bytes, and where they start in their allocation."""
        self._views = views
        extents = [(memory.ctypes.data, len(memory)) for memory, _ in views]
        numbers = (extents.index(each) + 1 for each in extents)  # equal views are one
        self.pointers = [
            (number << _ARGUMENT_SHIFT) + start
            for number, (_, start) in zip(numbers, views, strict=True)
        ]

    def load(self, addresses: Array, size: int) -> Array:
        values = np.empty(len(addresses), f"V{size}")
        for threads, units, indices in self._locate(addresses, size):
            values[threads] = units[indices]
        return values

    def store(self, addresses: Array, values: Array) -> None:
        for threads, units, indices in self._locate(addresses, values.itemsize):
            units[indices] = values[threads]

    def _locate(self, addresses: Array, size: int) -> Iterator[tuple[Array | slice, Array, Array]]:
        """For each argument that is addressed: by which threads, its memory, and where in that."""
        numbers = ((addresses + 2 ** (_ARGUMENT_SHIFT - 1)) >> _ARGUMENT_SHIFT) - 1
        first, last = int(numbers.min()), int(numbers.max())
        if first < 0 or last >= len(self._views):
            raise PtxError("out of bounds: an address is in no argument")
        for number in [first] if first == last else np.unique(numbers):
            threads = slice(None) if first == last else numbers == number
            memory, start = self._views[number]
            offsets = addresses[threads] - self.pointers[number]
            _check(offsets, size, len(memory), f"argument {number}")
            _check_alignment(addresses[threads], size)
            yield threads, _as_units(memory[-start % size :], size), offsets // size


@dataclass
class _Copy:
    threads: Array
    groups: Array
    units: Array
    values: Array


class SharedMemory:
    """Of several blocks. Threads are numbered through all of them.

    For each word it knows which thread wrote it and which read it since the last barrier. So a
    race is reported even though threads that run in step would get the right answer.
    """

    def __init__(self, blocks: int, threads: int, size: int, counts_conflicts: bool) -> None:
        self._threads, self._size, self._stride = threads, size, -(-size // 16) * 16
        self._counts_conflicts = counts_conflicts
        self.bank_conflicts = 0
        self._bytes = np.full(blocks * self._stride, POISON, np.uint8)
        words = len(self._bytes) // 4
        self._is_defined = np.zeros(words, bool)
        self._writers, self._readers = np.full((2, words), _NOBODY, np.int16)
        self._copies: list[_Copy] = []
        self._commits = np.zeros(blocks * threads, np.int32)

    def load(self, threads: Array, addresses: Array, size: int, by_warp: bool = False) -> Array:
        """`by_warp` is for data that passes to other threads, and so counts as read by several."""
        units, words, own = self._locate(threads, addresses, size)
        writers = self._writers[words]
        if (writers != _NOBODY).any():
            self._require_own(writers, own, "read a word that another wrote")
        if not self._is_defined[words].all():
            raise PtxError("a thread read shared memory that nothing has written")
        if by_warp:
            self._readers[words] = _SEVERAL
        else:
            earlier = self._readers[words]
            self._readers[words] = own
            are_others = (self._readers[words] != own) | ((earlier != _NOBODY) & (earlier != own))
            self._readers[words[are_others]] = _SEVERAL
        return _as_units(self._bytes, size)[units]

    def store(self, threads: Array, addresses: Array, values: Array) -> None:
        units, words = self._claim(threads, addresses, values.itemsize)
        _as_units(self._bytes, values.itemsize)[units] = values
        self._is_defined[words] = True

    def start_copy(self, threads: Array, addresses: Array, values: Array) -> None:
        units, words = self._claim(threads, addresses, values.itemsize)
        self._writers[words] = _IN_FLIGHT
        self._copies.append(_Copy(threads, self._commits[threads], units, values))

    def commit_copies(self, threads: Array) -> None:
        self._commits[threads] += 1

    def await_copies(self, threads: Array, pending: int) -> None:
        """A copy lands as late as it may, which is here."""
        first_pending = np.zeros_like(self._commits)
        first_pending[threads] = self._commits[threads] - pending
        remaining: list[_Copy] = []
        for copy in self._copies:
            lands, size = copy.groups < first_pending[copy.threads], copy.values.itemsize
            _as_units(self._bytes, size)[copy.units[lands]] = copy.values[lands]
            words = _words(copy.units[lands], size)
            self._writers[words] = (copy.threads[lands] % self._threads)[:, None]
            self._is_defined[words] = True
            if (stays := ~lands).any():
                parts = copy.threads, copy.groups, copy.units, copy.values
                remaining.append(_Copy(*(part[stays] for part in parts)))
        self._copies = remaining

    def pass_barrier(self) -> None:
        self._readers.fill(_NOBODY)
        np.minimum(self._writers, _NOBODY, out=self._writers)  # copies stay in flight

    def _claim(self, threads: Array, addresses: Array, size: int) -> tuple[Array, Array]:
        units, words, own = self._locate(threads, addresses, size)
        self._require_own(self._readers[words], own, "wrote a word that another read")
        self._require_own(self._writers[words], own, "wrote a word that another wrote")
        self._writers[words] = own
        self._require_own(self._writers[words], own, "wrote a word that another wrote")
        return units, words

    def _require_own(self, users: Array, own: Array, deed: str) -> None:
        if ((users != _NOBODY) & (users != own)).any():
            if (users == _IN_FLIGHT).any():
                raise PtxError(
                    "race in shared memory: a word is used before its cp.async is awaited"
                )
            raise PtxError(f"race in shared memory: a thread {deed}, with no barrier between")

    def _locate(self, threads: Array, addresses: Array, size: int) -> tuple[Array, Array, Array]:
        _check(addresses, size, self._size, "shared memory")
        _check_alignment(addresses, size)
        if self._counts_conflicts:
            self.bank_conflicts += _bank_conflicts(threads, addresses, size)
        blocks, own = np.divmod(threads, self._threads)
        units = (blocks * self._stride + addresses) // size
        return units, _words(units, size), own.astype(np.int16)[:, None]


def _words(units: Array, size: int) -> Array:
    return (units * size // 4)[:, None] + np.arange(-(-size // 4))


def _bank_conflicts(threads: Array, addresses: Array, size: int) -> int:
    """A warp's access is served in phases that could each use every bank once. This counts the
    words that a phase asks of a bank which already has another to give.
    """
    phases = threads // min(_BANKS, 4 * _BANKS // size)
    asked = _distinct((phases.astype(np.int64)[:, None] << 32) + _words(addresses // size, size))
    return len(asked) - len(_distinct((asked >> 32) * _BANKS + asked % _BANKS))
