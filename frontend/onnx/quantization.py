"""QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx
from xdsl.ir import SSAValue

from qnnc.dialects import qnn
from qnnc.dialects.tensors import DType, dtype_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.node import Node, converts, tensor_dtype


def zero_point(node: Node, index: int, dtype: DType) -> SSAValue:
    """Input `index`, or a zero of type `dtype` where it is left out."""
    return node.input(index) if node.has_input(index) else node.scalar(0, dtype)


def _axis(node: Node) -> int:
    if node.integer("block_size", 0):
        raise UnsupportedError("blocked quantization is not supported")
    return node.integer("axis", 1)


def _require_float32(node: Node, attribute: str) -> None:
    if node.integer(attribute, 0) not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.FLOAT):
        raise UnsupportedError(f"its {attribute} must be float32")


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> SSAValue:
    _require_float32(node, "precision")
    code = node.integer("output_dtype", 0)
    dtype = tensor_dtype(code) if code else np.dtype(np.uint8)
    to = qnn.Quantization(node.input(1), zero_point(node, 2, dtype))
    return node.emit(qnn.QuantizeOp(node.input(0), to, _axis(node)))


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> SSAValue:
    _require_float32(node, "output_dtype")
    stored = node.input(0)
    source = qnn.Quantization(node.input(1), zero_point(node, 2, dtype_of(stored)))
    return node.emit(qnn.DequantizeOp(stored, source, _axis(node)))
