"""How many threads a model gets."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from numbers import Integral
from pathlib import Path, PurePosixPath

from qnnc.errors import QnncError

MAX_THREADS = 1024

_PROCESS = Path("/proc/self")


def thread_count(threads: int | None) -> int:
    """By default, one for each CPU that this process may really use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        cpus = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return min(cpus, MAX_THREADS, *_quotas())
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise QnncError(f"threads must be an integer from 1 to {MAX_THREADS}, not {threads!r}")
    return int(threads)


def _quotas() -> Iterator[int]:
    """The CPUs, rounded up, of each control group around this process that sets a limit."""
    with suppress(OSError, ValueError):
        for folder, files in _control_groups():
            with suppress(OSError, ValueError):  # no such file, or "max"
                words = [word for name in files for word in (folder / name).read_text().split()]
                quota, period = map(int, words)
                if quota > 0 and period > 0:
                    yield ceil(quota / period)


def _control_groups() -> Iterator[tuple[Path, tuple[str, ...]]]:
    """The folder of each group that is visible, and the files that hold its quota and period."""
    groups: dict[str, PurePosixPath] = {}  # by controller, which is "" in version 2
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _lines("mountinfo"):
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind == "cgroup2":
            group, files = groups.get(""), ("cpu.max",)
        elif kind == "cgroup" and "cpu" in options.split(","):
            group, files = groups.get("cpu"), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        if group is not None:
            # A container mounts only its own part of the tree, which starts at `root`.
            root, folder = map(_unescaped, mount.split(" ")[3:5])
            is_visible = group.is_relative_to(root) and ".." not in group.parts
            within = group.relative_to(root) if is_visible else PurePosixPath()
            for each in (within, *within.parents):
                yield Path(folder, each), files


def _lines(name: str) -> list[str]:
    return os.fsdecode((_PROCESS / name).read_bytes()).strip("\n").split("\n")


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
