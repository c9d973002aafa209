"""The standard streams, which may be closed, full or slow."""

import errno
import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from qnnc.errors import QnncError


def stand_in_for_closed_streams() -> None:
    """Python leaves None for each, and the next file to be opened would take its descriptor.

    Input and output are opened the wrong way round, so that using them is still an error.
    """
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDONLY if name == "stdout" else os.O_WRONLY)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace", closefd=False))


def read_input() -> bytes:
    try:
        return sys.stdin.buffer.read()
    except OSError as error:
        raise QnncError(f"cannot read the standard input: {error.strerror or error}") from None


@contextmanager
def checked_output() -> Iterator[None]:
    """All that the block prints is written, or there is an error.

    Python's own unbuffered stream drops the rest of a short write.
    """
    if not isinstance(original := sys.stdout, io.TextIOWrapper):
        yield
        return
    original.flush()
    stream = io.TextIOWrapper(
        io.BufferedWriter(_Output(getattr(original.buffer, "raw", original.buffer))),
        original.encoding,
        "backslashreplace",  # the encoding may lack the letters of a name
        line_buffering=original.line_buffering or original.write_through,
    )
    with stream, redirect_stdout(stream):
        yield


class _Output(io.RawIOBase):
    """A view of an unbuffered file. Closing it leaves that open."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._file.isatty()

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: Any, /) -> int:
        try:
            while (count := self._file.write(data)) is None:  # a pipe that does not block is full
                select.select([], [self._file], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            if error.errno == errno.EINVAL and not self._file.seekable():  # Windows' word for it
                raise BrokenPipeError from None
            raise QnncError(f"cannot write the output: {error.strerror or error}") from None
        return count
