"""What a failed copy or download leaves in place of a file."""

from os import PathLike

from qnnc.errors import ModelError

TELLING_BYTES = 32
"""So many at the start of a file are enough."""


def refuse_placeholder(
    path: str | PathLike[str], start: bytes, error: type[Exception] = ModelError
) -> None:
    if not start:
        raise error(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise error(f"{path} is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    if start[:TELLING_BYTES].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise error(f"{path} is a web page; download the file itself")
