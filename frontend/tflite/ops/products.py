"""Convolutions, pools and matrix products. The file's images are NHWC, and the IR's are NCHW."""

import struct
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_rank
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.tflite.graph import Tensor
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import activated, zero_point_of
from qnnc.frontend.tflite.weighted import Product

_SAME = 0
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _image(node: Node, index: int, order: Shape = _CHANNELS_FIRST) -> SSAValue:
    check_rank(f"input {index}", node.input(index), 4, "channels last")
    return node.transpose(node.input(index), order)


def _finished(node: Node, image: Any) -> SSAValue:
    return node.transpose(activated(node, image).value, _CHANNELS_LAST)


def _window(node: Node, kernel: Shape, image: SSAValue) -> nn.Window:
    strides = node.option("stride_h"), node.option("stride_w")
    dilations = node.option("dilation_h_factor", 1), node.option("dilation_w_factor", 1)
    window, sizes = nn.Window(kernel, strides, dilations), shape_of(image)[2:]
    window.check()
    if node.option("padding") != _SAME:
        return window
    padded = window.with_same_padding(sizes, "upper")
    return replace(padded, same=None) if is_fixed(*sizes) else padded


def _bias(node: Node, index: int) -> SSAValue | None:
    return node.input(index) if node.has_input(index) else None


def _in_output(node: Node, product: Product, input: SSAValue, source: Tensor) -> Any:
    return product.of_integers(input, source, node.output.scale, zero_point_of(node.output))


def _convolved(node: Node, product: Product, index: int, image: SSAValue, has_range: bool) -> Any:
    """`has_range` says whether a float image is quantized by both of its extremes."""
    if (source := node.tensor(index)).dtype.kind == "f":
        return _finished(node, product.of_floats(image, has_range))
    return _finished(node, _in_output(node, product, image, source))


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(node: Node) -> SSAValue:
    is_depthwise, image = node.op_type != "CONV_2D", _image(node, 0)
    weights = _image(node, 1, (3, 0, 1, 2) if is_depthwise else _CHANNELS_FIRST)
    channels, (_, depth, *kernel) = shape_of(image)[1], shape_of(weights)
    if not is_fixed(channels, *shape_of(weights)):
        raise SizeNeeded.of(channels, *shape_of(weights))
    groups = max(channels // depth, 1)
    properties = nn.convolution_properties(_window(node, tuple(kernel), image), groups)
    product = Product(node, nn.Conv2DOp, weights, node.tensor(1), _bias(node, 2), properties)
    has_range = is_depthwise or groups > 1 or np.unique(node.tensor(1).scales).size > 1
    return _convolved(node, product, 0, image, has_range)


def _transposed(
    node: Node, input: int, bias: int, is_same: bool, strides: Shape, sizes: list[int] | None
) -> Any:
    """The padding is that of the convolution which would lead from the result to the input."""
    image, weights = _image(node, input), _image(node, 1, (3, 0, 1, 2))
    window = nn.Window(shape_of(weights)[2:], strides)
    window.check()
    before, after = list[int](), list[int]()
    for axis, (size, taps, stride) in enumerate(
        zip(shape_of(image)[2:], window.kernel, strides, strict=True)
    ):
        whole = (size - 1) * stride + taps
        wanted = sizes[axis] if sizes else whole - max(taps - stride, 0) * is_same
        cut = taps - 1 - (wanted - 1) % stride if is_same else 0
        if not is_fixed(cut, whole - wanted):
            raise SizeNeeded.of(size, wanted)
        before.append(max(cut, 0) // 2)
        after.append(whole - wanted - before[-1])
    window = replace(window, padding=(*before, *(max(each, 0) for each in after)))
    added = tuple(max(-each, 0) for each in after)
    properties = nn.transposed_convolution_properties(window, 1, added)
    product = Product(
        node, nn.Conv2DTransposeOp, weights, node.tensor(1), _bias(node, bias), properties
    )
    return _convolved(node, product, input, image, has_range=True)


@converts("TRANSPOSE_CONV")
def transposed_convolution(node: Node) -> SSAValue:
    """A shape that only the data holds is taken to be the declared one, as Micro takes it."""
    shape, declared = node.traced(0, "output shape"), node.output.signature
    if len(shape) != 4:
        raise ModelError(f"its output shape must have 4 sizes, not {len(shape)}")
    is_declared = len(declared) == 4 and min(declared[1:3]) > 0
    is_data = any(isinstance(each, Element) for each in shape[1:3])
    sizes = [*declared] if is_data and is_declared else node.sizes(0, "shape")
    strides = node.option("stride_h"), node.option("stride_w")
    return _transposed(node, 2, 3, node.option("padding") == _SAME, strides, sizes[1:3])


@converts("Convolution2DTransposeBias")
def mediapipe_transposed_convolution(node: Node) -> SSAValue:
    """Its options are a C struct, in which SAME is 1."""
    if len(options := node.option("custom", b"")) < 12:
        raise ModelError("its options are cut short")
    padding, across, down = struct.unpack_from("<3i", options)
    return _transposed(node, 0, 2, padding == 1, (down, across), None)


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool(node: Node) -> SSAValue:
    """The result has the input's scale, whatever the file says."""
    image = _image(node, 0)
    window = _window(node, (node.option("filter_height"), node.option("filter_width")), image)
    if node.op_type == "MAX_POOL_2D":
        pooled = nn.MaxPool2DOp(image, window)
    elif node.op_type == "L2_POOL_2D":
        pooled = nn.SqrtOp(node.emit(nn.AvgPool2DOp(node.mul(image, image), window)))
    else:
        pooled = (nn.AvgPool2DOp if node.dtype(0).kind == "f" else qnn.MeanPool2DOp)(image, window)
    return _finished(node, node.wrap(node.emit(pooled)))


def _multiplied(node: Node, product: Product, input: SSAValue) -> Any:
    if node.dtype(0).kind == "f":
        return product.of_floats(input, node.option("asymmetric_quantize_inputs", False))
    return _in_output(node, product, input, node.tensor(0))


@converts("FULLY_CONNECTED")
def fully_connected(node: Node) -> Any:
    if node.option("weights_format", 0):
        raise UnsupportedError("shuffled weights are not supported")
    shape, (_, depth) = node.shape(0), check_rank("its weights", node.input(1), 2, "units x depth")
    product = Product(node, nn.DenseOp, node.input(1), node.tensor(1), _bias(node, 2))
    keeps_rank = node.option("keep_num_dims", False)
    input = (
        node.input(0) if keeps_rank else node.reshape(node.input(0), (prod(shape) // depth, depth))
    )
    if node.dtype(0) == np.uint8:
        return activated(node, product.through_float64(input, node.tensor(0), node.output))
    return activated(node, _multiplied(node, product, input))


@converts("BATCH_MATMUL")
def batch_matmul(node: Node) -> Any:
    def operand(index: int, option: str) -> SSAValue:
        rank = len(node.shape(index))
        if not node.option(option, False):
            return node.input(index)
        return node.transpose(node.input(index), (*range(rank - 2), rank - 1, rank - 2))

    if min(len(node.shape(0)), len(node.shape(1))) < 2:
        raise ModelError(f"shapes {node.shape(0)} and {node.shape(1)} must have rank 2 or more")
    product = Product(node, nn.BatchMatmulOp, operand(1, "adj_y"), node.tensor(1))
    return _multiplied(node, product, operand(0, "adj_x"))
