"""The few calls of the CUDA driver that a model needs.

They work in the device's primary context, where PyTorch and CuPy keep their arrays too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from qnnc.runtime.gpu.device import Bytes


class KernelCall(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    addresses: Sequence[int]


class Allocation:
    """Its memory is freed with it, on whichever thread that is."""

    def __init__(self, address: int) -> None:
        self.address = address


class Driver(ABC):
    """One module and one stream on device 0. Every call must be made within `current`."""

    compute_capability: tuple[int, int]

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Makes the context this thread's, and the library's errors qnnc's."""

    @abstractmethod
    def load(self, ptx: bytes) -> None: ...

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
