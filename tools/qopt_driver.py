"""`qopt`: runs passes, or the pipeline up to a stage, and prints the result."""

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import qnnc
from qnnc.codegen.gpu.hardware import CUDA, VULKAN
from qnnc.codegen.gpu.wgsl import to_wgsl
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.machine_code import to_assembly
from qnnc.codegen.targets import REFERENCE, Target, find_target
from qnnc.dialects.program import STAGES, Program, Stage
from qnnc.dialects.verification import blaming_edits, symptom
from qnnc.driver.destinations import check_destination
from qnnc.driver.progress import showing_progress
from qnnc.driver.sources import Source, read_model, to_module
from qnnc.errors import ModelError, QnncError, TargetError
from qnnc.frontend import text
from qnnc.lowering.extra_passes import verify_after
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.lowering.stages import choose_target, commit_to_target
from qnnc.runtime.files import writing
from qnnc.tools.npz_files import read_inputs
from qnnc.tools.pass_check import PassCheck
from qnnc.tools.pass_registry import Registry
from qnnc.tools.shared_options import add_graph_options
from qnnc.tools.streams import read_input

_STANDARD_INPUT = 0
_FILE_OPTIONS = ("tuning", "pdl_file")
"""Those by which qnnc's and xDSL's passes read a file."""
_SEPARATOR = "// -----"
_EXPECTED_ERROR = re.compile(r"//\s*expected-error\s*(?:@\S+\s*)?\{\{(.*)\}\}")

_EXAMPLES = """examples:
  qopt model.onnx --stop-after qnn --elide-constants 16
  qopt model.onnx --target x86-avx2 --stop-after loops -o model.mlir
  qopt model.mlir -t asm
  qopt model.onnx --target cuda-sm80 -t ptx
  qopt layer.mlir -p 'convert-qnn-to-linalg,select-implementations{target=generic}'
  qopt layer.mlir --load my_pass.py -p my-pass --check-each inputs.npz
  qopt --print-pipeline --target arm-dotprod
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "qopt",
        description="Run passes, or qnnc's pipeline up to a stage, and print the result.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("file", nargs="?", help=".mlir, .onnx or .tflite; IR on standard input by default")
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
    add(
        "--load",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run a Python file, and add its passes to those of -p; may be repeated",
    )
    add(
        "--check-each",
        metavar="INPUTS.npz",
        help="evaluate the module after each pass on tensors; fail at the first that changes it",
    )
    add_graph_options(parser)
    flag = partial(add, action="store_true")
    flag("--list-passes", help="list the passes that -p takes, and do nothing else")
    flag("--print-pipeline", help="print the passes that would run, as -p takes them")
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
    add("--version", action="version", version=f"qopt {qnnc.__version__}")
    return parser


class _Driver:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.context: Context = text.create_context()
        self.registry = Registry(self.context)
        for path in options.load:
            self.registry.load(path)
        self.passes = self.registry.parse(options.passes)

    def run(self) -> None:
        options = self.options
        if options.target not in (None, REFERENCE):
            find_target(options.target)
        if options.output not in (None, "-"):
            source = _STANDARD_INPUT if options.file in (None, "-") else options.file
            named = (getattr(each, key, None) for each in self.passes for key in _FILE_OPTIONS)
            inputs = [source, options.check_each, *options.load, *named]
            check_destination(options.output, models=[source], inputs=inputs)
        if options.list_passes:
            output = "".join(f"{line}\n" for line in self.registry.listing())
        elif options.print_pipeline:
            output = self._pipeline_text()
        else:
            output = f"{_SEPARATOR}\n".join(self._check(*part) for part in self._parts())
        if options.output in (None, "-"):
            sys.stdout.buffer.write(output.encode())
        else:
            with writing(options.output) as file:
                file.write(output.encode())

    @property
    def _origin(self) -> str:
        return "<stdin>" if self.options.file in (None, "-") else self.options.file

    def _parts(self) -> Iterator[tuple[Source, int]]:
        """Each module's source, and the line that it starts on."""
        if self.options.file in (None, "-"):
            source = text.decode(read_input(), self._origin)
        else:
            source = read_model(self.options.file)
        if not isinstance(source, str) or not self.options.split_input_file:
            yield source, 1
            return
        line = 1
        for part in re.split(f"^{_SEPARATOR} *$", source, flags=re.MULTILINE):
            yield part, line
            line += part.count("\n")

    def _check(self, source: Source, first_line: int) -> str:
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

    def _read(self, source: Source, first_line: int) -> Program:
        options = self.options
        shapes, outputs = dict(options.shape), options.output_names
        program = Program(
            to_module(source, self._origin, shapes, outputs, self.context, first_line)
        )
        if options.target not in (None, REFERENCE) and self.passes:
            commit_to_target(program, options.target)
        return program

    def _stage(self, default: Stage | None) -> Stage | None:
        """Where the pipeline stops, after the passes of -p. With None it does not run."""
        options, stage = self.options, self.options.stop_after
        if options.emit != "mlir":
            if stage not in (None, "llvm"):
                raise ModelError(f"-t {options.emit} needs the llvm stage, not {stage}")
            return "llvm"
        if stage is not None or self.passes:
            return stage
        return "qnn" if default is not None and options.target == REFERENCE else default

    def _pipeline_text(self) -> str:
        """Without a file, as for a module at the qnn stage."""
        with reporting_diagnostics():
            program = Program(ModuleOp([]))
            if self.options.file is not None:
                program = self._read(*next(self._parts()))
                self._run_chosen_passes(program)  # they may change its stage
            stage = self._stage("llvm")
            rest = () if stage is None else pipeline(program, self.options.target, stage)
        return ",".join(str(each.spec()) for each in (*self.passes, *rest)) + "\n"

    def _process(self, source: Source, first_line: int) -> str:
        with reporting_diagnostics():
            program, check = self._read(source, first_line), None
            if (path := self.options.check_each) is not None:
                with blaming_edits(program):
                    check = PassCheck(program.module, read_inputs(path, program.input_names))
            stage = self._stage("linalg" if check else "llvm" if self.options.target else None)
            self._run_chosen_passes(program, check)
            says_more = check or self.options.time_passes or self.options.print_between_passes
            with blaming_edits(program), nullcontext() if says_more else showing_progress():
                return self._finish(program, stage, check)

    def _run_chosen_passes(self, program: Program, check: PassCheck | None = None) -> None:
        """They come in any order, so each may meet a form that it was not written for."""
        for each in self.passes:
            try:
                self._run_passes(program.module, [each], check)
            except (QnncError, MemoryError, BrokenPipeError):
                raise
            except Exception as error:
                if self.registry.is_loaded(each):  # its author needs the traceback
                    raise
                raise ModelError(
                    f"{each.name} cannot be applied to the module as it is here "
                    f"({symptom(error)}); --print-pipeline gives the usual order"
                ) from None

    def _finish(self, program: Program, stage: Stage | None, check: PassCheck | None) -> str:
        options = self.options
        if options.emit != "mlir":
            _check_language(options.emit, choose_target(program, options.target))
        if stage is not None:
            self._run_passes(program.module, pipeline(program, options.target, stage), check)

        if options.emit == "mlir":
            is_only_check = check and not (self.passes or options.output or options.stop_after)
            return "" if is_only_check else self._text(program.module)
        if options.emit == "wgsl":
            return to_wgsl(program)
        target = choose_target(program, options.target)
        llvm_ir = to_llvm_ir(program.module, target)
        return llvm_ir if options.emit == "llvm" else to_assembly(llvm_ir, target)

    def _run_passes(
        self, module: ModuleOp, passes: Sequence[ModulePass], check: PassCheck | None = None
    ) -> None:
        started = time.perf_counter()

        def after_each(finished: ModulePass) -> None:
            nonlocal started
            if self.options.time_passes:
                print(f"{time.perf_counter() - started:8.3f} s  {finished.name}", file=sys.stderr)
            verify_after(finished.name, module)
            if self.options.print_between_passes:
                print(f"// IR after {finished.name}\n{self._text(module)}", file=sys.stderr)
            if check is not None and (verdict := check.after(finished)) is not None:
                print(f"{finished.name}: {verdict}", file=sys.stderr)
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


def run(arguments: Sequence[str] | None) -> None:
    _Driver(_parser().parse_args(arguments)).run()
