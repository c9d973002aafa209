"""Compiled models on disk, by a hash of everything that decides their code.

The cache only saves time, so nothing that goes wrong with it is an error.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, resources
from importlib.resources.abc import Traversable
from logging import getLogger
from pathlib import Path

from qnnc.artifact import Artifact
from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.errors import QnncError
from qnnc.runtime.qnnc_file import read_artifact, write_artifact

MAX_BYTES = 4 * 2**30

_LIBRARIES = ("llvmlite", "numpy", "onnx", "xdsl")
_FOLDERS = (
    "artifact",
    "codegen",
    "dialects",
    "frontend",
    "lowering",
    "reference",
    "runtime",
    "transforms",
)
_ABANDONED_AFTER_SECONDS = 3600

_log = getLogger("qnnc")


def cache_key(*parts: bytes) -> str:
    digest = hashlib.sha256(_FINGERPRINT)
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def fetch(key: str) -> Artifact | None:
    with suppress(OSError, QnncError, RuntimeError):
        path = _directory() / f"{key}.qnnc"
        artifact = read_artifact(path)
        with suppress(OSError):
            os.utime(path)
        return artifact
    return None


def keep(key: str, artifact: Artifact) -> None:
    with suppress(OSError, QnncError, RuntimeError):
        directory, limit = _directory(), _limit()
        size = artifact.weights.nbytes + sum(map(len, artifact.objects))
        if size < limit:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            try:
                # A crash may damage the entry, but its checksum will then tell.
                write_artifact(artifact, directory / f"{key}.qnnc", is_durable=False)
            finally:  # the disk may be full of what should go
                _evict(directory, limit)


def _directory() -> Path:
    """Raises RuntimeError if the user has no home."""
    if chosen := os.environ.get("QNNC_CACHE_DIR"):
        return Path(chosen)
    return THIS_SYSTEM.caches() / "qnnc"


def _limit() -> int:
    chosen = os.environ.get("QNNC_CACHE_BYTES")
    try:
        return int(float(chosen)) if chosen else MAX_BYTES
    except (ValueError, OverflowError):
        _log.warning("QNNC_CACHE_BYTES is ignored, because %r is not a number", chosen)
        return MAX_BYTES


def _evict(directory: Path, limit: int) -> None:
    """Drop the least recently used entries, and what killed writers left. Other files stay."""
    total = 0
    for status, path in _newest_first(directory, "[0-9a-f]" * 64 + ".qnnc"):
        if (total := total + status.st_size) > limit:
            with suppress(OSError):
                path.unlink()
    for status, path in _newest_first(directory, ".qnnc-*.tmp"):
        if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
            with suppress(OSError):
                path.unlink()


def _newest_first(directory: Path, pattern: str) -> list[tuple[os.stat_result, Path]]:
    found: list[tuple[os.stat_result, Path]] = []
    for path in directory.glob(pattern):
        with suppress(OSError):  # another process has removed it
            found.append((path.stat(), path))
    return sorted(found, key=lambda entry: -entry[0].st_mtime_ns)


def _compiler_fingerprint() -> bytes:
    digest = hashlib.sha256()
    for library in _LIBRARIES:
        digest.update(f"{import_module(library).__version__}\0".encode())
    # In a checkout, the other folders lie beside the package's root rather than in it.
    files = [each for each in _children(resources.files("qnnc")) if each.is_file()]
    files += _files_under(resources.files("qnnc") / "driver")
    for folder in _FOLDERS:
        files += _files_under(resources.files(f"qnnc.{folder}"))
    for file in files:
        digest.update(os.fsencode(file.name) + hashlib.sha256(file.read_bytes()).digest())
    return digest.digest()


def _files_under(folder: Traversable) -> Iterator[Traversable]:
    for each in _children(folder):
        yield from [each] if each.is_file() else _files_under(each) if each.is_dir() else ()


def _children(folder: Traversable) -> list[Traversable]:
    wanted = (each for each in folder.iterdir() if not each.name.startswith((".", "__pycache__")))
    return sorted(wanted, key=lambda each: each.name)


# Taken now, because the source on disk may change under a process that has already imported it.
_FINGERPRINT = _compiler_fingerprint()
