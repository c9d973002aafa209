"""Choosing the emulator for a CPU target, and building what it needs."""

from qnnc.artifact import Artifact
from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.emulation import for_lesser_cpu, harness
from qnnc.codegen.targets import Target, find_target
from qnnc.errors import TargetError
from qnnc.runtime.emulation.qemu import Guest, has_guest
from qnnc.runtime.emulation.qemu_model import QemuModel
from qnnc.runtime.emulation.substituted_model import SubstitutedModel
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
        has_guest(target.triple) and "linux" not in artifact.triple
    ):
        raise TargetError(
            f"cannot emulate code for {artifact.triple}; compile the model for {target.name} here"
        )
    if has_guest(target.triple):
        pointer_bytes = find_architecture(target.architecture).pointer_bytes
        return QemuModel(artifact, harness(target), pointer_bytes, threads, cpu)
    if cpu is not None:
        raise TargetError(f"{target.name} does not run under qemu, so its CPU cannot be chosen")
    if llvm_ir is None:
        raise TargetError(
            f"a saved model for {target.name} cannot be emulated, because that takes its IR; "
            "emulate the .onnx or .mlir file instead"
        )
    return SubstitutedModel(artifact, for_lesser_cpu(artifact, llvm_ir, target), threads)


def why_not_emulated(target: Target) -> str | None:
    """Why this machine cannot emulate the target, if it cannot."""
    if not has_guest(target.triple):
        is_x86 = target.architecture == "x86_64"
        return None if is_x86 else f"qnnc has no emulator for {target.architecture}"
    try:
        Guest(target.name, target.triple)
    except TargetError as error:
        return str(error)
    return None
