"""An ONNX graph in a form that is easy to query and to edit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, Protocol

import onnx
from onnx import NodeProto, helper, numpy_helper

from qnnc.dialects.tensors import Array
from qnnc.errors import ModelError
from qnnc.frontend.declarations import Declaration, declared_inputs
from qnnc.frontend.onnx.element_types import read_tensor
from qnnc.frontend.onnx.graph_queries import (
    needed_nodes,
    tensors_read,
    without_functions,
)
from qnnc.frontend.onnx.input_shapes import input_shapes
from qnnc.frontend.onnx.opsets import converted, opset_of
from qnnc.frontend.onnx.sparse_tensors import without_sparse_tensors
from qnnc.quantization.subgraphs import names_in
from qnnc.runtime.model import Model

LAYOUT_OPS = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})

_LARGEST_SHAPE_CONSTANT = 64


class Compiler(Protocol):
    def __call__(self, model: onnx.ModelProto, target: str | None = None, /) -> Model: ...


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    found = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def operand(node: NodeProto, index: int) -> str:
    """The name of an input, which is empty if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def set_operand(node: NodeProto, index: int, name: str) -> None:
    node.input.extend([""] * (index + 1 - len(node.input)))
    node.input[index] = name


def with_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """The model at that opset or a later one, with no functions of its own or sparse tensors."""
    model = without_functions(without_sparse_tensors(model))
    return model if opset_of(model) >= opset else converted(model, opset)


class Graph:
    """`nodes` are in the order of running. After editing them, call `refresh`."""

    def __init__(self, model: onnx.ModelProto, outputs: Sequence[str] | None = None) -> None:
        source = model.graph
        declared = {each.name: each for each in source.output}
        self.outputs = [
            deepcopy(declared.get(name)) or helper.make_empty_tensor_value_info(name)
            for name in outputs or declared
        ]
        self.nodes = [deepcopy(node) for node in needed_nodes(source, self.output_names)]
        self.constants = {each.name: read_tensor(each) for each in source.initializer}
        self.inputs = [deepcopy(each) for each in source.input if each.name not in self.constants]
        self.header = onnx.ModelProto(
            ir_version=max(model.ir_version, onnx.IR_VERSION_2020_5_8),
            opset_import=model.opset_import,
            producer_name="qnnc",
            domain=model.domain,
            model_version=model.model_version,
            doc_string=model.doc_string,
            metadata_props=model.metadata_props,
            graph=onnx.GraphProto(name=source.name or "model"),
        )
        self._taken = {*self.constants, *(each.name for each in self.inputs)}
        self._taken.update(names_in(source.node))
        self.refresh()

    @property
    def output_names(self) -> list[str]:
        return [each.name for each in self.outputs]

    @property
    def declared_inputs(self) -> list[Declaration]:
        graph = onnx.GraphProto(input=self.inputs)
        return declared_inputs(graph, input_shapes(graph, {}))

    def refresh(self) -> None:
        """Drop what no output needs, and index the rest."""
        self.nodes, needed = self._needed_for(self.output_names)
        self.constants = {name: value for name, value in self.constants.items() if name in needed}
        self.producers = {name: node for node in self.nodes for name in node.output if name}
        self.readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(tensors_read(node)):
                self.readers[name].append(node)

    def _needed_for(self, outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
        needed, nodes = set(outputs), list[NodeProto]()
        for node in reversed(self.nodes):
            if not needed.isdisjoint(filter(None, node.output)):
                nodes.append(node)
                needed.update(tensors_read(node))
        return nodes[::-1], needed

    def only_reader(self, tensor: str) -> NodeProto | None:
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.output_names else None

    def upstream(self, tensors: Iterable[str], passes: Callable[[NodeProto], bool]) -> set[str]:
        """The tensors, and those that reach them through nodes that `passes` accepts."""
        found = set(tensors)
        for node in reversed(self.nodes):
            if not found.isdisjoint(node.output) and passes(node):
                found.update(tensors_read(node))
        return found

    def variables(self) -> set[str]:
        """The tensors that depend on an input."""
        found = {each.name for each in self.inputs}
        for node in self.nodes:
            if not found.isdisjoint(tensors_read(node)):
                found.update(filter(None, node.output))
        return found

    def fresh_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def add_constant(self, wanted_name: str, value: Array) -> str:
        self.constants[name := self.fresh_name(wanted_name)] = value
        return name

    def to_model(self, outputs: Sequence[str] | None = None) -> onnx.ModelProto:
        """The whole model, or the part that computes `outputs`."""
        model, needed = self._without_constants(outputs)
        for name, value in self.constants.items():
            if name in needed:
                model.graph.initializer.append(numpy_helper.from_array(value, name))
        return model

    def evaluate(self, tensors: Sequence[str], compile: Compiler) -> list[Array]:
        """The values of tensors that depend on no input."""
        model = self.to_model(tensors)
        del model.graph.input[:]
        return compile(model, "reference").run({})

    def infer_types(self) -> dict[str, onnx.ValueInfoProto]:
        """What ONNX can tell of each tensor. Weights are left out, so this copies little."""
        model, _ = self._without_constants(None)
        for name, value in self.constants.items():
            code = helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, code, value.shape))
            if value.size <= _LARGEST_SHAPE_CONSTANT:
                model.graph.initializer.append(numpy_helper.from_array(value, name))
        try:
            graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ModelError(f"the model is invalid: {error}") from None
        return {each.name: each for each in (*graph.input, *graph.value_info, *graph.output)}

    def _without_constants(self, outputs: Sequence[str] | None) -> tuple[onnx.ModelProto, set[str]]:
        nodes, needed = self._needed_for(self.output_names if outputs is None else outputs)
        model = deepcopy(self.header)
        model.graph.node.extend(nodes)
        model.graph.input.extend(self.inputs)
        model.graph.output.extend(
            self.outputs if outputs is None else map(helper.make_empty_tensor_value_info, outputs)
        )
        return model, needed
