"""Bringing a float graph into the form that the quantizer expects. It computes the same."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto

from qnnc.errors import ModelError
from qnnc.frontend.onnx.graph_queries import describe
from qnnc.frontend.onnx.input_shapes import Shapes, input_shapes
from qnnc.quantization.graph import (
    LAYOUT_OPS,
    Compiler,
    Graph,
    attribute,
    operand,
    set_operand,
    with_opset,
)
from qnnc.quantization.layers import PRODUCT_OPS, Layer, is_quantized_op
from qnnc.quantization.subgraphs import rename_reads

_PER_AXIS_OPSET = 13
_HAVE_PARAMETERS = ("BatchNormalization", "Clip")


def prepare(
    model: onnx.ModelProto, compile: Compiler, shapes: Shapes, outputs: Sequence[str] | None
) -> Graph:
    for node in filter(is_quantized_op, model.graph.node):
        raise ModelError(
            f"the model is already quantized: it has the {describe(node)}; give the float model"
        )
    graph = Graph(with_opset(model, _PER_AXIS_OPSET), outputs)
    fix_shapes(graph, shapes)
    _fold_parameters(graph, compile)
    _fold_gemm_factors(graph)
    _fold_batch_norms(graph)
    _merge_equal_moves(graph)
    return graph


def fix_shapes(graph: Graph, shapes: Shapes) -> None:
    if not shapes:
        return
    chosen = input_shapes(onnx.GraphProto(input=graph.inputs), shapes)
    for each in graph.inputs:
        sizes = [size if type(size) is int else str(size) for size in chosen[each.name]]
        each.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(each.type.tensor_type.elem_type, sizes)
        )


def _fold_parameters(graph: Graph, compile: Compiler) -> None:
    """Weights and biases that are computed from constants become constants."""
    known = graph.variables() | graph.constants.keys() | {""}
    products = [node for node in graph.nodes if node.op_type in PRODUCT_OPS]
    readers = [*products, *(node for node in graph.nodes if node.op_type in _HAVE_PARAMETERS)]
    readers += [
        reader
        for node in products
        for reader in graph.readers[node.output[0]]
        if reader.op_type == "Add"
    ]
    computed = {name: None for node in readers for name in node.input if name not in known}
    if not computed:
        return
    values = dict(zip(computed, graph.evaluate(list(computed), compile), strict=True))
    names = {name: graph.add_constant(f"{name}_folded", value) for name, value in values.items()}
    for node in readers:
        node.input[:] = [names.get(name, name) for name in node.input]
    graph.refresh()


def _fold_gemm_factors(graph: Graph) -> None:
    for node in graph.nodes:
        for index, name in ((1, "alpha"), (2, "beta")) if node.op_type == "Gemm" else ():
            factor, source = attribute(node, name, 1.0), operand(node, index)
            if factor != 1 and (value := graph.constants.get(source)) is not None:
                scaled = np.asarray(value * factor, value.dtype)
                node.input[index] = graph.add_constant(f"{source}_scaled", scaled)
                next(each for each in node.attribute if each.name == name).f = 1.0
    graph.refresh()


def _fold_batch_norms(graph: Graph) -> None:
    for norm in [node for node in graph.nodes if node.op_type == "BatchNormalization"]:
        product = graph.producers.get(norm.input[0])
        if product is not None and graph.only_reader(norm.input[0]) is norm:
            _fold_batch_norm(graph, product, norm)


def _fold_batch_norm(graph: Graph, product: NodeProto, norm: NodeProto) -> None:
    # A MatMul's channels are its last axis, and those of a batch norm are axis 1.
    layer = Layer.of(graph, product) if product.op_type != "MatMul" else None
    if (
        layer is None
        or (old_bias := layer.bias) is None
        or attribute(norm, "training_mode", 0)
        or any(name not in graph.constants for name in norm.input[1:])
    ):
        return
    gain, shift, mean, variance = (graph.constants[n].astype(np.float64) for n in norm.input[1:])
    if any(each.shape != old_bias.shape for each in (gain, shift, mean, variance)):
        raise ModelError(f"{describe(norm)}: its parameters must have shape {old_bias.shape}")
    with np.errstate(all="ignore"):  # what is not finite is reported with its layer
        factors = gain / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
        weights = layer.from_blocks(layer.blocks * factors.reshape(layer.groups, -1, 1, 1))
        folded = {1: weights, 2: (old_bias - mean) * factors + shift}
        for index, value in folded.items():
            name = f"{operand(product, index) or norm.input[2]}_folded"
            set_operand(product, index, graph.add_constant(name, value.astype(np.float32)))
    product.output[0] = norm.output[0]
    graph.nodes = [node for node in graph.nodes if node is not norm]
    graph.refresh()


def _merge_equal_moves(graph: Graph) -> None:
    """Exporters reshape a tensor again for each reader. Merged, the readers share a quantizer."""
    first: dict[object, str] = {}
    replaced: dict[str, str] = {}
    for node in graph.nodes:
        rename_reads(node, lambda name: replaced.get(name, name))
        if node.op_type in LAYOUT_OPS:
            operands = [
                graph.constants[name].tobytes() if index and name in graph.constants else name
                for index, name in enumerate(node.input)
            ]
            key = node.op_type, *operands, *(each.SerializeToString() for each in node.attribute)
            replaced[node.output[0]] = first.setdefault(key, node.output[0])
    graph.refresh()
