"""A model's objects, linked into this process by LLVM."""

import ctypes
from collections.abc import Sequence

import llvmlite.binding as llvm

from qnnc.artifact import Artifact, abi
from qnnc.artifact.host import why_not_here
from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.errors import ModelError, TargetError
from qnnc.runtime.coff import without_negative_addends
from qnnc.runtime.context import EntryPoints

_ENTRIES = abi.CREATE, abi.DESTROY, abi.RUN


class LinkedCode(EntryPoints):
    def __init__(self, artifact: Artifact) -> None:
        if reason := why_not_here(artifact.triple, artifact.features):
            raise TargetError(f"a model for {artifact.target} cannot run here: {reason}")
        llvm.initialize_native_target()  # every back end together would touch 10 MB more
        link = _with_jit_link if THIS_SYSTEM.has_jit_link else _with_mcjit
        self._owner, addresses = link(artifact.objects)
        super().__init__(*addresses)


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
        engine.add_object_file(llvm.ObjectFileRef.from_data(without_negative_addends(each)))
    engine.finalize_object()
    return engine, [engine.get_function_address(name) for name in _ENTRIES]
