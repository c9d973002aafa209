"""Execution providers. As in ONNX Runtime's build for CPUs, any other gives way to the CPU."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from qnnc.errors import TargetError

CPU = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers | None, may_fall_back: bool) -> None:
    listed = [providers] if isinstance(providers, str) else providers or ()
    names = (each if isinstance(each, str) else each[0] for each in listed)
    if others := [name for name in names if name != CPU]:
        message = f"qnnc.ort has only the {CPU}, and no {' or '.join(others)}"
        if not may_fall_back:
            raise TargetError(f"{message}, and the options forbid falling back on it")
        warnings.warn(f"{message}; the model runs on the CPU", stacklevel=3)


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise TargetError(f"qnnc.ort keeps values on the device 'cpu', not {device_type!r}")
