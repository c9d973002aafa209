"""Linking a program for another CPU, and running it under qemu-user."""

import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from qnnc.artifact.host import architecture_of
from qnnc.errors import QnncError, TargetError
from qnnc.runtime.files import scratch_folder
from qnnc.runtime.system_tools import NO_LLD, complaint, find_lld, find_program, link, run_program

_OUT_OF_MEMORY = 100  # main.ll's exit status


@dataclass(frozen=True)
class _Glibc:
    """The real C library, so that the real thread pool runs."""

    system: str
    loader: str
    package: str

    def find(self) -> tuple[Path, Path] | None:
        """The root that qemu should use, and the folder of libraries within it."""
        for root in filter(None, [os.environ.get("QEMU_LD_PREFIX"), f"/usr/{self.system}", "/"]):
            for folder in ("lib", f"usr/lib/{self.system}", "usr/lib64", "usr/lib"):
                libraries = Path(root, folder).absolute()
                if Path(root, "lib", self.loader).exists() and (libraries / "crt1.o").exists():
                    return Path(root).absolute(), libraries
        return None


# For each architecture, the system's C library. With None, a program brings its own.
_C_LIBRARIES: dict[str, _Glibc | None] = {
    "aarch64": _Glibc("aarch64-linux-gnu", "ld-linux-aarch64.so.1", "libc6-dev-arm64-cross"),
    "hexagon": None,
}


class Fault(QnncError):
    """The program touched memory that it may not."""


def has_guest(triple: str) -> bool:
    return architecture_of(triple) in _C_LIBRARIES


class Guest:
    """A target's Linux, as qemu offers it. Raises TargetError where something is missing."""

    def __init__(self, target: str, triple: str, cpu: str | None = None) -> None:
        if sys.platform != "linux":
            raise TargetError("qemu-user runs on Linux only")
        architecture = architecture_of(triple)
        name = f"qemu-{architecture}"
        qemu, lld = find_program(name, f"{name}-static"), find_lld()
        library = _C_LIBRARIES[architecture]
        missing = [] if qemu else [f"{name} is not installed; it is in the package qemu-user"]
        missing += [] if lld else [NO_LLD]

        self._target, self._cpu, self._lld = target, cpu, lld or ""
        # What is preloaded here is built for this CPU, and the guest's loader would complain.
        self.command = [qemu or "", "-U", "LD_PRELOAD", *(["-cpu", cpu] if cpu else [])]
        """What goes before a program's own command line."""
        if library is None:
            self._link_arguments = ["-static"]
        elif found := library.find():
            root, folder = found
            self.command += ["-L", str(root)]
            files = ("crt1.o", "crti.o", "libc.so.6", "libm.so.6", "libpthread.so.0", "crtn.o")
            self._link_arguments = [
                f"--dynamic-linker=/lib/{library.loader}",
                "--as-needed",
                *(str(folder / file) for file in files if (folder / file).exists()),
            ]
        else:
            missing.append(
                f"the C library for {library.system} is not installed; it is in Debian's package "
                f"{library.package} (elsewhere, set QEMU_LD_PREFIX to a sysroot)"
            )
        if missing:
            raise TargetError(", and ".join(missing))

    def link(self, *objects: bytes) -> bytes:
        """A program from objects, one of which defines `main`."""
        return link(self._lld, objects, self._link_arguments)

    def run(self, program: bytes, input: bytes | bytearray = b"") -> bytes:
        """The program's standard output."""
        with scratch_folder() as folder:  # a crash leaves its core file here too
            path = folder / "model"
            path.write_bytes(program)
            path.chmod(0o700)
            result = run_program([*self.command, str(path)], folder, input)
        if result.returncode == -signal.SIGILL:
            raise TargetError(
                f"qemu's {self._cpu or 'default'} CPU lacks an instruction of {self._target}"
            )
        if result.returncode == _OUT_OF_MEMORY:
            raise MemoryError("the emulated model ran out of memory")
        if result.returncode:
            kind = Fault if -result.returncode in (signal.SIGSEGV, signal.SIGBUS) else QnncError
            raise kind(f"the emulated model failed: {complaint(result)}")
        return result.stdout
