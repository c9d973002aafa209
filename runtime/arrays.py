"""From whatever a caller holds to the NumPy arrays that a model takes."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError

_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_DATA_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address


def is_array(values: Any) -> bool:
    """Of any library. A list is not."""
    protocols = (*_PROTOCOLS, "__dlpack__", "__cuda_array_interface__")
    return isinstance(values, memoryview) or any(hasattr(values, name) for name in protocols)


def is_ready(values: Any, dtype: np.dtype[Any]) -> bool:
    """Whether compiled code can read it where it lies."""
    if type(values) is not np.ndarray or values.dtype != dtype:
        return False
    flags = values.flags
    return flags.c_contiguous and flags.aligned


def detached(values: Any) -> Any:
    """PyTorch hands out no memory of a tensor whose gradient it tracks."""
    return values.detach() if getattr(values, "requires_grad", False) else values


def as_array(values: Any, culprit: str) -> NDArray[Any]:
    """It shares the memory where it can. `culprit` is what a message calls the values."""
    try:
        values, torch = detached(values), sys.modules.get("torch")
        if torch and isinstance(values, getattr(torch, "Tensor", ())):
            if values.is_floating_point() and values.dtype not in (torch.half, torch.double):
                values = values.float()  # NumPy lacks bfloat16 and the 8-bit floats
            return values.numpy(force=True)
        if hasattr(values, "__dlpack__") and not any(hasattr(values, name) for name in _PROTOCOLS):
            return np.from_dlpack(values)
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise InputError(f"{culprit} is not an array that qnnc can read: {error}") from None


def require_convertible(given: np.dtype[Any], wanted: np.dtype[Any], culprit: str) -> None:
    # Narrow integers where floats are wanted are pixels that nobody has normalized, or are
    # quantized already. Converting them would give plausible nonsense.
    is_raw = given.kind in "iu" and given.itemsize <= 2 and wanted.kind == "f"
    if is_raw or not (given.kind in "biuf" or np.can_cast(given, np.float32)):
        raise InputError(f"{culprit} must have dtype {wanted}, not {given}")


def converted(array: NDArray[Any], dtype: np.dtype[Any], culprit: str) -> NDArray[Any]:
    """A contiguous, aligned copy. Floats may be rounded, and no other value may change."""
    require_convertible(array.dtype, dtype, culprit)
    with np.errstate(all="ignore"):
        result = np.array(array, dtype, order="C")
        if np.can_cast(array.dtype, dtype):
            return result
        if dtype.kind == "f":
            is_lost = np.isinf(result) & np.isfinite(array)
        else:
            is_lost = result != array
            if array.dtype.kind == "f" and dtype.kind != "b":
                # Some CPUs saturate 2^63 to an int64 that compares equal to it as a float.
                is_lost |= array >= np.float64(np.iinfo(dtype).max + 1)
    if is_lost.any():
        fault = "too large for" if dtype.kind == "f" else "that do not fit"
        raise InputError(
            f"{culprit} holds values {fault} {dtype}, such as the {array.dtype.name} "
            f"{array[is_lost][0]}"
        )
    return result


def by_name(inputs: Any, specs: Sequence[TensorSpec], taker: str) -> Mapping[str, Any]:
    """What a caller gave, with one value for each spec."""
    names = [spec.name for spec in specs]
    if isinstance(inputs, Mapping):
        faults = [f"unknown input {name!r}" for name in inputs if name not in names]
        faults += [f"missing input {name!r}" for name in names if name not in inputs]
        if not faults:
            return inputs
    elif len(names) == 1 and is_array(inputs):
        return {names[0]: inputs}
    else:
        faults = [f"inputs must be a dict of arrays, not {type(inputs).__name__}"]
    takes = ", ".join(map(str, specs)) or "no input"
    raise InputError(f"{', '.join(faults)}; {taker} takes {takes}")


def checked_array(spec: TensorSpec, values: ArrayLike) -> NDArray[Any]:
    array = values if type(values) is np.ndarray else as_array(values, f"input {spec.name!r}")
    if array.shape != spec.shape and not spec.admits(array.shape):
        raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {array.shape}")
    if is_ready(array, spec.dtype):
        return array
    return converted(array, spec.dtype, f"input {spec.name!r}")


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def addresses(arrays: Sequence[NDArray[Any]]) -> list[int]:
    """Each `array.ctypes.data`, several times as fast.

    NumPy's C ABI puts that pointer right after the object's header.
    """
    return [_pointer_at(id(array) + _DATA_OFFSET).value for array in arrays]
