"""Timing each kernel of a model, inside the model: `qnnc bench --profile`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qnnc.codegen.targets import GPU_TARGETS, TARGETS, Target
from qnnc.dialects.program import Program, node_of
from qnnc.dialects.tensors import Array
from qnnc.driver.packaging import assemble
from qnnc.driver.stopwatch import TimedModel, launches_of
from qnnc.errors import TargetError
from qnnc.frontend.builder import Builder
from qnnc.inspector import Layer, choose_implementations
from qnnc.lowering.linalg.branching import BranchOnSizes
from qnnc.lowering.linalg.chaining import ChainKernels
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.runtime.gpu.devices import why_no_device
from qnnc.runtime.gpu.model import GpuModel
from qnnc.runtime.model import Model

MakeInputs = Callable[[Model], Mapping[str, Array]]

_PEAK_RUNS = 200


class Timing(NamedTuple):
    """Of a node in one run, over all the steps of its loops."""

    seconds: float
    calls: int
    macs: int


@dataclass(frozen=True)
class Profile:
    target: str
    layers: list[tuple[Layer, Timing]]
    """Each layer that starts a kernel which the run reaches."""
    peak_macs_per_second: float


def timed_target(program: Program, name: str | None, on_gpus: bool = False) -> Target:
    target = choose_target(program, name)
    if target.name in TARGETS:
        reason = target.why_not_here()
    elif on_gpus and target.name in GPU_TARGETS:
        reason = why_no_device(target.name)
    else:
        reason = "it is no CPU"
    if reason:
        raise TargetError(f"cannot time {target.name} on this machine: {reason}")
    return target


def profile(
    program: Program,
    target: str | None,
    inputs: MakeInputs,
    *,
    threads: int,
    runs: int,
    strict: bool = False,
    tuning: str | None = None,
) -> Profile:
    name = timed_target(program, target).name
    listed = choose_implementations(program, name, strict, tuning)
    layers = {str(number): layer for number, layer in enumerate(listed)}
    macs = {node: layer.macs for node, layer in layers.items()}
    timings = time_nodes(program, inputs, threads, runs, macs)
    timed = [(layer, timings[node]) for node, layer in layers.items() if node in timings]
    return Profile(name, timed, _measure_peak(name, threads))


def time_nodes(
    program: Program,
    inputs: MakeInputs,
    threads: int,
    runs: int,
    macs: Mapping[str, int] | None = None,
) -> dict[str, Timing]:
    """Finish compiling, and give the best time of each node that runs. `macs` are for one call.

    A kernel without a node, such as one that packs an operand, counts toward the next that runs.
    Kernels are not chained, because the layers of a chain could not be told apart, and a
    layer with two implementations takes that for large sizes.
    """
    passes = pipeline(program, None, "loops", rewrites=False)
    run_passes(
        program.module, [each for each in passes if type(each) not in (BranchOnSizes, ChainKernels)]
    )
    nodes = [*map(node_of, launches_of(program))]
    if program.target in GPU_TARGETS:
        measured = _time_on_gpu(program, inputs, runs)
    else:
        model = TimedModel(program, [(macs or {}).get(node, 0) for node in nodes], threads)
        arrays = inputs(model)
        for _ in range(runs + 1):
            model.run(arrays)
        measured = [*map(Timing, model.best_seconds.tolist(), model.calls, model.work)]

    timings, pending = dict[str, Timing](), 0.0
    for node, own in zip(nodes, measured, strict=True):
        pending += own.seconds
        if node and own.calls:
            earlier = timings.get(node, Timing(0, 0, 0))
            timings[node] = Timing(earlier.seconds + pending, *max(earlier[1:], own[1:]))
            pending = 0
    last = next(reversed(timings), "")
    seconds, *counts = timings.get(last, (0, 1, 0))
    return timings | {last: Timing(seconds + pending, *counts)}


def _time_on_gpu(program: Program, inputs: MakeInputs, runs: int) -> list[Timing]:
    run_passes(program.module, pipeline(program, None))
    model = GpuModel(assemble(program, choose_target(program, None)))
    return [Timing(each, 1, 0) for each in model.time_launches(inputs(model), runs)]


def _measure_peak(target: str, threads: int) -> float:
    """The rate of a dense layer whose operands stay in the cache, and whose weights are small."""
    rows, columns, depth = 192 * threads, 192, 1024
    b = Builder()
    sums = b.dense(b.input("x", (rows, depth), "uint8"), np.ones((columns, depth), np.int8))
    program = Program(b.build(sums))
    choose_implementations(program, target, strict=False, tuning=None)
    inputs = {"x": np.ones((rows, depth), np.uint8)}
    timings = time_nodes(program, lambda _: inputs, threads, _PEAK_RUNS)
    return rows * columns * depth / sum(each.seconds for each in timings.values())
