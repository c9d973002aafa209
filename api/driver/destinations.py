"""Whether a file may be written, which is found out before the work that would fill it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from qnnc.driver.system_choice import warn_of_assumed_system
from qnnc.errors import QnncError
from qnnc.runtime.files import Input, StrPath, check_writable, read_bytes, starts_with
from qnnc.runtime.qnnc_file import COMPILED_MAGICS


def check_destination(
    path: StrPath,
    *,
    models: Iterable[object] = (),
    inputs: Iterable[Input] = (),
    target: str | None = None,
) -> None:
    """Of `models`, those that are paths count as inputs, with their external data."""
    check_writable(path, chain(inputs, _model_files(models)))
    warn_of_assumed_system(path, target)


def _model_files(models: Iterable[object]) -> Iterator[StrPath]:
    for model in models:
        if isinstance(model, str | os.PathLike):
            yield model
            with suppress(QnncError):  # reading it will say what is wrong
                yield from _external_data(Path(model))


def _external_data(model: Path) -> list[Path]:
    # A pipe can be read only once, and has no folder.
    if model.suffix.lower() in (".mlir", ".tflite") or not os.path.isfile(model):  # noqa: PTH113
        return []
    if starts_with(model, COMPILED_MAGICS):
        return []
    from qnnc.frontend.onnx.files import external_files  # the others do without onnx

    return external_files(read_bytes(model), model)
