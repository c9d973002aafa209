"""A device that a driver runs: the few calls of CUDA or HIP that a model needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Buffer, Bytes, Device, Memory


class KernelCall(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    addresses: Sequence[int]


class Allocation:
    """Its memory is freed with it, on whichever thread that is."""

    def __init__(self, address: int) -> None:
        self.address = address


def checked(platform: str, result: Sequence[Any]) -> Any:
    """In both vendors' bindings a call returns a status, and then its result if it has one."""
    if result[0] != 0:
        raise TargetError(f"{platform} failed: {result[0].name}")
    return result[-1]


class Driver(ABC):
    """One module and one stream on device 0. Every call must be made within `current`."""

    memory = Memory.CUDA

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Makes the context this thread's, and the library's errors qnnc's."""

    @abstractmethod
    def load(self, code: bytes) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> Allocation: ...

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
    def record(self, calls: Sequence[KernelCall]) -> Callable[[], None]:
        """A function that launches them in order."""


class DrivenDevice(Device):
    def __init__(self, plan: Plan, driver: Driver) -> None:
        super().__init__(plan)
        self._driver, self.memory = driver, driver.memory
        with driver.current():
            driver.load(plan.code)

    def allocate(self, size: int) -> Buffer:
        with self._driver.current():
            return self._driver.allocate(size)

    def upload(self, buffer: Buffer, contents: Bytes) -> None:
        # The driver has staged pageable memory by the time that it returns.
        with self._driver.current():
            self._driver.upload(buffer.address, contents)

    def download(self, buffer: Buffer, contents: Bytes, offset: int = 0) -> None:
        with self._driver.current():
            self._driver.download(buffer.address + offset, contents)

    def copy(self, destination: Buffer, source: Buffer, size: int) -> None:
        with self._driver.current():
            self._driver.copy(destination.address, source.address, size)

    def address(self, buffer: Buffer) -> int:
        return buffer.address

    def copy_from(self, buffer: Buffer, pointer: int, size: int) -> None:
        with self._driver.current():
            self._driver.await_all_streams()  # not every library says which one wrote its array
            self._driver.copy(buffer.address, pointer, size)

    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        calls = [
            KernelCall(
                kernel, blocks, self.threads, [buffers[n].address + at for n, at, _ in views]
            )
            for kernel, blocks, views in launches
        ]
        with self._driver.current():
            launch = self._driver.record(calls)

        def replay() -> None:
            with self._driver.current():
                launch()

        return replay
