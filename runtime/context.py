"""A model's entry points in this process, and the contexts in which it runs."""

import ctypes
import weakref

from qnnc.artifact import aligned_bytes
from qnnc.runtime import forking  # noqa: F401, for what it does at a fork


class EntryPoints:
    """The functions of artifact/abi.py, from their addresses. A call releases the GIL."""

    def __init__(self, create: int, destroy: int, run: int) -> None:
        pointer = ctypes.c_void_p
        self.create = ctypes.CFUNCTYPE(pointer, ctypes.c_int64, pointer)(create)
        self.destroy = ctypes.CFUNCTYPE(None, pointer)(destroy)
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, *[pointer] * 4)(run)


class Context:
    """An arena and its threads. It serves one run at a time."""

    def __init__(self, library: EntryPoints, threads: int) -> None:
        self.handle = library.create(threads, None)
        if not self.handle:
            raise MemoryError("cannot allocate a context")
        self.arena_bytes = -1
        # The finalizer holds the code until the threads have left it. At exit it must not run: a
        # daemon thread may still be using the context.
        weakref.finalize(self, _destroy, library, self.handle).atexit = False

    def grow(self, arena_bytes: int) -> None:
        self._arena, self.arena_bytes = None, -1  # so that the old and the new never coexist
        self._arena, self.arena_bytes = aligned_bytes(arena_bytes), arena_bytes
        ctypes.c_void_p.from_address(self.handle).value = self._arena.ctypes.data


def _destroy(library: EntryPoints, handle: int) -> None:
    library.destroy(handle)
