"""Finding the device for a target. A library is imported only when its device is wanted."""

import os
from typing import Any

from qnnc.artifact.gpu_plan import Plan, platform_of
from qnnc.errors import TargetError
from qnnc.runtime.emulation.amdgpu import EmulatedAmdGpu, require_fibers
from qnnc.runtime.emulation.lavapipe import Lavapipe
from qnnc.runtime.emulation.ptx import Interpreter
from qnnc.runtime.gpu.cuda import open_driver
from qnnc.runtime.gpu.device import Device
from qnnc.runtime.gpu.driver import DrivenDevice
from qnnc.runtime.gpu.vulkan import VulkanDevice, find_adapter
from qnnc.runtime.gpu.with_hip import Hip

_started_by: dict[str, int] = {}
"""The process that first used each driver."""


def open_device(target: str, plan: Plan, emulate: bool) -> Device:
    try:
        if (platform := platform_of(target)) == "vulkan":
            return (Lavapipe if emulate else VulkanDevice)(plan, _driver(target, emulate))
        if emulate:
            return Interpreter(plan) if platform == "cuda" else EmulatedAmdGpu(plan)
        return DrivenDevice(plan, _driver(target, emulate))
    except TargetError as error:
        can_emulate = not emulate and why_no_device(target, emulate=True) is None
        advice = "; check its results with --emulate or emulate=True" * can_emulate
        raise TargetError(f"a model for {target} cannot run here: {error}{advice}") from None


def why_no_device(target: str, emulate: bool = False) -> str | None:
    try:
        if not emulate or platform_of(target) == "vulkan":
            _driver(target, emulate)
        elif platform_of(target) == "rocm":
            require_fibers()
    except TargetError as error:
        return str(error)
    return None


def _driver(target: str, emulate: bool) -> Any:
    if _started_by.get(platform := platform_of(target), os.getpid()) != os.getpid():
        raise TargetError(
            "the GPU's driver was started before this process forked, which it does not survive; "
            "start processes with the spawn method, or first use the GPU after the fork"
        )
    if platform == "vulkan":
        driver = find_adapter(in_software=emulate)
    else:
        driver = open_driver(target) if platform == "cuda" else Hip(target)
    _started_by[platform] = os.getpid()
    return driver
