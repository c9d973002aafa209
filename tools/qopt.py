"""`qopt`: runs passes, or the pipeline up to a stage, and prints the result."""

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import metadata

import onnx
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.universe import Universe
from xdsl.utils.exceptions import ArgSpecParseError

from qnnc.codegen.gpu.hardware import CUDA, VULKAN
from qnnc.codegen.gpu.wgsl import to_wgsl
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.machine_code import to_assembly
from qnnc.codegen.targets import REFERENCE, Target, find_target
from qnnc.compiler import read_model, to_module
from qnnc.dialects.program import STAGES, Program
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError, QnncError, TargetError
from qnnc.frontend import text
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target, commit_to_target
from qnnc.runtime.files import writing
from qnnc.tools.commands import add_graph_options, run_command

_SEPARATOR = "// -----"
_EXPECTED_ERROR = re.compile(r"//\s*expected-error\s*(?:@\S+\s*)?\{\{(.*)\}\}")

_EXAMPLES = """examples:
  qopt model.onnx --stop-after qnn --elide-constants 16
  qopt model.onnx --target x86-avx2 --stop-after loops -o model.mlir
  qopt model.mlir -t asm
  qopt model.onnx --target cuda-sm80 -t ptx
  qopt layer.mlir -p 'convert-qnn-to-linalg,select-implementations{target=generic}'
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "qopt",
        description="Run passes, or qnnc's pipeline up to a stage, and print the result.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help=".mlir or .onnx; IR on standard input by default")
    add("-p", "--passes", default="", help="PASS,PASS{option=value}; these run first")
    add("--target", help="the target to lower for (default: the module's own, or host)")
    add("--stop-after", choices=STAGES, help="run the pipeline up to this stage")
    add(
        "-t",
        "--emit",
        choices=("mlir", "llvm", "asm", "ptx", "wgsl"),
        default="mlir",
        help="what to print; all but mlir run the whole pipeline",
    )
    add("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add_graph_options(parser)
    flag = partial(add, action="store_true")
    flag("--split-input-file", help=f"treat each part between '{_SEPARATOR}' on its own")
    flag("--verify-diagnostics", help="print errors as output; check expected-error lines")
    flag("--print-between-passes", "--mlir-print-ir-after-all", help="on standard error")
    flag("--time-passes", "--mlir-timing", help="on standard error")
    flag("--print-op-generic", "--mlir-print-op-generic", help="use no custom syntax")
    add(
        "--elide-constants",
        "--mlir-elide-elementsattrs-if-larger",
        type=int,
        metavar="N",
        help="leave out constants of more than N elements; such text does not compile",
    )
    add("--version", action="version", version=f"qopt {metadata.version('qnnc')}")
    return parser


class _Driver:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.context: Context = text.create_context()
        self.passes = _parse_passes(options.passes)

    def run(self) -> None:
        options = self.options
        if options.target not in (None, REFERENCE):
            find_target(options.target)
        outputs = [self._check(*part) for part in self._parts()]
        data = f"{_SEPARATOR}\n".join(outputs).encode()
        if options.output in (None, "-"):
            sys.stdout.buffer.write(data)
        else:
            with writing(options.output) as file:
                file.write(data)

    @property
    def _origin(self) -> str:
        return "<stdin>" if self.options.file == "-" else self.options.file

    def _parts(self) -> Iterator[tuple[onnx.ModelProto | str, int]]:
        """Each module's source, and the line that it starts on."""
        if self.options.file == "-":
            source = text.decode(sys.stdin.buffer.read(), self._origin)
        else:
            source = read_model(self.options.file)
        if not isinstance(source, str) or not self.options.split_input_file:
            yield source, 1
            return
        line = 1
        for part in re.split(f"^{_SEPARATOR}[ \r]*$", source, flags=re.MULTILINE):
            yield part, line
            line += part.count("\n")

    def _check(self, source: onnx.ModelProto | str, first_line: int) -> str:
        if not self.options.verify_diagnostics:
            return self._process(source, first_line)
        try:
            output, message = self._process(source, first_line), ""
        except QnncError as error:
            output = message = f"error: {error}\n"
        for expected in _EXPECTED_ERROR.findall(source) if isinstance(source, str) else ():
            if expected not in message:
                raise ModelError(
                    f"{self._origin}:{first_line}: expected the error {expected!r}, "
                    f"but got {message.strip() or 'none'}"
                )
        return output

    def _process(self, source: onnx.ModelProto | str, first_line: int) -> str:
        options = self.options
        if isinstance(source, str) and not options.shape and not options.output_names:
            module = text.parse(source, self._origin, self.context, first_line)
        else:
            module = to_module(source, self._origin, dict(options.shape), options.output_names)
        program = Program(module)

        with reporting_diagnostics():
            if options.target not in (None, REFERENCE) and self.passes:
                commit_to_target(program, options.target)
            self._run_passes(module, self.passes)
            stage = options.stop_after
            if options.emit != "mlir" or (options.target and not self.passes and not stage):
                if stage not in (None, "llvm"):
                    raise ModelError(f"-t {options.emit} needs the llvm stage, not {stage}")
                stage = "qnn" if options.target == REFERENCE and options.emit == "mlir" else "llvm"
            if options.emit != "mlir":
                _check_language(options.emit, choose_target(program, options.target))
            if stage is not None:
                self._run_passes(module, pipeline(program, options.target, stage))
            if options.emit == "mlir":
                return self._text(module)
            target = choose_target(program, options.target)
            if options.emit == "wgsl":
                return to_wgsl(program)
        llvm_ir = to_llvm_ir(module, target)
        return llvm_ir if options.emit == "llvm" else to_assembly(llvm_ir, target)

    def _run_passes(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        started = time.perf_counter()

        def after_each(finished: ModulePass) -> None:
            nonlocal started
            if self.options.time_passes:
                print(f"{time.perf_counter() - started:8.3f} s  {finished.name}", file=sys.stderr)
            verify(module)
            if self.options.print_between_passes:
                print(f"// IR after {finished.name}\n{self._text(module)}", file=sys.stderr)
            started = time.perf_counter()

        run_passes(module, passes, self.context, after_each)

    def _text(self, module: ModuleOp) -> str:
        return text.to_text(module, self.options.print_op_generic, self.options.elide_constants)


def _check_language(language: str, target: Target) -> None:
    if language == "ptx" and target.triple != CUDA.triple:
        raise TargetError(f"ptx needs a CUDA target such as cuda-sm80, not {target.name}")
    if language == "wgsl" and target.triple != VULKAN.triple:
        raise TargetError(f"wgsl needs the target vulkan, not {target.name}")
    if language != "wgsl" and target.triple == VULKAN.triple:
        raise TargetError(f"vulkan is printed as wgsl, not as {language}")


def _parse_passes(spec: str) -> Sequence[ModulePass]:
    if not spec:
        return ()
    try:
        return PassPipeline.parse_spec(Universe.get_multiverse().all_passes, spec).passes
    except (ValueError, ArgSpecParseError) as error:
        raise QnncError(f"cannot read the passes: {error}") from None


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return run_command("qopt", lambda: _Driver(options).run())


if __name__ == "__main__":
    sys.exit(main())
