"""The CUDA driver through NVIDIA's cuda-bindings."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Bytes, out_of_memory
from qnnc.runtime.gpu.driver import Allocation, Driver, KernelCall, checked

_CAPABILITY = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"

_checked = partial(checked, "CUDA")


class _Node(NamedTuple):
    function: Any
    blocks: int
    threads: int
    table: NDArray[np.uint64]
    """The driver takes a pointer to each argument. Those come first, and the arguments follow."""


@dataclass
class _Graph:
    handle: Any


class Bindings(Driver):
    def __init__(self, library: Any) -> None:
        self._cuda = cuda = library
        try:
            _checked(cuda.cuInit(0))
            device = _checked(cuda.cuDeviceGet(0))
        except RuntimeError as error:  # the driver's library cannot be loaded
            raise TargetError(f"there is no CUDA driver ({str(error).rstrip('.')})") from None
        except TargetError as error:
            raise TargetError(f"there is no usable CUDA device ({error})") from None
        names = cuda.CUdevice_attribute
        self.compute_capability = (
            _checked(cuda.cuDeviceGetAttribute(getattr(names, _CAPABILITY + "MAJOR"), device)),
            _checked(cuda.cuDeviceGetAttribute(getattr(names, _CAPABILITY + "MINOR"), device)),
        )
        self._context = _checked(cuda.cuDevicePrimaryCtxRetain(device))

    def current(self) -> AbstractContextManager[None]:
        return _pushed(self._cuda, self._context)

    def load(self, code: bytes) -> None:
        self._module = _checked(self._cuda.cuModuleLoadData(code + b"\0"))
        self._release_with(self, self._cuda.cuModuleUnload, self._module)
        self._stream = _checked(self._cuda.cuStreamCreate(0))
        self._release_with(self, self._cuda.cuStreamDestroy, self._stream)

    def allocate(self, size: int) -> Allocation:
        result = self._cuda.cuMemAlloc(size)
        if result[0] == self._cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise out_of_memory(size)
        allocation = Allocation(int(_checked(result)))
        self._release_with(allocation, self._cuda.cuMemFree, allocation.address)
        return allocation

    def upload(self, address: int, contents: Bytes) -> None:
        source, size = contents.ctypes.data, contents.nbytes
        _checked(self._cuda.cuMemcpyHtoDAsync(address, source, size, self._stream))

    def download(self, address: int, contents: Bytes) -> None:
        destination, size = contents.ctypes.data, contents.nbytes
        _checked(self._cuda.cuMemcpyDtoHAsync(destination, address, size, self._stream))
        _checked(self._cuda.cuStreamSynchronize(self._stream))

    def copy(self, destination: int, source: int, size: int) -> None:
        _checked(self._cuda.cuMemcpyDtoDAsync(destination, source, size, self._stream))

    def await_all_streams(self) -> None:
        _checked(self._cuda.cuCtxSynchronize())

    def record(self, calls: Sequence[KernelCall]) -> Callable[[], None]:
        """Only what is launched a second time becomes a graph, which takes a while to build."""
        nodes, turns = [*map(self._node, calls)], count()

        @cache
        def as_graph() -> _Graph:
            return self._graph(nodes)

        def launch() -> None:
            if next(turns) and len(nodes) > 1:
                _checked(self._cuda.cuGraphLaunch(as_graph().handle, self._stream))
                return
            for function, blocks, threads, table in nodes:
                shape = blocks, 1, 1, threads, 1, 1
                _checked(self._cuda.cuLaunchKernel(function, *shape, 0, self._stream, table, 0))

        return launch

    def _node(self, call: KernelCall) -> _Node:
        kernel, blocks, threads, addresses = call
        function = _checked(self._cuda.cuModuleGetFunction(self._module, kernel.encode()))
        table = np.array([*addresses, *addresses], np.uint64)
        table[: len(addresses)] = table.ctypes.data + 8 * np.arange(len(addresses), len(table))
        return _Node(function, blocks, threads, table)

    def _graph(self, nodes: Sequence[_Node]) -> _Graph:
        """Node by node: capturing the stream would fail other threads' calls meanwhile."""
        cuda, before = self._cuda, list[Any]()
        draft = _checked(cuda.cuGraphCreate(0))
        try:
            for node in nodes:
                launch = cuda.CUDA_KERNEL_NODE_PARAMS()
                launch.func, launch.kernelParams = node.function, node.table.ctypes.data
                launch.gridDimX, launch.gridDimY, launch.gridDimZ = node.blocks, 1, 1
                launch.blockDimX, launch.blockDimY, launch.blockDimZ = node.threads, 1, 1
                before = [_checked(cuda.cuGraphAddKernelNode(draft, before, len(before), launch))]
            graph = _Graph(_checked(cuda.cuGraphInstantiate(draft, 0)))
        finally:
            cuda.cuGraphDestroy(draft)
        self._release_with(graph, cuda.cuGraphExecDestroy, graph.handle)
        return graph

    def _release_with(self, owner: object, release: Callable[[Any], object], handle: Any) -> None:
        # At exit the driver frees everything, and may be gone already.
        weakref.finalize(owner, _release, self._cuda, self._context, release, handle).atexit = False


@contextmanager
def _pushed(cuda: Any, context: Any) -> Iterator[None]:
    _checked(cuda.cuCtxPushCurrent(context))
    try:
        yield
    finally:
        cuda.cuCtxPopCurrent()


def _release(cuda: Any, context: Any, release: Callable[[Any], object], handle: Any) -> None:
    with suppress(TargetError), _pushed(cuda, context):
        release(handle)
