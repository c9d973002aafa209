"""Running LLVM on several threads.

llvmlite holds one lock around every call, though LLVM is safe in threads that each have a context
and a target machine of their own. The few calls that take long are made here without that lock.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from qnnc.artifact import host  # noqa: F401, so that its wait at a fork comes after the one here


def parse(llvm_ir: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    with ffi.OutputString() as complaint:
        pointer = _unlocked("ParseAssembly", context, llvm_ir.encode(), complaint)
        if complaint:
            raise RuntimeError(f"LLVM IR parsing error\n{complaint}")
    return llvm.ModuleRef(pointer, context)


def run_passes(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: Any) -> None:
    _unlocked("RunNewModulePassManager", passes, module, builder)


def emit_object(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    with ffi.OutputString() as complaint:
        if not (buffer := _unlocked("TargetMachineEmitToMemory", machine, module, 1, complaint)):
            raise RuntimeError(str(complaint))
    try:
        size = ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def _unlocked(name: str, *arguments: Any) -> Any:
    with _gate.shared():
        return getattr(ffi.lib, f"LLVMPY_{name}")._cfn(*arguments)


class _Gate:
    """Many threads may be inside LLVM, or else one that forks or changes LLVM's options.

    Its locks are reentrant, because a signal's handler may fork in a thread that is inside.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._entrance, self._inside = threading.RLock(), set[Any]()

    @contextmanager
    def shared(self) -> Iterator[None]:
        with (own := threading.RLock()):
            with self._entrance:
                self._inside.add(own)
            try:
                yield
            finally:
                self._inside.discard(own)

    def close(self) -> None:
        self._entrance.acquire()
        for each in self._inside.copy():
            with each:
                pass

    def open(self) -> None:
        self._entrance.release()


_gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_gate.close, after_in_parent=_gate.open, after_in_child=_gate.reset)


@cache
def set_option(option: str) -> None:
    """It holds for the whole process."""
    try:
        _gate.close()
        llvm.set_option("qnnc", option)
    finally:
        _gate.open()
