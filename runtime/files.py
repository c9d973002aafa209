"""Reading and writing the user's files, with errors that name them.

Modules that loading a library has no use for are imported late, since imports are most of its time.
"""

import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.errors import QnncError
from qnnc.runtime.termination import cleaning_up

StrPath = str | os.PathLike[str]
Input = StrPath | int | None
"""A path, an open descriptor, or an option that was not given."""

_WAITS_FOR_READERS = 0, 0.05, 0.2, 0.75
"""A virus scanner opens each new file for a moment, and so does another process's `load`."""


@contextmanager
def reading(path: StrPath, kind: type[QnncError] = QnncError) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        is_folder = os.path.isdir(path)  # noqa: PTH112, of which Windows says that access is denied
        reason = os.strerror(errno.EISDIR) if is_folder else error.strerror or error
        raise kind(f"cannot read {path}: {reason}") from None


def read_bytes(path: StrPath) -> bytes:
    with reading(path) as file:
        return file.read()


def starts_with(path: StrPath, magics: tuple[bytes, ...]) -> bool:
    """Whether it is a file that starts with one of these. A pipe is left unread."""
    if not os.path.isfile(path):  # noqa: PTH113, since `Path` raises where access is denied
        return False
    with reading(path) as file:
        return file.read(max(map(len, magics))).startswith(magics)


def check_writable(path: StrPath, inputs: Iterable[Input] = ()) -> None:
    """Refuses the usual mistakes, and a path that leads to one of the files that the work reads."""
    # Not by `Path`, which raises for a name that is too long.
    if os.path.isdir(path):  # noqa: PTH112
        raise QnncError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder := Path(path).parent):  # noqa: PTH112
        raise QnncError(f"cannot write {path}: there is no folder {folder}")
    if not os.path.isfile(replaced := os.path.realpath(path)):  # noqa: PTH113
        return
    for each in inputs:
        with suppress(OSError, ValueError):  # reading it will say what is wrong
            if each is not None and os.path.samefile(each, replaced):  # noqa: PTH121
                which = "the standard input" if isinstance(each, int) else f"the input {each}"
                raise QnncError(f"cannot write {path}: it would replace {which}")


@contextmanager
def writing(path: StrPath, is_durable: bool = True) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole or not at all. What was there survives a failure."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe must be written to, not replaced. A folder fails here.
            with Path(path).open("wb") as file:
                yield file
            return
        destination = Path(os.path.realpath(path))
        temporary = destination.with_name(f".qnnc-{os.urandom(8).hex()}.tmp")
        with cleaning_up(lambda: temporary.unlink(missing_ok=True)):
            with _named_last(temporary) as file:
                yield file
                file.flush()
                if is_durable:
                    os.fsync(file.fileno())
            _replace(destination, temporary)
    except OSError as error:
        raise QnncError(f"cannot write {path}: {error.strerror or error}") from None


def _replace(destination: Path, temporary: Path) -> None:
    if not THIS_SYSTEM.locks_open_files:
        with suppress(OSError):  # there is no old file, or its file system has no modes
            temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
        temporary.replace(destination)
        return
    for seconds in _WAITS_FOR_READERS:
        time.sleep(seconds)
        with suppress(PermissionError):
            temporary.replace(destination)
            return
    raise PermissionError("a program has it open or loaded, or it is read-only")


@contextmanager
def _named_last(path: Path) -> Iterator[BinaryIO]:
    """A new file. Where Linux allows, it has no name until it is whole.

    Nothing is then left by what `cleaning_up` cannot see: SIGKILL, or a signal during another
    thread's save.
    """
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
    except (AttributeError, OSError):
        descriptor = None
    with path.open("xb") if descriptor is None else os.fdopen(descriptor, "r+b") as file:
        yield file
        if descriptor is None:
            return
        try:  # given a descriptor, Python calls linkat, which follows the link
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        except OSError:  # there is no /proc, or links are forbidden
            import shutil

            file.seek(0)
            with path.open("xb") as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy.fileno())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, which is removed afterwards."""
    from tempfile import TemporaryDirectory

    try:
        folder = TemporaryDirectory(prefix="qnnc-")
        with cleaning_up(folder.cleanup):
            yield Path(folder.name)
    except OSError as error:
        raise QnncError(f"cannot use a temporary folder: {error}") from None
