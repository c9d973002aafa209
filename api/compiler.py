"""`qnnc.compile`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from xdsl.dialects.builtin import ModuleOp

from qnnc.codegen.targets import HOST, REFERENCE, find_target
from qnnc.dialects.program import Program
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError, TargetError
from qnnc.frontend import text
from qnnc.frontend.onnx import import_model
from qnnc.frontend.onnx.files import parse_onnx
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.runtime import cache
from qnnc.runtime.artifact import MAGIC
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.interpreted import ReferenceModel
from qnnc.runtime.model import Model
from qnnc.runtime.native import NativeModel, thread_count
from qnnc.runtime.packaging import assemble, tensor_specs

Shapes = Mapping[str, Sequence[int]]


def compile(
    model: StrPath | onnx.ModelProto | ModuleOp,
    target: str | None = None,
    *,
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    rewrites: bool = True,
) -> Model:
    """Compile a path (`.onnx` or `.mlir`), an ONNX model, or a module from the builder.

    Args:
        target: `host` by default, or for IR past the qnn stage, the target that it names.
        threads: by default, one for each CPU that this process may use.
        shapes: fixes the symbolic sizes of an ONNX model's inputs.
        outputs: cuts an ONNX graph at the named tensors.
        rewrites: with False, the graph is computed exactly as written, fake quantization and all.
    """
    threads = thread_count(threads)
    source = read_model(model) if isinstance(model, str | os.PathLike) else model
    origin = os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"

    with reporting_diagnostics():
        if target == REFERENCE:
            return _reference_model(Program(to_module(source, origin, shapes, outputs)), rewrites)

        # Only text may name a target of its own, which makes None differ from the host.
        is_default = target is None and isinstance(source, str)
        options = (find_target(target or HOST), is_default, shapes, outputs, rewrites)
        key = _cache_key(source, repr(options))
        if key is None or (artifact := cache.fetch(key)) is None:
            program = Program(to_module(source, origin, shapes, outputs))
            run_passes(program.module, pipeline(program, target, rewrites=rewrites))
            artifact = assemble(program, choose_target(program, target))
            if key is not None:
                cache.keep(key, artifact)
    return NativeModel(artifact, threads)


def read_model(path: StrPath) -> onnx.ModelProto | str:
    """A file's ONNX model, or its IR text if it is named `.mlir`."""
    data = read_bytes(path)
    if data.startswith(MAGIC):
        raise ModelError(f"{path} is already compiled; run it, or open it with qnnc.load")
    if Path(path).suffix.lower() == ".mlir":
        return text.decode(data, os.fspath(path))
    return parse_onnx(data, Path(path))


def to_module(
    source: onnx.ModelProto | ModuleOp | str,
    origin: str,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
) -> ModuleOp:
    """A verified module that the caller may change."""
    if isinstance(source, onnx.ModelProto):
        return import_model(source, shapes, [outputs] if isinstance(outputs, str) else outputs)
    if shapes or outputs is not None:
        raise ModelError("shapes and outputs can be chosen for ONNX models only")
    if isinstance(source, str):
        return text.parse(source, origin)
    if not isinstance(source, ModuleOp):
        raise ModelError(
            f"a model is a path, an onnx.ModelProto or a module, not {type(source).__name__}"
        )
    verify(source)
    return source.clone()


def _reference_model(program: Program, rewrites: bool) -> ReferenceModel:
    if program.stage != "qnn":
        raise TargetError(
            f"the reference target evaluates the qnn stage, not the {program.stage} stage"
        )
    run_passes(program.module, pipeline(program, REFERENCE, "qnn", rewrites))
    return ReferenceModel(program.main, *tensor_specs(program))


def _cache_key(source: onnx.ModelProto | ModuleOp | str, options: str) -> str | None:
    if isinstance(source, onnx.ModelProto):
        try:
            contents = source.SerializeToString(deterministic=True)
        except (EncodeError, ValueError):  # protobuf stops at 2 GB
            return None
    elif isinstance(source, str):
        contents = source.encode()
    else:
        return None  # printing a module to hash it would cost as much as it saves
    return cache.cache_key(contents, options.encode())
