"""Finding the device for a target. A library is imported only when its device is wanted."""

from qnnc.codegen.gpu.hardware import CUDA, VULKAN
from qnnc.codegen.targets import GPU_TARGETS, GpuTarget, find_target
from qnnc.errors import TargetError
from qnnc.runtime.gpu.cuda import CudaDevice, open_driver
from qnnc.runtime.gpu.device import Device
from qnnc.runtime.gpu.plan import Plan
from qnnc.runtime.gpu.ptx import Interpreter
from qnnc.runtime.gpu.vulkan import VulkanDevice, find_adapter

_BUILD_ONLY = "qnnc builds ROCm code objects, but has no runtime for them"


def open_device(name: str, plan: Plan, emulate: bool) -> Device:
    target = find_target(name)
    assert isinstance(target, GpuTarget)
    try:
        if target.platform == CUDA:
            return Interpreter(plan) if emulate else CudaDevice(plan, open_driver(target.cpu))
        if target.platform == VULKAN:
            return VulkanDevice(plan, find_adapter(in_software=emulate))
        raise TargetError(_BUILD_ONLY)
    except TargetError as error:
        can_emulate = not emulate and why_no_device(target, emulate=True) is None
        advice = "; check its results with --emulate or emulate=True" * can_emulate
        raise TargetError(f"a model for {name} cannot run here: {error}{advice}") from None


def why_no_device(target: GpuTarget, emulate: bool = False) -> str | None:
    try:
        if target.platform == VULKAN:
            find_adapter(in_software=emulate)
        elif target.platform != CUDA:
            return _BUILD_ONLY
        elif not emulate:
            open_driver(target.cpu)
    except TargetError as error:
        return str(error)
    return None


def target_rows() -> list[tuple[str, str, str]]:
    """Each GPU target, its dot-product instruction, and whether it runs on this machine."""

    def status(target: GpuTarget) -> str:
        if (reason := why_no_device(target)) is None:
            return "runs"
        if why_no_device(target, emulate=True) is None:
            return "runs with --emulate"
        return f"builds only: {reason}"

    return [(each.name, each.instruction.name, status(each)) for each in GPU_TARGETS.values()]
