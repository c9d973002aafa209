"""`qnnc.compile`."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from xdsl.dialects.builtin import ModuleOp

from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.targets import GPU_TARGETS, HOST, REFERENCE, find_target
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import SizeNeeded, is_fixed
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError, TargetError
from qnnc.frontend import text
from qnnc.frontend.declarations import Declaration, declared_inputs, declared_outputs
from qnnc.frontend.onnx import import_model
from qnnc.frontend.onnx.files import parse_onnx
from qnnc.frontend.onnx.inputs import Shapes, choose_shapes, input_shapes
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.runtime import cache
from qnnc.runtime.artifact import MAGIC, Artifact
from qnnc.runtime.deferred import DeferredModel, admits
from qnnc.runtime.emulation import emulated_model
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.gpu.model import DeferredGpuModel, GpuModel
from qnnc.runtime.interpreted import ReferenceModel
from qnnc.runtime.model import Model, TensorSpec
from qnnc.runtime.native import NativeModel, thread_count
from qnnc.runtime.packaging import assemble
from qnnc.runtime.sizing import spelt
from qnnc.specialization import (
    InputShapes,
    fix_late,
    innermost,
    naming_symbols,
    signature_shapes,
    symbol_values,
    with_values,
)
from qnnc.transforms.folding import FoldConstants
from qnnc.transforms.specialize import specialize

Source = onnx.ModelProto | ModuleOp | str
"""A model that has been read. A string is IR text."""


def compile(
    model: StrPath | onnx.ModelProto | ModuleOp,
    target: str | None = None,
    *,
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    rewrites: bool = True,
    strict: bool = False,
    emulate: bool = False,
    tuning: StrPath | None = None,
) -> Model:
    """Compile a path (`.onnx` or `.mlir`), an ONNX model, or a module from the builder.

    Args:
        target: `host` by default, or for IR past the qnn stage, the target that it names.
        threads: by default, one for each CPU that this process may use.
        shapes: fixes symbolic sizes, by input name. None leaves one symbolic, for each run to give.
        outputs: cuts an ONNX graph at the named tensors.
        rewrites: with False, the graph is computed exactly as written, fake quantization and all.
        strict: fail where a product, or an op between quantized tensors, would stay float.
        emulate: run the target's code under an emulator, as for another CPU or an absent GPU.
        tuning: a log that `qnnc tune` wrote. It changes the speed, and never a result.
    """
    if strict and not rewrites:
        raise ModelError("strict needs the rewrites, which are what turn float ops into integers")
    source, origin = _read(model)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(
        source,
        origin,
        target,
        thread_count(threads),
        outputs,
        rewrites,
        strict,
        emulate,
        None if tuning is None else os.fspath(tuning),
    )
    if not isinstance(source, onnx.ModelProto):
        return job.compile(shapes or {})
    chosen = input_shapes(source.graph, shapes or {})
    if all(is_fixed(*shape) for shape in chosen.values()):
        return job.compile(chosen)
    if source is model:  # the caller may change it before a run compiles it again
        job = replace(job, source=deepcopy(source))
    return _compile_symbolic(job, source.graph, chosen)


def rewritten_program(
    model: StrPath | onnx.ModelProto | ModuleOp,
    target: str | None = None,
    *,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    strict: bool = False,
) -> Program:
    """The model as `compile` has it at the end of the qnn stage, or at its text's later one."""
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(*_read(model), target, 1, outputs, rewrites=True, strict=strict, emulate=False)
    return job.rewritten(shapes or {})


def _read(model: StrPath | onnx.ModelProto | ModuleOp) -> tuple[Source, str]:
    """The model, and what messages call it."""
    if isinstance(model, str | os.PathLike):
        return read_model(model), os.fspath(model)
    return model, "the model"


def _compile_symbolic(job: "_Job", graph: onnx.GraphProto, shapes: InputShapes) -> Model:
    """One model for all sizes where that can be, and a fall back on others where it cannot."""

    def specs(declarations: list[Declaration]) -> list[TensorSpec]:
        return [
            TensorSpec(name, dtype, tuple(map(spelt, shape))) for name, dtype, shape in declarations
        ]

    def compile_for(values: dict[str, int]) -> Model:
        fixed = values if isinstance(general, Model) else {}
        while True:
            try:
                model = job.compile(with_values(shapes, fixed))
            except SizeNeeded as error:
                if (name := innermost(with_values(shapes, fixed), error.symbols)) is None:
                    raise
                fixed = {**fixed, name: values[name]}
                continue
            if fixed == values or admits(model, [*with_values(shapes, values).values()]):
                return model
            fixed = values

    try:
        general = job.compile(shapes)
        outputs = general.outputs
    except SizeNeeded as error:
        name = innermost(shapes, error.symbols)
        general = f"the size {name!r} cannot stay symbolic ({error})"
        outputs = specs(declared_outputs(graph, job.outputs))
    target = REFERENCE if job.target == REFERENCE else find_target(job.target or HOST).name
    kind = DeferredGpuModel if target in GPU_TARGETS else DeferredModel
    return kind(target, specs(declared_inputs(graph, shapes)), outputs, general, compile_for)


@dataclass(frozen=True)
class _Job:
    source: Source
    origin: str
    target: str | None
    threads: int
    outputs: Sequence[str] | None
    rewrites: bool
    strict: bool
    emulate: bool
    tuning: str | None = None

    def compile(self, shapes: Shapes) -> Model:
        with reporting_diagnostics():
            if self.target == REFERENCE:
                return ReferenceModel(self.rewritten(shapes))
            key = None if self.emulate else self._cache_key(shapes)
            if key is not None and (artifact := cache.fetch(key)) is not None:
                return self._model(artifact)
            program = self.rewritten(shapes)
            with naming_symbols(program):
                run_passes(
                    program.module,
                    pipeline(program, self.target, rewrites=False, tuning=self.tuning),
                )
            target = choose_target(program, self.target)
            artifact = assemble(program, target)
        if self.emulate and target.name not in GPU_TARGETS:
            return emulated_model(artifact, to_llvm_ir(program.module, target), self.threads)
        if key is not None:
            cache.keep(key, artifact)
        return self._model(artifact)

    def _model(self, artifact: Artifact) -> Model:
        if artifact.target in GPU_TARGETS:
            return GpuModel(artifact, self.emulate)
        return NativeModel(artifact, self.threads)

    def rewritten(self, shapes: Shapes) -> Program:
        """The model at the end of the qnn stage, or at the later one that its text is at."""

        def rewrite(shapes: Shapes) -> Program:
            program = Program(to_module(self.source, self.origin, shapes, self.outputs))
            if program.stage == "qnn":
                passes = pipeline(program, self.target, "qnn", self.rewrites, self.strict)
                run_passes(program.module, passes)
            elif self.target == REFERENCE:
                raise TargetError(
                    f"the reference target evaluates the qnn stage, not the {program.stage} stage"
                )
            return program

        if not isinstance(self.source, onnx.ModelProto):
            program = rewrite({})
            _specialize_module(program, shapes)
            return program
        graph = self.source.graph
        ranks = {name: [None] * len(shape) for name, shape in shapes.items()}
        declared, chosen = input_shapes(graph, ranks), input_shapes(graph, shapes)
        if declared == chosen:
            return rewrite(chosen)
        program = fix_late(declared, chosen, rewrite)
        if self.rewrites:
            run_passes(program.module, [FoldConstants()])
        return program

    def _cache_key(self, shapes: Shapes) -> str | None:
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
        options = target, shapes, self.outputs, self.rewrites, self.strict
        log = b"" if self.tuning is None else read_bytes(self.tuning)
        return cache.cache_key(contents, repr(options).encode(), log)


def _specialize_module(program: Program, shapes: Shapes) -> None:
    if not shapes:
        return
    if program.stage != "qnn":
        raise ModelError(f"shapes can be chosen at the qnn stage, not at the {program.stage} stage")
    specialize(program, symbol_values(program, choose_shapes(signature_shapes(program), shapes)))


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
    if outputs is not None:
        raise ModelError("outputs can be chosen for ONNX models only")
    if isinstance(source, str):
        module = text.parse(source, origin)
    elif isinstance(source, ModuleOp):
        verify(source)
        module = source.clone()
    else:
        raise ModelError(
            f"a model is a path, an onnx.ModelProto or a module, not {type(source).__name__}"
        )
    with reporting_diagnostics():
        _specialize_module(Program(module), shapes or {})
    return module
