"""Reading and writing the user's files, with errors that name them."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from qnnc.errors import QnncError

StrPath = str | os.PathLike[str]


@contextmanager
def reading(path: StrPath, kind: type[QnncError] = QnncError) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise kind(f"cannot read {path}: {error.strerror or error}") from None


def read_bytes(path: StrPath) -> bytes:
    with reading(path) as file:
        return file.read()


def check_destination(path: StrPath) -> None:
    """Finds the usual mistakes before the work that `writing` would follow."""
    if os.path.isdir(path):  # noqa: PTH112, since `Path` raises for a name that is too long
        raise QnncError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder := Path(path).parent):  # noqa: PTH112
        raise QnncError(f"cannot write {path}: there is no folder {folder}")


@contextmanager
def writing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole or not at all. What was there survives a failure."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe must be written to, not replaced. A folder fails here.
            with Path(path).open("wb") as file:
                yield file
            return
        destination = Path(os.path.realpath(path))
        temporary = destination.with_name(f".qnnc-{secrets.token_hex(8)}.tmp")
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):  # there is no old file, or its file system has no modes
                shutil.copymode(destination, temporary)
            temporary.replace(destination)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise QnncError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, which is removed afterwards."""
    try:
        with TemporaryDirectory(prefix="qnnc-") as folder:
            yield Path(folder)
    except OSError as error:
        raise QnncError(f"cannot use a temporary folder: {error}") from None
