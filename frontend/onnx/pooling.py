"""Pools."""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.windows import as_image, from_image, read_any_window, read_window

MakePool = Callable[[SSAValue, nn.Window], nn.Pool]


def _pool(node: Node, input: SSAValue, make: MakePool) -> SSAValue:
    is_global = node.op_type.startswith("Global")
    kernel = shape_of(input)[2:] if is_global else node.integers("kernel_shape")
    if len(shape_of(input)) == 5:
        return _pool_volume(node, input, read_any_window(node, input, kernel), make)
    window = read_window(node, input, kernel)
    return from_image(node, node.emit(make(as_image(node, input), window)), input)


def _pool_volume(node: Node, input: SSAValue, window: nn.Window, make: MakePool) -> SSAValue:
    """A window is a box, so each plane can be pooled first, and the depth afterwards."""
    batch, channels, depth, *image = shape_of(input)
    kernel, strides, dilations, pads, ceil_mode = astuple(window)
    in_plane = nn.Window(kernel[1:], strides[1:], dilations[1:], pads[1:3] + pads[4:], ceil_mode)
    in_depth = nn.Window(
        (kernel[0], 1), (strides[0], 1), (dilations[0], 1), (pads[0], 0, pads[3], 0), ceil_mode
    )
    planes = node.emit(make(node.reshape(input, (batch, -1, *image)), in_plane))
    pooled = node.emit(make(node.reshape(planes, (batch, channels, depth, -1)), in_depth))
    return node.reshape(pooled, (batch, channels, -1, *shape_of(planes)[2:]))


@converts("MaxPool", "GlobalMaxPool")
def max_pool(node: Node) -> SSAValue:
    return _pool(node, node.input(0), nn.MaxPool2DOp)


@converts("AveragePool", "GlobalAveragePool")
def average_pool(node: Node) -> SSAValue:
    count_padding = bool(node.integer("count_include_pad", 0))
    return _pool(node, node.floats(0), partial(nn.AvgPool2DOp, count_padding=count_padding))
