"""A user's passes, which `qnnc.compile` puts at the ends of the pipeline's stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import isabstract
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from qnnc.dialects.program import STAGES, Program, Stage
from qnnc.dialects.verification import brief, verify
from qnnc.errors import ModelError, QnncError

ExtraPasses = Mapping[str, Sequence[ModulePass | type[ModulePass]]]
"""By stage. A class stands for the pass with its default options."""

PassesByStage = dict[Stage, list[ModulePass]]


def check_extra_passes(given: ExtraPasses) -> PassesByStage:
    """Without the stages that have none."""
    if not isinstance(given, Mapping):
        raise QnncError(
            f"extra_passes is a dict such as {{'qnn': [MyPass()]}}, not {type(given).__name__}"
        )
    passes: PassesByStage = {}
    for stage, listed in given.items():
        if stage not in STAGES:
            raise QnncError(f"extra_passes names the stage {stage!r}; the stages are {STAGES}")
        if isinstance(listed, str) or not isinstance(listed, Sequence):
            raise QnncError(f"extra_passes[{stage!r}] must be a list of passes, not {listed!r}")
        if listed:
            passes[stage] = [_Verified(_instance(each, stage)) for each in listed]
    return passes


def require_stages(passes: PassesByStage, first: Stage, last: Stage) -> None:
    """A pass for a stage that the model does not go through would never run."""
    for stage in passes:
        if not STAGES.index(first) <= STAGES.index(stage) <= STAGES.index(last):
            why = f"the model is already at the {first} stage"
            if STAGES.index(stage) > STAGES.index(last):
                why = f"its target stops at the {last} stage"
            raise QnncError(f"extra_passes[{stage!r}] would never run: {why}")


def _instance(given: Any, stage: Stage) -> ModulePass:
    if isinstance(given, ModulePass):
        return given
    if not isinstance(given, type) or not issubclass(given, ModulePass) or isabstract(given):
        raise QnncError(f"extra_passes[{stage!r}] holds {given!r}, which is no xDSL ModulePass")
    if missing := sorted(given.required_fields()):
        raise QnncError(f"the pass {given.__name__} needs {missing}; give an instance of it")
    return given()


@dataclass(frozen=True)
class _Verified(ModulePass):
    """Later passes trust their input, so a fault must be found here, and named."""

    name = "verified"

    inner: ModulePass

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        name, program = getattr(self.inner, "name", type(self.inner).__name__), Program(op)
        stage = program.stage
        try:
            self.inner.apply(ctx, op)
        except DiagnosticException as error:
            raise ModelError(f"the pass {name} failed: {brief(error)}") from None
        verify_after(name, op)
        if program.stage != stage:
            raise ModelError(f"the pass {name} must leave the module at the {stage} stage")


def verify_after(name: str, module: ModuleOp) -> None:
    try:
        verify(module)
    except ModelError as error:
        raise ModelError(f"the pass {name} left invalid IR: {error}") from None
