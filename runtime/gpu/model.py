"""Running a model on a GPU."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.artifact.padded_outputs import TRUE_SHAPES, trimmed
from qnnc.errors import TargetError
from qnnc.runtime.forking import ProcessLock
from qnnc.runtime.gpu.device import Device
from qnnc.runtime.gpu.device_arrays import TakesDeviceArrays
from qnnc.runtime.gpu.devices import open_device
from qnnc.runtime.gpu.session import Kept, Session
from qnnc.runtime.gpu.tensors import CacheBuffer, DeviceTensor
from qnnc.runtime.model import CompiledModel
from qnnc.runtime.specializing_model import SpecializingModel
from qnnc.runtime.steered_runs import Arrays, SteeredRuns


class GpuModel(TakesDeviceArrays, CompiledModel):
    """The device is opened on first use, so a machine without one can still compile and save."""

    def __init__(self, artifact: Artifact, emulate: bool = False) -> None:
        super().__init__(artifact)
        self.plan = Plan.from_bytes(*artifact.objects)
        self._emulate = emulate
        self._session: Session | None = None
        self._lock = ProcessLock()  # there is one arena, so callers take turns
        self._steered = SteeredRuns(artifact) if artifact.steering else None
        self._tied = artifact.steering.tied if artifact.steering else ()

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

    def time_launches(self, inputs: Mapping[str, Any], repeats: int) -> list[float]:
        """The seconds of each of `plan.launches`."""
        if sum(isinstance(each, Launch) for each in self.plan.steps) != len(self.plan.launches):
            raise TargetError(
                "on a GPU, only a model without branches and loops is timed by kernel"
            )
        self.run(inputs)
        with self._lock:
            return self._opened().time_launches(repeats)

    def _opened(self) -> Session:
        with self._lock:
            if self._session is None or self._session.process != os.getpid():
                device = open_device(self.target, self.plan, self._emulate)
                self._session = Session(device, self.plan, self.artifact)
            return self._session

    def _run(self, inputs: Sequence[Any], kept: Kept | None = None) -> list[NDArray[Any]]:
        execute = partial(self._execute, kept=kept)
        if self._steered is not None:
            return self._steered.run(inputs, execute)
        sizes = self.sizing.resolve([array.shape for array in inputs])
        specs = zip(sizes.output_shapes, self.artifact.outputs, strict=True)
        outputs = [np.empty(shape, spec.dtype) for shape, spec in specs]
        vector = np.array(list(sizes.values.values()), np.int64)
        execute([vector, *inputs], outputs, sizes.arena_bytes)
        return self.artifact.refuse_stray_indices(inputs, outputs)

    def _run_in_place(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        place = partial(CacheBuffer.of, self.open())
        outputs = self._steered and self._steered.run_in_place(inputs, self._execute, place)
        return outputs or super()._run_in_place(inputs)

    def _run_on_device(self, inputs: Sequence[Any]) -> list[DeviceTensor]:
        session = self._opened()
        if any(spec.name == TRUE_SHAPES for spec in self.artifact.outputs):
            *padded, shapes = self._run(inputs)
            tensors = [DeviceTensor.of(session.device, each) for each in trimmed(padded, shapes)]
        else:
            blank = enumerate(self._run(inputs, kept := {}))
            tensors = [DeviceTensor(n.shape, n.dtype, session.device, kept[at]) for at, n in blank]
        session.wait()
        return tensors

    def _execute(
        self, given: Arrays, outputs: Arrays, arena_bytes: int, kept: Kept | None = None
    ) -> None:
        with self._lock:
            self._opened().run(given[0], given[1:], outputs, arena_bytes, kept)


class SpecializingGpuModel(TakesDeviceArrays, SpecializingModel):
    def _run_on_device(self, inputs: Sequence[Any]) -> list[DeviceTensor]:
        model = self._model_for(tuple([array.shape for array in inputs]))
        assert isinstance(model, GpuModel)
        return model._run_on_device(inputs)
