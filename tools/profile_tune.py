"""The commands that time each layer: `qnnc bench --profile` and `qnnc tune`."""

import argparse
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TypeVar

import onnx
from tqdm import tqdm

from qnnc.artifact.sizes import SizeNeeded
from qnnc.artifact.threads import thread_count
from qnnc.artifact.valid_sizes import ValidSizes
from qnnc.dialects.program import Program
from qnnc.driver.destinations import check_destination
from qnnc.driver.sources import read_model, to_module
from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.input_shapes import input_names
from qnnc.frontend.shapes import Shapes
from qnnc.frontend.tflite.graph import TfliteModel
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.profiler import MakeInputs, profile
from qnnc.runtime.array_files import check_array_file
from qnnc.runtime.model import Model
from qnnc.tools.npz_files import Arrays, read_inputs
from qnnc.tools.samples import random_inputs, split_samples
from qnnc.tools.tables import print_table, printable
from qnnc.transforms.usual_sizes import usual_sizes
from qnnc.tuner import Outcome, tune

_TYPICAL_LENGTH = 64
_T = TypeVar("_T")


def _with_program(options: argparse.Namespace, use: Callable[[Program, MakeInputs], _T]) -> _T:
    """Sizes stay symbolic, as in `compile`, unless one cannot and `--inputs` gives it."""
    source, shapes = read_model(options.model), dict(options.shape)
    if options.inputs:
        check_array_file(options.inputs)

    @cache
    def arrays(*names: str) -> Arrays:
        return read_inputs(options.inputs, names)

    def inputs(usual: Mapping[str, int], model: Model) -> Arrays:
        if not options.inputs:
            return _typical_inputs(model, usual)
        return split_samples(model, arrays(*(spec.name for spec in model.inputs)))[0]

    def attempt(shapes: Shapes) -> _T:
        with reporting_diagnostics():
            program = Program(to_module(source, options.model, shapes, options.output_names))
            usual = usual_sizes(program) if program.stage == "qnn" else {}
            return use(program, partial(inputs, usual))

    try:
        return attempt(shapes)
    except SizeNeeded as error:
        if not options.inputs:
            raise UnsupportedError(f"{error}; give --shape or --inputs") from None
    if isinstance(source, onnx.ModelProto):
        names = input_names(source.graph)
    elif isinstance(source, TfliteModel):
        names = [*source.graph.input_shapes]
    else:
        names = Program(to_module(source, options.model)).input_names
    return attempt({name: x.shape for name, x in arrays(*names).items()} | shapes)


def _typical_inputs(model: Model, usual: Mapping[str, int]) -> Arrays:
    """A symbolic batch is 1."""
    batches = {spec.shape[0] for spec in model.inputs if spec.shape}

    def typical(size: int | str) -> int:
        if isinstance(size, int):
            return size
        wanted = usual.get(size, 1 if size in batches else _TYPICAL_LENGTH)
        return [*ValidSizes(size, model.sizing.conditions).nearest(wanted), wanted][0]

    return random_inputs(model, {each.name: [*map(typical, each.shape)] for each in model.inputs})


def print_profile(options: argparse.Namespace) -> None:
    threads = thread_count(options.threads)
    settings = {"strict": options.strict, "tuning": options.tuning, "runs": options.runs}
    report = _with_program(
        options,
        lambda program, inputs: profile(
            program, options.target, inputs, threads=threads, **settings
        ),
    )
    total, peak = sum(each.seconds for _, each in report.layers), report.peak_macs_per_second
    rows: list[tuple[str, ...]] = [
        ("node", "op", "implementation", "ms", "share", "GMAC/s", "of peak", "calls")
    ]
    for layer, (seconds, calls, macs) in report.layers:
        rate = macs / seconds if seconds else 0
        speed = (f"{rate / 1e9:.1f}", f"{rate / peak:.0%}") if rate else ("", "")
        times = f"{1e3 * seconds:.3f}", f"{seconds / total:.1%}"
        node = printable(layer.node)
        rows.append((node, layer.op, layer.implementation, *times, *speed, f"{calls:,}"))
    has_loops = any(each.calls > 1 for _, each in report.layers)
    print_table(rows if has_loops else [row[:-1] for row in rows])
    print(
        f"\n{report.target}, {threads} thread(s), best of {options.runs} runs: "
        f"{1e3 * total:.3f} ms in all; the measured peak is {peak / 1e9:.1f} GMAC/s"
    )


def run_tuner(options: argparse.Namespace) -> None:
    check_destination(options.output, models=[options.model], inputs=[options.inputs])
    threads = thread_count(options.threads)
    with tqdm(unit="choice", disable=not sys.stderr.isatty()) as bar:

        def progress(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        def measure(program: Program, inputs: MakeInputs) -> Outcome:
            if options.strict and program.stage == "qnn":
                run_passes(program.module, pipeline(program, options.target, "qnn", strict=True))
            settings = {"threads": threads, "seconds": options.budget, "progress": progress}
            return tune(program, options.target, options.output, inputs, **settings)

        outcome = _with_program(options, measure)
    print(f"{outcome.workloads} workload(s); {outcome.measured} choice(s) measured")
    if outcome.default_seconds:
        before, after = 1e3 * outcome.default_seconds, 1e3 * outcome.tuned_seconds
        print(f"their layers take {before:.3f} ms by default, and {after:.3f} ms with the log")
    if outcome.unreached:
        print(f"{outcome.unreached} workload(s) did not run; give --inputs that reach them")
    if outcome.left:
        print(f"{outcome.left} choice(s) are left; run the same command again to go on")
