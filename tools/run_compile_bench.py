"""`qnnc run`, `qnnc compile` and `qnnc bench`."""

import argparse
import statistics
import sys
import time
from pathlib import Path

from tqdm import tqdm

import qnnc
from qnnc.artifact.threads import thread_count
from qnnc.driver.destinations import check_destination
from qnnc.driver.system_choice import C_NAMES, C_SUFFIXES
from qnnc.errors import QnncError
from qnnc.runtime.array_files import check_array_file
from qnnc.runtime.model import Model
from qnnc.runtime.qnnc_file import is_compiled
from qnnc.tools.npz_files import write_arrays
from qnnc.tools.samples import join_results, random_inputs, read_samples
from qnnc.tools.shared_options import refuse_compile_options

_WARM_UP_RUNS = 3


def _compile(options: argparse.Namespace, compile_at_run: bool = True) -> Model:
    return qnnc.compile(
        options.model,
        options.target,
        threads=options.threads,
        shapes=dict(options.shape),
        outputs=options.output_names,
        strict=options.strict,
        emulate=options.emulate,
        tuning=options.tuning,
        compile_at_run=compile_at_run,
        quantize_activations=getattr(options, "quantize_activations", False),
    )


def _load(options: argparse.Namespace, *, chooses_sizes: bool = False) -> Model:
    """With `chooses_sizes`, the command has a use of its own for `--shape`."""
    refuse_compile_options(options, allowed=["shape"] * chooses_sizes)
    return qnnc.load(
        options.model, threads=options.threads, emulate=options.emulate, target=options.target
    )


def run(options: argparse.Namespace) -> None:
    inputs = [options.inputs, options.tuning]
    check_destination(options.outputs, models=[options.model], inputs=inputs)
    check_array_file(options.inputs)
    may_compile = not options.no_compile_at_run
    model = _load(options) if is_compiled(options.model) else _compile(options, may_compile)
    samples = read_samples(model, options.inputs)
    is_quiet = len(samples) == 1 or not sys.stderr.isatty()
    with tqdm(samples, unit="sample", disable=is_quiet) as progress:
        results = [model.run(sample) for sample in progress]
    write_arrays(options.outputs, join_results(model, results))


def compile(options: argparse.Namespace) -> None:
    check_destination(options.output, models=[options.model], inputs=[options.tuning])
    suffix = Path(options.output).suffix
    if suffix in C_SUFFIXES:
        qnnc.export(
            options.model,
            options.output,
            options.target,
            prefix=options.prefix,
            state=dict(options.state),
            shapes=dict(options.shape),
            outputs=options.output_names,
            strict=options.strict,
            tuning=options.tuning,
            quantize_activations=options.quantize_activations,
        )
    elif suffix != ".qnnc":
        raise QnncError(
            f"the output must be named *.qnnc or one of {C_NAMES}, not {options.output}"
        )
    elif options.prefix is not None:
        raise QnncError("--prefix names the C functions of a library, and a .qnnc file has none")
    elif options.state:
        raise QnncError("--state is for a library; with a .qnnc file, give it to model.stream")
    else:
        _compile(options, compile_at_run=False).save(options.output)


def bench(options: argparse.Namespace) -> None:
    if options.profile:
        from qnnc.tools.profile_tune import print_profile  # it imports the compiler

        return print_profile(options)
    if options.inputs:
        check_array_file(options.inputs)
    if is_compiled(options.model):
        model = _load(options, chooses_sizes=not options.inputs)
    else:
        model = _compile(options)
    if options.inputs:
        inputs = read_samples(model, options.inputs)[0]
    else:
        inputs = random_inputs(model, dict(options.shape))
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
