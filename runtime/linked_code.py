"""A model's objects, linked into this process, and the contexts in which it runs."""

import ctypes
import weakref
from collections.abc import Sequence

import llvmlite.binding as llvm

from qnnc.artifact import Artifact, abi, aligned_bytes
from qnnc.artifact.host import why_not_here
from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.errors import ModelError, TargetError
from qnnc.runtime import forking  # noqa: F401, for what it does at a fork

_ENTRIES = abi.CREATE, abi.DESTROY, abi.RUN


class LinkedCode:
    """Calls through ctypes release the GIL."""

    def __init__(self, artifact: Artifact) -> None:
        if reason := why_not_here(artifact.triple, artifact.features):
            raise TargetError(f"a model for {artifact.target} cannot run here: {reason}")
        llvm.initialize_native_target()  # every back end together would touch 10 MB more
        link = _with_jit_link if THIS_SYSTEM.has_jit_link else _with_mcjit
        self._owner, (create, destroy, run) = link(artifact.objects)
        pointer = ctypes.c_void_p
        self.create = ctypes.CFUNCTYPE(pointer, ctypes.c_int64, pointer)(create)
        self.destroy = ctypes.CFUNCTYPE(None, pointer)(destroy)
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, *[pointer] * 4)(run)


def _with_jit_link(objects: Sequence[bytes]) -> tuple[object, list[int]]:
    """What keeps the code in memory, and the address of each entry.

    JITLink maps an object in one piece. The default linker maps each section apart, and aborts if a
    large array then lies between the code and its constants.
    """
    builder = llvm.JITLibraryBuilder().add_current_process()
    for each in objects:
        builder.add_object_img(each)
    for name in _ENTRIES:
        builder.export_symbol(name)
    jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    try:
        code = builder.link(jit, "model")
    except RuntimeError as error:
        raise ModelError(f"cannot link the model's code: {error}") from None
    return (jit, code), [code[name] for name in _ENTRIES]


def _with_mcjit(objects: Sequence[bytes]) -> tuple[object, list[int]]:
    """The same for Windows, where it is llvmlite's own memory manager that keeps to one piece."""
    # LLVM would take each from the last library that has the name, even `free` and `calloc` apart.
    for name, functions in THIS_SYSTEM.imports.items():
        library = ctypes.CDLL(name)
        for each in functions:
            llvm.add_symbol(each, ctypes.cast(library[each], ctypes.c_void_p).value)
    llvm.initialize_native_asmprinter()  # the engine starts by compiling its empty module
    machine = llvm.Target.from_default_triple().create_target_machine(codemodel="small")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    for each in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(each))
    engine.finalize_object()
    return engine, [engine.get_function_address(name) for name in _ENTRIES]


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
