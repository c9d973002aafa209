"""The commands that time a model: `qnnc bench --profile` and `qnnc tune`."""

import argparse
import sys
from collections.abc import Callable

from tqdm import tqdm

from qnnc.compiler import read_model, to_module
from qnnc.dialects.program import Program
from qnnc.lowering.pipeline import reporting_diagnostics
from qnnc.profiling import profile
from qnnc.runtime.model import Model
from qnnc.runtime.native import thread_count
from qnnc.tools.arrays import read_arrays
from qnnc.tools.samples import Arrays, random_inputs, split_samples
from qnnc.tools.tables import print_table, printable
from qnnc.tuning import tune


def _program(options: argparse.Namespace) -> Program:
    source, shapes = read_model(options.model), dict(options.shape)
    return Program(to_module(source, options.model, shapes, options.output_names))


def _inputs(options: argparse.Namespace) -> Callable[[Model], Arrays]:
    if not options.inputs:
        return lambda model: random_inputs(model, {})
    arrays = read_arrays(options.inputs)
    return lambda model: split_samples(model, arrays)[0]


def print_profile(options: argparse.Namespace) -> None:
    inputs, threads = _inputs(options), thread_count(options.threads)
    with reporting_diagnostics():
        settings = {"strict": options.strict, "tuning": options.tuning, "runs": options.runs}
        report = profile(_program(options), options.target, inputs, threads=threads, **settings)
    total, peak = sum(seconds for _, seconds in report.layers), report.peak_macs_per_second
    rows: list[tuple[str, ...]] = [
        ("node", "op", "implementation", "ms", "share", "GMAC/s", "of peak")
    ]
    for layer, seconds in report.layers:
        rate = layer.macs / seconds if seconds and isinstance(layer.macs, int) else 0
        speed = (f"{rate / 1e9:.1f}", f"{rate / peak:.0%}") if rate else ("", "")
        times = f"{1e3 * seconds:.3f}", f"{seconds / total:.1%}"
        rows.append((printable(layer.node), layer.op, layer.implementation, *times, *speed))
    print_table(rows)
    print(
        f"\n{report.target}, {threads} thread(s), best of {options.runs} runs: "
        f"{1e3 * total:.3f} ms in all; the measured peak is {peak / 1e9:.1f} GMAC/s"
    )


def run_tuner(options: argparse.Namespace) -> None:
    inputs, threads = _inputs(options), thread_count(options.threads)
    with tqdm(unit="choice", disable=not sys.stderr.isatty()) as bar, reporting_diagnostics():

        def progress(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        settings = {"threads": threads, "seconds": options.budget, "progress": progress}
        outcome = tune(_program(options), options.target, options.output, inputs, **settings)
    print(f"{outcome.workloads} workload(s); {outcome.measured} choice(s) measured")
    if outcome.default_seconds:
        before, after = 1e3 * outcome.default_seconds, 1e3 * outcome.tuned_seconds
        print(f"their layers take {before:.3f} ms by default, and {after:.3f} ms with the log")
    if outcome.left:
        print(f"{outcome.left} choice(s) are left; run the same command again to go on")
