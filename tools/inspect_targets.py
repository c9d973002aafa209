"""`qnnc inspect` and `qnnc targets`."""

import argparse
import os

from qnnc.artifact import Artifact
from qnnc.artifact.index_ranges import STRAY_INDICES
from qnnc.artifact.padded_outputs import TRUE_SHAPES
from qnnc.artifact.sizes import unmarked
from qnnc.artifact.systems import SYSTEMS
from qnnc.codegen.targets import (
    GPU_TARGETS,
    HOST,
    REFERENCE,
    TARGETS,
    GpuTarget,
    Target,
    find_target,
)
from qnnc.driver.emulation import why_not_emulated
from qnnc.runtime.library_file import Library, is_library
from qnnc.runtime.qnnc_file import is_compiled, read_artifact
from qnnc.tools.shared_options import refuse_compile_options
from qnnc.tools.tables import print_table, printable


def inspect(options: argparse.Namespace) -> None:
    if is_compiled(options.model):
        refuse_compile_options(options)
        if is_library(options.model):
            library = Library.read(options.model)
            _print_artifact(library.artifact, library.weight_bytes)
        else:
            _print_artifact(artifact := read_artifact(options.model), len(artifact.weights))
    else:
        _print_layers(options)


def _print_artifact(artifact: Artifact, weight_bytes: int) -> None:
    arena = artifact.arena_bytes
    rows = [("target", f"{each.target} ({each.triple})") for each in artifact.members]
    rows += [("input", str(spec)) for spec in artifact.inputs]
    internal = TRUE_SHAPES, STRAY_INDICES
    rows += [("output", str(spec)) for spec in artifact.outputs if spec.name not in internal]
    rows += [("needs", condition) for condition in artifact.conditions]
    rows.append(("weights", f"{weight_bytes:,} bytes"))
    rows.append(("arena", f"{arena} bytes" if isinstance(arena, str) else f"{arena:,} bytes"))
    print_table([(key, printable(value)) for key, value in rows])


def _print_layers(options: argparse.Namespace) -> None:
    # Here, so that the other listings do not pay for importing the compiler.
    from qnnc.inspector import inspect_file

    shapes = dict(options.shape)
    report = inspect_file(
        options.model, options.target, shapes, options.output_names, options.strict, options.tuning
    )
    rows = [("node", "op", "precision", "implementation", "MACs", "why float")]
    macs = float_macs = 0
    for layer in report.layers:
        own = unmarked(layer.macs * layer.calls)
        macs, float_macs = macs + own, float_macs + own * bool(layer.why_float)
        names = printable(layer.node), "  " * layer.depth + layer.op
        count = f"{own:,}" if own else ""
        rows.append((*names, layer.precision, layer.implementation, count, layer.why_float))
    print_table(rows)
    print(f"\ntarget   {report.target}")
    print(f"MACs     {macs:,}, of which {float_macs:,} in float")
    print(f"weights  {report.weight_bytes:,} bytes")
    print(f"arena    {report.arena_bytes:,} bytes")


def targets(options: argparse.Namespace) -> None:
    os.environ.setdefault("XDG_RUNTIME_DIR", "/")  # without one, Mesa complains when it is probed
    host = find_target(HOST)
    rows = [
        ("target", "instruction", "on this machine"),
        (HOST, host.instruction.name, f"runs, as {host.name}"),
    ]
    rows += [(each.name, each.instruction.name, _availability(each)) for each in TARGETS.values()]
    rows += gpu_rows()
    rows.append((REFERENCE, "none", "runs, in NumPy"))
    print_table(rows)
    endings = ", ".join(f"-{name}" for name in SYSTEMS)
    print(f"\nA CPU's name may end in the system to build for: {endings}.")


def _availability(target: Target) -> str:
    if target.why_not_here() is None:
        return "runs"
    reason = why_not_emulated(target)
    return f"builds only: {reason}" if reason else "runs with --emulate"


def gpu_rows() -> list[tuple[str, str, str]]:
    """Each GPU target, its dot-product instruction, and whether it runs on this machine."""
    from qnnc.runtime.gpu.devices import why_no_device

    def status(target: GpuTarget) -> str:
        if (reason := why_no_device(target.name)) is None:
            return "runs"
        if why_no_device(target.name, emulate=True) is None:
            return "runs with --emulate"
        return f"builds only: {reason}"

    return [(each.name, each.instruction.name, status(each)) for each in GPU_TARGETS.values()]
