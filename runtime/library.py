"""Writing a model as a shared library or an object, with its header. See docs/shipping.md."""

import os
from dataclasses import replace
from pathlib import Path

from qnnc.codegen.library import standalone_object
from qnnc.codegen.library.header import c_header, is_generated
from qnnc.codegen.library.interface import Interface, Tensor, checked_prefix, prefix_for
from qnnc.codegen.targets import Target
from qnnc.dialects.index_ranges import STRAY_INDICES
from qnnc.dialects.sizes import symbol
from qnnc.errors import QnncError
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.destinations import check_destination
from qnnc.runtime.files import StrPath, reading, writing
from qnnc.runtime.linking import link, shared_library_linker
from qnnc.runtime.model import TensorSpec
from qnnc.runtime.padding import AT_MOST, TRUE_SHAPES

SUFFIXES = (".so", ".o")
_TELLING_BYTES = 200


class LibraryWriter:
    """Making one checks the names and finds the linker, so that a mistake costs no compile."""

    def __init__(
        self, path: Path, target: Target, prefix: str | None, model: object, tuning: StrPath | None
    ) -> None:
        """`model` and `tuning` are what the compile reads."""
        if path.suffix not in SUFFIXES:
            raise QnncError(f"a library must be named *.so or *.o, not {path}")
        self._path, self._header_path, self._target = path, path.with_suffix(".h"), target
        self._prefix = prefix_for(path.stem) if prefix is None else checked_prefix(prefix)
        self._linker = shared_library_linker(target, path.name) if path.suffix == ".so" else None
        for each in (path, self._header_path):
            check_destination(each, models=[model], inputs=[tuning])
        self._spare_other_header()

    def write(self, artifact: Artifact, llvm_ir: str) -> Path:
        """Returns the header's path."""
        interface = _interface(artifact, self._prefix)
        code = standalone_object(llvm_ir, artifact.weights.data, interface, self._target)
        if self._linker:
            program, arguments = self._linker
            code = link(program, [code], arguments)

        self._spare_other_header()  # one may have appeared during the compile
        # Neither file replaces an old one until both are written.
        with writing(self._header_path) as header:
            header.write(c_header(interface, self._target).encode())
            header.flush()
            with writing(self._path) as library:
                library.write(code)
        return self._header_path

    def _spare_other_header(self) -> None:
        """Nobody named the header, so it may replace only an earlier one of ours."""
        if not os.path.exists(path := self._header_path):  # noqa: PTH110, as the name may be long
            return
        if path.is_file():
            with reading(path) as file:
                if is_generated(file.read(_TELLING_BYTES)):
                    return
        raise QnncError(
            f"the header of {self._path} would replace {path}, which qnnc did not write; "
            "move that file, or choose another name"
        )


def _interface(artifact: Artifact, prefix: str) -> Interface:
    sizing = artifact.sizing
    inputs = tuple(
        Tensor(
            spec.name,
            spec.dtype,
            tuple(symbol(size) if isinstance(size, str) else size for size in spec.shape),
        )
        for spec in artifact.inputs
    )
    outputs = tuple(
        Tensor(spec.name, spec.dtype, shape, _padded_axis(spec))
        for spec, shape in zip(artifact.outputs, sizing.output_shapes, strict=True)
        if spec.name not in (TRUE_SHAPES, STRAY_INDICES)
    )
    interface = Interface(
        prefix, inputs, outputs, sizing.symbols, sizing.arena_bytes, sizing.conditions
    )
    if not artifact.index_ranges:
        return interface
    return replace(
        interface, index_ranges=artifact.index_ranges, index_dtype=artifact.outputs[-1].dtype
    )


def _padded_axis(spec: TensorSpec) -> int | None:
    axes = (axis for axis, size in enumerate(spec.shape) if str(size).startswith(AT_MOST))
    return next(axes, None)
