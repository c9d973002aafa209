"""The CUDA driver through pycuda, which has no graphs: Python starts each kernel."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any

from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Bytes, out_of_memory
from qnnc.runtime.gpu.driver import Allocation, Driver, KernelCall


class PyCuda(Driver):
    def __init__(self, library: Any) -> None:
        self._cuda, self._functions = library, dict[str, Any]()
        try:
            library.init()
            self.compute_capability = tuple(library.Device(0).compute_capability())
            _primary_context(library)
        except library.Error as error:
            raise TargetError(f"there is no usable CUDA device ({error})") from None

    def current(self) -> AbstractContextManager[None]:
        return _pushed(self._cuda)

    def load(self, code: bytes) -> None:
        self._loaded = [self._cuda.module_from_buffer(code + b"\0"), self._cuda.Stream()]
        for held in self._loaded, self._functions:
            weakref.finalize(self, _release, self._cuda, held.clear)

    @property
    def _stream(self) -> Any:
        return self._loaded[1]

    def allocate(self, size: int) -> Allocation:
        try:
            memory = self._cuda.mem_alloc(size)
        except self._cuda.MemoryError:
            raise out_of_memory(size) from None
        weakref.finalize(allocation := Allocation(int(memory)), _release, self._cuda, memory.free)
        return allocation

    def upload(self, address: int, contents: Bytes) -> None:
        self._cuda.memcpy_htod_async(address, contents, self._stream)

    def download(self, address: int, contents: Bytes) -> None:
        self._cuda.memcpy_dtoh_async(contents, address, self._stream)
        self._stream.synchronize()

    def copy(self, destination: int, source: int, size: int) -> None:
        self._cuda.memcpy_dtod_async(destination, source, size, self._stream)

    def await_all_streams(self) -> None:
        self._cuda.Context.synchronize()

    def record(self, calls: Sequence[KernelCall]) -> Callable[[], None]:
        for kernel, _, _, addresses in calls:
            if kernel not in self._functions:
                function = self._loaded[0].get_function(kernel)
                self._functions[kernel] = function.prepare("P" * len(addresses))

        def launch() -> None:
            for kernel, blocks, threads, addresses in calls:
                shape = (blocks, 1, 1), (threads, 1, 1)
                self._functions[kernel].prepared_async_call(*shape, self._stream, *addresses)

        return launch


@cache
def _primary_context(cuda: Any) -> Any:
    """Never dropped: pycuda would then detach it, even from the other libraries that use it."""
    context = cuda.Device(0).retain_primary_context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


@contextmanager
def _pushed(cuda: Any) -> Iterator[None]:
    try:
        _primary_context(cuda).push()
        try:
            yield
        finally:
            cuda.Context.pop()
    except cuda.Error as error:
        raise TargetError(f"CUDA failed: {error}") from None


def _release(cuda: Any, release: Callable[[], object]) -> None:
    """Left to itself, pycuda frees nothing on another thread than the context's first."""
    with suppress(TargetError), _pushed(cuda):
        release()
