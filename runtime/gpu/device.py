"""All that a model asks of a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.errors import InputError, QnncError

Bytes = NDArray[np.uint8]
Buffer = Any
"""Device memory, which is freed when nothing refers to it."""


class Memory(IntEnum):
    """As DLPack numbers its kinds."""

    HOST = 1
    CUDA = 2
    VULKAN = 7
    ROCM = 10


class Device(ABC):
    """A GPU with one model's code loaded. It does what it is asked in order, on one stream.

    No allocation, copy or grid that it is asked for is empty, but a kernel's view may be.
    """

    memory: Memory

    def __init__(self, plan: Plan) -> None:
        self.threads = plan.threads

    @abstractmethod
    def allocate(self, size: int) -> Buffer: ...

    @abstractmethod
    def upload(self, buffer: Buffer, contents: Bytes) -> None: ...

    @abstractmethod
    def download(self, buffer: Buffer, contents: Bytes, offset: int = 0) -> None:
        """It waits for all the work so far. The offset is a multiple of 4."""

    @abstractmethod
    def copy(self, destination: Buffer, source: Buffer, size: int) -> None: ...

    @abstractmethod
    def address(self, buffer: Buffer) -> int:
        """For another library to read it at."""

    @abstractmethod
    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        """A function that starts the launches. Their arguments are worked out once, here."""

    def wait(self, buffer: Buffer) -> None:
        """For all the work so far. Any buffer will do."""
        self.download(buffer, np.empty(1, np.uint8))

    def copy_from(self, buffer: Buffer, pointer: int, size: int) -> None:
        """Fill a buffer from another library's CUDA array."""
        raise InputError("only a model that runs on a CUDA device takes device arrays")


class DeviceMemoryError(QnncError, MemoryError):
    """It is a `MemoryError` too, as on a CPU."""


def out_of_memory(size: int) -> QnncError:
    return DeviceMemoryError(f"the GPU is out of memory: it cannot allocate {size:,} more bytes")
