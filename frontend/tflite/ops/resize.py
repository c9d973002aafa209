"""Resizing images. Each element type has its own arithmetic for where a pixel comes from."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from qnnc.artifact.sizes import is_fixed, may_hold
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_rank, check_tensor_type, with_extent
from qnnc.dialects.tensors import FLOAT32, shape_of, tensor_type
from qnnc.errors import ModelError
from qnnc.frontend.emit.formulas import Computed, positions, value_of
from qnnc.frontend.emit.repeats import repeat
from qnnc.frontend.tflite.fixed_point import rescale
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import rounded

_ROWS, _COLUMNS = 1, 2
_ONE = 2**10
"""Of a position, in the integer kernel."""
_EXACT_FRACTIONS = 2**7
"""With weights that are multiples of its inverse, no float32 product of bytes is rounded."""


class _Axis(NamedTuple):
    size: Any
    count: Any
    """Of the result. Both are int32, and may be computed in each run."""
    places: Any


class _Taps(NamedTuple):
    lower: Any
    upper: Any
    weight: Any
    """Of the upper one."""


def _axes(node: Node) -> list[_Axis]:
    batch, *sizes, channels = check_rank("its input", node.input(0), 4, "NHWC")
    counts = node.sizes(1, "size")
    if len(counts) != 2 or not all(may_hold(count - 1) for count in counts):
        raise ModelError(f"its size must be 2 positive integers, not {counts}")
    check_tensor_type(tensor_type((batch, *counts, channels), FLOAT32))

    def axis(size: int, count: int) -> _Axis:
        if is_fixed(size, count):
            node.allowance.check([count], 32)
            return _Axis(np.int32(size), np.int32(count), np.arange(count, dtype=np.int32))
        source, result = (node.wrap(node.scalar(n, np.dtype(np.int32))) for n in (size, count))
        return _Axis(source, result, positions(node, count, np.int32, size))

    return list(map(axis, sizes, counts))


def _spans(node: Node, axis: _Axis) -> tuple[Any, Any]:
    """The two lengths whose ratio is the step."""
    if not node.option("align_corners", False):
        return axis.size, axis.count
    less = (axis.count > 1).astype(np.int32)
    return axis.size - less, axis.count - less


def _real_places(node: Node, axis: _Axis) -> Any:
    """From the image's edge, with half-pixel centres, and else from the first pixel."""
    source, result = (each.astype(FLOAT32) for each in _spans(node, axis))
    offset = 0.5 * node.option("half_pixel_centers", False)
    return (axis.places.astype(FLOAT32) + offset) * (source / result)


def _runs(node: Node, image: Any, indices: Any, axis: int) -> Any:
    """The whole runs of what follows the axis, at those indices, in a tensor of rank 3."""
    shape = shape_of(image.value)
    runs = node.reshape(image.value, (prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])))
    return node.wrap(node.gather(runs, value_of(indices), 1))


def _as_image(runs: Any, like: Any, axis: int) -> Any:
    return runs.reshape(*with_extent(shape_of(like.value), axis, shape_of(runs.value)[1]))


def _repeats(cells: Any, axis: _Axis) -> int:
    """How often each pixel is taken, if all are taken equally often, and else 0."""
    if isinstance(cells, Computed):
        return 0
    times = int(axis.count // axis.size)
    return times if np.array_equal(cells, np.arange(axis.size).repeat(times)) else 0


@converts("RESIZE_NEAREST_NEIGHBOR")
def nearest(node: Node) -> Any:
    image = node.array(0)
    for index, axis in reversed([*enumerate(_axes(node), _ROWS)]):
        places = _real_places(node, axis)
        cells = rounded(places) if node.option("align_corners", False) else places.astype(np.int32)
        cells: Any = np.minimum(cells, axis.size - 1)
        if times := _repeats(cells, axis):
            counts = [times if each == index else 1 for each in range(4)]
            image = node.wrap(repeat(node, image.value, counts, each_element=True))
        else:
            image = _as_image(_runs(node, image, cells, index), image, index)
    return image


def _real_taps(node: Node, axis: _Axis) -> _Taps:
    places = _real_places(node, axis) - 0.5 * node.option("half_pixel_centers", False)
    lower = np.maximum(np.floor(places), 0)
    last = axis.size - 1
    below, above = (np.minimum(each.astype(np.int32), last) for each in (lower, np.ceil(places)))
    return _Taps(below, above, places - lower)


def _integer_taps(node: Node, axis: _Axis) -> _Taps:
    source, result = _spans(node, axis)
    step = (source * _ONE + result // 2) // result
    places = axis.places * step
    if node.option("half_pixel_centers", False):
        places = places + step // 2 - _ONE // 2
    lower = np.maximum(places, 0) // _ONE
    upper, last = (places + (_ONE - 1)) // _ONE, axis.size - 1
    return _Taps(np.minimum(lower, last), np.minimum(upper, last), places - lower * _ONE)


@converts("RESIZE_BILINEAR")
def bilinear(node: Node) -> Any:
    dtype, axes = node.dtype(0), _axes(node)
    shape = node.shape(0)[0], *node.sizes(1, "size"), node.shape(0)[3]
    if node.shape(0)[1:3] == (1, 1):
        return node.emit(nn.BroadcastOp(node.input(0), shape))
    if dtype.kind == "i":
        wide = np.int32 if dtype.itemsize == 1 else np.int64
        rows, columns = (_integer_taps(node, axis) for axis in axes)
        total = _by_axes(node, node.stored(0).astype(wide), rows, columns, _ONE)
        runs = rescale(total, (1, 20), np.zeros((), dtype), rounding=qnn.TO_NEAREST)
        return runs.reshape(*shape)
    rows, columns = (_real_taps(node, axis) for axis in axes)
    image = node.array(0).astype(FLOAT32)
    if dtype == FLOAT32 or (_is_exact(rows) and _is_exact(columns)):
        runs = _by_axes(node, image, rows, columns, 1)
    else:
        runs = _by_corners(node, image, rows, columns)
    return (runs if dtype == FLOAT32 else (runs + 0.5).astype(dtype)).reshape(*shape)


def _is_exact(taps: _Taps) -> bool:
    return isinstance(taps.weight, np.ndarray) and not (taps.weight * _EXACT_FRACTIONS % 1).any()


def _pair(node: Node, image: Any, taps: _Taps, axis: int, one: int) -> list[tuple[Any, Any]]:
    """The runs of the two neighbours along an axis, each with its weight.

    The arithmetic keeps the runs' shape, so that it joins the gathers in one kernel.
    """
    weight = taps.weight.astype(image.dtype).reshape(-1, 1)
    lower, upper = (_runs(node, image, each, axis) for each in taps[:2])
    return [(lower, one - weight), (upper, weight)]


def _by_axes(node: Node, image: Any, rows: _Taps, columns: _Taps, one: int) -> Any:
    def between(image: Any, taps: _Taps, axis: int) -> Any:
        lower, upper = (pixels * weight for pixels, weight in _pair(node, image, taps, axis, one))
        return lower + upper

    return between(_as_image(between(image, columns, _COLUMNS), image, _COLUMNS), rows, _ROWS)


def _by_corners(node: Node, image: Any, rows: _Taps, columns: _Taps) -> Any:
    """With each rounding of the reference kernel."""
    channels = np.ones(int(node.shape(0)[3]), FLOAT32)
    first, *rest = (
        corner * down * (across * channels).reshape(-1)
        for side, across in _pair(node, image, columns, _COLUMNS, 1)
        for corner, down in _pair(node, _as_image(side, image, _COLUMNS), rows, _ROWS, 1)
    )
    return sum(rest, first)
