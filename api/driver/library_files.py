"""Writing a model as a shared library or an object, with its header. See docs/shipping.md."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qnnc.artifact import Artifact
from qnnc.artifact.host import why_not_here
from qnnc.artifact.state import Carried
from qnnc.codegen.library import standalone_object
from qnnc.codegen.library.header import c_header, is_generated
from qnnc.codegen.library.interface import checked_prefix, interface_of, prefix_for
from qnnc.codegen.targets import Target
from qnnc.driver.destinations import check_destination
from qnnc.errors import QnncError, TargetError
from qnnc.runtime.files import StrPath, reading, writing
from qnnc.runtime.system_tools import LLD_PACKAGE, NO_LLD, find_lld, find_program, link

SUFFIXES = (".so", ".o")
_TELLING_BYTES = 200


class LibraryWriter:
    """Making one checks the names and finds the linker, so that a mistake costs no compile."""

    def __init__(
        self, path: Path, target: Target, prefix: str | None, model: object, tuning: StrPath | None
    ) -> None:
        """`model` and `tuning` are what the compile reads."""
        if path.suffix not in SUFFIXES:
            raise QnncError(f"a library must be named *.so or *.o, not {path}")
        self._path, self._header_path, self._target = path, path.with_suffix(".h"), target
        self._prefix = prefix_for(path.stem) if prefix is None else checked_prefix(prefix)
        self._linker = shared_library_linker(target, path.name) if path.suffix == ".so" else None
        for each in (path, self._header_path):
            check_destination(each, models=[model], inputs=[tuning])
        self._spare_other_header()

    def write(self, artifact: Artifact, llvm_ir: str, state: Sequence[Carried]) -> Path:
        """Returns the header's path."""
        interface = replace(interface_of(artifact, self._prefix), state=tuple(state))
        code = standalone_object(llvm_ir, artifact.weights.data, interface, self._target)
        if self._linker:
            program, arguments = self._linker
            code = link(program, [code], arguments)

        self._spare_other_header()  # one may have appeared during the compile
        # Neither file replaces an old one until both are written.
        with writing(self._header_path) as header:
            header.write(c_header(interface, self._target).encode())
            header.flush()
            with writing(self._path) as library:
                library.write(code)
        return self._header_path

    def _spare_other_header(self) -> None:
        """Nobody named the header, so it may replace only an earlier one of ours."""
        if not os.path.exists(path := self._header_path):  # noqa: PTH110, as the name may be long
            return
        if path.is_file():
            with reading(path) as file:
                if is_generated(file.read(_TELLING_BYTES)):
                    return
        raise QnncError(
            f"the header of {self._path} would replace {path}, which qnnc did not write; "
            "move that file, or choose another name"
        )


def shared_library_linker(target: Target, name: str) -> tuple[str, list[str]]:
    """The program and the arguments that make a shared library called `name` for the target."""
    is_apple = "apple" in target.triple
    if why_not_here(target.triple, ()) is None:
        if compiler := find_program("cc", "gcc", "clang"):
            naming = ("-install_name", f"@rpath/{name}") if is_apple else (f"-soname={name}",)
            passed_on = [word for each in naming for word in ("-Xlinker", each)]
            return compiler, ["-shared", "-pthread", *passed_on]
        missing = f"neither cc nor ld.lld is installed; install the package gcc, or {LLD_PACKAGE}"
    else:
        missing = NO_LLD
    if is_apple or (lld := find_lld()) is None:
        raise TargetError(f"writing a .so needs a linker, and {missing}. A .o or .qnnc needs none")
    # No libc is named, so the library takes the program's own, whichever that is.
    return lld, ["-shared", f"-soname={name}"]
