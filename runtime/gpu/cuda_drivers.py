"""The few calls of the CUDA driver that a model needs, in pycuda and in NVIDIA's cuda-bindings.

Both work in the device's primary context, where PyTorch and CuPy keep their arrays too.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, SupportsInt

import numpy as np

from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Bytes, out_of_memory


class Driver(ABC):
    """One module and one stream on device 0. Every call must be made within `current`."""

    compute_capability: tuple[int, int]

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Makes the context this thread's, and the library's errors qnnc's."""

    @abstractmethod
    def load(self, ptx: bytes) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> SupportsInt:
        """An address, whose memory is freed with the object."""

    @abstractmethod
    def upload(self, address: int, contents: Bytes) -> None: ...

    @abstractmethod
    def download(self, address: int, contents: Bytes) -> None:
        """It waits for the stream."""

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None: ...

    @abstractmethod
    def await_all_streams(self) -> None: ...

    @abstractmethod
    def prepare(
        self, kernel: str, blocks: int, threads: int, addresses: Sequence[int]
    ) -> Callable[[], object]:
        """A function that launches the kernel."""


class PyCuda(Driver):
    def __init__(self, library: Any) -> None:
        self._cuda = library
        try:
            library.init()
            device = library.Device(0)
            self.compute_capability = tuple(device.compute_capability())
            self._context = device.retain_primary_context()
        except library.Error as error:
            raise TargetError(f"there is no usable CUDA device ({error})") from None

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            self._context.push()
            try:
                yield
            finally:
                self._cuda.Context.pop()
        except self._cuda.Error as error:
            raise TargetError(f"CUDA failed: {error}") from None

    def load(self, ptx: bytes) -> None:
        self._module = self._cuda.module_from_buffer(ptx + b"\0")
        self._stream = self._cuda.Stream()

    def allocate(self, size: int) -> SupportsInt:
        try:
            return self._cuda.mem_alloc(size)
        except self._cuda.MemoryError:
            raise out_of_memory(size) from None

    def upload(self, address: int, contents: Bytes) -> None:
        self._cuda.memcpy_htod_async(address, contents, self._stream)

    def download(self, address: int, contents: Bytes) -> None:
        self._cuda.memcpy_dtoh_async(contents, address, self._stream)
        self._stream.synchronize()

    def copy(self, destination: int, source: int, size: int) -> None:
        self._cuda.memcpy_dtod_async(destination, source, size, self._stream)

    def await_all_streams(self) -> None:
        self._cuda.Context.synchronize()

    def prepare(
        self, kernel: str, blocks: int, threads: int, addresses: Sequence[int]
    ) -> Callable[[], object]:
        function = self._module.get_function(kernel)
        function.prepare("P" * len(addresses))
        shape = (blocks, 1, 1), (threads, 1, 1)
        return partial(function.prepared_async_call, *shape, self._stream, *addresses)


class _Address:
    def __init__(self, value: int) -> None:
        self._value = value

    def __int__(self) -> int:
        return self._value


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

    def load(self, ptx: bytes) -> None:
        self._module = _checked(self._cuda.cuModuleLoadData(ptx + b"\0"))
        self._release_with(self, self._cuda.cuModuleUnload, self._module)
        self._stream = _checked(self._cuda.cuStreamCreate(0))
        self._release_with(self, self._cuda.cuStreamDestroy, self._stream)

    def allocate(self, size: int) -> SupportsInt:
        result = self._cuda.cuMemAlloc(size)
        if result[0] == self._cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise out_of_memory(size)
        address = _Address(int(_checked(result)))
        self._release_with(address, self._cuda.cuMemFree, int(address))
        return address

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

    def prepare(
        self, kernel: str, blocks: int, threads: int, addresses: Sequence[int]
    ) -> Callable[[], object]:
        function = _checked(self._cuda.cuModuleGetFunction(self._module, kernel.encode()))
        # The driver takes a pointer to each argument. Those come first, and the arguments follow.
        table = np.array([*addresses, *addresses], np.uint64)
        table[: len(addresses)] = table.ctypes.data + 8 * np.arange(len(addresses), len(table))
        shape = blocks, 1, 1, threads, 1, 1
        launch = partial(self._cuda.cuLaunchKernel, function, *shape, 0, self._stream, table, 0)
        return lambda: _checked(launch())

    def _release_with(self, owner: object, release: Callable[[Any], object], handle: Any) -> None:
        # At exit the driver frees everything, and may be gone already.
        weakref.finalize(owner, _release, self._cuda, self._context, release, handle).atexit = False


_CAPABILITY = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"


def _checked(result: Sequence[Any]) -> Any:
    """Each call returns a status, and then its result if it has one."""
    if result[0] != 0:
        raise TargetError(f"CUDA failed: {result[0].name}")
    return result[-1]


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
