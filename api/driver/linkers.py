"""From an object to a shared library, for any system. None takes that system's SDK."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qnnc.artifact.host import why_not_here
from qnnc.artifact.systems import LINUX, MACOS, WINDOWS
from qnnc.codegen.targets import Target
from qnnc.errors import TargetError
from qnnc.runtime.files import scratch_folder
from qnnc.runtime.system_tools import LLD_PACKAGE, NO_LLD, find_lld, find_program, link, run_linker


class Linked(NamedTuple):
    library: bytes
    import_library: bytes | None = None
    """What a program for Windows links with."""


Linker = Callable[[bytes], Linked]


def shared_library_linker(target: Target, name: str) -> Linker:
    """It makes a library called `name`. Raises TargetError if its program is not installed."""
    missing = NO_LLD
    if target.system is not WINDOWS and why_not_here(target.triple, ()) is None:
        if compiler := find_program("cc", "gcc", "clang"):
            return partial(_with_c_compiler, compiler, target, name)
        missing = f"neither cc nor ld.lld is installed; install the package gcc, or {LLD_PACKAGE}"
    if (lld := find_lld()) is None:
        raise TargetError(
            f"writing a {Path(name).suffix} needs a linker, and {missing}. A .o or .qnnc needs none"
        )
    make = {LINUX: _shared_object, MACOS: _dylib, WINDOWS: _dll}[target.system]
    return partial(make, lld, target, name)


def _with_c_compiler(compiler: str, target: Target, name: str, code: bytes) -> Linked:
    naming = ["-install_name", f"@rpath/{name}"] if target.system is MACOS else [f"-soname={name}"]
    passed_on = [word for each in naming for word in ("-Xlinker", each)]
    return Linked(link(compiler, [code], ["-shared", "-pthread", *passed_on]))


def _shared_object(lld: str, target: Target, name: str, code: bytes) -> Linked:
    """No libc is named, so the library takes the program's own, whichever that is."""
    return Linked(link(lld, [code], ["-shared", f"-soname={name}"]))


def _dylib(lld: str, target: Target, name: str, code: bytes) -> Linked:
    machine = target.triple.partition("-")[0]
    ((library, functions),) = MACOS.imports.items()
    symbols = ", ".join(["dyld_stub_binder", *(f"_{each}" for each in functions)])
    stub = (
        f"--- !tapi-tbd\ntbd-version: 4\ntargets: [{machine}-macos]\ninstall-name: {library}\n"
        f"exports:\n  - targets: [{machine}-macos]\n    symbols: [{symbols}]\n...\n"
    )
    options = ["-arch", machine, "-platform_version", "macos", "11.0", "11.0"]
    options += ["-dylib", "-install_name", f"@rpath/{name}", "-o", "linked"]
    with scratch_folder() as folder:
        (folder / "model.o").write_bytes(code)
        (folder / "system.tbd").write_bytes(stub.encode())
        run_linker([lld, "-flavor", "darwin", *options, "model.o", "system.tbd"], folder)
        return Linked((folder / "linked").read_bytes())


def _dll(lld: str, target: Target, name: str, code: bytes) -> Linked:
    machine = {"x86_64": "x64", "aarch64": "arm64"}[target.architecture]
    command = [lld, "-flavor", "link", f"-machine:{machine}", "-Brepro"]
    with scratch_folder() as folder:
        for library, functions in WINDOWS.imports.items():
            listing = "\n".join([f"LIBRARY {library}", "EXPORTS", *functions])
            (folder / "system.def").write_bytes(listing.encode())
            run_linker([*command, "-def:system.def", f"-out:{library}.lib"], folder)
        (folder / "model.obj").write_bytes(code)
        inputs = ["model.obj", *(f"{library}.lib" for library in WINDOWS.imports)]
        options = ["-dll", "-noentry", f"-out:{name}", "-implib:model.lib"]
        # Code with floats names this symbol, and never reads it.
        options.append("-alternatename:_fltused=__ImageBase")
        run_linker([*command, *options, *inputs], folder)
        return Linked((folder / name).read_bytes(), (folder / "model.lib").read_bytes())
