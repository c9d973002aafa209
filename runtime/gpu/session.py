"""A model's memory on its device, and the copies around a run."""

import operator
import os
import time
from collections.abc import Callable, Sequence
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.gpu_plan import Plan
from qnnc.artifact.index_ranges import STRAY_INDICES
from qnnc.artifact.steering import FAULT
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.gpu.device import Buffer, Device
from qnnc.runtime.gpu.device_arrays import DeviceArray
from qnnc.runtime.gpu.stepper import Stepper
from qnnc.runtime.gpu.tensors import CacheBuffer
from qnnc.runtime.steered_runs import Arrays

Kept = dict[int, Buffer]
"""By an output's position, a copy of it on the device."""


class Session:
    """Each buffer grows to the largest size that a run needs."""

    def __init__(self, device: Device, plan: Plan, artifact: Artifact) -> None:
        self.device, self._plan, self._artifact = device, plan, artifact
        self.process = os.getpid()
        self._weights = device.allocate(artifact.weights.nbytes)
        device.upload(self._weights, artifact.weights)
        self._sizes = [device.allocate(8 * len(artifact.slots))] if artifact.slots else []
        self._buffers: dict[int, tuple[Buffer, int]] = {}
        self._steppers = WeakKeyDictionary[Any, Stepper]()
        """At most one. That of a stream goes with its cache, whose memory it would else keep."""
        self._last_vector = np.empty(0, np.int64)

    @property
    def _stepper(self) -> Stepper | None:
        return next(self._steppers.values(), None)

    def run(
        self,
        vector: NDArray[np.int64],
        inputs: Sequence[Any],
        outputs: Arrays,
        arena_bytes: int,
        kept: Kept | None,
    ) -> None:
        """With `kept`, the outputs go there, and their arrays stay blank."""
        device, stepper = self.device, self._stepper_for([*inputs, *outputs], arena_bytes)
        buffers = stepper.buffers[len(self._sizes) + 2 :]
        for buffer, array in zip(buffers, inputs, strict=False):
            if array.nbytes and isinstance(array, DeviceArray):
                device.copy_from(buffer, array.pointer, array.nbytes)
            elif array.nbytes and not isinstance(array, CacheBuffer):
                device.upload(buffer, bytes_of(array))
        self._last_vector = vector.copy()
        stepper.run(vector)
        for index, size in enumerate(self._written(outputs, vector)):
            buffer, output = buffers[len(inputs) + index], outputs[index]
            if kept is not None and self._artifact.outputs[index].name != STRAY_INDICES:
                kept[index] = device.allocate(max(size, 1))  # the launches keep their own buffers
                if size:
                    device.copy(kept[index], buffer, size)
            elif size and not isinstance(output, CacheBuffer):
                device.download(buffer, bytes_of(output)[:size])

    def _stepper_for(self, arrays: Sequence[Any], arena_bytes: int) -> Stepper:
        buffers = [*self._sizes, self._reserve(0, arena_bytes), self._weights]
        buffers += (
            each.buffer if isinstance(each, CacheBuffer) else self._reserve(slot, each.nbytes)
            for slot, each in enumerate(arrays, 1)
        )
        if (stepper := self._stepper) is None or not all(
            map(operator.is_, buffers, stepper.buffers)
        ):
            stepper = Stepper(self.device, self._plan.steps, self._artifact.slots, buffers)
            owner = next((each for each in arrays if isinstance(each, CacheBuffer)), self)
            self._steppers = WeakKeyDictionary({owner: stepper})
        return stepper

    def wait(self) -> None:
        self.device.wait(self._weights)

    def time_last_run(self, repeats: int) -> float:
        if (stepper := self._stepper) is None:  # no code ran, as for an empty batch
            return 0.0
        return self._seconds(lambda: stepper.run(self._last_vector.copy()), repeats)

    def time_launches(self, repeats: int) -> list[float]:
        """The best seconds of each, with the last run's sizes. The plan must not branch or loop."""
        if (stepper := self._stepper) is None:
            return [0.0] * len(self._plan.launches)
        stepper.run(vector := self._last_vector.copy())
        sizes, times = dict(zip(self._artifact.slots, vector.tolist(), strict=True)), list[float]()
        for launch in (each.with_sizes(sizes) for each in self._plan.launches):
            replay = self.device.record([launch] * repeats * bool(launch.blocks), stepper.buffers)
            times.append(min(self._seconds(replay, 1) for _ in range(repeats)) / repeats)
        return times

    def _seconds(self, start: Callable[[], None], repeats: int) -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            start()
        self.wait()
        return time.perf_counter() - started

    def _written(self, outputs: Arrays, vector: NDArray[np.int64]) -> list[int]:
        """The bytes of each output that the run wrote. Its room may be far larger."""
        if self._artifact.steering is None:
            return [each.nbytes for each in outputs]
        if vector[self._artifact.slots.index(FAULT)]:
            return []
        pairs = zip(outputs, self._artifact.decided_shapes(vector), strict=True)
        return [prod(shape) * output.dtype.itemsize for output, shape in pairs]

    def _reserve(self, slot: int, size: int) -> Buffer:
        if slot not in self._buffers or self._buffers[slot][1] < size:
            self._steppers.clear()
            self._buffers.pop(slot, None)  # so that the old and the new never coexist
            try:
                self._buffers[slot] = self.device.allocate(max(size, 1)), size
            except MemoryError:
                self._buffers.clear()  # those that grew for this run would crowd out the next
                raise
        return self._buffers[slot][0]
