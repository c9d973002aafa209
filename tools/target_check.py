"""Holding a target against the reference, layer by layer: `qnnc verify --target`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from qnnc.artifact.sizes import symbol
from qnnc.artifact.state import fresh_variables
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.codegen.targets import REFERENCE
from qnnc.compiler import compile
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import NODE, Program
from qnnc.dialects.tensors import Array, constant_value, dtype_of
from qnnc.driver.packaging import tensor_specs
from qnnc.driver.sources import read_model, to_module
from qnnc.errors import ModelError
from qnnc.frontend.declarations import Declaration
from qnnc.frontend.shapes import Shapes
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.quantization.progress import progress
from qnnc.quantization.samples import Data, Samples
from qnnc.runtime.model import Model
from qnnc.tools.reference_trace import Trace
from qnnc.tools.samples import random_inputs
from qnnc.tools.tolerance import FLOAT_TOLERANCE, differing

_KEPT_SHAPES = 4

_Epilogue = (
    qnn.RequantizeOp
    | qnn.RescaleOp
    | qnn.QuantizeOp
    | qnn.DequantizeOp
    | qnn.BinaryOp
    | nn.MaximumOp
    | nn.MinimumOp
)


@dataclass(frozen=True)
class Difference:
    """In the first result and sample in which a layer differs."""

    node: str
    ops: list[str]
    sample: int
    count: int
    size: int
    index: tuple[int, ...]
    actual: float
    expected: float

    def __str__(self) -> str:
        return (
            f"{self.node!r} ({' + '.join(self.ops)}): {self.count:,} of {self.size:,} values in "
            f"sample {self.sample}; at {self.index} it gives {self.actual}, not {self.expected}"
        )


@dataclass(frozen=True)
class TargetCheck:
    target: str
    layers: int
    samples: int
    differences: list[Difference]
    """In the order of running."""


@dataclass(eq=False)
class _Layer:
    """Ops that are compiled together, so that the kernels are the fused ones of the real model."""

    ops: list[Operation] = field(default_factory=list)

    @property
    def is_exact(self) -> bool:
        return all(map(_is_exact, self.ops))

    @property
    def node(self) -> str:
        names = (op.attributes.get(NODE) for op in self.ops)
        return next((name.data for name in names if isinstance(name, StringAttr)), self.ops[0].name)


def check_target(
    path: str,
    target: str,
    data: Data | None,
    *,
    shapes: Shapes,
    outputs: Sequence[str] | None,
    threads: int | None,
    emulate: bool,
) -> TargetCheck:
    """Without data, on one random sample."""
    source = read_model(path)
    if isinstance(source, str) and (stage := Program(to_module(source, path)).stage) != "qnn":
        raise ModelError(f"layers are checked from the qnn stage, not the {stage} stage")
    whole = compile(path, REFERENCE, shapes=shapes, outputs=outputs, rewrites=False)
    if data is None:
        total, samples = 1, [random_inputs(whole, {}, "--data")]
    else:
        stream = Samples(data, [_declaration(spec) for spec in whole.inputs], with_labels=False)
        total, samples = stream.total, (sample.inputs for sample in stream)

    @lru_cache(_KEPT_SHAPES)
    def checker(*sizes: tuple[str, tuple[int, ...]]) -> _Checker:
        module = to_module(source, path, dict(sizes), outputs)
        return _Checker(module, target, threads, emulate)

    found: dict[object, Difference | None] = {}
    check = TargetCheck(target, 0, 0, [])
    with progress(samples, "checking", "sample", total) as bar:
        for number, sample in enumerate(bar):
            current = checker(*((name, array.shape) for name, array in sample.items()))
            for layer, difference in current.differences(sample, number).items():
                found[layer] = found.get(layer) or difference
            differences = [*filter(None, found.values())]
            check = TargetCheck(current.target, len(found), number + 1, differences)
    return check


def _declaration(spec: TensorSpec) -> Declaration:
    sizes = (symbol(size) if isinstance(size, str) else size for size in spec.shape)
    return spec.name, spec.dtype, tuple(sizes)


class _Checker:
    """For one set of input shapes."""

    def __init__(self, module: ModuleOp, target: str, threads: int | None, emulate: bool) -> None:
        self._program = Program(module)
        with reporting_diagnostics():
            run_passes(module, pipeline(self._program, target, "qnn"))
        self.target = target
        self._compile = partial(
            compile, target=target, threads=threads, rewrites=False, emulate=emulate
        )
        self._models: dict[object, Model] = {}
        """Samples of one shape may still take other branches, or decide other sizes."""

    def differences(
        self, sample: Mapping[str, Array], number: int
    ) -> dict[object, Difference | None]:
        """For each layer that ran, by its node and how many of that node's came before."""
        variables = fresh_variables(tensor_specs(self._program)[0])
        trace = Trace(self._program, {**sample, **variables})
        if not (layers := _layers([*trace.originals])):
            raise ModelError("there is nothing to check: the model computes nothing at run time")
        separate, inputs = _separate(layers)
        model = self._model(trace, separate)
        given = zip(model.inputs, inputs, strict=True)
        outputs = iter(model.run({spec.name: trace.values[value] for spec, value in given}))
        found, counts = dict[object, Difference | None](), Counter[str]()
        for layer in layers:
            expected = (trace.values[result] for result in layer.ops[-1].results)
            differences = [_difference(layer, number, next(outputs), each) for each in expected]
            counts[layer.node] += 1
            found[layer.node, counts[layer.node]] = next(filter(None, differences), None)
        return found

    def _model(self, trace: Trace, separate: ModuleOp) -> Model:
        key = (
            tuple(
                (original, *op.result_types, *op.properties.values())
                for op, original in trace.originals.items()
                if constant_value(op.results[0]) is None
            ),
            Program(separate).signature,
        )
        if key not in self._models:
            if len(self._models) == _KEPT_SHAPES:
                del self._models[next(iter(self._models))]
            self._models[key] = self._compile(separate)
            self.target = self._models[key].target
        return self._models[key]


def _is_exact(op: Operation) -> bool:
    """All but float arithmetic must give the reference's bits."""
    return op.dialect_name() == "qnn" or dtype_of(op.results[0]).kind != "f"


def _layers(ops: Sequence[Operation]) -> list[_Layer]:
    layers: dict[object, _Layer] = {}
    """By last op."""
    for op in ops:
        if constant_value(op.results[0]) is not None:
            continue
        # After float arithmetic a quantize may round the other way, so only exact ops are joined.
        candidates = op.operands if isinstance(op, _Epilogue) and _is_exact(op) else ()
        joinable = (
            value.owner
            for value in candidates
            if value.owner in layers
            and layers[value.owner].is_exact
            and value.has_one_use()
            and len(layers[value.owner].ops[-1].results) == 1
        )
        layers[op] = layers.pop(next(joinable, None), None) or _Layer()
        layers[op].ops.append(op)
    return list(layers.values())


def _separate(layers: Sequence[_Layer]) -> tuple[ModuleOp, list[SSAValue]]:
    """A module in which no layer feeds another, and the values that its inputs stand for."""
    body = Block()
    given: dict[SSAValue, SSAValue] = {}
    inputs: list[SSAValue] = []
    results: list[SSAValue] = []
    for layer in layers:
        own: dict[SSAValue, SSAValue] = {}
        for op in layer.ops:
            for value in op.operands:
                if value in own or value in given:
                    continue
                if isinstance(value.owner, Operation) and constant_value(value) is not None:
                    body.add_op(constant := value.owner.clone())
                    given[value] = constant.results[0]
                else:
                    given[value] = body.insert_arg(value.type, len(inputs))
                    inputs.append(value)
            operands = {value: own.get(value) or given[value] for value in op.operands}
            body.add_op(copy := op.clone(operands))
            own.update(zip(op.results, copy.results, strict=True))
        results += (own[result] for result in layer.ops[-1].results)
    input_names = [f"input{index}" for index in range(len(inputs))]
    output_names = [f"output{index}" for index in range(len(results))]
    return Program.create(body, results, input_names, output_names).module, inputs


def _difference(layer: _Layer, sample: int, actual: Array, expected: Array) -> Difference | None:
    differs = differing(actual, expected, 0 if layer.is_exact else FLOAT_TOLERANCE)
    if not differs.any():
        return None
    index = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
    ops = [op.name for op in layer.ops]
    values = actual[index].item(), expected[index].item()
    return Difference(layer.node, ops, sample, int(differs.sum()), differs.size, index, *values)
