"""Which operating system a file is for. It is never this machine's without a word."""

from logging import getLogger
from pathlib import Path

from qnnc.artifact.systems import LINUX, MACOS, SYSTEMS, WINDOWS
from qnnc.codegen.targets import TARGETS, Target, target_names
from qnnc.errors import QnncError, TargetError

LIBRARY_SUFFIXES = {system.library_suffix: system for system in SYSTEMS.values()}
C_SUFFIXES = {**LIBRARY_SUFFIXES, ".o": None, ".obj": WINDOWS}
"""With the system that each stands for."""
C_NAMES = ", ".join(f"*{suffix}" for suffix in C_SUFFIXES)


def for_file(path: Path, names: str | None) -> str | None:
    """Each target that is named without a system takes the one that the file's suffix tells."""
    if (system := C_SUFFIXES.get(path.suffix)) is None or names is None:
        warn_of_assumed_system(path, names)
        return names
    return ",".join(
        f"{name}-{system.name}" if name in TARGETS and TARGETS[name].system is not system else name
        for name in target_names(names)
    )


def warn_of_assumed_system(path: object, names: str | None) -> None:
    """A target without a system is Linux's, except where that would keep it from running here."""
    for name in target_names(names or ""):
        if name in TARGETS and (system := TARGETS[name].system) is not LINUX:
            getLogger("qnnc").warning(
                "%s is for %s, like this machine, because the target names no system; "
                "choose one, as in %s-linux or %s-%s",
                *(path, system.title, name, name, system.name),
            )
            return


def check_suffix(path: Path, target: Target) -> None:
    if path.suffix not in C_SUFFIXES:
        raise QnncError(f"a library must be named one of {C_NAMES}, not {path}")
    meant, system = C_SUFFIXES[path.suffix], target.system
    if meant and meant is not system and (meant, system) != (LINUX, MACOS):  # which loads a .so too
        raise TargetError(
            f"{path} is a name for {meant.title}, and the target is for {system.title}; name it "
            f"*{system.library_suffix}, or choose a target such as {target.name}-{meant.name}"
        )
