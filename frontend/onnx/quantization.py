"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import qnn
from qnnc.dialects.tensors import FLOAT16, FLOAT32, DType, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.values import SUB_BYTE_RANGES, Tensor, held_dtype, tensor_dtype


def parameter(node: Node, index: int) -> SSAValue:
    """A scale or zero point. A single value means the same whatever its rank."""
    value = node.input(index)
    shape = shape_of(value)
    return node.reshape(value, ()) if len(shape) > 1 and prod(shape) == 1 else value


def zero_point(node: Node, index: int, dtype: DType) -> SSAValue:
    """Input `index`, or a zero of type `dtype` where it is left out."""
    return parameter(node, index) if node.has_input(index) else node.scalar(0, dtype)


def read_quantization(node: Node, index: int, dtype: DType) -> qnn.Quantization:
    """The scale at `index`, and the zero point that follows it."""
    return qnn.Quantization(parameter(node, index), zero_point(node, index + 1, dtype))


def _float_type(node: Node, attribute: str) -> DType:
    """The type that an attribute names, or else that of the scale."""
    if not (code := node.integer(attribute, 0)):
        return node.tensor(1).stated
    if (dtype := tensor_dtype(code)) not in (FLOAT32, FLOAT16):
        raise UnsupportedError(f"its {attribute} must be float32 or float16")
    return dtype


def _block_size(node: Node, parameters: qnn.Quantization) -> int:
    return 0 if all(map(qnn.is_scalar, parameters)) else node.integer("block_size", 0)


def _quantized_type(node: Node) -> DType:
    code = node.integer("output_dtype", 0)
    if not node.has_input(2):
        return tensor_dtype(code) if code else np.dtype(np.uint8)
    stated = node.tensor(2).stated
    if code and tensor_dtype(code) != stated:
        raise ModelError(f"its output_dtype is {tensor_dtype(code)}, but its zero point {stated}")
    return stated


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> Tensor:
    _float_type(node, "precision")
    input, stated, axis = node.input(0), _quantized_type(node), node.integer("axis", 1)
    to = read_quantization(node, 1, held_dtype(stated))
    if dtype_of(input) == np.int32:
        input = node.cast(input, FLOAT32)
        to = to._replace(scale=node.cast(to.scale, FLOAT32))
    if block_size := _block_size(node, to):
        stored = node.emit(qnn.QuantizeBlocksOp(input, to, axis, block_size))
    else:
        stored = node.emit(qnn.QuantizeOp(input, to, axis))
    if values := SUB_BYTE_RANGES.get(stated):
        stored = node.clamp(stored, values[0], values[-1])
    return Tensor(stored, stated)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Tensor:
    stated, stored, axis = _float_type(node, "output_dtype"), node.input(0), node.integer("axis", 1)
    source = read_quantization(node, 1, dtype_of(stored))
    if block_size := _block_size(node, source):
        return Tensor(node.emit(qnn.DequantizeBlocksOp(stored, source, axis, block_size)), stated)
    return Tensor(node.emit(qnn.DequantizeOp(stored, source, axis)), stated)


def dynamic_quantize(node: Node, input: SSAValue) -> tuple[SSAValue, qnn.Quantization]:
    op = node.builder.insert(qnn.DynamicQuantizeOp(input))
    node.label(op)
    return op.result, qnn.Quantization(op.scale, op.zero_point)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> list[Result]:
    stored, parameters = dynamic_quantize(node, node.floats(0))
    return [stored, *parameters]
