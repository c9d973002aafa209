"""Tensors that stay on the device: the results of `run_on_device`, and a stream's caches."""

import ctypes
from dataclasses import dataclass
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.sizing import Shape
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.gpu.device import Buffer, Device, Memory

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True, eq=False)
class _OnDevice:
    """`np.asarray` downloads it, and so does pickling."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


@dataclass(frozen=True, eq=False, repr=False)
class DeviceTensor(_OnDevice):
    """It is contiguous, and owns its memory. `torch.from_dlpack` takes it without a copy."""

    _device: Device
    buffer: Buffer

    @classmethod
    def of(cls, device: Device, values: Any) -> "DeviceTensor":
        """The values themselves, if they are one on that device."""
        if isinstance(values, cls) and values._device is device:
            return values
        array = np.asarray(values, order="C")
        tensor = cls(array.shape, array.dtype, device, device.allocate(max(1, array.nbytes)))
        if array.nbytes:
            device.upload(tensor.buffer, bytes_of(array))
        return tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        if array.nbytes:
            self._device.download(self.buffer, bytes_of(array))
        return np.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.memory, 0

    def __dlpack__(self, *, dl_device: Any = None, copy: bool | None = None, **_: Any) -> Any:
        """Its kernels have finished, so it needs no stream."""
        if dl_device not in (None, self.__dlpack_device__()) or copy:
            raise BufferError("a DeviceTensor is only shared where it lies; np.asarray copies it")
        # NumPy writes the capsule, and keeps this alive. It never reads the memory.
        stand_in = np.asarray(SimpleNamespace(owner=self, __array_interface__=self._interface))
        capsule = stand_in.__dlpack__()
        device_type = _capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = self._device.memory
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device.memory != Memory.CUDA:
            raise AttributeError("only a tensor on a CUDA device has __cuda_array_interface__")
        return self._interface

    @property
    def _interface(self) -> dict[str, Any]:
        data = self._device.address(self.buffer), False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    def __repr__(self) -> str:
        return f"<qnnc.DeviceTensor {self.dtype}{list(self.shape)}>"


class CacheBuffer(DeviceTensor):
    """Kernels append to it where it lies. See runtime/caches.py."""

    def __getitem__(self, box: tuple[slice, ...]) -> "_Tokens":
        return _Tokens(np.broadcast_to(0, self.shape)[box].shape, self.dtype, self, box)


@dataclass(frozen=True, eq=False)
class _Tokens(_OnDevice):
    base: CacheBuffer
    box: tuple[slice, ...]

    def copy(self) -> NDArray[Any]:
        return np.asarray(self.base)[self.box].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)
