"""Running a model on a GPU."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.gpu_plan import Plan
from qnnc.artifact.sizing import Resolved
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.forking import ProcessLock
from qnnc.runtime.gpu.device import Buffer, Bytes, Device
from qnnc.runtime.gpu.device_arrays import DeviceArray, TakesDeviceArrays
from qnnc.runtime.gpu.devices import open_device
from qnnc.runtime.model import CompiledModel
from qnnc.runtime.specializing_model import SpecializingModel

_REMEMBERED_SHAPES = 64


class GpuModel(TakesDeviceArrays, CompiledModel):
    """The device is opened on first use, so a machine without one can still compile and save."""

    def __init__(self, artifact: Artifact, emulate: bool = False) -> None:
        super().__init__(artifact)
        self.plan = Plan.from_bytes(*artifact.objects)
        self._emulate = emulate
        self._session: _Session | None = None
        self._lock = ProcessLock()  # there is one arena, so callers take turns

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuModel, (self.artifact, self._emulate)

    def open(self) -> Device:
        """Load the code and upload the weights, unless that is done."""
        return self._opened().device

    def time_kernels(self, inputs: Mapping[str, Any], repeats: int = 100) -> float:
        """The mean seconds that the launches of one run take, without its copies."""
        with self._lock:
            self.run(inputs)
            return self._opened().time_last_run(repeats) / repeats

    def _opened(self) -> "_Session":
        with self._lock:
            if self._session is None or self._session.process != os.getpid():
                device = open_device(self.target, self.plan, self._emulate)
                self._session = _Session(device, self.plan, self.artifact.weights)
            return self._session

    def _run(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        sizes = self.sizing.resolve([array.shape for array in inputs])
        specs = zip(sizes.output_shapes, self.artifact.outputs, strict=True)
        outputs = [np.empty(shape, spec.dtype) for shape, spec in specs]
        with self._lock:
            self._opened().run(sizes, inputs, outputs)
        return self.artifact.refuse_stray_indices(inputs, outputs)


class SpecializingGpuModel(TakesDeviceArrays, SpecializingModel):
    pass


class _Session:
    """A model's memory on the device. Each buffer grows to the largest size that a run needs."""

    def __init__(self, device: Device, plan: Plan, weights: Bytes) -> None:
        self.device, self._plan = device, plan
        self.process = os.getpid()
        self._weights = device.allocate(weights.nbytes)
        device.upload(self._weights, weights)
        self._buffers: dict[int, tuple[Buffer, int]] = {}
        self._recordings: dict[tuple[int, ...], Callable[[], None]] = {}
        self._last_key: tuple[int, ...] = ()

    def run(self, sizes: Resolved, inputs: Sequence[Any], outputs: Sequence[NDArray[Any]]) -> None:
        device, key = self.device, tuple(sizes.values.values())
        vector = [np.array(key, np.int64)] if key else []
        given = [*vector, *inputs]
        needed = [sizes.arena_bytes, *(array.nbytes for array in (*given, *outputs))]
        arena, *buffers = (self._reserve(slot, size) for slot, size in enumerate(needed))
        if key not in self._recordings:
            if len(self._recordings) == _REMEMBERED_SHAPES:
                del self._recordings[next(iter(self._recordings))]
            launches = [launch.with_sizes(sizes.values) for launch in self._plan.launches]
            first, rest = buffers[: len(vector)], buffers[len(vector) :]
            self._recordings[key] = device.record(launches, [*first, arena, self._weights, *rest])

        for buffer, array in zip(buffers, given, strict=False):
            if isinstance(array, DeviceArray):
                device.copy_from(buffer, array.pointer, array.nbytes)
            else:
                device.upload(buffer, bytes_of(array))
        self._last_key = key
        self._recordings[key]()
        for buffer, array in zip(buffers[len(given) :], outputs, strict=True):
            device.download(buffer, bytes_of(array))

    def time_last_run(self, repeats: int) -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            self._recordings[self._last_key]()
        self.device.download(self._weights, np.empty(1, np.uint8))  # to wait for the device
        return time.perf_counter() - started

    def _reserve(self, slot: int, size: int) -> Buffer:
        if slot not in self._buffers or self._buffers[slot][1] < size:
            self._recordings.clear()
            self._buffers.pop(slot, None)  # so that the old and the new never coexist
            self._buffers[slot] = self.device.allocate(max(size, 1)), size
        return self._buffers[slot][0]
