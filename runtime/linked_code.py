"""A model's objects, linked into this process, and the contexts in which it runs."""

import ctypes
import sys
import weakref

import llvmlite.binding as llvm

from qnnc.artifact import Artifact, abi, aligned_bytes
from qnnc.artifact.host import why_not_here
from qnnc.errors import ModelError, TargetError
from qnnc.runtime import forking  # noqa: F401, for what it does at a fork


class LinkedCode:
    """Calls through ctypes release the GIL."""

    def __init__(self, artifact: Artifact) -> None:
        if reason := why_not_here(artifact.triple, artifact.features):
            raise TargetError(f"a model for {artifact.target} cannot run here: {reason}")
        llvm.initialize_native_target()  # every back end together would touch 10 MB more
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in artifact.objects:
            builder.add_object_img(each)
        for name in (abi.CREATE, abi.DESTROY, abi.RUN):
            builder.export_symbol(name)
        # JITLink maps an object in one piece. The default linker maps each section apart, and
        # aborts if a large array then lies between the code and its constants.
        has_jit_link = sys.platform != "win32"
        self._jit = llvm.create_lljit_compiler(use_jit_link=has_jit_link, suppress_errors=True)
        try:
            self._code = builder.link(self._jit, "model")
        except RuntimeError as error:
            raise ModelError(f"cannot link the model's code: {error}") from None
        pointer = ctypes.c_void_p
        self.create = ctypes.CFUNCTYPE(pointer, ctypes.c_int64, pointer)(self._code[abi.CREATE])
        self.destroy = ctypes.CFUNCTYPE(None, pointer)(self._code[abi.DESTROY])
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, *[pointer] * 4)(self._code[abi.RUN])


class Context:
    """An arena and its threads. It serves one run at a time."""

    def __init__(self, library: LinkedCode, threads: int) -> None:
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


def _destroy(library: LinkedCode, handle: int) -> None:
    library.destroy(handle)
