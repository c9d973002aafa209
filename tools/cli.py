"""The `qnnc` command."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import qnnc
from qnnc.codegen.targets import HOST, REFERENCE, TARGETS, find_target
from qnnc.errors import QnncError
from qnnc.runtime.artifact import MAGIC
from qnnc.runtime.files import reading
from qnnc.runtime.model import Model, TensorSpec
from qnnc.runtime.native import thread_count
from qnnc.tools.arrays import read_arrays, write_arrays
from qnnc.tools.commands import add_graph_options, positive_integer, run_command

_WARM_UP_RUNS = 3


def _compile(options: argparse.Namespace) -> Model:
    return qnnc.compile(
        options.model,
        options.target,
        threads=getattr(options, "threads", None),
        shapes=dict(options.shape),
        outputs=options.output_names,
        strict=options.strict,
    )


def _open(options: argparse.Namespace) -> Model:
    """Load a `.qnnc` file, or compile anything else."""
    with reading(options.model) as file:
        is_compiled = file.read(len(MAGIC)) == MAGIC or Path(options.model).suffix == ".qnnc"
    if not is_compiled:
        return _compile(options)
    if options.shape or options.output_names:
        raise QnncError(f"{options.model} is already compiled: its shapes and outputs are fixed")
    model = qnnc.load(options.model, threads=options.threads)
    if options.target not in (None, HOST, model.target):
        raise QnncError(f"{options.model} is compiled for {model.target}, not {options.target}")
    return model


def run(options: argparse.Namespace) -> None:
    inputs = read_arrays(options.inputs)
    model = _open(options)
    names = [spec.name for spec in model.outputs]
    write_arrays(options.outputs, dict(zip(names, model.run(inputs), strict=True)))


def compile(options: argparse.Namespace) -> None:
    if Path(options.output).suffix != ".qnnc":
        raise QnncError(f"the output must be named *.qnnc, not {options.output}")
    _compile(options).save(options.output)


def bench(options: argparse.Namespace) -> None:
    inputs = read_arrays(options.inputs) if options.inputs else None
    model = _open(options)
    if inputs is None:
        inputs = {spec.name: _random_input(spec) for spec in model.inputs}
    times: list[float] = []
    for _ in range(_WARM_UP_RUNS + options.runs):
        started = time.perf_counter()
        model.run(inputs)
        times.append(1000 * (time.perf_counter() - started))
    times = times[_WARM_UP_RUNS:]
    print(
        f"{model.target} ({model.instruction or 'no dot-product instruction'}), "
        f"{thread_count(options.threads)} thread(s), {options.runs} runs: "
        f"best {min(times):.3f} ms, median {statistics.median(times):.3f} ms"
    )


def _random_input(spec: TensorSpec) -> NDArray[Any]:
    if not spec.is_fixed:
        raise QnncError(f"input {spec} has symbolic sizes; give --shape or --inputs")
    random = np.random.default_rng(0)
    if spec.dtype.kind == "f":
        return random.standard_normal(spec.shape).astype(spec.dtype)
    return random.integers(0, 100, spec.shape).astype(spec.dtype)


def inspect(options: argparse.Namespace) -> None:
    # Here, so that the commands which only load a model do not pay for importing the compiler.
    from qnnc.inspection import inspect_file

    shapes = dict(options.shape)
    report = inspect_file(
        options.model, options.target, shapes, options.output_names, options.strict
    )
    rows = [("node", "op", "precision", "implementation", "MACs", "why float")]
    for layer in report.layers:
        macs = f"{layer.macs:,}" if layer.macs else ""
        node = layer.node if layer.node.isprintable() else ascii(layer.node)
        rows.append((node, layer.op, layer.precision, layer.implementation, macs, layer.why_float))
    _print_table(rows)
    macs = sum(layer.macs for layer in report.layers)
    float_macs = sum(layer.macs for layer in report.layers if layer.why_float)
    print(f"\ntarget   {report.target}")
    print(f"MACs     {macs:,}, of which {float_macs:,} in float")
    print(f"weights  {report.weight_bytes:,} bytes")
    print(f"arena    {report.arena_bytes:,} bytes")


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def targets(options: argparse.Namespace) -> None:
    host = find_target(HOST)
    rows = [
        ("target", "instruction", "on this machine"),
        (HOST, host.instruction.name, f"runs, as {host.name}"),
    ]
    for target in TARGETS.values():
        reason = target.why_not_here()
        status = f"builds only: {reason}" if reason else "runs"
        rows.append((target.name, target.instruction.name, status))
    rows.append((REFERENCE, "none", "runs, in NumPy"))
    _print_table(rows)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("qnnc", description="Compile and run quantized models.")
    parser.add_argument("--version", action="version", version=f"qnnc {metadata.version('qnnc')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        action: Callable[[argparse.Namespace], None], summary: str, example: str, model: str = ""
    ) -> Callable[..., argparse.Action]:
        subparser = commands.add_parser(
            action.__name__, help=summary, description=summary, epilog=f"example: {example}"
        )
        subparser.set_defaults(action=action)
        if model:
            subparser.add_argument("model", metavar="MODEL", help=model)
            subparser.add_argument("--target", help="see `qnnc targets` (default: host)")
            add_graph_options(subparser)
            subparser.add_argument(
                "--strict", action="store_true", help="fail where a quantized layer stays float"
            )
        return subparser.add_argument

    threads = {"type": positive_integer, "metavar": "N", "help": "default: one for each CPU"}
    runnable = "an .onnx, .mlir or .qnnc file"

    add = command(
        run, "run a model", "qnnc run net.onnx --inputs in.npz --outputs out.npz", runnable
    )
    add("--inputs", required=True, metavar="IN.npz", help="arrays keyed by input name")
    add("--outputs", required=True, metavar="OUT.npz", help="gets arrays keyed by output name")
    add("--threads", **threads)

    add = command(
        compile,
        "save a compiled model",
        "qnnc compile net.onnx -o net.qnnc",
        "an .onnx or .mlir file",
    )
    add("-o", "--output", required=True, metavar="OUT.qnnc")

    add = command(bench, "time a model", "qnnc bench net.onnx --threads 2", runnable)
    add("--inputs", metavar="IN.npz", help="arrays keyed by input name (default: random)")
    add("--runs", type=positive_integer, default=50, metavar="N", help="default: 50")
    add("--threads", **threads)

    command(
        inspect, "list what each layer becomes", "qnnc inspect net.onnx", "an .onnx or .mlir file"
    )
    command(targets, "list the targets", "qnnc targets")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return run_command("qnnc", lambda: options.action(options))


if __name__ == "__main__":
    sys.exit(main())
