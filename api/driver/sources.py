"""From a file, text or an ONNX model to a module.

Importing onnx takes as long as importing the rest of the compiler, so IR text does without it.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from qnnc.dialects.program import Program
from qnnc.dialects.verification import verify
from qnnc.driver.specialization import symbol_values
from qnnc.errors import ModelError
from qnnc.frontend import text
from qnnc.frontend.shapes import Shapes, choose_shapes
from qnnc.frontend.tflite.graph import IDENTIFIER, TfliteModel
from qnnc.lowering.pipeline import reporting_diagnostics
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.qnnc_file import COMPILED_MAGICS
from qnnc.transforms.specialize import specialize

if TYPE_CHECKING:
    import onnx

    from qnnc.frontend.onnx.files import OnnxFile

Source: TypeAlias = "onnx.ModelProto | OnnxFile | TfliteModel | ModuleOp | str"
"""A model that has been read. A string is IR text."""

_ONNX = b"\x08"
"""The tag of its first field."""


def read_model(path: StrPath) -> "onnx.ModelProto | TfliteModel | str":
    """A file's ONNX or TFLite model, or its IR text if it is named `.mlir`."""
    parsed = parse_model(read_bytes(path), path)
    return parsed if isinstance(parsed, str | TfliteModel) else parsed.whole()


def parse_model(data: bytes, path: StrPath) -> "OnnxFile | TfliteModel | str":
    if data.startswith(COMPILED_MAGICS):
        raise ModelError(f"{path} is already compiled; run it, or open it with qnnc.load")
    if Path(path).suffix.lower() == ".mlir":
        return text.decode(data, os.fspath(path))
    # The contents decide, and the name only chooses what to say of a file that is neither.
    if data[4:8] == IDENTIFIER or (Path(path).suffix.lower() == ".tflite" and data[:1] != _ONNX):
        from qnnc.frontend.tflite.reader import read_tflite

        return read_tflite(data, path)
    from qnnc.frontend.onnx.files import OnnxFile

    return OnnxFile.parse(data, Path(path))


def to_module(
    source: Source,
    origin: str,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    context: Context | None = None,
    first_line: int = 1,
) -> ModuleOp:
    """A verified module that the caller may change. The last two arguments are for text."""
    if isinstance(source, TfliteModel):
        from qnnc.frontend.tflite.importer import import_model

        return import_model(source, shapes, outputs)
    if not isinstance(source, str | ModuleOp):
        return _import(source, shapes, outputs)
    if outputs is not None:
        raise ModelError("outputs can be chosen for ONNX and TFLite models only")
    if isinstance(source, str):
        module = text.parse(source, origin, context, first_line)
    else:
        verify(source)
        module = source.clone()
    with reporting_diagnostics():
        specialize_module(Program(module), shapes or {})
    return module


def specialize_module(program: Program, shapes: Shapes) -> None:
    if not shapes:
        return
    if program.stage != "qnn":
        raise ModelError(f"shapes can be chosen at the qnn stage, not at the {program.stage} stage")
    specialize(program, symbol_values(program, choose_shapes(program.input_shapes, shapes)))


def _import(source: object, shapes: Shapes | None, outputs: Sequence[str] | None) -> ModuleOp:
    import onnx

    from qnnc.frontend.onnx import import_model
    from qnnc.frontend.onnx.files import OnnxFile

    if isinstance(source, OnnxFile):
        source = source.whole()
    if not isinstance(source, onnx.ModelProto):
        raise ModelError(
            f"a model is a path, an onnx.ModelProto or a module, not {type(source).__name__}"
        )
    return import_model(source, shapes, outputs)
