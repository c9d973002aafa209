"""Memory for outputs, which serves again once nothing refers to it.

The C library gives large blocks back to the system, and each of their pages then faults anew. For a
decoder's caches, that takes longer than the step which fills them.
"""

import weakref
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import aligned_bytes
from qnnc.artifact.sizing import Shape

_KEPT_BYTES = range(2**17, 2**26)


class OutputMemory:
    def __init__(self) -> None:
        self._idle: dict[int, NDArray[np.uint8]] = {}
        """At most one block for each output. Each operation on it is atomic."""

    def empty(self, output: int, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        if (size := prod(shape) * dtype.itemsize) not in _KEPT_BYTES:
            return np.empty(shape, dtype)
        block = self._idle.pop(output, None)
        if block is None or not size <= block.size <= size * 3 // 2:
            block = aligned_bytes(size * 5 // 4)  # a cache will be a little larger next time
        # By way of a memoryview, so that every view of the array has that as its base.
        array = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(array, self._idle.__setitem__, output, block).atexit = False
        return array.reshape(shape)
