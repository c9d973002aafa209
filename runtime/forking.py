"""Surviving `fork`. Only the thread that forks lives on, and the others' locks stay locked."""

import os
import threading
from functools import cached_property
from typing import Any
from weakref import WeakSet

from qnnc.artifact import Artifact
from qnnc.artifact.sizes import Size

_locks: "WeakSet[ProcessLock]" = WeakSet()


class ProcessLock:
    """A reentrant lock that is open in a forked or an unpickled copy."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: Any) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLock, ()


def _start_child() -> None:
    for each in _locks:
        each._lock = threading.RLock()
    # Before Python 3.12, all the instances of a class share a lock for each cached property.
    for owner in (Artifact, Size):
        for attribute in vars(owner).values():
            if isinstance(attribute, cached_property) and "lock" in vars(attribute):
                vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_child)
