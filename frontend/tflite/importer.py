"""Importing a model: its inputs, each operator that the outputs need, and its outputs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.limits import MAX_NODES, Allowance
from qnnc.artifact.sizes import SizeNeeded, placing_symbols, symbols_of
from qnnc.dialects.base import SizesDiffer, check_tensor_type
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Shape, tensor_type
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.formulas import value_of
from qnnc.frontend.emit.lazy_constants import dtype_of_value, require_supported, shape_of_value
from qnnc.frontend.emit.node import blaming
from qnnc.frontend.emit.scope import Scope
from qnnc.frontend.shapes import Shapes, choose_shapes, merge_symbols
from qnnc.frontend.tflite.graph import Graph, Operator, Tensor, TfliteModel
from qnnc.frontend.tflite.node import MOVES_ELEMENTS, Complex, Item, Node
from qnnc.frontend.tflite.ops import CONVERTERS
from qnnc.frontend.tflite.ops.control_flow import handle_of
from qnnc.frontend.tflite.storage import is_constant, stored_values
from qnnc.frontend.tflite.variables import Handle, Variables
from qnnc.transforms.worklist import apply_rules

_DEEPEST_CALL = 32
_NAMED_OPS = 20
_REMEDIES = {
    "Flex": "Flex ops need TensorFlow itself: convert the model with TFLITE_BUILTINS alone",
    "edgetpu-custom-op": "this file is compiled for the Edge TPU: take the one it came from",
    "ethos-u": "this file is compiled for Ethos-U: take the one that Vela compiled it from",
    "DISPATCH_OP": "this file is compiled for an NPU: take the one it came from",
}


def import_model(
    model: TfliteModel, shapes: Shapes | None = None, outputs: Sequence[str] | None = None
) -> ModuleOp:
    """The model, with `shapes` fixing input sizes, and cut at `outputs` if given."""
    wanted = model.graph.find_outputs(outputs)
    operators = _needed(model.graph, wanted)
    _refuse_unknown_ops(model, operators)
    sizes = choose_shapes(model.graph.input_shapes, shapes or {})
    with placing_symbols(sizes), np.errstate(all="ignore"):
        while True:
            try:
                return _Importer(model, operators).run(sizes, wanted)
            except SizesDiffer as error:  # each -1 is a symbol of its own until then
                if (merged := merge_symbols(sizes, error)) is None:
                    raise
                sizes = merged


def _needed(graph: Graph, outputs: Sequence[Tensor]) -> list[Operator]:
    """In order. What is assigned to variables matters if any is read."""

    def reached(roots: Sequence[str]) -> list[Operator]:
        read, found = set[Tensor | None](outputs), list[Operator]()
        for op in reversed(graph.operators):
            if op.type in roots or not read.isdisjoint(op.outputs):
                found.append(op)
                read.update(op.inputs)
        return found[::-1]

    plain = reached(())
    if outputs and not any(op.type == "VAR_HANDLE" or op.subgraphs for op in plain):
        return plain
    return reached(("CALL_ONCE", "ASSIGN_VARIABLE"))


def _refuse_unknown_ops(model: TfliteModel, operators: Sequence[Operator]) -> None:
    def counted(operators: Sequence[Operator], depth: int) -> Counter[str]:
        if depth > _DEEPEST_CALL:
            raise ModelError(f"subgraphs call themselves, or nest more than {_DEEPEST_CALL} deep")
        counts = Counter(op.type for op in operators)
        for index in (index for op in operators for index in op.subgraphs):
            counts.update(in_subgraph(index, depth + 1))
        return counts

    @cache
    def in_subgraph(index: int, depth: int) -> Counter[str]:
        return counted(model.graphs[index].operators, depth)

    counts = counted(operators, 0)
    if counts.total() > MAX_NODES:
        raise UnsupportedError(f"with its subgraphs, it passes the limit of {MAX_NODES:,} nodes")
    if unknown := sorted(counts.keys() - CONVERTERS.keys()):
        listed = ", ".join(f"{name[:80]!r} ({counts[name]})" for name in unknown[:_NAMED_OPS])
        remedies = [
            text for start, text in _REMEDIES.items() if any(n.startswith(start) for n in unknown)
        ]
        advice = remedies or ["outputs= or --output-names cuts the graph before them"]
        raise UnsupportedError(
            "; ".join([f"these TFLite ops are not supported: {listed}", *advice])
        )


class _Importer:
    def __init__(self, model: TfliteModel, operators: Sequence[Operator]) -> None:
        self._model, self._operators, self._body = model, operators, Block()
        self._allowance = Allowance(model.stored_bytes)
        self._constants: dict[Tensor, Item] = {}

    def run(self, shapes: Mapping[str, Shape], outputs: Sequence[Tensor]) -> ModuleOp:
        if not outputs:
            raise ModelError("a model must have at least one output")
        scope, variables = Scope(), Variables(self._body, set(self._assigned()))
        items: dict[Tensor, Item] = {}
        for tensor in self._model.graph.fed_inputs:
            with blaming(f"input {tensor.name!r}"):
                require_supported(tensor.dtype)
                check_tensor_type(type := tensor_type(shapes[tensor.name], tensor.dtype))
            items[tensor] = self._body.insert_arg(type, len(items))
            scope.given.update(symbols_of(*shapes[tensor.name]))
        top = Node(
            name="",
            arity=0,
            builder=Builder(InsertPoint.at_end(self._body)),
            allowance=self._allowance,
            op_type="",
            scope=scope,
            operator=Operator("", (), (), {}),
            items=(),
            variables=variables,
            call=self._call,
            passed_on=self._passed_on,
        )
        for operator in self._operators:
            self._add(top, operator, items)
        named = []
        for tensor in outputs:
            with blaming(f"output {tensor.name!r}"):
                node = top.standing_for(top.operator, [self._item(top, tensor, items)])
                named.append((tensor.name, node.maybe_empty(node.value(0))))
        names, values = zip(*named, *variables.outputs, strict=True)
        inputs = [*(tensor.name for tensor in self._model.graph.fed_inputs), *variables.input_names]
        program = Program.create(self._body, values, inputs, names)
        implied = program.all_conditions() if program.slots else ()
        program.conditions = [*(scope.assumptions or ()), *implied]
        apply_rules(program.module, [])  # erases what no output needs
        return program.module

    def _assigned(self) -> Iterator[Handle]:
        makers = {each: op for op in self._operators for each in op.outputs}
        for op in self._operators:
            if op.type == "ASSIGN_VARIABLE" or op.subgraphs:
                sources = (makers[each] for each in op.inputs if each in makers)
                yield from (handle_of(each) for each in sources if each.type == "VAR_HANDLE")

    def _passed_on(self, index: int) -> set[int]:
        graph = self._model.graphs[index]
        pairs = zip(graph.inputs, graph.outputs, strict=False)
        return {place for place, (given, returned) in enumerate(pairs) if given is returned}

    def _call(self, caller: Node, index: int, inputs: Sequence[Item]) -> list[Item]:
        graph = self._model.graphs[index]
        if len(inputs) != len(graph.inputs):
            raise ModelError(
                f"subgraph {index} takes {len(graph.inputs)} inputs, not {len(inputs)}"
            )
        items = dict(zip(graph.inputs, inputs, strict=True))
        for tensor, item in items.items():
            _check_type(tensor, item)
        for operator in graph.operators:
            self._add(caller, operator, items)
        return [self._item(caller, each, items) for each in graph.outputs]

    def _item(self, node: Node, tensor: Tensor, items: Mapping[Tensor, Item]) -> Item:
        if tensor in items:
            return items[tensor]
        if tensor.is_variable:
            return node.variables.read(node, tensor, tensor)
        if not is_constant(tensor):
            raise ModelError(f"tensor {tensor.name!r} has no data, and no earlier op makes it")
        self._allowance.grant(tensor.data.size)  # layers that share weights each need their form
        if tensor not in self._constants:
            values = stored_values(tensor, self._allowance)
            is_complex = values.dtype.kind == "c"
            self._constants[tensor] = (
                Complex(np.real(values), np.imag(values)) if is_complex else values
            )
        return self._constants[tensor]

    def _add(self, outer: Node, operator: Operator, items: dict[Tensor, Item]) -> None:
        with blaming(f"{operator.type} (node {operator.name!r})"):
            node = outer.standing_for(operator, ())
            given = [each and self._item(node, each, items) for each in operator.inputs]
            results = _convert(replace(node, items=given))
            if len(results) != len(operator.outputs):
                raise ModelError(f"it has {len(results)} outputs, not {len(operator.outputs)}")
            for tensor, result in zip(operator.outputs, results, strict=True):
                _check_type(tensor, result)
                items[tensor] = result


def _convert(node: Node) -> list[Item]:
    if node.op_type in MOVES_ELEMENTS and isinstance(whole := node.item(0), Complex):
        parts = (_convert(replace(node, items=[part, *node.items[1:]])) for part in whole)
        return list(map(Complex, *parts))
    try:
        results = CONVERTERS[node.op_type](node)
    except (SizeNeeded, UnsupportedError):
        raise
    except (ModelError, VerifyException) as error:
        # Shapes that do not match as symbols may yet match as numbers.
        values = (each for each in node.items if not isinstance(each, Complex | Handle | None))
        if symbols := symbols_of(*(size for each in values for size in shape_of_value(each))):
            raise SizeNeeded(str(error), symbols) from None
        raise
    return list(map(value_of, results if isinstance(results, list) else [results]))


def _check_type(tensor: Tensor, item: Item) -> None:
    """Converters go by what the file says of their inputs, so that must be true."""
    if isinstance(item, Complex | Handle):
        actual = "complex64" if isinstance(item, Complex) else "resource"
    else:
        actual = dtype_of_value(item).name
    if actual != (tensor.type if tensor.type == "resource" else tensor.dtype.name):
        raise ModelError(f"tensor {tensor.name!r} is declared as {tensor.type}, but is {actual}")
