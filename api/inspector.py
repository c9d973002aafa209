"""What a model's layers become: `qnnc inspect`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from qnnc.artifact.sizes import SizeNeeded, unmarked
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import NODE, Program, node_of
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.driver.progress import showing_progress
from qnnc.driver.sources import read_model, to_module
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.shapes import Shapes
from qnnc.garbage import without_garbage_collection
from qnnc.lowering.implementations.choice import IMPLEMENTATION, LOOPS, Choice
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.ir.size_values import with_own_names
from qnnc.lowering.linalg.layouts import AssignLayouts
from qnnc.lowering.pipeline import pipeline, reporting_diagnostics, run_passes
from qnnc.transforms.to_integer import why_float
from qnnc.transforms.to_integer.staying_float import is_float_product


@dataclass(frozen=True)
class Layer:
    node: str
    op: str
    precision: str
    implementation: str
    macs: int
    """Of one call."""
    why_float: str
    depth: int
    """How many branches and loops it is in."""
    calls: int
    """The product of those loops' steps."""


@dataclass(frozen=True)
class Report:
    target: str
    layers: list[Layer]
    weight_bytes: int
    arena_bytes: int


def inspect_file(
    path: str,
    target: str | None,
    shapes: Shapes,
    outputs: Sequence[str] | None,
    strict: bool,
    tuning: str | None = None,
) -> Report:
    try:
        with without_garbage_collection(), showing_progress(), reporting_diagnostics():
            program = Program(to_module(read_model(path), path, shapes, outputs))
            return _inspect(program, target, strict, tuning)
    except SizeNeeded as error:
        raise UnsupportedError(f"{error}; give --shape") from None


def _inspect(program: Program, target: str | None, strict: bool, tuning: str | None) -> Report:
    """Runs the real pipeline, as far as the arena."""
    layers = choose_implementations(program, target, strict, tuning)
    passes = iter(pipeline(program, target, "loops", rewrites=False))
    while program.is_on_tensors:
        run_passes(program.module, [next(passes)])
    (weights,) = (op for op in program.module.ops if isinstance(op, memref.GlobalOp))
    arena_bytes = unmarked(with_own_names(program.arena_bytes, program.slots))
    return Report(program.target or "", layers, prod(shape_of(weights.type)), arena_bytes)


def choose_implementations(
    program: Program, target: str | None, strict: bool, tuning: str | None
) -> list[Layer]:
    """Lower the program until the layouts are next. Each op's node becomes its layer's number."""
    if program.stage != "qnn":
        raise ModelError(f"layers are listed from the qnn stage, not the {program.stage} stage")
    run_passes(program.module, pipeline(program, target, "qnn", strict=strict))
    ops = [op for op in program.steps if op.results and op.dialect_name() in ("nn", "qnn")]
    layers = [*map(_layer, ops)]
    # Names need not be unique, so each op is followed down the pipeline by its number.
    for number, op in enumerate(ops):
        op.attributes[NODE] = StringAttr(str(number))

    passes = pipeline(program, target, "linalg", rewrites=False, tuning=tuning)
    run_passes(program.module, [*takewhile(lambda each: type(each) is not AssignLayouts, passes)])
    chosen: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for generic in generics(program.steps):
        if IMPLEMENTATION in generic.attributes:
            chosen[node_of(generic)][_implementation(Choice.of(Nest.of(generic)))] = None
    return [
        replace(layer, implementation=" + ".join(chosen[str(number)]) or layer.implementation)
        for number, layer in enumerate(layers)
    ]


def _layer(op: Operation) -> Layer:
    around = list[Operation]()
    while isinstance(outer := (around[-1] if around else op).parent_op(), nn.RegionOp):
        around.append(outer)
    place = len(around), prod(each.steps for each in around if isinstance(each, nn.LoopOp))
    if isinstance(op, nn.RegionOp):
        steps = f"{unmarked(op.steps)} steps" if isinstance(op, nn.LoopOp) else ""
        return Layer(node_of(op), op.name, "", steps, 0, "", *place)
    return Layer(node_of(op), op.name, _precision(op), LOOPS, _macs(op), _why_float(op), *place)


def _implementation(choice: Choice) -> str:
    name, instruction = choice.implementation, choice.instruction
    return f"{name} ({instruction})" if instruction else name


def _precision(op: Operation) -> str:
    result = dtype_of(op.results[0])
    if isinstance(op, nn.Product):
        return f"{dtype_of(op.input)} x {dtype_of(op.weights)} -> {result}"
    if isinstance(op, qnn.PackedDenseOp):
        weights = f"{'float' if op.has_floats else 'uint'}{op.bits.value.data}"
        return f"{dtype_of(op.input)} x {weights} -> {result}"
    variables = [operand for operand in op.operands if constant_value(operand) is None]
    source = dtype_of((variables or [*op.operands, *op.results])[0])
    return str(result) if source == result else f"{source} -> {result}"


def _macs(op: Operation) -> int:
    if isinstance(op, qnn.PackedDenseOp):
        return prod(shape_of(op.input)) * op.matrix[0]
    if not isinstance(op, nn.Product):
        return 0
    weights = shape_of(op.weights)
    if isinstance(op, nn.TransposedConvolution):
        return prod(shape_of(op.input)) * prod(weights[1:])
    return prod(shape_of(op.result)) * prod(weights[axis] for axis in op.WEIGHT_REDUCED_AXES)


def _why_float(op: Operation) -> str:
    is_float = op.dialect_name() == "nn" and dtype_of(op.results[0]).kind == "f"
    return why_float(op) if is_float or is_float_product(op) else ""
