"""Ops that read an image at places which another tensor gives."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, check_dtype, check_rank
from qnnc.dialects.tensors import ACCUMULATORS, FLOAT32, Shape, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.emit.formulas import Computed, number
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.lazy_constants import Value, empty, known
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.channels_last import channels_first, channels_last
from qnnc.frontend.onnx.ops.small_floats import as_real

_INT32 = np.dtype(np.int32)
_CUBIC = -0.75
_FARTHEST = 2**30
"""In pixels. A place beyond it is moved there, so that an int32 holds its taps."""


class _Tap(NamedTuple):
    """Along one axis, for each point of the grid."""

    pixel: Any
    is_inside: Any
    """None where the padding repeats pixels."""
    weight: Any


def _require_same(role: str, first: int, second: int) -> None:
    if first != second and is_fixed(first, second):
        raise ModelError(f"its inputs differ in their {role}: {first} and {second}")
    if first != second:
        raise SizesDiffer.between(first, second)


@converts("GridSample", "com.microsoft.GridSample")
def grid_sample(node: Node) -> Value:
    shape, points = node.shape(0), node.shape(1)
    if len(shape) < 3 or len(points) != len(shape) or int(points[-1]) != len(shape) - 2:
        raise ModelError(f"a grid of shape {points} does not fit an input of shape {shape}")
    (batch, channels, *image), places = shape, points[:-1]
    _require_same("batch", batch, places[0])
    if 0 in (result := (batch, channels, *places[1:])):
        return empty(result, node.dtype(0))
    grid, last = node.reals(1), len(places)
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic")
    axes = [  # the grid lists the last axis first
        _taps(node, take_range(node, grid, last, range(index, index + 1)), size, mode)
        for index, size in zip(reversed(range(len(image))), image, strict=True)
    ]
    pixels = node.reshape(channels_last(node, node.input(0)), (batch * prod(image), channels))
    images = node.reshape(node.count(0, batch, dtype=_INT32), (batch, *[1] * last))
    sampled = _sample(node, pixels, Computed(node, images), None, axes, tuple(image))
    return channels_first(node, node.cast(sampled, node.dtype(0)))


def _sample(
    node: Node, pixels: SSAValue, row: Any, is_inside: Any, axes: Sequence[list[_Tap]], image: Shape
) -> SSAValue:
    """Interpolates along the first of `axes`. The taps of the earlier axes have led to `row`."""
    if not axes:
        values = node.gather(pixels, node.reshape(row.value, shape_of(row.value)[:-1]), 0)
        return values if is_inside is None else node.select(is_inside.value, values, 0)

    def term(tap: _Tap) -> SSAValue:
        inner = row * number(row, image[0]) + tap.pixel
        both = tap.is_inside if is_inside is None else np.minimum(is_inside, tap.is_inside)
        values = _sample(node, pixels, inner, both, axes[1:], image[1:])
        if tap.weight is None:
            return values
        values = as_real(node, values)
        return node.mul(values, node.cast(tap.weight.value, dtype_of(values)))

    return reduce(node.add, map(term, axes[0]))


def _taps(node: Node, coordinates: SSAValue, size: int, mode: str) -> list[_Tap]:
    """`coordinates` run from -1 to 1 across the `size` pixels."""
    is_aligned = bool(node.integer("align_corners", 0))
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    place: Any = Computed(node, coordinates) + 1
    if is_aligned:
        place = place / 2 * number(place, size - 1)
    else:
        place = (place * number(place, size) - 1) / 2
    place = place.clip(-_FARTHEST, _FARTHEST)
    if mode == "nearest":
        whole, weights = Computed(node, apply(node, nn.RoundOp, place.value)), {0: None}
    else:
        whole = np.floor(place)
        weights = _weights(place - whole, is_cubic=mode.endswith("cubic"))
    first = whole.astype(_INT32)

    def tap(pixel: Any, weight: Any) -> _Tap:
        if padding == "reflection":
            return _Tap(_reflected(node, pixel, size, is_aligned), None, weight)
        nearest = pixel.clip(0, number(pixel, size - 1))
        return _Tap(nearest, np.equal(pixel, nearest) if padding == "zeros" else None, weight)

    return [tap(first + step if step else first, weight) for step, weight in weights.items()]


def _weights(fraction: Any, is_cubic: bool) -> dict[int, Any]:
    """By the distance from the pixel below."""

    def near(x: Any) -> Any:
        return ((_CUBIC + 2) * x - (_CUBIC + 3)) * x * x + 1

    def far(x: Any) -> Any:
        return ((_CUBIC * x - 5 * _CUBIC) * x + 8 * _CUBIC) * x - 4 * _CUBIC

    if not is_cubic:
        return {0: 1 - fraction, 1: fraction}
    return {-1: far(fraction + 1), 0: near(fraction), 1: near(1 - fraction), 2: far(2 - fraction)}


def _reflected(node: Node, pixel: Any, size: int, is_aligned: bool) -> Any:
    """About the centres of the outer pixels if corners are aligned, and else about their edges."""
    edge = int(not is_aligned)
    period = Computed(node, node.scalar(2 * (size - 1 + edge), _INT32)).clip(1)
    pixel = np.maximum(pixel, -edge - pixel)
    pixel = pixel - pixel / period * period
    return np.minimum(pixel, period - edge - pixel)


@converts("RoiAlign")
def roi_align(node: Node) -> Value:
    bins = node.integer("output_height", 1), node.integer("output_width", 1)
    batch, channels, *_ = check_rank("its input", images := node.floats(0), 4, "NCHW")
    if len(shape := node.shape(1)) != 2 or int(shape[1]) != 4 or len(node.shape(2)) != 1:
        raise ModelError(f"rois {shape} and indices {node.shape(2)} must be n x 4 and n")
    _require_same("number of boxes", shape[0], node.shape(2)[0])
    if shape[0] == 0:
        return empty((0, channels, *bins), FLOAT32)
    check_dtype("its batch_indices", indices := node.input(2), ACCUMULATORS)
    if (array := known(indices)) is not None:
        if array.min() < 0 or (is_fixed(batch) and array.max() >= batch):
            raise ModelError(
                f"indices from {array.min()} to {array.max()} leave a batch of {batch}"
            )
        node.assume(batch - 1 - int(array.max()))
    indices = node.cast(checked_indices(node, indices, 0, batch - 1), _INT32)
    operands = channels_last(node, images), _boxes(node), indices
    is_max = node.choice("mode", "avg", "max") == "max"
    pooled = nn.RoiAlignOp(operands, bins, node.integer("sampling_ratio", 0), is_max)
    return channels_first(node, node.emit(pooled))


def _boxes(node: Node) -> SSAValue:
    """In pixels, as `nn.roi_align` takes them."""
    ways = ("half_pixel", "output_half_pixel")[:: 1 if node.opset >= 16 else -1]
    is_shifted = node.choice("coordinate_transformation_mode", *ways) == "half_pixel"
    corners = node.mul(node.floats(1), node.real("spatial_scale", 1.0))
    corners = node.subtract(corners, 0.5) if is_shifted else corners
    starts, ends = (take_range(node, corners, 1, half) for half in (range(2), range(2, 4)))
    sizes = node.subtract(ends, starts)
    sizes = sizes if is_shifted else node.binary(nn.MaximumOp, sizes, 1)
    return node.emit(nn.ConcatenateOp([starts, sizes], 1))
