"""Convolutions and matrix products: float, integer and QLinear."""

from collections.abc import Callable
from math import prod

import numpy as np
from xdsl.ir import Attribute, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT32, Shape, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.quantization import zero_point
from qnnc.frontend.onnx.windows import as_image, from_image, read_transposed_window, read_window
from qnnc.transforms.ranges import exact_product


def _kernel(node: Node, weights: SSAValue) -> Shape:
    kernel = shape_of(weights)[2:]
    if (stated := node.integers("kernel_shape", kernel)) != kernel:
        raise ModelError(f"kernel_shape {stated} does not match weights {shape_of(weights)}")
    return kernel


def _geometry(node: Node, input: SSAValue, weights: SSAValue) -> dict[str, Attribute | None]:
    window = read_window(node, input, _kernel(node, weights))
    return nn.convolution_properties(window, node.integer("group", 1))


@converts("Conv", "ConvTranspose")
def conv(node: Node) -> SSAValue:
    input, weights = node.floats(0), node.floats(1)
    if node.op_type == "Conv":
        kind, geometry = nn.Conv2DOp, _geometry(node, input, weights)
    else:
        window, extra = read_transposed_window(node, input, _kernel(node, weights))
        kind = nn.Conv2DTransposeOp
        geometry = nn.transposed_convolution_properties(window, node.integer("group", 1), extra)
    result = node.emit(kind(as_image(node, input), as_image(node, weights), **geometry))
    if node.has_input(2):
        result = node.emit(nn.BiasAddOp(result, node.input(2), axis=1))
    return from_image(node, result, input)


@converts("ConvInteger")
def conv_integer(node: Node) -> SSAValue:
    input, weights = node.input(0), node.input(1)
    geometry = _geometry(node, input, weights)
    op = qnn.Conv2DOp(
        as_image(node, input),
        zero_point(node, 2, dtype_of(input)),
        as_image(node, weights),
        zero_point(node, 3, dtype_of(weights)),
        "int32",
        **geometry,
    )
    return from_image(node, node.emit(op), input)


@converts("QLinearConv")
def qlinear_conv(node: Node) -> SSAValue:
    input, weights = node.input(0), node.input(3)
    geometry = _geometry(node, input, weights)
    qnn.Forms(shape_of(input), None, reduced=1).check("x_scale", node.input(1), [FLOAT32])
    qnn.Forms(shape_of(weights), 0, reduced=1).check("w_scale", node.input(4), [FLOAT32])
    operands = as_image(node, input), node.input(2), as_image(node, weights), node.input(5)
    sums = node.emit(exact_product(qnn.Conv2DOp, *operands, **geometry))
    bias = node.input(8) if node.has_input(8) else None
    return from_image(node, _requantize(node, sums, 1, bias), input)


def _requantize(node: Node, sums: SSAValue, axis: int, bias: SSAValue | None = None) -> SSAValue:
    """The output of a QLinear op, whose inputs 1 and 4 are scales and 6 and 7 describe it."""
    scale = node.emit(nn.MulOp(node.input(1), node.input(4)))
    source = qnn.Quantization(scale, node.scalar(0, dtype_of(sums)))
    to = qnn.Quantization(node.input(6), node.input(7))
    return node.emit(qnn.RequantizeOp(sums, source, to, axis, bias))


def _matmul(
    node: Node,
    lhs: SSAValue,
    rhs: SSAValue,
    multiply: Callable[[bool, SSAValue, SSAValue], nn.Product],
) -> SSAValue:
    """NumPy's matmul. `multiply` is told whether to make a dense op or a batch_matmul."""
    lhs_rank, rhs_rank = len(shape_of(lhs)), len(shape_of(rhs))
    if rhs_rank == 1:
        column = node.emit(multiply(True, lhs, node.reshape(rhs, (1, -1))))
        return node.reshape(column, shape_of(column)[:-1])
    if rhs_rank == 2:
        return node.emit(multiply(True, lhs, node.emit(nn.TransposeOp(rhs, (1, 0)))))
    if lhs_rank == 1:
        row = node.emit(multiply(False, node.reshape(lhs, (1, -1)), rhs))
        return node.reshape(row, shape_of(row)[:-2] + shape_of(row)[-1:])
    return node.emit(multiply(False, lhs, rhs))


@converts("MatMul")
def matmul(node: Node) -> SSAValue:
    def multiply(dense: bool, lhs: SSAValue, rhs: SSAValue) -> nn.Product:
        return (nn.DenseOp if dense else nn.BatchMatmulOp)(lhs, rhs)

    return _matmul(node, node.input(0), node.input(1), multiply)


def _integer_operand(node: Node, index: int, zero_point_index: int) -> tuple[SSAValue, SSAValue]:
    stored = node.input(index)
    offset = zero_point(node, zero_point_index, dtype_of(stored))
    shape = shape_of(offset)
    if len(shape) < 2:
        return stored, offset
    if prod(shape) == 1:
        return stored, node.reshape(offset, ())
    # Zero points that differ from matrix to matrix are no vector, so they are subtracted first.
    wide = [node.emit(nn.CastOp(value, np.int16)) for value in (stored, offset)]
    return node.emit(nn.SubtractOp(*wide)), node.scalar(0, np.dtype(np.int16))


@converts("MatMulInteger")
def matmul_integer(node: Node) -> SSAValue:
    lhs, lhs_zero_point = _integer_operand(node, 0, 2)
    rhs, rhs_zero_point = _integer_operand(node, 1, 3)

    def multiply(dense: bool, lhs: SSAValue, rhs: SSAValue) -> nn.Product:
        kind = qnn.DenseOp if dense else qnn.BatchMatmulOp
        return kind(lhs, lhs_zero_point, rhs, rhs_zero_point)

    return _matmul(node, lhs, rhs, multiply)


@converts("QLinearMatMul")
def qlinear_matmul(node: Node) -> SSAValue:
    lhs, lhs_zero_point = _integer_operand(node, 0, 2)
    rhs, rhs_zero_point = _integer_operand(node, 3, 5)
    qnn.Forms(shape_of(lhs), None, reduced=-1).check("a_scale", node.input(1), [FLOAT32])

    def multiply(dense: bool, lhs: SSAValue, rhs: SSAValue) -> nn.Product:
        kind = qnn.DenseOp if dense else qnn.BatchMatmulOp
        return exact_product(kind, lhs, lhs_zero_point, rhs, rhs_zero_point)

    return _requantize(node, _matmul(node, lhs, rhs, multiply), axis=-1)


@converts("Gemm")
def gemm(node: Node) -> SSAValue:
    def matrix(index: int, transposed: bool) -> SSAValue:
        return node.emit(nn.TransposeOp(node.input(index), (1, 0) if transposed else (0, 1)))

    def scaled(value: SSAValue, attribute: str) -> SSAValue:
        factor = node.real(attribute, 1.0)
        return value if factor == 1 else node.emit(nn.MulOp(value, node.scalar(factor, FLOAT32)))

    lhs = matrix(0, transposed=bool(node.integer("transA", 0)))
    rhs = matrix(1, transposed=not node.integer("transB", 0))
    result = scaled(node.emit(nn.DenseOp(lhs, rhs)), "alpha")
    if node.has_input(2):
        result = node.emit(nn.AddOp(result, scaled(node.input(2), "beta")))
    return result
