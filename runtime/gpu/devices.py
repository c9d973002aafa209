"""Finding the device for a target. A library is imported only when its device is wanted."""

import os
from typing import Any

from qnnc.artifact.gpu_plan import Plan, platform_of
from qnnc.errors import TargetError
from qnnc.runtime.emulation.lavapipe import Lavapipe
from qnnc.runtime.emulation.ptx import Interpreter
from qnnc.runtime.gpu.cuda import CudaDevice, open_driver
from qnnc.runtime.gpu.device import Device
from qnnc.runtime.gpu.vulkan import VulkanDevice, find_adapter

_started_by: dict[str, int] = {}
"""The process that first used each driver."""


def open_device(target: str, plan: Plan, emulate: bool) -> Device:
    try:
        if platform_of(target) == "cuda":
            return Interpreter(plan) if emulate else CudaDevice(plan, _driver(target, emulate))
        return (Lavapipe if emulate else VulkanDevice)(plan, _driver(target, emulate))
    except TargetError as error:
        can_emulate = not emulate and why_no_device(target, emulate=True) is None
        advice = "; check its results with --emulate or emulate=True" * can_emulate
        raise TargetError(f"a model for {target} cannot run here: {error}{advice}") from None


def why_no_device(target: str, emulate: bool = False) -> str | None:
    try:
        if not (platform_of(target) == "cuda" and emulate):
            _driver(target, emulate)
    except TargetError as error:
        return str(error)
    return None


def _driver(target: str, emulate: bool) -> Any:
    if (platform := platform_of(target)) not in ("cuda", "vulkan"):
        raise TargetError("qnnc builds ROCm code objects, but has no runtime for them")
    if _started_by.get(platform, os.getpid()) != os.getpid():
        raise TargetError(
            "the GPU's driver was started before this process forked, which it does not survive; "
            "start processes with the spawn method, or first use the GPU after the fork"
        )
    driver = open_driver(target) if platform == "cuda" else find_adapter(in_software=emulate)
    _started_by[platform] = os.getpid()
    return driver
