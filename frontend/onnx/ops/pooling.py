"""Pools."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, Shape, shape_of
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.window_attributes import (
    as_image,
    from_image,
    plane_and_depth,
    read_any_window,
    read_window,
)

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
    in_plane, in_depth = plane_and_depth(window)
    planes = node.emit(make(node.reshape(input, (batch, -1, *image)), in_plane))
    pooled = node.emit(make(node.reshape(planes, (batch, channels, depth, -1)), in_depth))
    return node.reshape(pooled, (batch, channels, -1, *shape_of(planes)[2:]))


@converts("MaxPool", "GlobalMaxPool")
def max_pool(node: Node) -> list[Result]:
    input = node.input(0)
    maxima = _pool(node, input, nn.MaxPool2DOp)
    return [maxima, _indices(node, input, shape_of(maxima))] if node.has_output(1) else [maxima]


def _indices(node: Node, input: SSAValue, pooled: Shape) -> SSAValue:
    """Where the first maximum of each window lies in the flattened input."""
    batch, channels, *image = shape_of(input)
    window = read_any_window(node, input, node.integers("kernel_shape"))
    node.allowance.check([len(image), *map(int, pooled[2:]), *window.kernel], 8)
    coordinates = _coordinates(window, tuple(image), pooled[2:])
    cells = np.asarray(np.ravel_multi_index(tuple(coordinates), image))
    candidates = node.gather(node.reshape(input, (batch, channels, -1)), cells, 2)
    taps = node.reshape(node.emit(nn.ArgMaxOp(candidates, 3)), (batch, channels, -1))
    if node.integer("storage_order", 0):
        cells = np.asarray(np.ravel_multi_index(tuple(coordinates), image, order="F"))
    chosen = node.add(taps, np.arange(0, cells.size, prod(window.kernel)))
    in_plane = node.gather(node.materialize(cells.ravel()), chosen, 0)
    planes = node.reshape(node.count(0, batch * channels, prod(image)), (batch, channels, 1))
    return node.reshape(node.add(in_plane, planes), pooled)


def _coordinates(window: nn.Window, image: Shape, pooled: Shape) -> Array:
    """By axis, window and tap. A tap in the padding repeats its window's first real one."""
    rank = len(image)

    def by_axis(values: Shape) -> Array:
        return np.reshape(values[:rank], (rank, 1, 1))

    starts = np.indices(pooled).reshape(rank, -1, 1) * by_axis(window.strides)
    offsets = np.indices(window.kernel).reshape(rank, 1, -1) * by_axis(window.dilations)
    coordinates = starts + offsets - by_axis(window.padding)
    is_real = ((coordinates >= 0) & (coordinates < by_axis(image))).all(axis=0)
    first = np.take_along_axis(coordinates, is_real.argmax(axis=1).reshape(1, -1, 1), axis=2)
    return np.where(is_real, coordinates, first).clip(0, by_axis(image) - 1)


@converts("AveragePool", "GlobalAveragePool")
def average_pool(node: Node) -> SSAValue:
    count_padding = bool(node.integer("count_include_pad", 0))
    return _pool(node, node.floats(0), partial(nn.AvgPool2DOp, count_padding=count_padding))
