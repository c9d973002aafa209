"""A ROCm device, through AMD's hip-python. HIP's calls mirror those of CUDA's driver."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Bytes, Memory, out_of_memory
from qnnc.runtime.gpu.driver import Allocation, Driver, KernelCall, checked

_checked = partial(checked, "HIP")


class Hip(Driver):
    memory = Memory.ROCM

    def __init__(self, target: str) -> None:
        """For the first visible GPU. A code object runs only on the chip that it is for."""
        try:
            self._hip = hip = import_module("hip").hip
            _checked(hip.hipInit(0))
            name = _checked(hip.hipGetDeviceProperties(0)).gcnArchName
        except ImportError:
            raise TargetError('hip-python is not installed; pip install "qnnc[rocm]"') from None
        except RuntimeError as error:  # the runtime's library cannot be loaded
            raise TargetError(f"there is no HIP runtime ({error})") from None
        except TargetError as error:
            raise TargetError(f"there is no usable ROCm device ({error})") from None
        if (chip := name.partition(":")[0]) != target.removeprefix("rocm-"):
            raise TargetError(f"the GPU is a {chip}")

    @contextmanager
    def current(self) -> Iterator[None]:
        before = _checked(self._hip.hipGetDevice())
        _checked(self._hip.hipSetDevice(0))
        try:
            yield
        finally:
            self._hip.hipSetDevice(before)

    def load(self, code: bytes) -> None:
        self._module = _checked(self._hip.hipModuleLoadData(code))
        weakref.finalize(self, self._hip.hipModuleUnload, self._module).atexit = False
        self._stream = _checked(self._hip.hipStreamCreate())
        weakref.finalize(self, self._hip.hipStreamDestroy, self._stream).atexit = False

    def allocate(self, size: int) -> Allocation:
        result = self._hip.hipMalloc(size)
        if result[0] == self._hip.hipError_t.hipErrorOutOfMemory:
            raise out_of_memory(size)
        allocation = Allocation(int(_checked(result)))
        weakref.finalize(allocation, self._hip.hipFree, allocation.address).atexit = False
        return allocation

    def upload(self, address: int, contents: Bytes) -> None:
        source, size = contents.ctypes.data, contents.nbytes
        _checked(self._hip.hipMemcpyHtoDAsync(address, source, size, self._stream))

    def download(self, address: int, contents: Bytes) -> None:
        destination, size = contents.ctypes.data, contents.nbytes
        _checked(self._hip.hipMemcpyDtoHAsync(destination, address, size, self._stream))
        _checked(self._hip.hipStreamSynchronize(self._stream))

    def copy(self, destination: int, source: int, size: int) -> None:
        _checked(self._hip.hipMemcpyDtoDAsync(destination, source, size, self._stream))

    def await_all_streams(self) -> None:
        _checked(self._hip.hipDeviceSynchronize())

    def record(self, calls: Sequence[KernelCall]) -> Callable[[], None]:
        launches = [*map(self._arguments, calls)]

        def launch() -> None:
            for arguments in launches:
                _checked(self._hip.hipModuleLaunchKernel(*arguments))

        return launch

    def _arguments(self, call: KernelCall) -> tuple[Any, ...]:
        function = _checked(self._hip.hipModuleGetFunction(self._module, call.kernel.encode()))
        shape = call.blocks, 1, 1, call.threads, 1, 1
        return function, *shape, 0, self._stream, None, tuple(map(ctypes.c_void_p, call.addresses))
