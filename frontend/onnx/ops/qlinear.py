"""The com.microsoft ops of ONNX Runtime's QOperator form.

Each becomes dequantize, a float op and quantize, which the rewrites turn into integer ops.
"""

from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import DType, dtype_of, shape_of
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.channels_last import channels_first, channels_last
from qnnc.frontend.onnx.ops.quantization import parameter, read_quantization
from qnnc.frontend.onnx.ops.reductions import softmax_along

_PREFIX = "com.microsoft.QLinear"


def _names(*float_ops: str) -> list[str]:
    return [_PREFIX + name for name in float_ops]


def _float_op(node: Node, *inputs: SSAValue) -> SSAValue:
    return node.as_op(node.op_type.removeprefix(_PREFIX), *inputs)


def _real(node: Node, index: int) -> SSAValue:
    """Input `index`, dequantized by the two inputs that follow it."""
    stored = node.input(index)
    return node.emit(qnn.DequantizeOp(stored, read_quantization(node, index + 1, dtype_of(stored))))


def _stored(node: Node, real: SSAValue, scale_index: int, dtype: DType) -> SSAValue:
    return node.emit(qnn.QuantizeOp(real, read_quantization(node, scale_index, dtype)))


@converts(*_names("Sigmoid", "LeakyRelu", "ReduceMean"))
def unary(node: Node) -> SSAValue:
    return _stored(node, _float_op(node, _real(node, 0)), 3, node.dtype(0))


@converts(*_names("Softmax"))
def softmax(node: Node) -> SSAValue:
    real = softmax_along(node, _real(node, 0), node.integer("axis", -1), node.integer("opset"))
    return _stored(node, real, 3, node.dtype(0))


@converts(*_names("Add", "Mul"))
def binary(node: Node) -> SSAValue:
    return _stored(node, _float_op(node, _real(node, 0), _real(node, 3)), 6, node.dtype(0))


@converts(*_names("Where"))
def where(node: Node) -> SSAValue:
    real = node.select(node.input(0), _real(node, 1), _real(node, 4))
    return _stored(node, real, 7, node.dtype(1))


@converts(*_names("Concat"))
def concat(node: Node) -> SSAValue:
    parts = [_real(node, index) for index in range(2, len(node.tensors), 3)]
    return _stored(node, _float_op(node, *parts), 0, node.dtype(2))


@converts(*_names("AveragePool", "GlobalAveragePool"))
def average_pool(node: Node) -> SSAValue:
    is_last = node.integer("channels_last", 0)
    stored = channels_first(node, node.input(0)) if is_last else node.input(0)
    real = node.emit(qnn.DequantizeOp(stored, read_quantization(node, 1, dtype_of(stored))))
    pooled = _stored(node, _float_op(node, real), 3, dtype_of(stored))
    return channels_last(node, pooled) if is_last else pooled


@converts("com.microsoft.QGemm")
def gemm(node: Node) -> SSAValue:
    lhs = node.transpose(node.input(0), (1, 0) if node.integer("transA", 0) else (0, 1))
    rhs = node.transpose(node.input(3), (0, 1) if node.integer("transB", 0) else (1, 0))
    of_lhs = read_quantization(node, 1, dtype_of(lhs))
    of_rhs = read_quantization(node, 4, dtype_of(rhs))
    # Alpha scales the bias too. As part of a scale, it leaves an ordinary quantized product.
    of_lhs = of_lhs._replace(scale=node.mul(of_lhs.scale, node.real("alpha", 1.0)))
    real_lhs = node.emit(qnn.DequantizeOp(lhs, of_lhs))
    result = node.emit(nn.DenseOp(real_lhs, node.emit(qnn.DequantizeOp(rhs, of_rhs, 0))))
    if node.has_input(6):
        scale, bias = node.mul(of_lhs.scale, of_rhs.scale), node.input(6)
        bias = node.emit(nn.BroadcastOp(bias, broadcast_shapes(shape_of(bias), shape_of(scale))))
        of_bias = qnn.Quantization(scale, node.scalar(0, dtype_of(bias)))
        axis = len(shape_of(bias)) - 1
        result = node.add(result, node.emit(qnn.DequantizeOp(bias, of_bias, axis)))
    if node.has_input(8):
        return _stored(node, result, 7, dtype_of(lhs))
    # Without a zero point the result is float, though a scale still divides it.
    return node.divide(result, parameter(node, 7)) if node.has_input(7) else result
