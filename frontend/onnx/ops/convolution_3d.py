"""3-D convolutions, in terms of 2-D ones."""

from dataclasses import replace
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import sized_range
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.window_attributes import plane_and_depth

_SWAP_CHANNELS_AND_DEPTH = (0, 2, 1, 3, 4)
_INT32 = np.dtype(np.int32)


def _kernel_planes(node: Node, weights: SSAValue) -> list[SSAValue]:
    shape = shape_of(weights)
    return [
        node.reshape(take_range(node, weights, 2, range(tap, tap + 1)), shape[:2] + shape[3:])
        for tap in range(shape[2])
    ]


def _padded(node: Node, planes: SSAValue, widths: Shape, filler: SSAValue) -> SSAValue:
    low, high = (with_extent((0,) * 5, 1, each) for each in widths)
    return node.emit(nn.PadOp(planes, filler, low, high))


def stack_planes(
    node: Node, volume: SSAValue, weights: SSAValue, filler: SSAValue, window: nn.Window
) -> tuple[SSAValue, SSAValue, nn.Window]:
    """The images, weights and window of a 2-D convolution that gives the result plane by plane.

    An image holds all the planes that its result reads, so each sum is whole, as integers need.
    """
    channels, groups = shape_of(volume)[1], node.integer("group", 1)
    if groups < 1 or channels % groups:
        raise ModelError(f"group must be a positive divisor of {channels} channels, not {groups}")
    in_plane, in_depth = plane_and_depth(window)
    count, _ = in_depth.positions((shape_of(volume)[2], 1))
    planes = node.transpose(volume, _SWAP_CHANNELS_AND_DEPTH)
    planes = _padded(node, planes, in_depth.padding[::2], filler)
    units, per_group, taps, rows, columns = shape_of(weights)
    if groups == 1 or per_group != 1 or in_plane.dilations[0] != 1 or in_plane.same:
        kernel = node.transpose(weights, _SWAP_CHANNELS_AND_DEPTH)
        kernel = node.reshape(kernel, (units, taps * per_group, rows, columns))
        return _as_channels(node, planes, count, in_depth, groups), kernel, in_plane
    # More channels to a group would lose the depthwise kernel.
    kernel = node.reshape(node.transpose(weights, (0, 1, 3, 2, 4)), (units, 1, -1, columns))
    (down, across), (top, left, bottom, right) = in_plane.strides, in_plane.padding
    taller = replace(
        in_plane, strides=(down * taps, across), padding=(top * taps, left, bottom * taps, right)
    )
    return _as_rows(node, planes, count, in_depth), kernel, taller


def _as_channels(
    node: Node, planes: SSAValue, count: int, in_depth: nn.Window, groups: int
) -> SSAValue:
    """Each group has its channels once for each tap."""
    (batch, _, channels, *image), taps = shape_of(planes), in_depth.kernel[0]

    def met_by(tap: int) -> SSAValue:
        met = sized_range(tap * in_depth.dilations[0], count, in_depth.strides[0])
        return node.reshape(take_range(node, planes, 1, met), (-1, channels // groups, *image))

    stacked = node.emit(nn.ConcatenateOp([*map(met_by, range(taps))], 1))
    return node.reshape(stacked, (batch * count, taps * channels, *image))


def _as_rows(node: Node, planes: SSAValue, count: int, in_depth: nn.Window) -> SSAValue:
    """Each row comes once for each tap."""
    (batch, _, channels, height, width), taps = shape_of(planes), in_depth.kernel[0]
    firsts = node.reshape(node.count(0, count, in_depth.strides[0], _INT32), (-1, 1, 1))
    met = node.add(firsts, node.count(0, taps, in_depth.dilations[0], _INT32))
    rows = node.add(node.mul(met, height), node.reshape(node.count(0, height, 1, _INT32), (-1, 1)))
    pixels = node.reshape(node.transpose(planes, (0, 1, 3, 4, 2)), (batch, -1, width, channels))
    images = node.reshape(node.gather(pixels, rows, 1), (-1, height * taps, width, channels))
    return node.transpose(images, (0, 3, 1, 2))


def as_volume(node: Node, images: SSAValue, batch: int) -> SSAValue:
    planes = node.reshape(images, (batch, -1, *shape_of(images)[1:]))
    return node.transpose(planes, _SWAP_CHANNELS_AND_DEPTH)


def spread_volume(
    node: Node, input: SSAValue, weights: SSAValue, window: nn.Window, extra: Shape
) -> SSAValue:
    """The transposed convolution, as a sum over the kernel's planes. `extra` is output padding."""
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
        return node.gather(_padded(node, spread, (0, 1), node.scalar(0, FLOAT32)), source, 1)

    sums = reduce(node.add, (term(*each) for each in enumerate(_kernel_planes(node, weights))))
    return node.transpose(sums, _SWAP_CHANNELS_AND_DEPTH)
