"""Resize, one axis at a time: gathers with constant indices, times constant weights."""

from fractions import Fraction
from functools import reduce
from itertools import compress
from math import ceil, floor, isfinite, prod
from operator import ne
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import MAX_ELEMENTS, check_axes, check_axis
from qnnc.dialects.tensors import FLOAT32, NARROW_INTEGERS, Array, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.shapes import repeat

_CROP = "tf_crop_and_resize"


class Stretch(NamedTuple):
    """What happens to one axis."""

    axis: int
    size: int
    new_size: int
    scale: Fraction
    region: tuple[float, float]

    def along_axis(self, vector: Array, input: SSAValue) -> Array:
        return vector.reshape(-1, *[1] * (len(shape_of(input)) - 1 - self.axis))


def _transformation(node: Node) -> str:
    if node.opset < 11:
        return "asymmetric"
    return node.choice(
        "coordinate_transformation_mode",
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
        *("align_corners", "asymmetric", _CROP),
    )


def _listed(node: Node, index: int, role: str, count: int) -> list[Any]:
    """Exporters write an empty tensor for an input that they leave out."""
    if not node.has_input(index) or is_empty(node.value(index)):
        return []
    value = node.value(index)
    if isinstance(value, SSAValue) and isinstance(value.owner, nn.SizesOp):
        values = node.sizes(index, role)
    else:
        values = node.constant(index, role).ravel().tolist()
    if len(values) != count or not all(map(isfinite, filter(is_fixed, values))):
        raise ModelError(f"its {role} must be {count} finite numbers, not {values}")
    return values


def _stretches(node: Node) -> list[Stretch]:
    shape = node.shape(0)
    axes = [check_axis(axis, shape) for axis in node.integers("axes", range(len(shape)))]
    sizes, count = [shape[axis] for axis in axes], len(check_axes(axes, shape))
    factors = _listed(node, 1 if node.opset < 11 else 2, "scales", count)
    new_sizes = _listed(node, 3, "sizes", count)
    if bool(factors) == bool(new_sizes) or any(each <= 0 for each in factors + new_sizes):
        raise ModelError("either scales or sizes must be given, and be positive")
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")

    if policy == "stretch" and _transformation(node) not in (_CROP, "tf_half_pixel_for_nn"):
        # An axis that does not change, such as the batch, may have a run-time size.
        changes = [each != 1 for each in factors] or list(map(ne, new_sizes, sizes))
        axes, sizes, factors, new_sizes = (
            list(compress(each, changes)) for each in (axes, sizes, factors, new_sizes)
        )
        count = len(axes)
    if factors:
        scales = list(map(Fraction, factors))
        # Rounded to float32, so that 10 times 0.7 is 7.
        exact = (min(size * each, 2**32) for size, each in zip(sizes, factors, strict=True))
        new_sizes = [int(np.float32(each)) for each in exact]
    else:
        new_sizes = list(map(int, new_sizes))
        scales = list(map(Fraction, new_sizes, sizes))
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * count
            new_sizes = [floor(size * scales[0] + Fraction(1, 2)) for size in sizes]
    kept = (size for axis, size in enumerate(shape) if axis not in axes and is_fixed(size))
    if not 0 < prod(new_sizes) * prod(kept) <= MAX_ELEMENTS:
        raise UnsupportedError(f"sizes {new_sizes} must make from 1 to {MAX_ELEMENTS} elements")

    roi = _listed(node, 1, "roi", 2 * count) if _transformation(node) == _CROP else []
    regions = zip(roi[:count] or [0.0] * count, roi[count:] or [1.0] * count, strict=True)
    return list(map(Stretch, axes, sizes, new_sizes, scales, regions))


def _coordinates(node: Node, stretch: Stretch) -> Array:
    """Where each cell of the result lies in the input."""
    _, size, new_size, scale, (start, end) = stretch
    node.allowance.spend([max(size, new_size)], 8)
    cells, transformation = np.arange(new_size, dtype=np.float64), _transformation(node)

    def unscaled(positions: Array) -> Array:
        # Dividing last keeps ties exact, and the rounding undoes that of a scale such as 0.6.
        quotient = positions * float(scale.denominator) / float(scale.numerator)
        return quotient.astype(FLOAT32).astype(np.float64)

    if transformation == _CROP:
        if new_size == 1:
            return cells + (start + end) / 2 * (size - 1)
        return start * (size - 1) + cells * (end - start) * (size - 1) / (new_size - 1)
    if transformation == "align_corners":
        return cells * (size - 1) / max(new_size - 1, 1)
    if transformation == "asymmetric" or (transformation == "pytorch_half_pixel" and new_size == 1):
        return unscaled(cells)
    if transformation == "tf_half_pixel_for_nn":
        return unscaled(cells + 0.5)
    if transformation == "half_pixel_symmetric":
        return float(size - new_size / scale) / 2 + unscaled(cells + 0.5) - 0.5
    return unscaled(cells + 0.5) - 0.5


def _nearest_cells(node: Node, stretch: Stretch) -> Array:
    coordinates = _coordinates(node, stretch)
    rounding = node.choice(
        "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    )
    if node.opset < 11:
        rounding = "floor" if stretch.scale >= 1 else "ceil"
    cells = {
        "round_prefer_floor": np.ceil(coordinates - 0.5),
        "round_prefer_ceil": np.floor(coordinates + 0.5),
        "floor": np.floor(coordinates),
        "ceil": np.ceil(coordinates),
    }[rounding]
    return cells.clip(0, stretch.size - 1).astype(np.int32)


def _nearest(node: Node, input: SSAValue, stretches: list[Stretch]) -> SSAValue:
    counts = [1] * len(shape_of(input))
    for stretch in stretches:
        cells, count = _nearest_cells(node, stretch), stretch.new_size // stretch.size
        if np.array_equal(cells, np.arange(stretch.size).repeat(count)):
            counts[stretch.axis] = count
        else:
            input = node.gather(input, cells, stretch.axis)
    return repeat(node, input, counts, each_element=True)


def _taps(node: Node, stretch: Stretch, is_cubic: bool) -> tuple[Array, Array]:
    """The cells that each result cell reads, and their weights, with a row for each tap."""
    coordinates = _coordinates(node, stretch).clip(-stretch.size, 2 * stretch.size)
    squeeze = min(float(stretch.scale), 1) if node.integer("antialias", 0) else 1
    reach = ceil((2 if is_cubic else 1) / squeeze)
    node.allowance.spend([2 * reach, stretch.new_size], 8)
    cells = np.floor(coordinates) + np.arange(1 - reach, 1 + reach)[:, None]
    x = abs(cells - coordinates) * squeeze
    if is_cubic:
        a = node.real("cubic_coeff_a", -0.75)
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
        weights = np.where(x < 1, near, far * (x < 2))
    else:
        weights = (1 - x).clip(0)
    if node.integer("exclude_outside", 0):
        weights *= (cells >= 0) & (cells < stretch.size)
    totals = weights.sum(axis=0)
    weights /= np.where(totals == 0, 1, totals)
    used = np.flatnonzero(weights.any(axis=1)).tolist() or [0]
    return cells[used].clip(0, stretch.size - 1).astype(np.int32), weights[used].astype(FLOAT32)


def _interpolate_axis(node: Node, input: SSAValue, stretch: Stretch, is_cubic: bool) -> SSAValue:
    terms: list[SSAValue] = []
    for cells, weights in zip(*_taps(node, stretch, is_cubic), strict=True):
        is_whole = np.array_equal(cells, np.arange(stretch.size))
        term = input if is_whole else node.gather(input, cells, stretch.axis)
        if (weights != 1).any():
            term = node.mul(term, stretch.along_axis(weights, input))
        terms.append(term)
    return reduce(node.add, terms)


def _interpolate(node: Node, input: SSAValue, stretches: list[Stretch], is_cubic: bool) -> SSAValue:
    dtype = dtype_of(input)
    result = node.cast(input, FLOAT32) if dtype in NARROW_INTEGERS else node.floats(0)
    # Shrinking first leaves less to do for the other axes.
    for stretch in sorted(stretches, key=lambda each: each.scale):
        result = _interpolate_axis(node, result, stretch, is_cubic)
    if dtype == FLOAT32:
        return result
    unit = qnn.Quantization(node.scalar(1, FLOAT32), node.scalar(0, dtype))
    return node.emit(qnn.QuantizeOp(result, unit))


@converts("Resize", constants=[1, 2, 3])
def resize(node: Node) -> SSAValue:
    input, stretches = node.input(0), _stretches(node)
    mode = node.choice("mode", "nearest", "linear", "cubic")
    if mode == "nearest":
        result = _nearest(node, input, stretches)
    else:
        result = _interpolate(node, input, stretches, mode == "cubic")
    for stretch in stretches if _transformation(node) == _CROP else ():
        coordinates = _coordinates(node, stretch)
        if (outside := (coordinates < 0) | (coordinates > stretch.size - 1)).any():
            filler = node.cast(
                node.scalar(node.real("extrapolation_value", 0), FLOAT32), node.dtype(0)
            )
            result = node.select(stretch.along_axis(outside, result), filler, result)
    return result
