"""The system's programs that qnnc calls: linkers and emulators."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from qnnc.errors import TargetError
from qnnc.runtime.files import scratch_folder

LLD_PACKAGE = "lld (lld-22 on Debian 12, and part of LLVM's installer for Windows)"
NO_LLD = f"ld.lld is not installed; it is in the package {LLD_PACKAGE}"

_LLD_NAMES = ("ld.lld-22", "ld.lld", *(f"ld.lld-{version}" for version in range(30, 13, -1)))


def find_program(*names: str) -> str | None:
    """The absolute path of the first that is on the PATH."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found and str(Path(found).absolute())


def find_lld() -> str | None:
    return find_program(*_LLD_NAMES)


def run_program(
    command: Sequence[str], folder: Path, input: bytes | bytearray = b""
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, input=input, cwd=folder, capture_output=True)
    except OSError as error:
        raise TargetError(f"cannot start {command[0]}: {error.strerror or error}") from None


def complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    said = result.stderr.decode(errors="replace").strip()[:1000]
    return said or f"exit status {result.returncode}"


def run_linker(command: Sequence[str], folder: Path) -> None:
    if (result := run_program(command, folder)).returncode:
        raise TargetError(f"{Path(command[0]).name} failed: {complaint(result)}")


def link(linker: str, objects: Sequence[bytes], arguments: Sequence[str]) -> bytes:
    """The linked file. The arguments follow the objects."""
    with scratch_folder() as folder:
        names = [f"part{index}.o" for index in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            (folder / name).write_bytes(code)
        run_linker([linker, "-o", "linked", *names, *arguments], folder)
        return (folder / "linked").read_bytes()
