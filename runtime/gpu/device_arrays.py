"""Runs whose inputs are on a CUDA device already, or whose outputs stay on their device."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError
from qnnc.runtime.arrays import checked_array, detached
from qnnc.runtime.gpu.tensors import DeviceTensor
from qnnc.runtime.model import Model


@dataclass(frozen=True)
class DeviceArray:
    pointer: int
    shape: tuple[int, ...]
    nbytes: int


class TakesDeviceArrays(Model):
    def run_on_device(self, inputs: Any) -> list[Any]:
        """As `run`, but each output is a `DeviceTensor`, unless no code ran for an empty batch."""
        return self._run_afresh(self._run_on_device, inputs)

    @abstractmethod
    def _run_on_device(self, inputs: Sequence[Any]) -> list[DeviceTensor]: ...

    def _checked(self, spec: TensorSpec, values: Any) -> Any:
        return _checked(spec, values)


def _checked(spec: TensorSpec, values: Any) -> Any:
    interface = getattr(detached(values), "__cuda_array_interface__", None)
    if interface is None:
        return checked_array(spec, values)
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype != spec.dtype:
        raise InputError(f"input {spec.name!r} must have dtype {spec.dtype}, not {dtype}")
    if not spec.admits(shape):
        raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {shape}")
    strides = enumerate(interface.get("strides") or ())
    if interface.get("mask") is not None or any(
        shape[axis] > 1 and stride != prod(shape[axis + 1 :]) * dtype.itemsize
        for axis, stride in strides
    ):
        raise InputError(f"input {spec.name!r} is a device array, so it must be contiguous")
    return DeviceArray(interface["data"][0], shape, prod(shape) * dtype.itemsize)
