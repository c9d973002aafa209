"""`qnnc.compile`."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from xdsl.dialects.builtin import ModuleOp

from qnnc.codegen.targets import HOST, REFERENCE, find_target
from qnnc.dialects.program import Program, Stage
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError, TargetError
from qnnc.frontend import text
from qnnc.frontend.declarations import symbolic_interface
from qnnc.frontend.onnx import import_model
from qnnc.frontend.onnx.files import parse_onnx
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.runtime import cache
from qnnc.runtime.artifact import MAGIC
from qnnc.runtime.deferred import DeferredModel
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.interpreted import ReferenceModel
from qnnc.runtime.model import Model, TensorSpec
from qnnc.runtime.native import NativeModel, thread_count
from qnnc.runtime.packaging import assemble, tensor_specs

Source = onnx.ModelProto | ModuleOp | str
"""A model that has been read. A string is IR text."""
Shapes = Mapping[str, Sequence[int]]


def compile(
    model: StrPath | onnx.ModelProto | ModuleOp,
    target: str | None = None,
    *,
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    rewrites: bool = True,
    strict: bool = False,
) -> Model:
    """Compile a path (`.onnx` or `.mlir`), an ONNX model, or a module from the builder.

    Args:
        target: `host` by default, or for IR past the qnn stage, the target that it names.
        threads: by default, one for each CPU that this process may use.
        shapes: fixes the symbolic sizes of an ONNX model's inputs. Any that are left are fixed
            by the inputs of each run, which compiles the model for shapes that it has not seen.
        outputs: cuts an ONNX graph at the named tensors.
        rewrites: with False, the graph is computed exactly as written, fake quantization and all.
        strict: fail where a product, or an op between quantized tensors, would stay float.
    """
    if strict and not rewrites:
        raise ModelError("strict needs the rewrites, which are what turn float ops into integers")
    source = read_model(model) if isinstance(model, str | os.PathLike) else model
    origin = os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(source, origin, target, thread_count(threads), outputs, rewrites, strict)

    is_onnx = isinstance(source, onnx.ModelProto)
    if not is_onnx or (interface := symbolic_interface(source, shapes or {}, outputs)) is None:
        return job.compile(shapes)
    if source is model:  # the caller may change it before the first run
        job = replace(job, source=deepcopy(source))
    inputs, results = ([TensorSpec(*each) for each in side] for side in interface)
    name = REFERENCE if target == REFERENCE else find_target(target or HOST).name
    return DeferredModel(name, inputs, results, job.compile)


@dataclass(frozen=True)
class _Job:
    source: Source
    origin: str
    target: str | None
    threads: int
    outputs: Sequence[str] | None
    rewrites: bool
    strict: bool

    def compile(self, shapes: Shapes | None) -> Model:
        with reporting_diagnostics():
            if self.target == REFERENCE:
                program = self._lower(shapes, "qnn")
                return ReferenceModel(program.main, *tensor_specs(program))
            key = self._cache_key(shapes)
            if key is None or (artifact := cache.fetch(key)) is None:
                program = self._lower(shapes, "llvm")
                artifact = assemble(program, choose_target(program, self.target))
                if key is not None:
                    cache.keep(key, artifact)
        return NativeModel(artifact, self.threads)

    def _lower(self, shapes: Shapes | None, stage: Stage) -> Program:
        program = Program(to_module(self.source, self.origin, shapes, self.outputs))
        if self.target == REFERENCE and program.stage != "qnn":
            raise TargetError(
                f"the reference target evaluates the qnn stage, not the {program.stage} stage"
            )
        run_passes(
            program.module, pipeline(program, self.target, stage, self.rewrites, self.strict)
        )
        return program

    def _cache_key(self, shapes: Shapes | None) -> str | None:
        if isinstance(self.source, onnx.ModelProto):
            try:
                contents = self.source.SerializeToString(deterministic=True)
            except (EncodeError, ValueError):  # protobuf stops at 2 GB
                return None
        elif isinstance(self.source, str):
            contents = self.source.encode()
        else:
            return None  # printing a module to hash it would cost as much as it saves
        # Only text may name a target of its own, which makes None differ from the host.
        is_default = self.target is None and isinstance(self.source, str)
        target = find_target(self.target or HOST), is_default
        options = target, shapes or None, self.outputs, self.rewrites, self.strict
        return cache.cache_key(contents, repr(options).encode())


def read_model(path: StrPath) -> onnx.ModelProto | str:
    """A file's ONNX model, or its IR text if it is named `.mlir`."""
    data = read_bytes(path)
    if data.startswith(MAGIC):
        raise ModelError(f"{path} is already compiled; run it, or open it with qnnc.load")
    if Path(path).suffix.lower() == ".mlir":
        return text.decode(data, os.fspath(path))
    return parse_onnx(data, Path(path))


def to_module(
    source: Source,
    origin: str,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
) -> ModuleOp:
    """A verified module that the caller may change."""
    if isinstance(source, onnx.ModelProto):
        return import_model(source, shapes, outputs)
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
