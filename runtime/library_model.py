"""Running a model from its shared library, which takes NumPy alone."""

from dataclasses import replace
from typing import Any

from qnnc.errors import ModelError, QnncError
from qnnc.runtime.context import EntryPoints
from qnnc.runtime.files import StrPath
from qnnc.runtime.fleet import choose_member
from qnnc.runtime.in_process_model import InProcessModel
from qnnc.runtime.library_file import Library


class LibraryModel(InProcessModel):
    """It calls the code beneath the C interface, and so behaves just as any native model does."""

    def __init__(self, library: Library, threads: int | None, target: str | None) -> None:
        index = choose_member(library.artifact, target, library.why_not_here)
        super().__init__(replace(library.artifact.members[index], weights=library.weights), threads)
        self._internals = library.internals[index]
        self._origin = library.path, library.description, threads, target

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, self._origin

    def _link(self) -> EntryPoints:
        return EntryPoints(self._internals.create, self._internals.destroy, self._internals.run)

    def _write(self, path: StrPath) -> None:
        raise QnncError(f"a model from a library cannot be saved; copy {self._origin[0]} instead")


def _reopened(
    path: str, description: bytes, threads: int | None, target: str | None
) -> LibraryModel:
    if (library := Library.read(path)).description != description:
        raise ModelError(f"{path} is no longer the library that the pickled model came from")
    return LibraryModel(library, threads, target)
