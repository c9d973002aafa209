"""A model's memory on its device, and the copies around a run."""

import operator
import os
import time
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.gpu_plan import Plan
from qnnc.artifact.steering import FAULT
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.gpu.device import Buffer, Device
from qnnc.runtime.gpu.device_arrays import DeviceArray
from qnnc.runtime.gpu.stepper import Stepper
from qnnc.runtime.gpu.tensors import CacheBuffer, DeviceTensor
from qnnc.runtime.steered_runs import Arrays

_TURNS_TO_A_GRAPH = 2


class Session:
    """Each buffer grows to the largest size that a run needs."""

    def __init__(self, device: Device, plan: Plan, artifact: Artifact) -> None:
        self.device, self._plan, self._artifact = device, plan, artifact
        self.process = os.getpid()
        self._weights = device.allocate(artifact.weights.nbytes)
        device.upload(self._weights, artifact.weights)
        self._sizes = [device.allocate(8 * len(artifact.slots))] if artifact.slots else []
        self._buffers: dict[int, tuple[Buffer, int]] = {}
        self._stepper: Stepper | None = None
        self._last_vector = np.empty(0, np.int64)

    def run(
        self,
        vector: NDArray[np.int64],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        arena_bytes: int,
    ) -> None:
        device, given = self.device, (*inputs, *outputs)
        arena = self._reserve(0, arena_bytes)
        buffers = [
            each.buffer if isinstance(each, CacheBuffer) else self._reserve(slot, each.nbytes)
            for slot, each in enumerate(given, 1)
        ]
        in_order = [*self._sizes, arena, self._weights, *buffers]
        if self._stepper is None or not all(map(operator.is_, in_order, self._stepper.buffers)):
            self._stepper = Stepper(device, self._plan.steps, self._artifact.slots, in_order)

        for buffer, array in zip(buffers, inputs, strict=False):
            if array.nbytes and isinstance(array, DeviceArray):
                device.copy_from(buffer, array.pointer, array.nbytes)
            elif array.nbytes and not isinstance(array, CacheBuffer):
                device.upload(buffer, bytes_of(array))
        self._last_vector = vector.copy()
        self._stepper.run(vector)
        filled = zip(buffers[len(inputs) :], outputs, self._written(outputs, vector), strict=False)
        for buffer, output, size in filled:
            if size and isinstance(output, np.ndarray):
                device.download(buffer, bytes_of(output)[:size])
            elif size and not isinstance(output, CacheBuffer):
                device.copy(output.buffer, buffer, size)  # so that the launches keep their buffers
        if any(isinstance(each, DeviceTensor) for each in outputs):
            self.wait()

    def wait(self) -> None:
        if self._stepper is not None:
            self._stepper.wait()

    def time_last_run(self, repeats: int) -> float:
        if (stepper := self._stepper) is None:  # no code ran, as for an empty batch
            return 0.0
        return self._seconds(lambda: stepper.run(self._last_vector.copy()), repeats)

    def time_launches(self, repeats: int) -> list[float]:
        """The seconds of each, with the last run's sizes. The plan must not branch or loop."""
        if self._stepper is None:
            return [0.0] * len(self._plan.launches)
        self._stepper.run(vector := self._last_vector.copy())
        sizes, times = dict(zip(self._artifact.slots, vector.tolist(), strict=True)), list[float]()
        for launch in (each.with_sizes(sizes) for each in self._plan.launches):
            replay = self.device.record(
                [launch] * repeats * bool(launch.blocks), self._stepper.buffers
            )
            self._seconds(replay, _TURNS_TO_A_GRAPH)
            times.append(self._seconds(replay, 1) / repeats)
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
            self._stepper = None
            self._buffers.pop(slot, None)  # so that the old and the new never coexist
            try:
                self._buffers[slot] = self.device.allocate(max(size, 1)), size
            except MemoryError:
                self._buffers.clear()  # those that grew for this run would crowd out the next
                raise
        return self._buffers[slot][0]
