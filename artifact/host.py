"""This machine as LLVM sees it, and whether code for a triple and some features runs on it."""

import os
from functools import cache

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from qnnc.artifact.cpu_features import arm_host_features
from qnnc.artifact.systems import system_name

# LLVM has locks and tables of its own, so a fork waits until no thread is inside it.
_lock = ffi.lib._lock._lock
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0]
    return "aarch64" if name == "arm64" else name


@cache
def host_features() -> frozenset[str]:
    try:
        features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    except RuntimeError:  # LLVM cannot tell on every system
        features = frozenset[str]()
    is_arm = architecture_of(llvm.get_process_triple()) == "aarch64"
    return features | arm_host_features() if is_arm else features


def why_not_here(triple: str, features: tuple[str, ...]) -> str | None:
    """Why code built for `triple` and `features` cannot run on this machine, if it cannot."""
    here = llvm.get_process_triple()
    if architecture_of(triple) != architecture_of(here) or system_name(triple) != system_name(here):
        return f"it is built for {triple}, and this machine is {here}"
    missing = [feature for feature in features if feature not in host_features()]
    return f"this CPU lacks {', '.join(missing)}" if missing else None
