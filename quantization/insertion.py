"""Editing a float graph into its QDQ form.

A tensor that keeps its name keeps its meaning, which lets `qnnc verify` pair it with the original.
"""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from qnnc.dialects.tensors import Array
from qnnc.frontend.onnx.node import node_name
from qnnc.quantization.graph import Graph, operand, set_operand
from qnnc.quantization.layers import Layer
from qnnc.quantization.options import Options
from qnnc.quantization.parameters import Parameters
from qnnc.quantization.placement import Placement, Site
from qnnc.quantization.weights import round_layer, round_tensor


@dataclass(frozen=True)
class Quantizer:
    """What calibration chose for a site."""

    parameters: Parameters
    factors: Array | None = None
    """Each channel is multiplied by its own first."""
    means: Array | None = None
    """Of the channels, if biases are to be corrected."""


class Inserter:
    """Call `add_quantizer` for each site, `round_constants` for each product, then `finish`."""

    def __init__(self, graph: Graph, placement: Placement, options: Options) -> None:
        self._graph, self._types, self._options = graph, placement.types, options
        self._after: defaultdict[str, list[NodeProto]] = defaultdict(list)
        """New nodes, by the tensor that they follow. Those under "" come first."""
        self._input_quantizers: dict[str, Quantizer] = {}
        self._dequantized: dict[tuple[str, bytes], str] = {}

    def add_quantizer(self, site: Site, quantizer: Quantizer) -> None:
        name = source = site.tensor
        if quantizer.factors is not None:
            source = self._smoothed(site, quantizer.factors)
        parameters = self._parameters(name, quantizer.parameters)
        stored = self._node(name, "QuantizeLinear", [source, *parameters], f"{name}_stored")
        rounded = self._node(name, "DequantizeLinear", [stored, *parameters], f"{name}_rounded")
        self._input_quantizers[rounded] = quantizer
        for node, index in site.edges:
            node.input[index] = rounded

    def _smoothed(self, site: Site, factors: Array) -> str:
        """The factors go as early as they can, where the compiler fuses them into a producer."""
        assert site.axis is not None
        source, passed = site.tensor, list[NodeProto]()
        while (node := self._graph.producers.get(source)) and self._commutes(node, site.axis):
            if len(self._graph.readers[source]) > (1 if passed else len(site.edges)):
                break
            passed.insert(0, node)
            source = node.input[0]
        name, shaped = site.tensor, factors.reshape(-1, *[1] * (-1 - site.axis))
        constant = self._graph.add_constant(f"{name}_factors", shaped)
        result = self._node(name, "Mul", [source, constant], f"{source}_smoothed")
        for node in map(deepcopy, passed):
            if node.op_type == "Clip":
                result = self._clipped(name, node, result, shaped)
                continue
            node.name = self._graph.fresh_name(f"{node_name(node)}_smoothed")
            node.input[0] = result
            node.output[0] = result = self._graph.fresh_name(f"{node.output[0]}_smoothed")
            self._after[name].append(node)
        return result

    def _clipped(self, after: str, clip: NodeProto, result: str, factors: Array) -> str:
        """Clip's bounds are scalars, and each channel now has its own."""
        for op_type, name in zip(("Max", "Min"), clip.input[1:], strict=False):
            if name:
                bounds = self._graph.constants[name].reshape(()) * factors
                inputs = [result, self._graph.add_constant(f"{name}_smoothed", bounds)]
                result = self._node(after, op_type, inputs, f"{clip.output[0]}_smoothed")
        return result

    def _commutes(self, node: NodeProto, axis: int) -> bool:
        if node.op_type == "Clip":
            bounds = (self._graph.constants.get(name) for name in node.input[1:] if name)
            return all(each is not None and abs(each).max() < 1e30 for each in bounds)
        if node.op_type == "Reshape" and axis == -1:
            before, after = map(self._last_size, (node.input[0], node.output[0]))
            return before == after != 0
        return node.op_type in ("Relu", "LeakyRelu")

    def _last_size(self, tensor: str) -> int:
        sizes = self._types[tensor].type.tensor_type.shape.dim if tensor in self._types else ()
        return sizes[-1].dim_value if sizes else 0

    def round_constants(self, node: NodeProto) -> None:
        if layer := Layer.of(self._graph, node):
            self._round_layer(layer)
            return
        for index, name in enumerate(node.input[:2]):
            if (values := self._graph.constants.get(name)) is not None:
                node.input[index] = self._constant(name, *round_tensor(values, self._options), 0)

    def _round_layer(self, layer: Layer) -> None:
        node, bias = layer.node, layer.bias
        input = self._input_quantizers[node.input[0]]
        rounded = round_layer(
            layer, input.parameters.scale, input.factors, input.means, self._options
        )
        if node.op_type == "MatMul":
            if rounded.correction is not None:
                self._add_after(node, rounded.correction)
        elif bias is not None and (operand(node, 2) or rounded.correction is not None):
            total = bias if rounded.correction is None else bias + rounded.correction
            stored = np.rint(total.astype(np.float64) / rounded.sum_scale).astype(np.int32)
            parameters = Parameters(rounded.sum_scale, np.zeros_like(rounded.sum_scale, np.int32))
            name = operand(node, 2) or f"{node.input[1]}_bias"
            set_operand(node, 2, self._constant(name, stored, parameters, 0))
        node.input[1] = self._constant(
            node.input[1], rounded.weights, rounded.parameters, layer.weight_axis
        )

    def _add_after(self, node: NodeProto, correction: Array) -> None:
        """A MatMul has no bias of its own: the Add that follows it gets the correction."""
        graph, result = self._graph, node.output[0]
        node.name = node_name(node)
        node.output[0] = graph.fresh_name(f"{result}_uncorrected")
        reader = graph.only_reader(result)
        if reader is not None and reader.op_type == "Add" and result in reader.input:
            index = 1 - list(reader.input).index(result)
            bias = graph.constants.get(name := reader.input[index])
            if bias is not None and bias.shape == correction.shape:
                corrected = (bias + correction).astype(np.float32)
                reader.input[index] = graph.add_constant(f"{name}_corrected", corrected)
                reader.input[1 - index] = node.output[0]
                return
        constant = graph.add_constant(f"{result}_correction", correction.astype(np.float32))
        name = graph.fresh_name(f"{node.name}_correction")
        add = helper.make_node("Add", [node.output[0], constant], [result], name)
        self._after[node.output[0]] += [add, *self._after.pop(result, [])]

    def _constant(self, name: str, stored: Array, parameters: Parameters, axis: int) -> str:
        """Layers that shared their weights still do."""
        contents = (stored, parameters.scale, parameters.zero_point, np.array(axis))
        key = name, b"".join(sha256(each.tobytes()).digest() for each in contents)
        if key not in self._dequantized:
            inputs = [self._graph.add_constant(f"{name}_stored", stored)]
            inputs += self._parameters(name, parameters)
            per_axis = {"axis": axis} if parameters.scale.ndim else {}
            self._dequantized[key] = self._node(
                "", "DequantizeLinear", inputs, f"{name}_rounded", **per_axis
            )
        return self._dequantized[key]

    def _parameters(self, name: str, parameters: Parameters) -> list[str]:
        names = [self._graph.add_constant(f"{name}_scale", parameters.scale)]
        if parameters.zero_point.dtype != np.int32:  # which can only be 0
            names.append(self._graph.add_constant(f"{name}_zero_point", parameters.zero_point))
        return names

    def _node(self, after: str, op_type: str, inputs: list[str], result: str, **more: Any) -> str:
        result = self._graph.fresh_name(result)
        self._after[after].append(helper.make_node(op_type, inputs, [result], result, **more))
        return result

    def finish(self) -> None:
        graph, after = self._graph, self._after
        nodes = [new for name in ("", *(each.name for each in graph.inputs)) for new in after[name]]
        for node in graph.nodes:
            nodes += [node, *(new for name in node.output if name for new in after[name])]
        graph.nodes = nodes
        _declare_outputs(graph, self._types)
        graph.refresh()


def _declare_outputs(graph: Graph, types: Mapping[str, Any]) -> None:
    """ONNX's checker wants a type for each output, and those of a cut graph have none yet."""
    graph.outputs = [
        each if each.type.HasField("tensor_type") else types.get(each.name, each)
        for each in graph.outputs
    ]
