"""Whether a file may be written, which is found out before the work that would fill it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from qnnc.errors import QnncError
from qnnc.runtime.artifact import MAGIC
from qnnc.runtime.files import StrPath, read_bytes, reading

Input = StrPath | int | None
"""A path, an open descriptor, or an option that was not given."""


def check_destination(
    path: StrPath, *, models: Iterable[object] = (), inputs: Iterable[Input] = ()
) -> None:
    """Refuses the usual mistakes, and a path that leads to one of the files that the work reads.

    Of `models`, those that are paths count with their external data.
    """
    # Not by `Path`, which raises for a name that is too long.
    if os.path.isdir(path):  # noqa: PTH112
        raise QnncError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder := Path(path).parent):  # noqa: PTH112
        raise QnncError(f"cannot write {path}: there is no folder {folder}")
    if not os.path.isfile(replaced := os.path.realpath(path)):  # noqa: PTH113
        return
    for each in (*inputs, *_model_files(models)):
        with suppress(OSError, ValueError):  # reading it will say what is wrong
            if each is not None and os.path.samefile(each, replaced):  # noqa: PTH121
                which = "the standard input" if isinstance(each, int) else f"the input {each}"
                raise QnncError(f"cannot write {path}: it would replace {which}")


def _model_files(models: Iterable[object]) -> Iterator[StrPath]:
    for model in models:
        if isinstance(model, str | os.PathLike):
            yield model
            with suppress(QnncError):  # as above
                yield from _external_data(Path(model))


def _external_data(model: Path) -> list[Path]:
    # A pipe can be read only once, and has no folder.
    if model.suffix.lower() == ".mlir" or not os.path.isfile(model):  # noqa: PTH113
        return []
    with reading(model) as file:
        if file.read(len(MAGIC)) == MAGIC:
            return []
    from qnnc.frontend.onnx.files import external_files  # the others do without onnx

    return external_files(read_bytes(model), model)
