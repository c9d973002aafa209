"""Running code that was built for another CPU, to check its results."""

from qnnc.codegen.targets import Target, find_target
from qnnc.errors import TargetError
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.emulation.foreign import ForeignModel
from qnnc.runtime.emulation.qemu import Guest, has_guest
from qnnc.runtime.emulation.substituted import SubstitutedModel
from qnnc.runtime.model import Model


def emulated_model(
    artifact: Artifact, llvm_ir: str | None, threads: int | None, cpu: str | None = None
) -> Model:
    """A model that runs here whatever its target. Saving it writes the target's real code.

    Args:
        llvm_ir: what the artifact's object was made from. Only x86 targets need it.
        cpu: one of qemu's CPU models, such as `cortex-a53`. By default, the most capable.
    """
    target = find_target(artifact.target)
    if reason := why_not_emulated(target):
        raise TargetError(f"cannot emulate {target.name}: {reason}")
    if artifact.triple.partition("-")[0] != target.triple.partition("-")[0] or (
        has_guest(target) and "linux" not in artifact.triple
    ):
        raise TargetError(
            f"cannot emulate code for {artifact.triple}; compile the model for {target.name} here"
        )
    if has_guest(target):
        return ForeignModel(artifact, target, threads, cpu)
    if cpu is not None:
        raise TargetError(f"{target.name} does not run under qemu, so its CPU cannot be chosen")
    if llvm_ir is None:
        raise TargetError(
            f"a saved model for {target.name} cannot be emulated, because that takes its IR; "
            "emulate the .onnx or .mlir file instead"
        )
    return SubstitutedModel(artifact, llvm_ir, target, threads)


def why_not_emulated(target: Target) -> str | None:
    """Why this machine cannot emulate the target, if it cannot."""
    if not has_guest(target):
        is_x86 = target.architecture == "x86_64"
        return None if is_x86 else f"qnnc has no emulator for {target.architecture}"
    try:
        Guest(target)
    except TargetError as error:
        return str(error)
    return None
