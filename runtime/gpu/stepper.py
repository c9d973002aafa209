"""Taking the steps of a plan. The host holds the vector of sizes, and decides what to launch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.gpu_plan import (
    PREDICATES,
    Check,
    If,
    Launch,
    Number,
    Step,
    Steps,
    Store,
    Test,
    View,
    While,
)
from qnnc.artifact.sizes import evaluate, symbols_of
from qnnc.artifact.steering import FAULT
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.gpu.device import Buffer, Device

_REMEMBERED_SIZES = 64
_MOST_TURNS_AHEAD = 64
"""Of the device. A loop that reads nothing back would otherwise queue launches without end."""
_INT64 = np.iinfo(np.int64)


class Stepper:
    """It serves one set of buffers, which are in the plan's order."""

    def __init__(
        self, device: Device, steps: Steps, slots: Sequence[str], buffers: Sequence[Buffer]
    ) -> None:
        self._device, self._steps, self.buffers = device, steps, buffers
        self._groups: dict[int, list[Step | _Straight]] = {}
        """By the id of each block's steps."""
        self._sizes = _Sizes(slots)
        self._uploaded = b""

    def run(self, vector: NDArray[np.int64]) -> None:
        """It leaves the decided sizes and any fault in the vector, and may not have waited."""
        self._sizes.vector = vector
        try:
            self._take(self._steps)
        except _Failed as failure:
            self._sizes.store(FAULT, failure.args[0])

    def _take(self, steps: Steps) -> None:
        if id(steps) not in self._groups:
            self._groups[id(steps)] = _grouped(steps)
        for step in self._groups[id(steps)]:
            match step:
                case _Straight():
                    self._launch(step)
                case Store(numbers):
                    for slot, value in [(slot, self._value(numbers[slot])) for slot in numbers]:
                        self._sizes.store(slot, value)
                case Check(test, fault) if not self._holds(test):
                    raise _Failed(fault)
                case If(test, then, otherwise):
                    self._take(then if self._holds(test) else otherwise)
                case While():
                    self._repeat(step)

    def _repeat(self, loop: While) -> None:
        for turn in count(1):
            if not self._holds(loop.test):
                return
            self._take(loop.body)
            if turn % _MOST_TURNS_AHEAD == 0:
                self._device.wait(self.buffers[0])

    def _launch(self, straight: "_Straight") -> None:
        if (sizes := self._sizes.vector.tobytes()) != self._uploaded:
            self._uploaded = b""  # in case Ctrl-C comes during the upload
            self._device.upload(self.buffers[0], np.frombuffer(sizes, np.uint8))
            self._uploaded = sizes
        straight.recording(self._sizes, partial(self._device.record, buffers=self.buffers))()

    def _holds(self, test: Test) -> bool:
        return all(PREDICATES[kind](self._value(lhs), self._value(rhs)) for lhs, kind, rhs in test)

    def _value(self, number: Number) -> int:
        if not isinstance(number, View):
            return evaluate(number, self._sizes)
        element = np.empty((), f"<i{number.size}")
        offset = evaluate(number.offset, self._sizes)
        self._device.download(self.buffers[number.buffer], bytes_of(element), offset)
        return element.item()


class _Failed(Exception):
    """With the check's fault."""


class _Sizes(Mapping[str, int]):
    """The vector by name. It is no copy, because another thread may set `stop` in it."""

    def __init__(self, slots: Sequence[str]) -> None:
        self._positions = {name: position for position, name in enumerate(slots)}
        self.vector = np.zeros(len(slots), np.int64)

    def __getitem__(self, slot: str) -> int:
        return self.vector.item(self._positions[slot])

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def store(self, slot: str, value: int) -> None:
        """A value that must be clamped fails the check that follows."""
        self.vector[self._positions[slot]] = min(max(value, _INT64.min), _INT64.max)


class _Straight:
    """Launches that follow each other.

    They are recorded for each value of the sizes in their grids and views. Kernels read a loop's
    index from the vector, so one recording usually serves all its turns.
    """

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches
        in_views = {size for each in launches for view in each.views for size in view}
        self._symbols = list(symbols_of(*in_views, *{each.blocks for each in launches}))
        self._recordings: dict[tuple[int, ...], Callable[[], None]] = {}

    def recording(
        self, sizes: Mapping[str, int], record: Callable[[Sequence[Launch]], Callable[[], None]]
    ) -> Callable[[], None]:
        if (key := tuple([sizes[name] for name in self._symbols])) not in self._recordings:
            if len(self._recordings) == _REMEMBERED_SIZES:
                del self._recordings[next(iter(self._recordings))]
            values = dict(zip(self._symbols, key, strict=True))
            launches = (each.with_sizes(values) for each in self._launches)
            self._recordings[key] = record([each for each in launches if each.blocks > 0])
        return self._recordings[key]


def _grouped(steps: Steps) -> list[Step | _Straight]:
    grouped: list[Step | _Straight] = []
    for kind, run in groupby(steps, type):
        alike: list[Any] = list(run)
        grouped += [_Straight(alike)] if kind is Launch else alike
    return grouped
