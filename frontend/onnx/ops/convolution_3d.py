"""3-D convolutions, as sums of 2-D ones: one for each plane of the kernel."""

from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import sized_range
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.indexing import take_range
from qnnc.frontend.onnx.ops.window_attributes import plane_and_depth

_SWAP_CHANNELS_AND_DEPTH = (0, 2, 1, 3, 4)


def _kernel_planes(node: Node, weights: SSAValue) -> list[SSAValue]:
    shape = shape_of(weights)
    return [
        node.reshape(take_range(node, weights, 2, range(tap, tap + 1)), shape[:2] + shape[3:])
        for tap in range(shape[2])
    ]


def _padded(node: Node, planes: SSAValue, before: int, after: int) -> SSAValue:
    low, high = (with_extent((0,) * 5, 1, each) for each in (before, after))
    return node.emit(nn.PadOp(planes, node.scalar(0, FLOAT32), low, high))


def convolve_volume(node: Node, input: SSAValue, weights: SSAValue, window: nn.Window) -> SSAValue:
    batch, channels, depth, *image = shape_of(input)
    in_plane, in_depth = plane_and_depth(window)
    geometry = nn.convolution_properties(in_plane, node.integer("group", 1))
    count, _ = in_depth.positions((depth, 1))
    planes = _padded(node, node.transpose(input, _SWAP_CHANNELS_AND_DEPTH), *in_depth.padding[::2])

    def term(tap: int, kernel: SSAValue) -> SSAValue:
        met = sized_range(tap * window.dilations[0], count, window.strides[0])
        images = node.reshape(take_range(node, planes, 1, met), (batch * count, channels, *image))
        return node.emit(nn.Conv2DOp(images, kernel, **geometry))

    sums = reduce(node.add, (term(*each) for each in enumerate(_kernel_planes(node, weights))))
    planes = node.reshape(sums, (batch, count, *shape_of(sums)[1:]))
    return node.transpose(planes, _SWAP_CHANNELS_AND_DEPTH)


def spread_volume(
    node: Node, input: SSAValue, weights: SSAValue, window: nn.Window, extra: Shape
) -> SSAValue:
    """The transposed convolution. `extra` is its output padding."""
    batch, channels, depth, *image = shape_of(input)
    in_plane, in_depth = plane_and_depth(window)
    in_depth.check()
    geometry = nn.transposed_convolution_properties(in_plane, node.integer("group", 1), extra[1:])
    depth, stride, (before, after) = int(depth), window.strides[0], in_depth.padding[::2]
    count = (depth - 1) * stride + in_depth.span(0) - before - after + extra[0]
    if extra[0] < 0 or count < 1:
        raise ModelError(f"pads {window.padding} and output_padding {extra} leave no valid depth")
    node.allowance.check([count], 8)
    planes = node.transpose(input, _SWAP_CHANNELS_AND_DEPTH)
    images = node.reshape(planes, (batch * depth, channels, *image))

    def term(tap: int, kernel: SSAValue) -> SSAValue:
        spread = node.emit(nn.Conv2DTransposeOp(images, kernel, **geometry))
        spread = node.reshape(spread, (batch, depth, *shape_of(spread)[1:]))
        source, gap = np.divmod(np.arange(count) + before - tap * window.dilations[0], stride)
        # A plane of the result that this tap does not reach takes an added plane of zeros.
        source = np.where((gap == 0) & (source >= 0) & (source < depth), source, depth)
        return node.gather(_padded(node, spread, 0, 1), source, 1)

    sums = reduce(node.add, (term(*each) for each in enumerate(_kernel_planes(node, weights))))
    return node.transpose(sums, _SWAP_CHANNELS_AND_DEPTH)
