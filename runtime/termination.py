"""Removing temporary files when a signal ends the process, which runs no `finally`."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]

_clean_ups: dict[Callable[[], object], int] = {}
"""With the process that each is for, because a forked child inherits them."""


@contextmanager
def cleaning_up(action: Callable[[], object]) -> Iterator[None]:
    """`action` follows the block, even if a signal ends the process there.

    A signal that the program handles or ignores is left to it.
    """
    _clean_ups[action], taken = os.getpid(), []
    try:
        with suppress(ValueError):  # only the main thread may handle signals
            for number in filter(_is_fatal, _SIGNALS):
                signal.signal(number, _terminate)
                taken.append(number)
        yield
    finally:
        try:
            action()
        finally:
            del _clean_ups[action]
            for number in taken:
                signal.signal(number, signal.SIG_DFL)


def clean_up_now() -> None:
    for action, process in list(_clean_ups.items()):
        if process == os.getpid():
            with suppress(OSError):
                action()


def _terminate(number: int, frame: object) -> None:
    clean_up_now()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _is_fatal(number: int) -> bool:
    """Not by `signal.getsignal`, which knows nothing of the handlers that native code sets."""
    import ctypes  # here, because the commands import this module before they handle Ctrl-C

    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
    return prototype(("PyOS_getsig", ctypes.pythonapi))(number) is None
