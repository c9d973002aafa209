"""Finding the device for a target. A library is imported only when its device is wanted."""

import os
from typing import Any

from qnnc.codegen.gpu.hardware import CUDA, VULKAN, Platform
from qnnc.codegen.targets import GPU_TARGETS, GpuTarget, find_target
from qnnc.errors import TargetError
from qnnc.runtime.gpu.cuda import CudaDevice, open_driver
from qnnc.runtime.gpu.device import Device
from qnnc.runtime.gpu.plan import Plan
from qnnc.runtime.gpu.ptx import Interpreter
from qnnc.runtime.gpu.vulkan import VulkanDevice, find_adapter

_started_by: dict[Platform, int] = {}
"""The process that first used each driver."""


def open_device(name: str, plan: Plan, emulate: bool) -> Device:
    target = find_target(name)
    assert isinstance(target, GpuTarget)
    try:
        if target.platform == CUDA and emulate:
            return Interpreter(plan)
        kind = CudaDevice if target.platform == CUDA else VulkanDevice
        return kind(plan, _driver(target, emulate))
    except TargetError as error:
        can_emulate = not emulate and why_no_device(target, emulate=True) is None
        advice = "; check its results with --emulate or emulate=True" * can_emulate
        raise TargetError(f"a model for {name} cannot run here: {error}{advice}") from None


def why_no_device(target: GpuTarget, emulate: bool = False) -> str | None:
    try:
        if not (target.platform == CUDA and emulate):
            _driver(target, emulate)
    except TargetError as error:
        return str(error)
    return None


def _driver(target: GpuTarget, emulate: bool) -> Any:
    if target.platform not in (CUDA, VULKAN):
        raise TargetError("qnnc builds ROCm code objects, but has no runtime for them")
    if _started_by.get(target.platform, os.getpid()) != os.getpid():
        raise TargetError(
            "the GPU's driver was started before this process forked, which it does not survive; "
            "start processes with the spawn method, or first use the GPU after the fork"
        )
    driver = (
        open_driver(target.cpu) if target.platform == CUDA else find_adapter(in_software=emulate)
    )
    _started_by[target.platform] = os.getpid()
    return driver


def target_rows() -> list[tuple[str, str, str]]:
    """Each GPU target, its dot-product instruction, and whether it runs on this machine."""

    def status(target: GpuTarget) -> str:
        if (reason := why_no_device(target)) is None:
            return "runs"
        if why_no_device(target, emulate=True) is None:
            return "runs with --emulate"
        return f"builds only: {reason}"

    return [(each.name, each.instruction.name, status(each)) for each in GPU_TARGETS.values()]
