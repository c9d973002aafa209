"""Timing each kernel of a model, inside the model: `qnnc bench --profile`."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import llvm
from xdsl.dialects.builtin import StringAttr, i32, i64
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.artifact import Artifact, abi
from qnnc.artifact.sizes import evaluate
from qnnc.artifact.sizing import bind
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.codegen.targets import TARGETS, Target
from qnnc.dialects import kernel
from qnnc.dialects.program import NODE, Program
from qnnc.dialects.tensors import Array
from qnnc.driver.packaging import assemble, tensor_specs
from qnnc.errors import TargetError
from qnnc.frontend.builder import Builder
from qnnc.inspector import Layer, choose_implementations
from qnnc.lowering.linalg.branching import BranchOnSizes
from qnnc.lowering.linalg.chaining import ChainKernels
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target
from qnnc.lowering.to_llvm.values import POINTER, Function
from qnnc.runtime.model import Model
from qnnc.runtime.native_model import NativeModel

MakeInputs = Callable[[Model], Mapping[str, Array]]

_CLOCK = "clock_gettime"
_PEAK_RUNS = 200


@dataclass(frozen=True)
class Profile:
    target: str
    layers: list[tuple[Layer, float]]
    """Each layer that starts a kernel, with its best time in seconds."""
    peak_macs_per_second: float


def timed_target(program: Program, name: str | None) -> Target:
    target = choose_target(program, name)
    if reason := "it is no CPU" if target.name not in TARGETS else target.why_not_here():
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
    layers = choose_implementations(program, name, strict, tuning)
    sizes: dict[str, int] = {}

    def noting_sizes(model: Model) -> Mapping[str, Array]:
        arrays = inputs(model)
        if all(spec.name in arrays for spec in model.inputs):
            sizes.update(bind(model.inputs, [arrays[spec.name].shape for spec in model.inputs]))
        return arrays

    seconds = time_nodes(program, noting_sizes, threads, runs)
    timed = [
        (replace(layer, macs=evaluate(layer.macs, sizes)), seconds[str(number)])
        for number, layer in enumerate(layers)
        if str(number) in seconds
    ]
    return Profile(name, timed, _measure_peak(name, threads))


def time_nodes(program: Program, inputs: MakeInputs, threads: int, runs: int) -> dict[str, float]:
    """Finish compiling, and give the best time of each node's kernels in seconds.

    A kernel without a node, such as one that packs an operand, counts toward the next one's.
    Kernels are not chained, because the layers of a chain could not be told apart, and a
    layer with two implementations takes that for large sizes.
    """
    passes = pipeline(program, None, "loops", rewrites=False)
    run_passes(
        program.module, [each for each in passes if type(each) not in (BranchOnSizes, ChainKernels)]
    )
    launches = (op for op in program.main.body.ops if isinstance(op, kernel.LaunchOp))
    nodes = [op.attributes.get(NODE) for op in launches]
    run_passes(program.module, pipeline(program, None, rewrites=False))
    target = choose_target(program, None)
    _read_clock_between_launches(program, target)

    model = _TimedModel(assemble(program, target), len(nodes), threads)
    arrays = inputs(model)
    for _ in range(runs + 1):
        model.run(arrays)

    seconds, pending, node = defaultdict[str, float](float), 0.0, ""
    for attribute, nanoseconds in zip(nodes, model.best.tolist(), strict=True):
        pending += nanoseconds
        if isinstance(attribute, StringAttr):
            node = attribute.data
            seconds[node], pending = seconds[node] + pending, 0
    seconds[node] += pending
    return {name: nanoseconds / 1e9 for name, nanoseconds in seconds.items()}


class _TimedModel(NativeModel):
    def __init__(self, artifact: Artifact, launches: int, threads: int) -> None:
        readings = TensorSpec("readings", np.dtype(np.int64), (launches + 1, 2))
        super().__init__(replace(artifact, outputs=(*artifact.outputs, readings)), threads)
        self._is_checked = False  # the readings differ from run to run
        self.outputs = self.outputs[:-1]
        self.best = np.full(launches, np.inf)
        """Nanoseconds, for each launch."""

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        *outputs, readings = super()._run(inputs)
        self.best = np.minimum(self.best, np.diff(readings @ (10**9, 1)))
        return outputs


def _read_clock_between_launches(program: Program, target: Target) -> None:
    """The plan gets one more output, with a `timespec` before its first launch and after each."""
    functions = (op for op in program.module.ops if isinstance(op, llvm.FuncOp))
    plan = next(op for op in functions if op.sym_name.data == abi.RUN)
    signature = llvm.LLVMFunctionType([i32, POINTER], i32)
    declaration = llvm.FuncOp(_CLOCK, signature, llvm.LinkageAttr("external"))
    Rewriter.insert_op(declaration, InsertPoint.before(plan))

    block, outputs = plan.body.block, len(tensor_specs(program)[1])
    for number, call in enumerate([op for op in block.ops if isinstance(op, llvm.CallOp)]):
        code = Function(target, Block())
        readings = code.emit(
            llvm.LoadOp(code.element(block.args[-1], outputs, POINTER), POINTER, 8)
        )
        operands = code.integer(time.CLOCK_MONOTONIC, i32), code.element(readings, 2 * number, i64)
        code.emit(llvm.CallOp(_CLOCK, *operands, return_type=i32))
        Rewriter.inline_block(code.block, InsertPoint.after(call))


def _measure_peak(target: str, threads: int) -> float:
    """The rate of a dense layer whose operands stay in the cache, and whose weights are small."""
    rows, columns, depth = 192 * threads, 192, 1024
    b = Builder()
    sums = b.dense(b.input("x", (rows, depth), "uint8"), np.ones((columns, depth), np.int8))
    program = Program(b.build(sums))
    choose_implementations(program, target, strict=False, tuning=None)
    inputs = {"x": np.ones((rows, depth), np.uint8)}
    seconds = time_nodes(program, lambda _: inputs, threads, _PEAK_RUNS)
    return rows * columns * depth / sum(seconds.values())
