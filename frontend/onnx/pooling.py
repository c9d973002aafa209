"""Pools."""

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.windows import as_image, from_image, read_window


def _window(node: Node, input: SSAValue) -> nn.Window:
    is_global = node.op_type.startswith("Global")
    kernel = shape_of(input)[2:] if is_global else node.integers("kernel_shape")
    return read_window(node, input, kernel)


@converts("MaxPool", "GlobalMaxPool")
def max_pool(node: Node) -> SSAValue:
    input = node.input(0)
    window = _window(node, input)
    return from_image(node, node.emit(nn.MaxPool2DOp(as_image(node, input), window)), input)


@converts("AveragePool", "GlobalAveragePool")
def average_pool(node: Node) -> SSAValue:
    input = node.floats(0)
    window = _window(node, input)
    count_padding = bool(node.integer("count_include_pad", 0))
    pooled = node.emit(nn.AvgPool2DOp(as_image(node, input), window, count_padding))
    return from_image(node, pooled, input)
