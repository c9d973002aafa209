"""Compiled models on disk, by a hash of everything that decides their code.

The cache only saves time, so nothing that goes wrong with it is an error.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from qnnc.errors import QnncError
from qnnc.runtime.artifact import Artifact

MAX_BYTES = 4 * 2**30

_COMPILER = ("codegen", "dialects", "frontend", "lowering", "reference", "runtime", "transforms")


def cache_key(*parts: bytes) -> str:
    digest = hashlib.sha256(_compiler_fingerprint())
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def fetch(key: str) -> Artifact | None:
    with suppress(OSError, QnncError, RuntimeError):
        path = _directory() / f"{key}.qnnc"
        artifact = Artifact.read(path)
        with suppress(OSError):
            path.touch()
        return artifact
    return None


def keep(key: str, artifact: Artifact) -> None:
    with suppress(OSError, QnncError, RuntimeError):
        directory = _directory()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        artifact.write(directory / f"{key}.qnnc")
        _evict(directory)


def _directory() -> Path:
    """Raises RuntimeError if the user has no home."""
    if chosen := os.environ.get("QNNC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qnnc"


def _evict(directory: Path) -> None:
    """Drop the least recently used entries. Files that are not named by a key are the user's."""
    entries = [(path.stat(), path) for path in directory.glob("[0-9a-f]" * 64 + ".qnnc")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


@cache
def _compiler_fingerprint() -> bytes:
    digest = hashlib.sha256()
    for library in ("llvmlite", "numpy", "onnx", "xdsl"):
        digest.update(metadata.version(library).encode())
    for package in _COMPILER:
        spec = find_spec(f"qnnc.{package}")
        assert spec is not None and spec.origin is not None
        folder = Path(spec.origin).parent
        for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.ll")]):
            digest.update(file.read_bytes())
    return digest.digest()
