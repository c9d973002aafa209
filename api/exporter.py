"""`qnnc.export`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from xdsl.dialects.builtin import ModuleOp

from qnnc.artifact.sizes import SizeNeeded
from qnnc.artifact.state import carried_state
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.targets import GpuTarget
from qnnc.compiler import lower, rewritten_program
from qnnc.dialects.verification import blaming_edits
from qnnc.driver.library_files import LibraryWriter
from qnnc.driver.packaging import package, tensor_specs
from qnnc.driver.progress import report, showing_progress
from qnnc.driver.system_choice import for_file
from qnnc.errors import TargetError, UnsupportedError
from qnnc.frontend.shapes import Shapes
from qnnc.garbage import without_garbage_collection
from qnnc.lowering.pipeline import reporting_diagnostics
from qnnc.lowering.stages import choose_target
from qnnc.runtime.files import StrPath


def export(
    model: StrPath | onnx.ModelProto | ModuleOp,
    path: StrPath,
    target: str | None = None,
    *,
    prefix: str | None = None,
    state: Mapping[str, str] | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    strict: bool = False,
    tuning: StrPath | None = None,
    quantize_activations: bool = False,
) -> Path:
    """Compile a model for C, and return the path of the header, which is written beside `path`.

    Args:
        path: a shared library, `*.so`, `*.dylib` or `*.dll`, or an object, `*.o` or `*.obj`. All
            but `*.o` also choose the operating system, for a target that is named without one.
        prefix: starts every name in the header. By default it comes from `path`.
        state: what the library's streams keep between runs, as for `Model.stream`.

    The other arguments are those of `qnnc.compile`.
    """
    target = for_file(Path(path), target)
    try:
        with without_garbage_collection(), showing_progress(), reporting_diagnostics():
            program = rewritten_program(
                model,
                target,
                shapes=shapes,
                outputs=outputs,
                strict=strict,
                quantize_activations=quantize_activations,
            )
            chosen = choose_target(program, target)
            if isinstance(chosen, GpuTarget):
                raise TargetError(
                    f"a library for C needs a CPU target, not {chosen.name}; write a .qnnc instead"
                )
            writer = LibraryWriter(Path(path), chosen, prefix, model, tuning)
            carried = carried_state(*tensor_specs(program), state)
            with blaming_edits(program):
                lower(program, chosen, None if tuning is None else os.fspath(tuning))
                artifact = package(program, chosen)  # the writer makes its own object
                report("machine code")
                return writer.write(artifact, to_llvm_ir(program.module, chosen), carried)
    except SizeNeeded as error:
        raise UnsupportedError(f"{error}; fix it with shapes= or --shape") from None
