"""Putting off the import of modules that a library asks for at once, and seldom uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


@contextmanager
def deferring(*names: str) -> Iterator[None]:
    """Within the block, importing one of these gives a stand-in. Afterwards it gives the module."""
    stand_ins = [_StandIn(name) for name in names if name not in sys.modules]
    sys.modules.update({each.__name__: each for each in stand_ins})
    try:
        yield
    finally:
        for each in stand_ins:
            _withdraw(each)


class _StandIn(ModuleType):
    """Imports its module once something is asked of it."""

    def __getattr__(self, name: str) -> Any:
        _withdraw(self)
        return getattr(import_module(self.__name__), name)


def _withdraw(stand_in: _StandIn) -> None:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
        package, _, name = stand_in.__name__.rpartition(".")
        if package in sys.modules:  # as an import would have
            setattr(sys.modules[package], name, stand_in)
