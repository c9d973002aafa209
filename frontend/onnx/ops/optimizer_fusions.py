"""The com.microsoft ops that ONNX Runtime's optimizer writes, taken apart again."""

from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import AttributeProto, NodeProto, helper
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_rank
from qnnc.dialects.tensors import FLOAT32
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, Result, converts, node_name
from qnnc.frontend.onnx.ops.functions import tanh_gelu
from qnnc.frontend.onnx.ops.normalization import inverse_rms, standardize
from qnnc.frontend.onnx.ops.products import scaled_matmul
from qnnc.frontend.onnx.ops.quantization import dynamic_quantize, parameter, zero_point

_EPSILON = 1e-12
_ACTIVATIONS = (
    *("Celu", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid"),
    *("Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
)


def quantization_of(node: Node, stored: int, scale: int, offset: int) -> qnn.Quantization:
    return qnn.Quantization(parameter(node, scale), zero_point(node, offset, node.dtype(stored)))


def biased(node: Node, value: SSAValue, index: int) -> SSAValue:
    return node.add(value, node.input(index)) if node.has_input(index) else value


@converts("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(node: Node) -> SSAValue:
    of_lhs, of_rhs = quantization_of(node, 0, 2, 4), quantization_of(node, 1, 3, 5)
    return biased(node, scaled_matmul(node, node.input(0), of_lhs, node.input(1), of_rhs), 6)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(node: Node) -> SSAValue:
    lhs, of_lhs = dynamic_quantize(node, node.floats(0))
    product = scaled_matmul(node, lhs, of_lhs, node.input(1), quantization_of(node, 1, 2, 3))
    return biased(node, product, 4)


@converts("com.microsoft.BiasGelu")
def bias_gelu(node: Node) -> SSAValue:
    return node.emit(nn.GeluOp(biased(node, node.floats(0), 1)))


@converts("com.microsoft.FastGelu")
def fast_gelu(node: Node) -> SSAValue:
    return tanh_gelu(node, biased(node, node.floats(0), 1))


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(node: Node) -> list[Result]:
    total = node.add(biased(node, node.floats(0), 4), node.input(1))
    values, *statistics = standardize(node, total, (-1,), _EPSILON)
    result = biased(node, node.mul(values, node.input(2)), 3)
    return [result, *(Tensor(each, FLOAT32) for each in statistics), total]


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(node: Node) -> list[Result]:
    total = node.add(biased(node, node.floats(0), 3), node.input(1))
    factor = inverse_rms(node, total, (-1,), _EPSILON)
    result = node.mul(node.mul(total, factor), node.input(2))
    return [result, Tensor(node.mul(factor, 0), FLOAT32), Tensor(factor, FLOAT32), total]


@converts("com.microsoft.FusedMatMul")
def fused_matmul(node: Node) -> SSAValue:
    def operand(index: int, name: str) -> SSAValue:
        axes = list(range(len(node.shape(index))))
        if node.integer(f"transBatch{name}", 0) and len(axes) > 2:
            axes = [*axes[1:-1], 0, axes[-1]]
        if node.integer(f"trans{name}", 0):
            axes[-2:] = axes[-2:][::-1]
        return node.transpose(node.floats(index), axes)

    product, alpha = node.as_op("MatMul", operand(0, "A"), operand(1, "B")), node.real("alpha", 1.0)
    return product if alpha == 1 else node.mul(product, alpha)


def _activate(node: Node, value: SSAValue, parameters: dict[str, float]) -> SSAValue:
    if not (kind := node.string("activation", "")):
        return value
    if kind not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {kind!r} is not supported")
    proto = NodeProto(name=node_name(node.proto), op_type=kind)
    proto.attribute.extend(helper.make_attribute(*each) for each in parameters.items())
    # At opset 10, Clip too takes its parameters as attributes.
    return replace(node, proto=proto, opset=10).as_op(kind, value)


@converts("com.microsoft.FusedConv")
def fused_conv(node: Node) -> SSAValue:
    operands = (node.value(index) for index in range(3) if index < 2 or node.has_input(index))
    return fused_activation(node, biased(node, node.as_op("Conv", *operands), 3))


def fused_activation(node: Node, value: SSAValue) -> SSAValue:
    names = ("min", "max") if node.string("activation", "") == "Clip" else ("alpha", "beta")
    values = node.attribute("activation_params", AttributeProto.FLOATS, ())
    return _activate(node, value, dict(zip(names, values, strict=False)))


@converts("com.microsoft.FusedGemm")
def fused_gemm(node: Node) -> SSAValue:
    operands = (node.value(index) for index in range(3) if index < 2 or node.has_input(index))
    names = (each.name for each in node.proto.attribute if each.name.startswith("activation_"))
    parameters = {name.removeprefix("activation_"): node.real(name) for name in names}
    return _activate(node, node.as_op("Gemm", *operands), parameters)


@converts("com.microsoft.QEmbedLayerNormalization")
def embed_layer_normalization(node: Node) -> list[Result]:
    batch, tokens = check_rank("input_ids", node.input(0), 2, "batch x tokens")

    def real(index: int, stored: SSAValue) -> SSAValue:
        # The five quantized inputs are followed by the mask, their scales and their zero points.
        return node.emit(
            qnn.DequantizeOp(stored, quantization_of(node, index, index + 6, index + 11))
        )

    def looked_up(index: int, ids: SSAValue) -> SSAValue:
        rows = check_rank("an embedding", node.input(index), 2, "ids x features")[0]
        ids = checked_indices(node, ids, 0, rows - 1)  # unlike Gather, it takes no negative one
        return real(index, node.gather(node.input(index), ids, 0))

    embeddings = [
        looked_up(2, node.input(0)),
        real(3, take_range(node, node.input(3), 0, whole_range(tokens))),
    ]
    if node.has_input(1):
        embeddings.append(looked_up(4, node.input(1)))
    values = standardize(node, reduce(node.add, embeddings), (-1,), _EPSILON).values
    result = node.add(node.mul(values, real(5, node.input(5))), real(6, node.input(6)))
    if not node.has_input(7):
        return [result, node.emit(nn.BroadcastOp(node.scalar(0, np.dtype(np.int32)), (batch,)))]
    is_word = node.cast(node.equal(node.input(7), 1), np.dtype(np.int32))
    return [result, node.reshape(node.emit(nn.ReduceSumOp(is_word, [1])), (batch,))]
