"""`OrtValue` and `IOBinding`, over NumPy arrays."""

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from qnnc.errors import InputError
from qnnc.ort.descriptions import ELEMENT_TYPES, type_name
from qnnc.ort.providers import require_cpu

ElementType = DTypeLike | int
"""An integer is ONNX's number for the type."""


class OrtValue:
    """A tensor, which shares the memory of the array that it was made from."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype, copy=copy)

    def update_inplace(self, data: ArrayLike) -> None:
        array, own = np.asarray(data), self._array
        if (array.dtype, array.shape) != (own.dtype, own.shape):
            raise InputError(
                f"a value of {own.dtype} with shape {own.shape} cannot hold one of {array.dtype} "
                f"with shape {array.shape}"
            )
        own[...] = array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return next(code for code, dtype in ELEMENT_TYPES.items() if dtype == self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    is_tensor, is_tensor_sequence = has_value, is_sparse_tensor


class IOBinding:
    """The inputs of `run_with_iobinding`, and where its outputs go."""

    def __init__(self, session: object) -> None:
        self.inputs: dict[str, ArrayLike] = {}
        self.outputs: dict[str, OrtValue | None] = {}
        """None for one that each run allocates."""
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self.outputs[name] = None
        elif element_type is None or shape is None:
            raise InputError(f"the buffer for output {name!r} needs an element_type and a shape")
        else:
            self.outputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def deliver(self, results: Sequence[NDArray[Any]]) -> None:
        """One for each bound output."""
        delivered = []
        for bound, result in zip(self.outputs.values(), results, strict=True):
            if bound is not None:
                bound.update_inplace(result)
            delivered.append(bound or OrtValue(result))
        self._results = delivered

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [each.numpy().copy() for each in self._results]

    def clear_binding_inputs(self) -> None:
        self.inputs = {}

    def clear_binding_outputs(self) -> None:
        self.outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """Does nothing: no copy is ever under way."""

    synchronize_outputs = synchronize_inputs


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in ELEMENT_TYPES:
        raise InputError(f"NumPy has no dtype for ONNX's element type {element_type}")
    return ELEMENT_TYPES[element_type]


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype(element_type)
    if (size := prod(shape) * dtype.itemsize) and not address:
        raise InputError(f"the buffer for a value of shape {tuple(shape)} is null")
    memory = (ctypes.c_uint8 * size).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
