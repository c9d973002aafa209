"""Linking objects with the system's linker."""

from collections.abc import Sequence
from pathlib import Path

from qnnc.codegen.targets import Target, why_not_here
from qnnc.errors import TargetError
from qnnc.runtime.files import scratch_folder
from qnnc.runtime.programs import (
    LLD_PACKAGE,
    NO_LLD,
    complaint,
    find_lld,
    find_program,
    run_program,
)


def link(linker: str, objects: Sequence[bytes], arguments: Sequence[str]) -> bytes:
    """The linked file. The arguments follow the objects."""
    with scratch_folder() as folder:
        names = [f"part{index}.o" for index in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            (folder / name).write_bytes(code)
        result = run_program([linker, "-o", "linked", *names, *arguments], folder)
        if result.returncode:
            raise TargetError(f"{Path(linker).name} failed: {complaint(result)}")
        return (folder / "linked").read_bytes()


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
