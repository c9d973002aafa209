"""`qnnc.export`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from xdsl.dialects.builtin import ModuleOp

from qnnc.artifact.sizes import SizeNeeded
from qnnc.artifact.state import carried_state
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.compiler import rewritten_program
from qnnc.dialects.verification import blaming_edits
from qnnc.driver.fleet import Joined, choose_targets, members
from qnnc.driver.library_files import LibraryWriter
from qnnc.driver.packaging import package, tensor_specs
from qnnc.driver.progress import report, showing_progress
from qnnc.driver.system_choice import for_file
from qnnc.errors import UnsupportedError
from qnnc.frontend import text
from qnnc.frontend.shapes import Shapes
from qnnc.garbage import without_garbage_collection
from qnnc.lowering.pipeline import reporting_diagnostics, run_passes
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
            targets = choose_targets(program, target)
            writer = LibraryWriter(Path(path), targets, prefix, model, tuning)
            carried = carried_state(*tensor_specs(program), state)
            joined, llvm_irs = Joined(), list[str]()
            for member in members(program, targets):
                module, log = member.program.module, None if tuning is None else os.fspath(tuning)
                with blaming_edits(member.program):
                    run_passes(module, member.passes(log), text.create_context())
                    joined.add(package(member.program, member.target))  # with no object of its own
                    llvm_irs.append(to_llvm_ir(module, member.target, states_cpu=len(targets) > 1))
            report("machine code")
            return writer.write(joined.artifact(), llvm_irs, carried)
    except SizeNeeded as error:
        raise UnsupportedError(f"{error}; fix it with shapes= or --shape") from None
