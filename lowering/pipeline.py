"""The one pipeline. `qopt`, `qnnc.compile` and the tests all run these passes and no others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from qnnc.artifact.sizes import SizeNeeded, placing_symbols, symbol
from qnnc.codegen.gpu.hardware import VULKAN
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.program import STAGES, Program, Stage
from qnnc.dialects.verification import brief
from qnnc.errors import ModelError
from qnnc.garbage import without_garbage_collection
from qnnc.lowering.ir.size_values import with_own_names
from qnnc.lowering.kernel_pass import StreamingPass
from qnnc.lowering.linalg.branching import BranchOnSizes
from qnnc.lowering.linalg.chaining import ChainKernels
from qnnc.lowering.linalg.fusion import FuseEpilogues
from qnnc.lowering.linalg.layouts import AssignLayouts
from qnnc.lowering.linalg.outlining import OutlineKernels
from qnnc.lowering.linalg.packing import PackOperands
from qnnc.lowering.linalg.selection import SelectImplementations
from qnnc.lowering.stages import choose_target
from qnnc.lowering.to_linalg import ConvertQnnToLinalg
from qnnc.lowering.to_linalg.signedness import LegalizeSignedness
from qnnc.lowering.to_llvm import ConvertLoopsToLlvm
from qnnc.lowering.to_loops import ON_BUFFERS
from qnnc.lowering.to_loops.bufferization import BufferizeToArena
from qnnc.transforms.folding import FoldConstants
from qnnc.transforms.fuse_attention import FuseAttention
from qnnc.transforms.fuse_sliced_products import FuseSlicedProducts
from qnnc.transforms.legalize_bias import LegalizeBias
from qnnc.transforms.quantize_activations import QuantizeActivations
from qnnc.transforms.simplify import SimplifyGraph
from qnnc.transforms.to_integer import FakeQuantizationToInteger

PASSES: dict[Stage, tuple[type[ModulePass], ...]] = {
    "qnn": (
        FoldConstants,
        SimplifyGraph,
        FakeQuantizationToInteger,
        FuseSlicedProducts,
        FuseAttention,
        SimplifyGraph,
        LegalizeBias,
    ),
    "linalg": (
        LegalizeSignedness,
        ConvertQnnToLinalg,
        SelectImplementations,
        AssignLayouts,
        BranchOnSizes,
        PackOperands,
        FuseEpilogues,
        OutlineKernels,
        ChainKernels,
    ),
    "loops": (BufferizeToArena, *ON_BUFFERS),
    "llvm": (ConvertLoopsToLlvm,),
}
"""The passes that make each stage."""

on_step = ContextVar[Callable[[str], None]]("on_step", default=lambda name: None)
"""Hears the name of each pass as it starts."""


def pipeline(
    program: Program,
    target: str | None,
    stop_after: Stage = "llvm",
    rewrites: bool = True,
    strict: bool = False,
    tuning: str | None = None,
    extra: Mapping[Stage, Sequence[ModulePass]] | None = None,
    quantize_activations: bool = False,
) -> list[ModulePass]:
    """The passes that take a module from the stage that it is at to `stop_after`.

    Each of `extra` runs at the end of its stage.
    """
    first, last = STAGES.index(program.stage), STAGES.index(stop_after)
    if first > last:
        raise ModelError(f"the module is at the {program.stage} stage, which is past {stop_after}")
    if stop_after != "qnn":
        chosen = choose_target(program, target)
        target = chosen.name
        last = min(last, STAGES.index(last_stage(chosen)))
    configured = (
        FakeQuantizationToInteger(strict=strict),
        LegalizeSignedness(target),
        ConvertQnnToLinalg(target),
        SelectImplementations(target, tuning=tuning),
    )
    passes: list[ModulePass] = []
    for stage in STAGES[first : last + 1]:
        # On tensors a module may be part of the way through its stage. Those passes are idempotent.
        is_done = stage == program.stage and not program.is_on_tensors
        if not is_done and (rewrites or stage != "qnn"):
            for kind in PASSES[stage]:
                passes.append(next((p for p in configured if type(p) is kind), None) or kind())
            if stage == "qnn" and quantize_activations:  # as soon as all weights are packed
                passes.insert(passes.index(SimplifyGraph()) + 1, QuantizeActivations())
        passes += (extra or {}).get(stage, ())
    return passes


def last_stage(target: Target) -> Stage:
    """WGSL is printed from the loops stage."""
    return "loops" if isinstance(target, GpuTarget) and target.platform == VULKAN else "llvm"


def run_passes(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    context: Context | None = None,
    after_each: Callable[[ModulePass], None] | None = None,
) -> None:
    with reporting_diagnostics(), _naming_symbols(Program(module)), without_garbage_collection():
        for each in passes:
            on_step.get()(each.name)
            each.apply(context or Context(), module)
            if after_each is not None:
                after_each(each)


def start_passes(
    module: ModuleOp, passes: Sequence[ModulePass], context: Context | None = None
) -> Iterator[Operation]:
    """Run the passes, and yield each kernel as soon as it is through them all."""
    streaming = [*takewhile(lambda each: isinstance(each, StreamingPass), reversed(passes))][::-1]
    run_passes(module, passes[: len(passes) - len(streaming)], context)
    if streaming:
        with reporting_diagnostics(), _naming_symbols(program := Program(module)):
            kernels: Any = _announced(program.kernels)
            for each in cast(list[StreamingPass], streaming):
                kernels = each.stream(program, kernels)
            yield from kernels


def _announced(kernels: Sequence[Operation]) -> Iterator[Operation]:
    for number, kernel in enumerate(kernels, 1):
        on_step.get()(f"kernel {number}/{len(kernels)}")
        yield kernel


@contextmanager
def reporting_diagnostics() -> Iterator[None]:
    """Turn xDSL's diagnostics into ours, without the dump of the module that they carry."""
    try:
        yield
    except DiagnosticException as error:
        raise ModelError(brief(error)) from None
    except RecursionError:
        raise ModelError("the model is nested too deeply to compile") from None


@contextmanager
def _naming_symbols(program: Program) -> Iterator[None]:
    """Below the qnn stage symbols are numbered. A caller needs their names, and their places."""
    try:
        yield
    except SizeNeeded as error:
        with placing_symbols(program.input_shapes):
            if program.stage == "qnn":
                raise
            named = (with_own_names(symbol(each), program.slots) for each in error.symbols)
            raise SizeNeeded.of(*named).blame(error.culprit) from None
