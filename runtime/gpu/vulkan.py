"""A Vulkan device, through wgpu."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from qnnc.artifact.gpu_plan import GRID_WIDTH, KERNEL_HEADING, Launch, Plan
from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Buffer, Bytes, Device, Memory, out_of_memory

_FEATURES = {"shader-int64", "shader-f64"}
"""Asked for where the adapter has them. Most models need neither."""


def find_adapter(in_software: bool) -> Any:
    """The best Vulkan GPU, or only with `in_software` a CPU that plays one."""
    adapters = [each for each in _adapters() if (each.info["adapter_type"] == "CPU") == in_software]
    if adapters:
        return min(adapters, key=lambda each: each.info["adapter_type"] != "DiscreteGPU")
    if in_software:
        raise TargetError("Mesa's lavapipe is not installed; it is in mesa-vulkan-drivers")
    raise TargetError("no GPU has a Vulkan driver")


@cache
def _adapters() -> list[Any]:
    try:
        wgpu = import_module("wgpu")
    except ImportError:
        raise TargetError('wgpu is not installed; pip install "qnnc[vulkan]"') from None
    adapters = wgpu.gpu.enumerate_adapters_sync()
    return [each for each in adapters if each.info["backend_type"] == "Vulkan"]


@cache
def open_adapter(adapter: Any) -> Any:
    """With the adapter's own limits, which is wgpu's default."""
    return adapter.request_device_sync(required_features=sorted(_FEATURES & set(adapter.features)))


@contextmanager
def _refusals(what: str) -> Iterator[None]:
    try:
        yield
    except import_module("wgpu").GPUError as error:
        raise TargetError(f"Vulkan refuses {what}: {str(error).strip()[:1000]}") from None


def _whole_words(size: int) -> int:
    return size + -size % 4


class VulkanDevice(Device):
    memory = Memory.VULKAN

    def __init__(self, plan: Plan, adapter: Any) -> None:
        super().__init__(plan)
        self._device = open_adapter(adapter)
        shaders = (each.partition("\n") for each in plan.code.decode().split(KERNEL_HEADING)[1:])
        counts = {launch.kernel: len(launch.views) for launch in plan.launches}
        self._pipelines = {
            name: self._compile(name, code, counts[name])
            for name, _, code in shaders
            if name in counts
        }

    def _compile(self, name: str, code: str, arguments: int) -> tuple[Any, Any]:
        device = self._device
        if arguments > (most := device.limits["max-storage-buffers-per-shader-stage"]):
            raise TargetError(f"{name} takes {arguments} buffers, and this device binds {most}")
        with _refusals(f"the kernel {name}"):
            bindings = device.create_bind_group_layout(entries=self._layout(arguments))
            pipeline = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[bindings]),
                compute={"module": device.create_shader_module(code=code), "entry_point": "main"},
            )
        return pipeline, bindings

    def _layout(self, arguments: int) -> list[dict[str, Any]]:
        return [
            {"binding": number, "visibility": "COMPUTE", "buffer": {"type": kind}}
            for number, kind in enumerate(["storage"] * arguments + ["uniform"])
        ]

    def _entries(self, resources: list[Any]) -> list[dict[str, Any]]:
        return [{"binding": number, "resource": each} for number, each in enumerate(resources)]

    def allocate(self, size: int) -> Buffer:
        usage = "STORAGE | COPY_SRC | COPY_DST"
        try:
            return self._device.create_buffer(size=_whole_words(size), usage=usage)
        except import_module("wgpu").GPUError:
            raise out_of_memory(size) from None

    def upload(self, buffer: Buffer, contents: Bytes) -> None:
        if extra := -len(contents) % 4:
            contents = np.pad(contents, (0, extra))
        self._device.queue.write_buffer(buffer, 0, contents)

    def download(self, buffer: Buffer, contents: Bytes, offset: int = 0) -> None:
        data = self._device.queue.read_buffer(buffer, offset, _whole_words(len(contents)))
        contents[:] = np.frombuffer(data, np.uint8, len(contents))

    def copy(self, destination: Buffer, source: Buffer, size: int) -> None:
        encoder = self._device.create_command_encoder()
        encoder.copy_buffer_to_buffer(source, 0, destination, 0, _whole_words(size))
        self._device.queue.submit([encoder.finish()])

    def address(self, buffer: Buffer) -> int:
        raise BufferError("no other library can read a tensor of Vulkan's; np.asarray copies it")

    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        groups = [self._bind(launch, buffers) for launch in launches]

        def replay() -> None:
            with _refusals("to run the model"):
                encoder = self._device.create_command_encoder()
                compute = encoder.begin_compute_pass()
                for (kernel, blocks, _), group in zip(launches, groups, strict=True):
                    compute.set_pipeline(self._pipelines[kernel][0])
                    compute.set_bind_group(0, group)
                    # Each kernel passes over the blocks that the last row has too many.
                    compute.dispatch_workgroups(min(blocks, GRID_WIDTH), -(-blocks // GRID_WIDTH))
                compute.end()
                self._device.queue.submit([encoder.finish()])

        return replay

    def _bind(self, launch: Launch, buffers: Sequence[Buffer]) -> Any:
        device, count = self._device, len(launch.views)
        alignment = device.limits["min-storage-buffer-offset-alignment"]
        starts, resources = np.zeros(count // 4 * 4 + 4, np.uint32), []
        for number, (which, offset, size) in enumerate(launch.views):
            if size == 0:  # no binding may be empty, or start at its buffer's end
                offset, size = 0, 4
            lead = offset % alignment
            starts[number], size = lead // 4, _whole_words(lead + size)
            resources.append({"buffer": buffers[which], "offset": offset - lead, "size": size})
        with _refusals(f"the buffers of {launch.kernel}"):
            uniform = device.create_buffer_with_data(data=starts, usage="UNIFORM")
            resources.append({"buffer": uniform, "offset": 0, "size": starts.nbytes})
            return device.create_bind_group(
                layout=self._pipelines[launch.kernel][1], entries=self._entries(resources)
            )
