"""Running a model's machine code in this process."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from qnnc.codegen import abi
from qnnc.codegen.machine_code import initialize_llvm
from qnnc.codegen.targets import why_not_here
from qnnc.errors import ModelError, QnncError, TargetError
from qnnc.runtime.artifact import Artifact, aligned_bytes
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model

MAX_THREADS = 1024


def load(path: StrPath, *, threads: int | None = None) -> "NativeModel":
    """Load a model that `Model.save` wrote. It holds native code: trust it like a library."""
    model = NativeModel(Artifact.read(path), threads)
    model.link()
    return model


def thread_count(threads: int | None) -> int:
    """By default, one for each CPU that this process may run on."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return min(
            len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, MAX_THREADS
        )
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise QnncError(f"threads must be an integer from 1 to {MAX_THREADS}, not {threads!r}")
    return int(threads)


class _Library:
    """An object, linked into this process. Calls through ctypes release the GIL."""

    def __init__(self, artifact: Artifact) -> None:
        if reason := why_not_here(artifact.triple, artifact.features):
            raise TargetError(f"a model for {artifact.target} cannot run here: {reason}")
        initialize_llvm()
        builder = (
            llvm.JITLibraryBuilder().add_object_img(artifact.object_code).add_current_process()
        )
        for name in (abi.CREATE, abi.DESTROY, abi.RUN):
            builder.export_symbol(name)
        self._jit = llvm.create_lljit_compiler(suppress_errors=True)
        try:
            self._code = builder.link(self._jit, "model")
        except RuntimeError as error:
            raise ModelError(f"cannot link the model's code: {error}") from None
        pointer = ctypes.c_void_p
        self.create = ctypes.CFUNCTYPE(pointer, ctypes.c_int64, pointer)(self._code[abi.CREATE])
        self.destroy = ctypes.CFUNCTYPE(None, pointer)(self._code[abi.DESTROY])
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, *[pointer] * 4)(self._code[abi.RUN])


class _Context:
    """An arena and its threads. It serves one run at a time."""

    def __init__(self, library: _Library, threads: int, arena_bytes: int) -> None:
        arena = aligned_bytes(arena_bytes)
        self.handle = library.create(threads, arena.ctypes.data)
        if not self.handle:
            raise MemoryError("cannot allocate a context")
        # The finalizer holds the code and the arena until the threads have left them. At exit it
        # must not run: a daemon thread may still be using the context.
        weakref.finalize(self, _destroy, library, self.handle, arena).atexit = False


def _destroy(library: _Library, handle: int, arena: NDArray[np.uint8]) -> None:
    library.destroy(handle)


class NativeModel(Model):
    """Machine code. It is linked on first use, so a model for another CPU can still be saved."""

    def __init__(self, artifact: Artifact, threads: int | None = None) -> None:
        super().__init__(artifact.target, artifact.instruction, artifact.inputs, artifact.outputs)
        self.artifact = artifact
        self.threads = thread_count(threads)
        self._weights = artifact.weights.ctypes.data
        self._library: _Library | None = None
        self._idle_contexts: list[_Context] = []

    @property
    def arena_bytes(self) -> int:
        """The memory that one run needs for all its intermediate tensors."""
        return self.artifact.arena_bytes

    def save(self, path: StrPath) -> None:
        self.artifact.write(path)

    def link(self) -> _Library:
        if self._library is None:
            self._library = _Library(self.artifact)
        return self._library

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        library = self.link()
        outputs = [np.empty(spec.shape, spec.dtype) for spec in self.outputs]
        # Each concurrent caller takes a context of its own, so there is no lock to hold.
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = _Context(library, self.threads, self.arena_bytes)
        status = library.run(context.handle, self._weights, _pointers(inputs), _pointers(outputs))
        self._idle_contexts.append(context)
        if status != abi.SUCCESS:
            raise QnncError(f"the model failed with status {status}")
        return outputs


def _pointers(arrays: Sequence[NDArray[Any]]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])
