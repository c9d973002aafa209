"""`qnnc.compile`. What a plain compile for a CPU does not need is imported where it is used."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from logging import getLogger
from pathlib import Path

from qnnc.driver.deferred_imports import deferring

# ml_dtypes 0.7 takes as long to import as the whole compiler, and few models have its types.
with deferring("ml_dtypes", "onnx._mapping"):
    import onnx

from google.protobuf.message import EncodeError
from xdsl.dialects.builtin import ModuleOp

from qnnc.artifact import Artifact
from qnnc.artifact.sizes import SizeNeeded, is_fixed, with_places
from qnnc.artifact.sizing import spelt
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.artifact.threads import thread_count
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.targets import GPU_TARGETS, HOST, REFERENCE, Target, find_target, find_targets
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import discard
from qnnc.dialects.verification import blaming_edits
from qnnc.driver import cache
from qnnc.driver.destinations import check_destination
from qnnc.driver.fleet import Joined, Member, choose_targets, members, usable_target
from qnnc.driver.packaging import assemble
from qnnc.driver.progress import showing_progress
from qnnc.driver.sources import Source, parse_model, specialize_module, to_module
from qnnc.driver.specialization import (
    InputShapes,
    fix_late,
    innermost,
    with_values,
)
from qnnc.errors import ModelError, TargetError, UnsupportedError
from qnnc.frontend import text
from qnnc.frontend.declarations import (
    Declaration,
    Graph,
    chosen_shapes,
    declared_inputs,
    declared_outputs,
)
from qnnc.frontend.onnx.files import OnnxFile
from qnnc.frontend.shapes import Shapes
from qnnc.frontend.tflite.graph import TfliteModel
from qnnc.garbage import release_freed_memory, without_garbage_collection
from qnnc.lowering.extra_passes import (
    ExtraPasses,
    PassesByStage,
    check_extra_passes,
    require_stages,
)
from qnnc.lowering.linalg.tuning_log import read_log
from qnnc.lowering.pipeline import (
    last_stage,
    pipeline,
    reporting_diagnostics,
    run_passes,
    start_passes,
)
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.fleet_model import native_model
from qnnc.runtime.model import Model
from qnnc.runtime.specializing_model import FIX_IT, SpecializingModel, admits
from qnnc.transforms.folding import FoldConstants
from qnnc.transforms.last_logits import KeepLastLogits

_Onnx = onnx.ModelProto | OnnxFile


def compile(
    model: StrPath | onnx.ModelProto | ModuleOp | OnnxFile,
    target: str | None = None,
    *,
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    rewrites: bool = True,
    strict: bool = False,
    emulate: bool = False,
    tuning: StrPath | None = None,
    extra_passes: ExtraPasses | None = None,
    compile_at_run: bool = True,
    quantize_activations: bool = False,
    last_logits: bool = False,
) -> Model:
    """Compile a path (`.onnx`, `.tflite` or `.mlir`), an ONNX model, or a module from the builder.

    Args:
        target: `host` by default, or for IR past the qnn stage, the target that it names. A CPU's
            may end in an operating system, as `arm-neon-linux` does. Several CPUs, between commas,
            give one model that takes the first of them that the machine runs.
        threads: by default, one for each CPU that this process may use.
        shapes: fixes symbolic sizes, by input name. None leaves one symbolic, for each run to give.
        outputs: cuts an ONNX or TFLite graph at the named tensors.
        rewrites: with False, the graph is computed exactly as written, fake quantization and all.
        strict: fail where a product, or an op between quantized tensors, would stay float.
        emulate: run the target's code under an emulator, as for another CPU or an absent GPU.
        tuning: a log that `qnnc tune` wrote. It changes the speed, and never a result.
        extra_passes: xDSL passes to run at the end of a stage, as `{"qnn": [MyPass()]}`. The cache
            cannot tell what they do, so it is not used.
        compile_at_run: with False, `run` never compiles. A size that cannot stay symbolic is then
            an error here, and inputs that break one of the model's conditions are one there.
        quantize_activations: multiply weights in blocks with 8-bit activations, as MatMulNBits
            does with `accuracy_level=4`. That is faster, and changes results.
        last_logits: give only the last token's row of a decoder's output `logits`.
    """
    if (strict or quantize_activations) and not rewrites:
        option = "strict" if strict else "quantize_activations"
        raise ModelError(
            f"{option} needs the rewrites, which are what turn float ops into integers"
        )
    thread_count(threads)  # a mistake should cost no compile
    if target and target != REFERENCE and len(find_targets(target)) > 1 and emulate:
        raise TargetError(f"one target can be emulated at a time, not {target}")
    source, origin, digest = _read(model)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(
        source,
        origin,
        digest,
        target,
        threads,
        outputs,
        rewrites,
        strict,
        emulate,
        None if tuning is None else os.fspath(Path(tuning).absolute()),
        {} if extra_passes is None else check_extra_passes(extra_passes),
        quantize_activations,
        last_logits,
    )
    is_borrowed = not isinstance(model, str | os.PathLike | OnnxFile)
    compiled = _compile(job, shapes or {}, is_borrowed, compile_at_run)
    paths = [] if is_borrowed else [os.fspath(Path(origin).absolute())]
    compiled._check_destination = partial(
        check_destination, models=paths, inputs=[job.tuning], target=target
    )
    return compiled


def _compile(job: "_Job", shapes: Shapes, is_borrowed: bool, compile_at_run: bool) -> Model:
    if not isinstance(source := job.source, _Onnx | TfliteModel):
        return job.compile(shapes)
    chosen = chosen_shapes(source.graph, shapes)
    if all(is_fixed(*shape) for shape in chosen.values()):
        return job.compile(chosen)
    # Variables have fixed shapes, and only compiling finds them.
    if not compile_at_run or (isinstance(source, TfliteModel) and source.graph.has_variables):
        try:
            return job.compile(chosen)
        except SizeNeeded as error:
            raise UnsupportedError(f"{_why_not_symbolic(chosen, error)}; {FIX_IT}") from None
    if is_borrowed:  # the caller may change it before a run compiles it again
        job = replace(job, source=deepcopy(source))
    return _compile_symbolic(job, source.graph, chosen)


def rewritten_program(
    model: StrPath | onnx.ModelProto | ModuleOp,
    target: str | None = None,
    *,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    strict: bool = False,
    quantize_activations: bool = False,
) -> Program:
    """The model as `compile` has it at the end of the qnn stage, or at its text's later one."""
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(*_read(model), target, 1, outputs, rewrites=True, strict=strict, emulate=False)
    return replace(job, quantize_activations=quantize_activations).rewritten(shapes or {})


def lower(
    program: Program, target: Target, tuning: str | None, extra: PassesByStage | None = None
) -> None:
    """Run the rest of the pipeline on a rewritten program."""
    passes = Member(program, target, None).passes(tuning, extra)
    run_passes(program.module, passes, text.create_context())


def _read(model: StrPath | _Onnx | ModuleOp) -> tuple[Source, str, bytes | None]:
    """The model, what messages call it, and its file's SHA-256 if that file holds all of it."""
    if isinstance(model, OnnxFile):
        return model, os.fspath(model.path), None
    if not isinstance(model, str | os.PathLike):
        return model, "the model", None
    data = read_bytes(model)
    source = parse_model(data, model)
    # That is the key by which an ONNX tensor names its external data.
    is_whole = isinstance(source, TfliteModel) or b"location" not in data
    return source, os.fspath(model), hashlib.sha256(data).digest() if is_whole else None


def _digest(source: Source) -> bytes | None:
    if isinstance(source, str):
        return hashlib.sha256(source.encode()).digest()
    if isinstance(source, OnnxFile):
        return (digest := _digest(source.model)) and digest + (source.left_digest or b"")
    if isinstance(source, onnx.ModelProto):
        with suppress(EncodeError, ValueError):  # protobuf stops at 2 GB
            return hashlib.sha256(source.SerializeToString(deterministic=True)).digest()
    return None  # printing a module to hash it would cost as much as it saves


def _compile_symbolic(job: "_Job", graph: Graph, shapes: InputShapes) -> Model:
    """One model for all sizes where that can be, and a fall back on others where it cannot."""

    def specs(declarations: list[Declaration]) -> list[TensorSpec]:
        return [
            TensorSpec(name, dtype, tuple(map(spelt, shape))) for name, dtype, shape in declarations
        ]

    try:
        general = job.compile(shapes)
        outputs = general.outputs
    except SizeNeeded as error:
        general = _why_not_symbolic(shapes, error)
        getLogger("qnnc").warning(
            "%s, so each new value compiles inside run(); %s", general, FIX_IT
        )
        outputs = specs(declared_outputs(graph, job.outputs))
    target = REFERENCE if job.target == REFERENCE else find_target(usable_target(job.target)).name
    kind = SpecializingModel
    if target in GPU_TARGETS:
        from qnnc.runtime.gpu.model import SpecializingGpuModel as kind
    compile_for = partial(_compile_for, job, shapes, isinstance(general, Model))
    return kind(target, specs(declared_inputs(graph, shapes)), outputs, general, compile_for)


def _why_not_symbolic(shapes: InputShapes, error: SizeNeeded) -> str:
    if (name := innermost(shapes, error.symbols)) is None:
        raise UnsupportedError(f"{error}, but the run decides it") from None
    reason = f"the size {name!r} cannot stay symbolic ({error})"
    return with_places(reason, shapes)


def _compile_for(
    job: "_Job", shapes: InputShapes, fixes_all: bool, values: dict[str, int]
) -> Model:
    """A model for these values of the symbols. It is no closure, so that its model pickles."""
    if job.target != REFERENCE:  # it is never saved, so the rest of a fleet would go to waste
        job = replace(job, target=usable_target(job.target))
    fixed = values if fixes_all else {}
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


@dataclass(frozen=True)
class _Job:
    source: Source
    origin: str
    digest: bytes | None
    """Of the source, if it is known already."""
    target: str | None
    threads: int | None
    outputs: Sequence[str] | None
    rewrites: bool
    strict: bool
    emulate: bool
    tuning: str | None = None
    extra_passes: PassesByStage = field(default_factory=dict)
    quantize_activations: bool = False
    last_logits: bool = False

    def compile(self, shapes: Shapes) -> Model:
        # The IR dies with the inner call, so that one collection afterwards frees all of it.
        with without_garbage_collection(), showing_progress():
            model = self._compile(shapes)
        if isinstance(self.source, OnnxFile) and self.source.left_digest:
            release_freed_memory()
        return model

    def _compile(self, shapes: Shapes) -> Model:
        with reporting_diagnostics():
            if self.target == REFERENCE:
                from qnnc.driver.reference_model import ReferenceModel

                require_stages(self.extra_passes, "qnn", "qnn")
                program = self.rewritten(shapes)
                run_passes(program.module, self.extra_passes.get("qnn", ()), text.create_context())
                return ReferenceModel(program)
            key = None if self.emulate or self.extra_passes else self._cache_key(shapes)
            if key is not None and (artifact := cache.fetch(key)) is not None:
                if self.tuning is not None:
                    for each in artifact.members:
                        read_log(self.tuning, each.target)  # for its warnings
                return self._model(artifact)
            program, joined = self.rewritten(shapes), Joined()
            for member in members(program, targets := choose_targets(program, self.target)):
                joined.add(self._assembled(member))
                if not self.extra_passes and not self.emulate:  # which may keep it, or read it
                    discard(member.program.module)
        artifact = joined.artifact()
        if self.emulate and artifact.target not in GPU_TARGETS:
            from qnnc.driver.emulation import emulated_model

            return emulated_model(artifact, to_llvm_ir(program.module, targets[0]), self.threads)
        if key is not None:
            cache.keep(key, artifact)
        return self._model(artifact)

    def _assembled(self, member: Member) -> Artifact:
        program, target, _ = member
        require_stages(self.extra_passes, program.stage, last_stage(target))
        with nullcontext() if self.extra_passes else blaming_edits(program):
            passes = member.passes(self.tuning, self.extra_passes)
            kernels = start_passes(program.module, passes, text.create_context())
            return assemble(program, target, kernels)

    def _model(self, artifact: Artifact) -> Model:
        if artifact.target in GPU_TARGETS:
            from qnnc.runtime.gpu.model import GpuModel

            return GpuModel(artifact, self.emulate)
        return native_model(artifact, self.threads)

    def rewritten(self, shapes: Shapes) -> Program:
        """The model at the end of the qnn stage, or at the later one that its text is at."""

        def rewrite(shapes: Shapes) -> Program:
            program = Program(to_module(self.source, self.origin, shapes, self.outputs))
            if program.stage == "qnn":
                options = self.rewrites, self.strict
                passes = pipeline(
                    program,
                    self.target,
                    "qnn",
                    *options,
                    quantize_activations=self.quantize_activations,
                )
                run_passes(program.module, passes)
            elif self.quantize_activations:
                raise ModelError(
                    f"activations are quantized at the qnn stage, not the {program.stage} stage"
                )
            elif self.target == REFERENCE:
                raise TargetError(
                    f"the reference target evaluates the qnn stage, not the {program.stage} stage"
                )
            if self.last_logits:
                run_passes(program.module, [KeepLastLogits()])
            return program

        if not isinstance(self.source, _Onnx | TfliteModel):
            program = rewrite({})
            specialize_module(program, shapes)
        else:
            graph = self.source.graph
            ranks = {name: [None] * len(shape) for name, shape in shapes.items()}
            declared, chosen = chosen_shapes(graph, ranks), chosen_shapes(graph, shapes)
            if declared == chosen:
                return rewrite(chosen)
            program = fix_late(declared, chosen, rewrite)
        if self.rewrites and shapes:
            run_passes(program.module, [FoldConstants()])
        return program

    def _cache_key(self, shapes: Shapes) -> str | None:
        if (digest := self.digest or _digest(self.source)) is None:
            return None
        # Only text may name a target of its own, which makes None differ from the host.
        is_default = self.target is None and isinstance(self.source, str)
        target = find_targets(self.target or HOST), is_default
        options = (
            target,
            shapes,
            self.outputs,
            self.rewrites,
            self.strict,
            self.quantize_activations,
            self.last_logits,
        )
        log = b"" if self.tuning is None else read_bytes(self.tuning)
        return cache.cache_key(digest, repr(options).encode(), log)
