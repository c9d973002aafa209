"""The `qnnc` command."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from tqdm import tqdm

import qnnc
from qnnc.codegen.targets import HOST, REFERENCE, TARGETS, Target, find_target
from qnnc.errors import QnncError
from qnnc.runtime.artifact import MAGIC
from qnnc.runtime.emulation import why_not_emulated
from qnnc.runtime.files import reading
from qnnc.runtime.model import Model
from qnnc.runtime.native import thread_count
from qnnc.tools.accuracy import add_accuracy_commands
from qnnc.tools.arrays import read_arrays, write_arrays
from qnnc.tools.commands import add_graph_options, positive_integer, run_command
from qnnc.tools.samples import join_results, random_inputs, split_samples
from qnnc.tools.tables import print_table, printable

_WARM_UP_RUNS = 3


def _compile(options: argparse.Namespace) -> Model:
    return qnnc.compile(
        options.model,
        options.target,
        threads=options.threads,
        shapes=dict(options.shape),
        outputs=options.output_names,
        strict=options.strict,
        emulate=options.emulate,
        tuning=options.tuning,
    )


def _is_compiled(path: str) -> bool:
    with reading(path) as file:
        return file.read(len(MAGIC)) == MAGIC or Path(path).suffix == ".qnnc"


def _load(options: argparse.Namespace, *, chooses_sizes: bool = False) -> Model:
    """With `chooses_sizes`, the command has a use of its own for `--shape`."""
    for option in ("output_names", "strict", "tuning", *["shape"] * (not chooses_sizes)):
        if getattr(options, option):
            flag = "--" + option.replace("_", "-")
            raise QnncError(f"{options.model} is already compiled, so {flag} does not apply")
    model = qnnc.load(options.model, threads=options.threads, emulate=options.emulate)
    if options.target not in (None, HOST, model.target):
        raise QnncError(f"{options.model} is compiled for {model.target}, not {options.target}")
    return model


def run(options: argparse.Namespace) -> None:
    arrays = read_arrays(options.inputs)
    model = _load(options) if _is_compiled(options.model) else _compile(options)
    samples = split_samples(model, arrays)
    is_quiet = len(samples) == 1 or not sys.stderr.isatty()
    with tqdm(samples, unit="sample", disable=is_quiet) as progress:
        results = [model.run(sample) for sample in progress]
    write_arrays(options.outputs, join_results(model, results))


def compile(options: argparse.Namespace) -> None:
    suffix = Path(options.output).suffix
    if suffix in (".so", ".o"):
        qnnc.export(
            options.model,
            options.output,
            options.target,
            prefix=options.prefix,
            shapes=dict(options.shape),
            outputs=options.output_names,
            strict=options.strict,
            tuning=options.tuning,
        )
    elif suffix != ".qnnc":
        raise QnncError(f"the output must be named *.qnnc, *.so or *.o, not {options.output}")
    elif options.prefix is not None:
        raise QnncError("--prefix names the C functions of a .so or .o, and a .qnnc file has none")
    else:
        _compile(options).save(options.output)


def bench(options: argparse.Namespace) -> None:
    if options.profile:
        from qnnc.tools.timing import print_profile

        return print_profile(options)
    arrays = read_arrays(options.inputs) if options.inputs else None
    if _is_compiled(options.model):
        model = _load(options, chooses_sizes=arrays is None)
    else:
        model = _compile(options)
    if arrays is None:
        inputs = random_inputs(model, dict(options.shape))
    else:
        inputs = split_samples(model, arrays)[0]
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


def tune(options: argparse.Namespace) -> None:
    from qnnc.tools.timing import run_tuner

    run_tuner(options)


def inspect(options: argparse.Namespace) -> None:
    # Here, so that the commands which only load a model do not pay for importing the compiler.
    from qnnc.inspection import inspect_file

    shapes = dict(options.shape)
    report = inspect_file(
        options.model, options.target, shapes, options.output_names, options.strict, options.tuning
    )
    rows = [("node", "op", "precision", "implementation", "MACs", "why float")]
    for layer in report.layers:
        macs = f"{layer.macs:,}" if layer.macs else ""
        node = printable(layer.node)
        rows.append((node, layer.op, layer.precision, layer.implementation, macs, layer.why_float))
    print_table(rows)
    macs = sum(layer.macs for layer in report.layers)
    float_macs = sum(layer.macs for layer in report.layers if layer.why_float)
    print(f"\ntarget   {report.target}")
    print(f"MACs     {macs:,}, of which {float_macs:,} in float")
    print(f"weights  {report.weight_bytes:,} bytes")
    print(f"arena    {report.arena_bytes:,} bytes")


def targets(options: argparse.Namespace) -> None:
    from qnnc.runtime.gpu import target_rows

    os.environ.setdefault("XDG_RUNTIME_DIR", "/")  # without one, Mesa complains when it is probed
    host = find_target(HOST)
    rows = [
        ("target", "instruction", "on this machine"),
        (HOST, host.instruction.name, f"runs, as {host.name}"),
    ]
    rows += [(each.name, each.instruction.name, _availability(each)) for each in TARGETS.values()]
    rows += target_rows()
    rows.append((REFERENCE, "none", "runs, in NumPy"))
    print_table(rows)


def _availability(target: Target) -> str:
    if target.why_not_here() is None:
        return "runs"
    reason = why_not_emulated(target)
    return f"builds only: {reason}" if reason else "runs with --emulate"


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
        subparser.set_defaults(action=action, threads=None, emulate=False, tuning=None)
        if model:
            subparser.add_argument("model", metavar="MODEL", help=model)
            subparser.add_argument("--target", help="see `qnnc targets` (default: host)")
            add_graph_options(subparser)
            subparser.add_argument(
                "--strict", action="store_true", help="fail where a quantized layer stays float"
            )
        return subparser.add_argument

    threads = {"type": positive_integer, "metavar": "N", "help": "default: one for each CPU"}
    tuning = {"metavar": "LOG", "help": "apply what `qnnc tune` measured"}
    runnable = "an .onnx, .mlir or .qnnc file"

    add = command(
        run, "run a model", "qnnc run net.onnx --inputs in.npz --outputs out.npz", runnable
    )
    add("--inputs", required=True, metavar="IN.npz", help="arrays keyed by input name, or stacks")
    add("--outputs", required=True, metavar="OUT.npz", help="gets arrays keyed by output name")
    add("--threads", **threads)
    add("--emulate", action="store_true", help="run a target that this CPU cannot, slowly")
    add("--tuning", **tuning)

    add = command(
        compile,
        "save a compiled model, for qnnc or for C",
        "qnnc compile net.onnx -o net.qnnc",
        "an .onnx or .mlir file",
    )
    add("-o", "--output", required=True, metavar="OUT", help="*.qnnc, or *.so or *.o with a header")
    add("--prefix", metavar="NAME", help="starts the C names (default: from OUT)")
    add("--tuning", **tuning)

    add = command(bench, "time a model", "qnnc bench net.onnx --threads 2", runnable)
    add("--inputs", metavar="IN.npz", help="arrays keyed by input name (default: random)")
    add("--runs", type=positive_integer, default=50, metavar="N", help="default: 50")
    add("--threads", **threads)
    add("--profile", action="store_true", help="time each layer; not for a .qnnc file")
    add("--tuning", **tuning)

    source = "an .onnx or .mlir file"
    add = command(tune, "measure kernels for --tuning", "qnnc tune net.onnx -o net.jsonl", source)
    add("-o", "--output", required=True, metavar="LOG", help="is added to, if it exists")
    add("--budget", type=positive_integer, default=120, metavar="SECONDS", help="default: 120")
    add("--inputs", metavar="IN.npz", help="arrays keyed by input name (default: random)")
    add("--threads", **threads)

    add = command(inspect, "list what each layer becomes", "qnnc inspect net.onnx", source)
    add("--tuning", **tuning)
    add_accuracy_commands(commands.add_parser)
    command(targets, "list the targets", "qnnc targets")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return run_command("qnnc", lambda: options.action(options))


if __name__ == "__main__":
    sys.exit(main())
