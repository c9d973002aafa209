"""Measuring the competing implementations and tiles: `qnnc tune`.

Each round compiles the whole model with an untried choice for every workload, and times its
kernels in place, where the caches are as they will be in use.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean

from xdsl.dialects.builtin import StringAttr

from qnnc.codegen.targets import Target
from qnnc.dialects.program import NODE, Program
from qnnc.errors import ModelError, QnncError
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.linalg.selection import SelectImplementations, undecided
from qnnc.lowering.linalg.tuning_log import Times, format_record, read_log, workload
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.profiler import MakeInputs, time_nodes, timed_target
from qnnc.runtime.files import read_bytes, writing

_CHOICES = 12
_HOPELESS = 1.6
"""A choice that is modelled at this many times the best is not tried."""
_RUNS = 10


@dataclass(frozen=True)
class Outcome:
    workloads: int
    unreached: int
    """Workloads that the inputs lead no run to."""
    measured: int
    """Choices, by this call."""
    left: int
    default_seconds: float
    tuned_seconds: float
    """Of the layers that have been measured."""


def tune(
    program: Program,
    target: str | None,
    log: str,
    inputs: MakeInputs,
    *,
    threads: int,
    seconds: float,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Add to the log until `seconds` have passed, skipping what it already has."""
    deadline, record = time.monotonic() + seconds, timed_target(program, target, on_gpus=True)
    if program.stage != "qnn":
        raise ModelError(f"tuning starts from the qnn stage, not the {program.stage} stage")
    times = _open_log(log, record)
    passes = pipeline(program, record.name, "linalg")
    run_passes(program.module, [*takewhile(lambda p: type(p) is not SelectImplementations, passes)])
    program.target = record.name
    layers = [
        (workload(nest), _worth_trying(ranked_options(nest, record)))
        for _, nest in undecided(program)
    ]

    def untried() -> set[tuple[str, str]]:
        pairs = ((key, str(each)) for key, options in layers if options[1:] for each in options)
        return {(k, name) for k, name in pairs if name not in times.get(k, {}) and k not in idle}

    idle = set[str]()  # the workloads of branches that the inputs do not take
    total, done, round_seconds = len(untried()), 0, 0.0
    progress(0, total)
    while (left := untried()) and (
        not round_seconds or time.monotonic() + round_seconds < deadline
    ):
        started = time.monotonic()
        trial = [
            (key, next((each for each in options if (key, str(each)) in left), options[0]))
            for key, options in layers
        ]
        reached = _measure(program, trial, inputs, threads)
        idle |= {key for key, _ in trial} - {key for key, _ in reached}
        measured = {pair: value for pair, value in reached.items() if pair in left}
        done += len(measured)
        _append(log, [format_record(record.name, *key, value) for key, value in measured.items()])
        for (key, name), microseconds in measured.items():
            times.setdefault(key, {})[name] = microseconds
        round_seconds = time.monotonic() - started
        progress(total - len(untried()), total)

    known = [
        [times[key][name] for name in map(str, options) if name in times[key]]
        for key, options in layers
        if str(options[0]) in times.get(key, {})
    ]
    sums = (sum(map(pick, known)) / 1e6 for pick in (lambda each: each[0], min))
    count = len({key for key, options in layers if options[1:]})
    unreached = len({key for key, options in layers if options[1:]} & idle)
    return Outcome(count, unreached, done, len(untried()), *sums)


def _worth_trying(options: Sequence[Option]) -> list[Choice]:
    """The default, then the best of each other family, then other tiles."""
    limit, families = _HOPELESS * options[0].cycles, defaultdict[Choice, list[Choice]](list)
    for cycles, choice in options:
        if choice.tile and cycles <= limit:
            families[replace(choice, tile=None)].append(choice)
    ranked = [(rank, each) for family in families.values() for rank, each in enumerate(family)]
    chosen = [each for _, each in sorted(ranked, key=lambda pair: pair[0])]
    return chosen[:_CHOICES] or [options[0].choice]


def _measure(
    program: Program, trial: Sequence[tuple[str, Choice]], inputs: MakeInputs, threads: int
) -> dict[tuple[str, str], float]:
    """Microseconds a call, by workload and choice, of the layers that the inputs reach."""
    copy = Program(program.module.clone())
    for number, (generic, _) in enumerate(list(undecided(copy))):
        generic.attributes |= {**trial[number][1].attributes, NODE: StringAttr(f"trial {number}")}
    timings, times = time_nodes(copy, inputs, threads, _RUNS), defaultdict(list[float])
    for number, (key, choice) in enumerate(trial):
        if timing := timings.get(f"trial {number}"):
            times[key, str(choice)].append(1e6 * timing.seconds / timing.calls)
    return {key: fmean(each) for key, each in times.items()}


def _open_log(log: str, target: Target) -> Times:
    if not Path(log).exists():
        _append(log, [])
    data = read_bytes(log).strip()
    if data and b'{"version"' not in data:
        raise QnncError(f"{log} exists and is not a tuning log in UTF-8; choose another name")
    return read_log(log, target.name)


def _append(log: str, lines: Sequence[str]) -> None:
    """The file is replaced whole, so an interruption never leaves half a round."""
    old = read_bytes(log) if Path(log).exists() else b""
    with writing(log) as file:
        file.write(old + b"\n" * (old[-1:] not in (b"", b"\n")))
        file.writelines(f"{line}\n".encode() for line in lines)
