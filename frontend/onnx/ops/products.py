"""Convolutions and matrix products: float, integer and QLinear."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import broadcast_shapes
from qnnc.dialects.tensors import FLOAT32, Shape, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import Value, empty, is_empty, shape_of_value
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.convolution_3d import as_volume, spread_volume, stack_planes
from qnnc.frontend.onnx.ops.quantization import read_quantization, zero_point
from qnnc.frontend.onnx.ops.window_attributes import (
    as_image,
    from_image,
    read_any_window,
    read_transposed_window,
    read_window,
)
from qnnc.transforms.integer_ranges import exact_product


def _kernel(node: Node, weights: SSAValue) -> Shape:
    kernel = shape_of(weights)[2:]
    if (stated := node.integers("kernel_shape", kernel)) != kernel:
        raise ModelError(f"kernel_shape {stated} does not match weights {shape_of(weights)}")
    return kernel


class _Planar(NamedTuple):
    """A convolution over 1, 2 or 3 axes, as one over 2."""

    images: SSAValue
    weights: SSAValue
    geometry: dict[str, Attribute | None]
    restore: Callable[[SSAValue], SSAValue]
    """Gives the result its own spatial axes."""


def _planar(node: Node, input: SSAValue, weights: SSAValue, zero: SSAValue) -> _Planar:
    """`zero` is what the padding holds."""
    kernel = _kernel(node, weights)
    if len(shape_of(input)) == 5:
        window = read_any_window(node, input, kernel)
        images, weights, window = stack_planes(node, input, weights, zero, window)
        restore = partial(as_volume, node, batch=shape_of(input)[0])
    else:
        window = read_window(node, input, kernel)
        images, weights = as_image(node, input), as_image(node, weights)
        restore = partial(from_image, node, input=input)
    geometry = nn.convolution_properties(window, node.integer("group", 1))
    return _Planar(images, weights, geometry, restore)


def _biased(node: Node, sums: SSAValue) -> SSAValue:
    return node.emit(nn.BiasAddOp(sums, node.input(2), axis=1)) if node.has_input(2) else sums


@converts("Conv")
def conv(node: Node) -> SSAValue:
    zero = node.scalar(0, FLOAT32)
    images, weights, geometry, restore = _planar(node, node.floats(0), node.floats(1), zero)
    return restore(_biased(node, node.emit(nn.Conv2DOp(images, weights, **geometry))))


@converts("ConvTranspose")
def conv_transpose(node: Node) -> SSAValue:
    input, weights = node.floats(0), node.floats(1)
    window, extra = read_transposed_window(node, input, _kernel(node, weights))
    if len(shape_of(input)) == 5:
        return _biased(node, spread_volume(node, input, weights, window, extra))
    geometry = nn.transposed_convolution_properties(window, node.integer("group", 1), extra)
    op = nn.Conv2DTransposeOp(as_image(node, input), as_image(node, weights), **geometry)
    return from_image(node, _biased(node, node.emit(op)), input)


@converts("ConvInteger")
def conv_integer(node: Node) -> SSAValue:
    zero, of_weights = zero_point(node, 2, node.dtype(0)), zero_point(node, 3, node.dtype(1))
    images, weights, geometry, restore = _planar(node, node.input(0), node.input(1), zero)
    return restore(node.emit(qnn.Conv2DOp(images, zero, weights, of_weights, "int32", **geometry)))


@converts("QLinearConv")
def qlinear_conv(node: Node) -> SSAValue:
    zero = node.input(2)
    images, weights, geometry, restore = _planar(node, node.input(0), node.input(3), zero)
    qnn.Forms(node.shape(0), None, reduced=1).check("x_scale", node.input(1), [FLOAT32])
    qnn.Forms(node.shape(3), 0, reduced=1).check("w_scale", node.input(4), [FLOAT32])
    sums = node.emit(exact_product(qnn.Conv2DOp, images, zero, weights, node.input(5), **geometry))
    bias = node.input(8) if node.has_input(8) else None
    scale = node.mul(node.input(1), node.input(4))
    source = qnn.Quantization(scale, node.scalar(0, dtype_of(sums)))
    to = qnn.Quantization(node.input(6), node.input(7))
    return restore(node.emit(qnn.RequantizeOp(sums, source, to, 1, bias)))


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


def zeros(node: Node, shape: Shape) -> Value:
    """The result of a product that has an empty operand."""
    if 0 in shape:
        return empty(shape, node.dtype(0))
    return node.emit(nn.BroadcastOp(node.scalar(0, node.dtype(0)), shape))


def _product_shape(lhs: Shape, rhs: Shape) -> Shape:
    if not lhs or not rhs or lhs[-1] != rhs[-2:][0]:
        raise ModelError(f"shapes {lhs} and {rhs} cannot be multiplied as matrices")
    columns = rhs[-1:] if len(rhs) > 1 else ()
    return (*broadcast_shapes(lhs[:-2], rhs[:-2]), *lhs[-2:-1], *columns)


def matrix_product(node: Node, lhs: Value, rhs: Value) -> Value:
    """NumPy's matmul, of any numbers."""

    def multiply(dense: bool, lhs: SSAValue, rhs: SSAValue) -> nn.Product:
        return (nn.DenseOp if dense else nn.BatchMatmulOp)(lhs, rhs)

    if is_empty(lhs) or is_empty(rhs):
        return zeros(node, _product_shape(shape_of_value(lhs), shape_of_value(rhs)))
    lhs, rhs = node.materialize(lhs), node.materialize(rhs)
    if dtype_of(lhs) == FLOAT32:
        return _matmul(node, lhs, rhs, multiply)
    # Only float32 has a kernel, so all the terms are stored, and then summed.
    left, right = shape_of(lhs), shape_of(rhs)
    shape = _product_shape(left, right)
    right = right if len(right) > 1 else (*right, 1)
    terms = node.mul(
        node.reshape(lhs, (*left, 1)), node.reshape(rhs, (*right[:-2], 1, *right[-2:]))
    )
    return node.reshape(node.emit(nn.ReduceSumOp(terms, [-2])), shape)


@converts("MatMul")
def matmul(node: Node) -> Value:
    return matrix_product(node, node.value(0), node.value(1))


def _with_vector_zero_point(
    node: Node, stored: SSAValue, offset: SSAValue
) -> tuple[SSAValue, SSAValue]:
    if len(shape_of(offset)) < 2:
        return stored, offset
    # Zero points that differ from matrix to matrix are no vector, so they are subtracted first.
    wide = np.dtype(np.int16)
    if dtype_of(stored).itemsize > 1:
        raise UnsupportedError("only 8-bit operands may have zero points of rank 2 or more")
    return node.subtract(node.cast(stored, wide), node.cast(offset, wide)), node.scalar(0, wide)


def _integer_matmul(node: Node, *operands: SSAValue, may_wrap: bool = False) -> SSAValue:
    """`operands` are the two matrices, each followed by its zero point."""
    lhs, lhs_zero_point = _with_vector_zero_point(node, *operands[:2])
    rhs, rhs_zero_point = _with_vector_zero_point(node, *operands[2:])

    def multiply(dense: bool, lhs: SSAValue, rhs: SSAValue) -> nn.Product:
        kind = qnn.DenseOp if dense else qnn.BatchMatmulOp
        if may_wrap:
            return kind(lhs, lhs_zero_point, rhs, rhs_zero_point)
        return exact_product(kind, lhs, lhs_zero_point, rhs, rhs_zero_point)

    return _matmul(node, lhs, rhs, multiply)


@converts("MatMulInteger")
def matmul_integer(node: Node) -> SSAValue:
    lhs, rhs = node.input(0), node.input(1)
    offsets = zero_point(node, 2, dtype_of(lhs)), zero_point(node, 3, dtype_of(rhs))
    return _integer_matmul(node, lhs, offsets[0], rhs, offsets[1], may_wrap=True)


def _broadcastable_scale(
    node: Node, scale: SSAValue, matrix: SSAValue, reduced_axis: int, other: SSAValue
) -> SSAValue:
    """The scale of each row or column of `matrix`, shaped for its product with `other`."""
    shape, of_matrix = shape_of(scale), shape_of(matrix)
    if qnn.is_scalar(scale):
        return node.reshape(scale, ())
    if len(shape) == 1 and reduced_axis == -1:
        shape = (*shape, 1)
    full = (1,) * (len(of_matrix) - len(shape)) + shape
    is_inside = len(full) == len(of_matrix) > 1 and broadcast_shapes(full, of_matrix) == of_matrix
    if not is_inside or full[reduced_axis] != 1:
        raise ModelError(
            f"a scale of shape {shape_of(scale)} must have one value for all of {of_matrix}, "
            f"or one for each {'row' if reduced_axis == -1 else 'column'}"
        )
    if len(shape_of(other)) == 1:  # the product lacks the axis that `other` would have given it
        shape = tuple(np.delete(full, reduced_axis).tolist())
    return node.reshape(scale, shape)


def scaled_matmul(
    node: Node, lhs: SSAValue, of_lhs: qnn.Quantization, rhs: SSAValue, of_rhs: qnn.Quantization
) -> SSAValue:
    """The product of two quantized tensors, in integers, with a float result.

    ONNX Runtime's optimizer takes the scales from a Mul, in either order. So each broadcasts
    against the result, whichever operand it is named after.
    """
    sums = _integer_matmul(node, lhs, of_lhs.zero_point, rhs, of_rhs.zero_point)
    result = shape_of(sums)

    def fitted(scale: SSAValue) -> SSAValue:
        if qnn.is_scalar(scale):
            return node.reshape(scale, ())
        shape = shape_of(scale)
        if len(shape) > max(len(result), 1):  # a product with a vector lacks an axis
            if len(shape_of(lhs)) == 1 and shape[-2] == 1:
                shape = (*shape[:-2], shape[-1])
            elif len(shape_of(rhs)) == 1 and shape[-1] == 1:
                shape = shape[:-1]
        if broadcast_shapes(shape, result) != result:
            raise ModelError(
                f"a scale of shape {shape_of(scale)} does not fit a result of {result}"
            )
        return node.reshape(scale, shape)

    scale = node.mul(fitted(of_lhs.scale), fitted(of_rhs.scale))
    return node.mul(node.cast(sums, FLOAT32), scale)


@converts("QLinearMatMul")
def qlinear_matmul(node: Node) -> SSAValue:
    lhs, rhs = node.input(0), node.input(3)
    of_lhs, of_rhs, to = (read_quantization(node, index, dtype_of(lhs)) for index in (1, 4, 6))
    if not all(map(qnn.is_scalar, to)):
        raise UnsupportedError("its output must have one scale and one zero point")
    sums = _integer_matmul(node, lhs, of_lhs.zero_point, rhs, of_rhs.zero_point)
    by_row = _broadcastable_scale(node, of_lhs.scale, lhs, -1, rhs)
    scale = node.mul(by_row, _broadcastable_scale(node, of_rhs.scale, rhs, -2, lhs))
    if len(shape_of(scale)) < 2:
        source = qnn.Quantization(scale, node.scalar(0, dtype_of(sums)))
        return node.emit(qnn.RequantizeOp(sums, source, to, -1))
    # The same arithmetic, spelled out, for scales that lie along no single axis.
    steps = node.mul(node.cast(sums, FLOAT32), node.divide(scale, to.scale))
    return node.emit(qnn.QuantizeOp(steps, to._replace(scale=node.scalar(1, FLOAT32))))


@converts("Gemm")
def gemm(node: Node) -> Value:
    def matrix(index: int, transposed: bool) -> Value:
        value, axes = node.value(index), list(range(len(node.shape(index))))
        if transposed:
            axes[-2:] = axes[-2:][::-1]
        if not isinstance(value, SSAValue) and is_empty(value):
            return value.transpose(axes)
        return node.transpose(node.input(index), axes)

    def scaled(value: Value, attribute: str) -> Value:
        if (factor := node.real(attribute, 1.0)) == 1:
            return value
        if node.dtype(0).kind != "f" and not factor.is_integer():
            raise UnsupportedError(f"with integers, {attribute} must be whole, not {factor}")
        return node.mul(value, factor)

    lhs = matrix(0, transposed=bool(node.integer("transA", 0)))
    is_transposed = bool(node.integer("transB", 0))
    if node.dtype(0) == FLOAT32 and not is_empty(lhs) and not is_empty(node.value(1)):
        weights = node.materialize(matrix(1, not is_transposed))
        result = node.emit(nn.DenseOp(node.materialize(lhs), weights))
    elif is_empty(result := matrix_product(node, lhs, matrix(1, is_transposed))):
        return result
    result = scaled(result, "alpha")
    if node.has_input(2) and node.real("beta", 1.0):
        result = node.add(result, scaled(node.input(2), "beta"))
    return result
