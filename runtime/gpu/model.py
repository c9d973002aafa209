"""Running a model on a GPU."""

import os
import time
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.gpu_plan import Plan
from qnnc.artifact.steering import FAULT
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.forking import ProcessLock
from qnnc.runtime.gpu.device import Buffer, Device
from qnnc.runtime.gpu.device_arrays import DeviceArray, TakesDeviceArrays
from qnnc.runtime.gpu.devices import open_device
from qnnc.runtime.gpu.stepper import Stepper
from qnnc.runtime.model import CompiledModel
from qnnc.runtime.specializing_model import SpecializingModel
from qnnc.runtime.steered_runs import Arrays, SteeredRuns


class GpuModel(TakesDeviceArrays, CompiledModel):
    """The device is opened on first use, so a machine without one can still compile and save."""

    def __init__(self, artifact: Artifact, emulate: bool = False) -> None:
        super().__init__(artifact)
        self.plan = Plan.from_bytes(*artifact.objects)
        self._emulate = emulate
        self._session: _Session | None = None
        self._lock = ProcessLock()  # there is one arena, so callers take turns
        self._steered = SteeredRuns(artifact) if artifact.steering else None

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuModel, (self.artifact, self._emulate)

    def open(self) -> Device:
        """Load the code and upload the weights, unless that is done."""
        return self._opened().device

    def time_kernels(self, inputs: Mapping[str, Any], repeats: int = 100) -> float:
        """The mean seconds that one run takes, without copying its inputs and outputs."""
        self.run(inputs)  # which may take the lock on another thread
        with self._lock:
            return self._opened().time_last_run(repeats) / repeats

    def _opened(self) -> "_Session":
        with self._lock:
            if self._session is None or self._session.process != os.getpid():
                device = open_device(self.target, self.plan, self._emulate)
                self._session = _Session(device, self.plan, self.artifact)
            return self._session

    def _run(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        if self._steered is not None:
            return self._steered.run(inputs, self._execute)
        sizes = self.sizing.resolve([array.shape for array in inputs])
        specs = zip(sizes.output_shapes, self.artifact.outputs, strict=True)
        outputs = [np.empty(shape, spec.dtype) for shape, spec in specs]
        vector = np.array(list(sizes.values.values()), np.int64)
        self._execute([vector, *inputs], outputs, sizes.arena_bytes)
        return self.artifact.refuse_stray_indices(inputs, outputs)

    def _execute(self, given: Arrays, outputs: Arrays, arena_bytes: int) -> None:
        with self._lock:
            self._opened().run(given[0], given[1:], outputs, arena_bytes)


class SpecializingGpuModel(TakesDeviceArrays, SpecializingModel):
    pass


class _Session:
    """A model's memory on the device. Each buffer grows to the largest size that a run needs."""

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
        self, vector: NDArray[np.int64], inputs: Sequence[Any], outputs: Arrays, arena_bytes: int
    ) -> None:
        device = self.device
        needed = [arena_bytes, *(array.nbytes for array in (*inputs, *outputs))]
        arena, *buffers = (self._reserve(slot, size) for slot, size in enumerate(needed))
        if self._stepper is None:
            in_order = [*self._sizes, arena, self._weights, *buffers]
            self._stepper = Stepper(device, self._plan.steps, self._artifact.slots, in_order)

        for buffer, array in zip(buffers, inputs, strict=False):
            if array.nbytes and isinstance(array, DeviceArray):
                device.copy_from(buffer, array.pointer, array.nbytes)
            elif array.nbytes:
                device.upload(buffer, bytes_of(array))
        self._last_vector = vector.copy()
        self._stepper.run(vector)
        for buffer, array in zip(
            buffers[len(inputs) :], self._filled(outputs, vector), strict=False
        ):
            if array.nbytes:
                device.download(buffer, bytes_of(array))

    def time_last_run(self, repeats: int) -> float:
        if self._stepper is None:  # no code ran, as for an empty batch
            return 0.0
        started = time.perf_counter()
        for _ in range(repeats):
            self._stepper.run(self._last_vector.copy())
        self._stepper.wait()
        return time.perf_counter() - started

    def _filled(self, outputs: Arrays, vector: NDArray[np.int64]) -> Arrays:
        """The part of each output that the run wrote. Its room may be far larger."""
        if self._artifact.steering is None:
            return outputs
        if vector[self._artifact.slots.index(FAULT)]:
            return []
        pairs = zip(outputs, self._artifact.decided_shapes(vector), strict=True)
        return [output.reshape(-1)[: prod(shape)] for output, shape in pairs]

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
