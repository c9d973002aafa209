"""An emulated device, whose buffers are NumPy arrays."""

import numpy as np

from qnnc.runtime.gpu.device import Bytes, Device, Memory, out_of_memory

POISON = 0xA5
_ALIGNMENT = 256


class InHostMemory(Device):
    memory = Memory.HOST

    def allocate(self, size: int) -> Bytes:
        try:
            memory = np.full(size + _ALIGNMENT, POISON, np.uint8)
        except MemoryError:
            raise out_of_memory(size) from None
        return memory[-memory.ctypes.data % _ALIGNMENT :][:size]

    def upload(self, buffer: Bytes, contents: Bytes) -> None:
        buffer[: len(contents)] = contents

    def download(self, buffer: Bytes, contents: Bytes, offset: int = 0) -> None:
        contents[:] = buffer[offset : offset + len(contents)]

    def copy(self, destination: Bytes, source: Bytes, size: int) -> None:
        destination[:size] = source[:size]

    def address(self, buffer: Bytes) -> int:
        return buffer.ctypes.data
