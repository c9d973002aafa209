"""Products with constant weights, seen in one way whatever their op."""

from dataclasses import dataclass
from math import prod

import numpy as np
from onnx import NodeProto

from qnnc.dialects.tensors import Array
from qnnc.errors import ModelError
from qnnc.frontend.onnx.graph_queries import describe, op_type_of, with_inner_nodes
from qnnc.quantization.graph import Graph, attribute, operand

CONVOLUTION_OPS = frozenset({"Conv", "ConvTranspose"})
PRODUCT_OPS = CONVOLUTION_OPS | {"Gemm", "MatMul"}

_QUANTIZED_WORDS = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")
_QUANTIZED_OPS = ("QAttention", "QEmbedLayerNormalization", "QGemm")


def is_quantized_op(node: NodeProto) -> bool:
    """Or a branch or a loop that holds one."""
    return any(
        each.op_type in _QUANTIZED_OPS or any(word in each.op_type for word in _QUANTIZED_WORDS)
        for each in with_inner_nodes([node])
    )


def is_product(node: NodeProto) -> bool:
    """In float or in integers, fused or not."""
    return any(word in node.op_type for word in ("Conv", "Gemm", "MatMul", "QAttention"))


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution or a dense layer."""

    graph: Graph
    node: NodeProto
    weights: Array

    @staticmethod
    def of(graph: Graph, node: NodeProto) -> "Layer | None":
        weights = graph.constants.get(operand(node, 1))
        if op_type_of(node) not in PRODUCT_OPS or weights is None or weights.dtype != np.float32:
            return None
        if node.input[0] in graph.constants or not weights.size:
            return None
        layer = Layer(graph, node, weights)
        if not layer.is_convolution:
            return layer if weights.ndim == 2 else None
        if weights.ndim < 3 or layer.groups < 1 or len(weights) % layer.groups:
            raise ModelError(
                f"{describe(node)}: weights {weights.shape} do not suit {layer.groups} group(s)"
            )
        return layer

    @property
    def is_convolution(self) -> bool:
        return self.node.op_type in CONVOLUTION_OPS

    @property
    def groups(self) -> int:
        return attribute(self.node, "group", 1)

    @property
    def input_axis(self) -> int:
        """Where the input has its channels, counted from the back."""
        if self.is_convolution:
            return 1 - self.weights.ndim
        return -2 if attribute(self.node, "transA", 0) else -1

    @property
    def weight_axis(self) -> int:
        """Where the weights have the output's channels."""
        return 0 if self.node.op_type == "Conv" or attribute(self.node, "transB", 0) else 1

    @property
    def blocks(self) -> Array:
        return self.to_blocks(self.weights)

    def to_blocks(self, weights: Array) -> Array:
        """As (groups, outputs of a group, inputs of a group, taps)."""
        blocks = weights.reshape(self.groups, -1, weights.shape[1], prod(weights.shape[2:]))
        return blocks.swapaxes(1, 2) if self.weight_axis else blocks

    def from_blocks(self, blocks: Array) -> Array:
        return (blocks.swapaxes(1, 2) if self.weight_axis else blocks).reshape(self.weights.shape)

    def response(self, blocks: Array, inputs: Array) -> Array:
        """The mean of each output channel, given that of each input channel. Borders aside."""
        sums = np.einsum("goit,gi->go", blocks, inputs.reshape(self.groups, -1)).ravel()
        is_transposed = self.node.op_type == "ConvTranspose"
        return sums / prod(attribute(self.node, "strides", ())) if is_transposed else sums

    @property
    def bias(self) -> Array | None:
        """The node's own, for each output channel. None if it adds anything but such a vector."""
        channels = prod(self.blocks.shape[:2])
        if attribute(self.node, "alpha", 1.0) != 1:
            return None
        if not (name := operand(self.node, 2)):
            return np.zeros(channels, np.float32) if attribute(self.node, "beta", 1) == 1 else None
        bias = self.graph.constants.get(name)
        if bias is None or bias.shape not in ((), (1,), (1, 1), (channels,), (1, channels)):
            return None
        return np.broadcast_to(bias.ravel(), channels)
