"""Running a model's machine code in this process."""

import ctypes
import faulthandler
import os
import signal
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from qnnc.codegen import abi
from qnnc.codegen.machine_code import initialize_llvm
from qnnc.codegen.targets import why_not_here
from qnnc.errors import ModelError, QnncError, TargetError
from qnnc.runtime import forking  # noqa: F401, for what it does at a fork
from qnnc.runtime.artifact import Artifact, aligned_bytes
from qnnc.runtime.checking import Image, is_checking, run_checked
from qnnc.runtime.compiled import CompiledModel
from qnnc.runtime.sizing import Shape
from qnnc.runtime.stray_indices import refuse_stray_indices
from qnnc.runtime.threads import thread_count

_REMEMBERED_SHAPES = 1024
_CACHE_LINE = 64
_NOT_STARTED = 100  # no status of a model's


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

    def __init__(self, library: _Library, threads: int) -> None:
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


def _destroy(library: _Library, handle: int) -> None:
    library.destroy(handle)


class _Call(NamedTuple):
    """All that the shapes of the inputs decide."""

    sizes: list[NDArray[np.int64]]
    """The vector of sizes, if the model takes one."""
    outputs: list[tuple[Shape, np.dtype[Any]]]
    arena_bytes: int


def _plan_call(artifact: Artifact, *shapes: Shape) -> _Call:
    values, output_shapes, arena_bytes = artifact.sizing.resolve(shapes)
    sizes = [np.array(list(values.values()), np.int64)] if values else []
    dtypes = (spec.dtype for spec in artifact.outputs)
    return _Call(sizes, list(zip(output_shapes, dtypes, strict=True)), arena_bytes)


class NativeModel(CompiledModel):
    """Machine code. It is linked on first use, so a model for another CPU can still be saved."""

    def __init__(self, artifact: Artifact, threads: int | None = None) -> None:
        super().__init__(artifact)
        self._chosen_threads = threads
        self.threads = thread_count(threads)
        self._weights = artifact.weights.ctypes.data
        self._library: _Library | None = None
        self._idle_contexts: list[_Context] = []
        self._is_checked = is_checking()
        self._plan_call = lru_cache(_REMEMBERED_SHAPES)(partial(_plan_call, artifact))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_library", "_idle_contexts", "_plan_call"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # for a subclass's own
        NativeModel.__init__(self, _realigned(self.artifact), self._chosen_threads)

    def link(self) -> _Library:
        if self._library is None:
            self._library = _Library(self.artifact)
        return self._library

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        library = self.link()
        call = self._plan_call(*[array.shape for array in inputs])
        outputs = [np.empty(*each) for each in call.outputs]
        given = [*call.sizes, *inputs]
        if self._is_checked:
            execute = partial(_run_in_child, library, self.threads)
            status = run_checked(execute, self.artifact, given, outputs, call.arena_bytes)
        else:
            # Each concurrent caller takes a context of its own, so there is no lock to hold.
            try:
                context = self._idle_contexts.pop()
            except IndexError:
                context = _Context(library, self.threads)
            if context.arena_bytes < call.arena_bytes:
                context.grow(call.arena_bytes)
            status = library.run(
                context.handle, self._weights, _pointers(given), _pointers(outputs)
            )
            self._idle_contexts.append(context)
        if status != abi.SUCCESS:
            raise QnncError(f"the model failed with status {status}")
        return refuse_stray_indices(self.artifact, inputs, outputs)


def _realigned(artifact: Artifact) -> Artifact:
    """Pickle keeps no alignment, and weights that straddle cache lines are slow."""
    if artifact.weights.ctypes.data % _CACHE_LINE == 0:
        return artifact
    weights = aligned_bytes(artifact.weights.size)
    weights[:] = artifact.weights
    return replace(artifact, weights=weights)


def _run_in_child(library: _Library, threads: int, image: Image) -> int | None:
    """The checking mode's run. A fault ends only the child."""
    import resource  # as Windows lacks it

    base, split = image.memory.ctypes.data, image.first_output
    addresses = np.array(image.starts, np.uintp) + base
    arena, weights = addresses[:2].tolist()
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()  # other threads do no harm: the child takes none of their locks
    if child == 0:
        status = _NOT_STARTED
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            refusals = [protect(base + start, *rest) for start, *rest, _ in image.fences]
            if not any(refusals) and (context := library.create(threads, arena)):
                tables = addresses[2:].ctypes.data, addresses[split:].ctypes.data
                status = library.run(context, weights, *tables)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status in (_NOT_STARTED, -signal.SIGKILL):
        raise MemoryError("the checked model ran out of memory")
    return None if status < 0 else status


def _pointers(arrays: Sequence[NDArray[Any]]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])
