"""One graph that runs a float model, its quantized form, and each quantized layer on its own."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, helper

from qnnc.dialects.tensors import Array
from qnnc.frontend.onnx.graph_queries import tensors_read
from qnnc.frontend.onnx.node import node_name
from qnnc.quantization.graph import Compiler, Graph, attribute
from qnnc.quantization.layers import is_product, is_quantized_op
from qnnc.quantization.pairing import CLAMPS, masked_tensors, pair_tensors
from qnnc.quantization.subgraphs import rename_reads

_CONVERSIONS = ("DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear")


@dataclass(frozen=True)
class QuantizerProbe:
    tensor: str
    values: str
    """The output that has what it is given, when its layer runs alone."""
    limits: tuple[Array, Array, Array] | None
    """The ends of its range and its step, which a dynamic quantizer does not have."""
    axis: int


@dataclass(frozen=True)
class LayerProbe:
    """A layer is all that lies between a paired tensor and the paired tensors before it."""

    name: str
    op_type: str
    quantizers: list[QuantizerProbe]
    expected: str
    alone: str
    """From the float model's inputs to the layer."""
    accumulated: str


class Probes:
    def __init__(self, quantized: Graph, floats: Graph, compile: Compiler) -> None:
        self._quantized, self._floats, self._compile = quantized, floats, compile
        self._pairs = pair_tensors(quantized, floats)
        self._variables, self._masked = quantized.variables(), masked_tensors(quantized)
        self._inputs = {each.name for each in floats.inputs}
        self._nodes = [
            *(_renamed(node, self.in_float, self.in_float) for node in floats.nodes),
            *(_renamed(node, self._in_whole, self._in_whole) for node in quantized.nodes),
            *(
                _renamed(node, self._given_alone, "alone/{}".format)
                for node in quantized.nodes
                if not self._variables.isdisjoint(node.output)
            ),
        ]
        self._quantizers: dict[str, QuantizerProbe] = {}
        layers = (self._layer(name) for name in quantized.producers if name in self._pairs)
        self.layers = [layer for layer in layers if layer is not None]
        self.quantizers = list(self._quantizers.values())

    def in_float(self, name: str) -> str:
        return name if name in self._inputs else f"float/{name}"

    def _in_whole(self, name: str) -> str:
        return name if name in self._inputs else f"quantized/{name}"

    def _given_alone(self, name: str) -> str:
        if name in self._pairs:
            return self.in_float(self._pairs[name])
        is_computed = name in self._variables and name not in self._inputs
        return f"alone/{name}" if is_computed else self._in_whole(name)

    def _layer(self, tensor: str) -> LayerProbe | None:
        graph = self._quantized
        nodes: dict[str, NodeProto] = {}
        pending = [tensor]
        for name in pending:
            if (node := graph.producers.get(name)) is None:
                continue
            if (result := next(filter(None, node.output))) not in nodes:
                nodes[result] = node
                pending += (each for each in tensors_read(node) if each not in self._pairs)
        if not any(map(is_quantized_op, nodes.values())):
            return None
        main = max(
            (node for name, node in nodes.items() if name in self._variables),
            key=lambda node: (is_product(node), node.op_type not in (*_CONVERSIONS, *CLAMPS)),
        )
        quantizers = [
            self._quantizer(node)
            for node in nodes.values()
            if node.op_type in _CONVERSIONS[1:] and node.input[0] in self._variables - self._masked
        ]
        alone, whole = (self._activated(tensor, f"{at}/{tensor}") for at in ("alone", "quantized"))
        expected = self.in_float(self._pairs[tensor])
        return LayerProbe(node_name(main), main.op_type, quantizers, expected, alone, whole)

    def _activated(self, tensor: str, result: str) -> str:
        """Other quantizers drop a ReLU, and leave it to the next quantizer's range to clamp."""
        original = self._floats.producers[self._pairs[tensor]]
        if original.op_type not in CLAMPS:
            return result
        bounds = [name and self.in_float(name) for name in original.input[1:]]
        clamped = f"clamped/{result}"
        self._nodes.append(helper.make_node(original.op_type, [result, *bounds], [clamped]))
        return clamped

    def _quantizer(self, node: NodeProto) -> QuantizerProbe:
        if (key := node.output[0]) not in self._quantizers:
            tensor, axis = node.input[0], attribute(node, "axis", 1)
            probe = QuantizerProbe(tensor, self._given_alone(tensor), self._limits(node), axis)
            self._quantizers[key] = probe
        return self._quantizers[key]

    def _limits(self, node: NodeProto) -> tuple[Array, Array, Array] | None:
        graph, names = self._quantized, [name for name in node.input[1:] if name]
        if not names or not self._variables.isdisjoint(names) or attribute(node, "block_size", 0):
            return None
        if graph.constants.keys() >= set(names):
            scale, *rest = (graph.constants[name] for name in names)
        else:
            scale, *rest = graph.evaluate(names, self._compile)
        code = attribute(node, "output_dtype", 0) or onnx.TensorProto.UINT8
        zero_point = rest[0] if rest else np.zeros((), helper.tensor_dtype_to_np_dtype(code))
        if zero_point.dtype.kind not in "iu":
            return None
        stored = np.iinfo(zero_point.dtype)
        low, high = (
            (end - zero_point.astype(np.float64).ravel()) * scale.ravel()
            for end in (stored.min, stored.max)
        )
        return np.minimum(low, high), np.maximum(low, high), abs(scale.ravel())

    def to_model(self) -> tuple[onnx.ModelProto, list[str]]:
        """The model, and the names of its outputs: the probes', and the float model's own."""
        outputs = [*map(self.in_float, self._floats.output_names)]
        outputs += (each.values for each in self.quantizers)
        for layer in self.layers:
            outputs += layer.expected, layer.alone, layer.accumulated
        outputs = list(dict.fromkeys(outputs))
        model = deepcopy(self._quantized.header)
        model.graph.input.extend(self._floats.inputs)
        model.graph.node.extend(self._nodes)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        for graph, rename in ((self._floats, self.in_float), (self._quantized, self._in_whole)):
            for name, value in graph.constants.items():
                model.graph.initializer.append(onnx.numpy_helper.from_array(value, rename(name)))
        return model, outputs


def _renamed(
    node: NodeProto, input: Callable[[str], str], output: Callable[[str], str]
) -> NodeProto:
    copy = deepcopy(node)
    rename_reads(copy, input)
    copy.output[:] = [name and output(name) for name in node.output]
    return copy
