"""`qnnc.export`."""

import os
from collections.abc import Sequence
from pathlib import Path

import onnx
from xdsl.dialects.builtin import ModuleOp

from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.compiler import Shapes, _Job, read_model
from qnnc.dialects.sizes import SizeNeeded
from qnnc.errors import UnsupportedError
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.runtime.files import StrPath
from qnnc.runtime.library import LibraryWriter
from qnnc.runtime.packaging import assemble
from qnnc.specialization import naming_symbols


def export(
    model: StrPath | onnx.ModelProto | ModuleOp,
    path: StrPath,
    target: str | None = None,
    *,
    prefix: str | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    strict: bool = False,
    tuning: StrPath | None = None,
) -> Path:
    """Compile a model for C, and return the path of the header, which is written beside `path`.

    Args:
        path: a shared library, `*.so`, or an object, `*.o`.
        prefix: starts every name in the header. By default it comes from `path`.

    The other arguments are those of `qnnc.compile`.
    """
    is_path = isinstance(model, str | os.PathLike)
    source, origin = (read_model(model), os.fspath(model)) if is_path else (model, "the model")
    outputs = [outputs] if isinstance(outputs, str) else outputs
    job = _Job(source, origin, target, 1, outputs, rewrites=True, strict=strict, emulate=False)
    try:
        with reporting_diagnostics():
            program = job._rewritten(shapes or {})
            chosen = choose_target(program, target)
            writer = LibraryWriter(Path(path), chosen, prefix)
            with naming_symbols(program):
                log = None if tuning is None else os.fspath(tuning)
                run_passes(program.module, pipeline(program, target, rewrites=False, tuning=log))
            return writer.write(assemble(program, chosen), to_llvm_ir(program.module, chosen))
    except SizeNeeded as error:
        raise UnsupportedError(f"{error}; fix it with shapes= or --shape") from None
