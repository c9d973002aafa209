"""What differs between operating systems: both the one that code is for, and the one we are on."""

import ctypes
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class System:
    name: str
    """It ends a target's name, as in `x86-avx2-windows`."""
    title: str
    triples: Mapping[str, str]
    """By architecture."""
    library_suffix: str
    imports: Mapping[str, tuple[str, ...]]
    """All that a model's code may call, by library, where a linker must be told."""
    threads_file: str
    """The thread pool's calls to the system, in `codegen/`."""
    caches_within_home: str
    caches_variable: str = "XDG_CACHE_HOME"
    has_jit_link: bool = True
    """Whether llvmlite offers LLVM's newer linker there."""
    locks_open_files: bool = False
    """A file cannot be replaced or removed while any program has it open or mapped."""
    reports_avx512_late: bool = False
    """XCR0 lists the wide registers only once a thread has used them."""

    def caches(self) -> Path:
        """Where programs keep their caches. Raises RuntimeError if the user has no home."""
        chosen = os.environ.get("XDG_CACHE_HOME") or os.environ.get(self.caches_variable)
        return Path(chosen or Path.home() / self.caches_within_home)


_MEMORY = ("calloc", "free", "malloc", "memcpy", "memmove", "memset")

LINUX = System(
    "linux",
    "Linux",
    {"x86_64": "x86_64-unknown-linux-gnu", "aarch64": "aarch64-unknown-linux-gnu"},
    ".so",
    imports={},
    threads_file="posix_threads.ll",
    caches_within_home=".cache",
)
MACOS = System(
    "macos",
    "macOS",
    {"x86_64": "x86_64-apple-macosx11.0.0", "aarch64": "arm64-apple-macosx11.0.0"},
    ".dylib",
    imports={
        "/usr/lib/libSystem.B.dylib": (
            *_MEMORY,
            *("__bzero", "bzero", "memset_pattern16"),  # which LLVM puts for memset
            *("getpid", "sched_yield", "sysctlbyname", "pthread_create", "pthread_join"),
            *(f"pthread_attr_{each}" for each in ("init", "destroy", "setstacksize")),
            *(f"pthread_mutex_{each}" for each in ("init", "destroy", "lock", "unlock")),
            *(f"pthread_cond_{each}" for each in ("init", "destroy", "wait", "broadcast")),
        )
    },
    threads_file="posix_threads.ll",
    caches_within_home="Library/Caches",
    reports_avx512_late=True,
)
WINDOWS = System(
    "windows",
    "Windows",
    {"x86_64": "x86_64-pc-windows-msvc", "aarch64": "aarch64-pc-windows-msvc"},
    ".dll",
    imports={
        "ucrtbase.dll": _MEMORY,
        "ntdll.dll": ("__chkstk",),  # a large frame must touch its pages in order
        "kernel32.dll": (
            *("CreateThread", "WaitForSingleObject", "CloseHandle", "SwitchToThread"),
            *("AcquireSRWLockExclusive", "ReleaseSRWLockExclusive"),
            *("SleepConditionVariableSRW", "WakeAllConditionVariable"),
            *("GetCurrentProcessId", "IsProcessorFeaturePresent", "QueryPerformanceCounter"),
        ),
    },
    threads_file="windows_threads.ll",
    caches_within_home="AppData/Local",
    caches_variable="LOCALAPPDATA",
    has_jit_link=False,
    locks_open_files=True,
)

SYSTEMS = {system.name: system for system in (LINUX, MACOS, WINDOWS)}
THIS_SYSTEM = {"darwin": MACOS, "win32": WINDOWS}.get(sys.platform, LINUX)


def system_name(triple: str) -> str:
    name = triple.split("-")[2].rstrip("0123456789.")
    return MACOS.name if name in ("darwin", "macosx") else name


def system_of(triple: str) -> System:
    """Any other Unix is taken to work as Linux does."""
    return SYSTEMS.get(system_name(triple), LINUX)


class Clock(NamedTuple):
    """A C function that writes the time into two words: whole seconds, and ticks beyond those."""

    function: str
    arguments: tuple[int, ...]
    """Those before the last, which points to the `first_word` that it writes."""
    first_word: int
    ticks_per_second: int


def monotonic_clock() -> Clock:
    """This machine's."""
    if THIS_SYSTEM is not WINDOWS:
        return Clock("clock_gettime", (time.CLOCK_MONOTONIC,), 0, 10**9)
    frequency = ctypes.c_int64()
    ctypes.CDLL("kernel32.dll").QueryPerformanceFrequency(ctypes.byref(frequency))
    return Clock("QueryPerformanceCounter", (), 1, frequency.value)
