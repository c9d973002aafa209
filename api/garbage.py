"""When memory is freed. This imports nothing of qnnc, so any layer may import it."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """The collector would scan a growing IR again and again, and find nothing to free.

    All that the block made is young when it ends, so the next collection frees its garbage at once.
    """
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _is_paused = False
        gc.enable()


def set_aside_as_lasting() -> None:
    """Make all objects old without scanning them, as after imports, which leave little garbage."""
    if not gc.get_freeze_count():  # those that the program froze must stay so
        gc.freeze()
        gc.unfreeze()


def release_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MB, as a layer's weights are, until it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):  # the thread that paused it does not live on in a child
    os.register_at_fork(after_in_child=_resume)
