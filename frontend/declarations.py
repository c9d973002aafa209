"""A model's inputs and outputs as its file declares them."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from qnnc.dialects.tensors import DType, Shape
from qnnc.frontend.onnx.element_types import boundary_dtype, tensor_dtype
from qnnc.frontend.onnx.importer import input_dtype
from qnnc.frontend.onnx.input_shapes import declared_shape, input_shapes
from qnnc.frontend.shapes import Shapes, choose_shapes
from qnnc.frontend.tflite.graph import Graph as TfliteGraph

Declaration = tuple[str, DType, Shape]
Graph = onnx.GraphProto | TfliteGraph


def chosen_shapes(graph: Graph, chosen: Shapes) -> dict[str, Shape]:
    """Of the inputs."""
    if isinstance(graph, TfliteGraph):
        return choose_shapes(graph.input_shapes, chosen)
    return input_shapes(graph, chosen)


def declared_inputs(graph: Graph, shapes: Mapping[str, Shape]) -> list[Declaration]:
    if isinstance(graph, TfliteGraph):
        return [(each.name, each.dtype, shapes[each.name]) for each in graph.fed_inputs]
    inputs = (each for each in graph.input if each.name in shapes)
    return [(each.name, boundary_dtype(input_dtype(each)), shapes[each.name]) for each in inputs]


def declared_outputs(graph: Graph, outputs: Sequence[str] | None) -> list[Declaration]:
    """A tensor that the file does not declare has the dtype `void`."""
    if isinstance(graph, TfliteGraph):
        return [
            (each.name, each.dtype, each.symbolic_shape) for each in graph.find_outputs(outputs)
        ]
    names = [each.name for each in graph.output] if outputs is None else outputs
    declared = {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}
    return [_output(declared.get(name, onnx.ValueInfoProto(name=name))) for name in names]


def _output(value: onnx.ValueInfoProto) -> Declaration:
    code = value.type.tensor_type.elem_type
    dtype = boundary_dtype(tensor_dtype(code)) if code else np.dtype(np.void)
    return value.name, dtype, declared_shape(value)
