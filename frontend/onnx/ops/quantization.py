"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import qnn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import FLOAT32, DType, Shape, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import known
from qnnc.frontend.onnx.element_types import (
    HALVES,
    SUB_BYTE_RANGES,
    Tensor,
    held_dtype,
    small_float_format,
    tensor_dtype,
)
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.float16_rounding import rounded
from qnnc.frontend.onnx.ops.scale_layout import ScaleLayout
from qnnc.frontend.onnx.ops.small_floats import decoded, decoded_input, encoded


def parameter(node: Node, index: int) -> SSAValue:
    """A scale or zero point. A single value means the same whatever its rank."""
    value = decoded_input(node, index)
    shape = shape_of(value)
    return node.reshape(value, ()) if len(shape) > 1 and prod(shape) == 1 else value


def zero_point(node: Node, index: int, dtype: DType) -> SSAValue:
    """Input `index`, or a zero of type `dtype` where it is left out."""
    return parameter(node, index) if node.has_input(index) else node.scalar(0, dtype)


def read_quantization(node: Node, index: int, dtype: DType) -> qnn.Quantization:
    """The scale at `index`, and the zero point that follows it."""
    return qnn.Quantization(parameter(node, index), zero_point(node, index + 1, dtype))


def _float_type(node: Node, attribute: str, default: DType) -> DType:
    if not (code := node.integer(attribute, 0)):
        return default
    if (dtype := tensor_dtype(code)).name not in ("float32", *HALVES):
        raise UnsupportedError(f"its {attribute} must be float32, float16 or bfloat16")
    return dtype


def _precision(node: Node) -> DType:
    """The type of the division. Where no definition names one, ONNX Runtime takes float32."""
    is_defined = node.op_type == "QuantizeLinear" and node.opset >= 23
    return _float_type(node, "precision", node.tensor(1).stated if is_defined else FLOAT32)


def _block_size(node: Node, parameters: qnn.Quantization) -> int:
    block_size = node.integer("block_size", 0)
    return 0 if all(map(qnn.is_scalar, parameters)) else block_size


def _divisor(node: Node, scale: SSAValue, shape: Shape, axis: int, block_size: int) -> SSAValue:
    """The scale, shaped to broadcast against the input."""
    if qnn.is_scalar(scale):
        return node.reshape(scale, ())
    axis = check_axis(axis, shape)
    if not block_size:
        return node.reshape(scale, (-1, *[1] * len(shape[axis + 1 :])))
    return node.gather(scale, node.divide(node.count(0, shape[axis]), block_size), axis)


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
    input, stated, axis = node.input(0), _quantized_type(node), node.integer("axis", 1)
    if format := small_float_format(stated):
        return Tensor(_quantize_to_floats(node, format), stated)
    to = read_quantization(node, 1, held_dtype(stated))
    if dtype_of(input) == np.int32:
        input = node.cast(input, FLOAT32)
        to = to._replace(scale=node.cast(to.scale, FLOAT32))
    block_size = _block_size(node, to)

    def quantize(real: SSAValue, to: qnn.Quantization) -> SSAValue:
        if block_size and not all(map(qnn.is_scalar, to)):
            return node.emit(qnn.QuantizeBlocksOp(real, to, axis, block_size))
        return node.emit(qnn.QuantizeOp(real, to, axis))

    stored = quantize(input, to)  # which checks the parameters' shapes
    if (precision := _precision(node)).name in HALVES:
        # float32 has over twice the digits, so its quotient rounds as the true one would.
        scale = _divisor(node, rounded(node, to.scale, precision), node.shape(0), axis, block_size)
        steps = rounded(node, node.divide(rounded(node, input, precision), scale), precision)
        stored = quantize(steps, to._replace(scale=node.scalar(1, FLOAT32)))
    if values := SUB_BYTE_RANGES.get(stated.name):
        stored = node.clamp(stored, values[0], values[-1])
    return Tensor(stored, stated)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Tensor:
    stored, axis = node.input(0), node.integer("axis", 1)
    like = node.tensor(1).stated
    stated = _float_type(node, "output_dtype", FLOAT32 if small_float_format(like) else like)
    if small_float_format(node.tensor(0).stated):
        return Tensor(rounded(node, _dequantize_floats(node), stated), stated)
    source = read_quantization(node, 1, dtype_of(stored))
    if block_size := _block_size(node, source):
        real = node.emit(qnn.DequantizeBlocksOp(stored, source, axis, block_size))
    else:
        real = node.emit(qnn.DequantizeOp(stored, source, axis))
    return Tensor(rounded(node, real, stated), stated)


def _float_parameters(node: Node) -> tuple[ScaleLayout, SSAValue, SSAValue | None]:
    """For a small float. Its zero point is nearly always 0, and is then left out."""
    scale, offset = parameters = read_quantization(node, 1, FLOAT32)
    layout = ScaleLayout(
        node, node.shape(0), node.integer("axis", 1), _block_size(node, parameters)
    )
    scale = layout.parameter("its scale", node.cast(scale, FLOAT32))
    offset = layout.parameter("its zero point", offset)
    bits = known(node.value(2) if node.has_input(2) else offset)
    return layout, scale, offset if bits is None or bits.any() else None


def _quantize_to_floats(node: Node, format: str) -> SSAValue:
    (layout, scale, offset), precision = _float_parameters(node), _precision(node)
    real = layout.split(node.cast(node.input(0), FLOAT32))
    steps = node.divide(rounded(node, real, precision), rounded(node, scale, precision))
    steps = rounded(node, steps, precision)
    return layout.join(encoded(node, steps if offset is None else node.add(steps, offset), format))


def _dequantize_floats(node: Node) -> SSAValue:
    if node.has_input(2) and node.tensor(2).stated != node.tensor(0).stated:
        raise ModelError(f"its zero point is {node.tensor(2).stated}, not {node.tensor(0).stated}")
    layout, scale, offset = _float_parameters(node)
    steps = decoded(node, layout.split(node.input(0)), node.tensor(0).stated)
    return layout.join(node.mul(steps if offset is None else node.subtract(steps, offset), scale))


def dynamic_quantize(node: Node, input: SSAValue) -> tuple[SSAValue, qnn.Quantization]:
    op = node.builder.insert(qnn.DynamicQuantizeOp(input))
    node.label(op)
    return op.result, qnn.Quantization(op.scale, op.zero_point)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> list[Result]:
    stored, parameters = dynamic_quantize(node, node.floats(0))
    return [stored, *parameters]
