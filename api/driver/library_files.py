"""Writing a model as a shared library or an object, with its header. See docs/shipping.md."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from qnnc.artifact import Artifact
from qnnc.artifact.state import Carried
from qnnc.artifact.systems import WINDOWS
from qnnc.codegen.library import Build, standalone_object
from qnnc.codegen.library.header import c_header, is_generated
from qnnc.codegen.library.interface import checked_prefix, interface_of, prefix_for
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.driver.destinations import check_destination
from qnnc.driver.linkers import shared_library_linker
from qnnc.driver.system_choice import LIBRARY_SUFFIXES, check_suffix
from qnnc.errors import QnncError, TargetError
from qnnc.runtime.files import StrPath, reading, writing
from qnnc.runtime.fleet import target_list
from qnnc.runtime.library_file import describe_library

_TELLING_BYTES = 4096


class LibraryWriter:
    """Making one checks the names and finds the linker, so that a mistake costs no compile."""

    def __init__(
        self,
        path: Path,
        targets: Sequence[Target],
        prefix: str | None,
        model: object,
        tuning: StrPath | None,
    ) -> None:
        """`model` and `tuning` are what the compile reads."""
        _check_targets(targets)
        check_suffix(path, target := targets[0])
        self._path, self._header_path, self._targets = path, path.with_suffix(".h"), targets
        self._prefix = prefix_for(path.stem) if prefix is None else checked_prefix(prefix)
        is_linked = path.suffix in LIBRARY_SUFFIXES
        self._linker = shared_library_linker(target, path.name) if is_linked else None
        self._companions: dict[Path, Callable[[bytes], bool]] = {self._header_path: is_generated}
        """The files that come unasked, each with a test of whether one that starts so is ours."""
        if path.suffix == WINDOWS.library_suffix:
            self._companions[path.with_suffix(".lib")] = _is_import_library
        for each in (path, *self._companions):
            check_destination(each, models=[model], inputs=[tuning])
        self._spare_other_files()

    def write(self, artifact: Artifact, llvm_irs: Sequence[str], state: Sequence[Carried]) -> Path:
        """Each of the artifact's members has its IR. Returns the header's path."""
        interfaces = [
            replace(interface_of(each, self._prefix), state=tuple(state))
            for each in artifact.members
        ]
        builds = [*map(Build, llvm_irs, interfaces, self._targets)]
        description = describe_library(artifact, self._prefix, llvm_irs)
        code = standalone_object(builds, artifact.weights.data, description)
        files = {self._header_path: c_header(interfaces[0], target_list(artifact)).encode()}
        if self._linker:
            code, import_library = self._linker(code)
            if import_library:
                files[self._path.with_suffix(".lib")] = import_library
        files[self._path] = code

        self._spare_other_files()  # one may have appeared during the compile
        with ExitStack() as written:  # no file replaces an old one until all are written
            for path, contents in files.items():
                file = written.enter_context(writing(path))
                file.write(contents)
                file.flush()
        return self._header_path

    def _spare_other_files(self) -> None:
        """Nobody named the companions, so each may replace only an earlier one of ours."""
        for path, is_ours in self._companions.items():
            if not os.path.exists(path):  # noqa: PTH110, as the name may be long
                continue
            if path.is_file():
                with reading(path) as file:
                    if is_ours(file.read(_TELLING_BYTES)):
                        continue
            kind = "header" if path == self._header_path else "import library"
            raise QnncError(
                f"the {kind} of {self._path} would replace {path}, which qnnc did not write; "
                "move that file, or choose another name"
            )


def _check_targets(targets: Sequence[Target]) -> None:
    first = targets[0]
    if isinstance(first, GpuTarget):
        raise TargetError(
            f"a library for C needs a CPU target, not {first.name}; write a .qnnc instead"
        )
    for each in targets:
        if (each.architecture, each.system) != (first.architecture, first.system):
            raise TargetError(
                f"a library is for one architecture and system, but {first.name} is for "
                f"{first.triple} and {each.name} for {each.triple}; a .qnnc file can hold both"
            )


def _is_import_library(start: bytes) -> bool:
    """An archive starts with the names of its symbols."""
    return start.startswith(b"!<arch>") and b"__IMPORT_DESCRIPTOR_" in start
