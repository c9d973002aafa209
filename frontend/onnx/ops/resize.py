"""Resize, one axis at a time: gathers times weights, both of which follow from the sizes."""

from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, estimate, is_fixed, may_hold
from qnnc.dialects import qnn
from qnnc.dialects.tensors import FLOAT32, FLOAT64, NARROW_INTEGERS, dtype_of, shape_of
from qnnc.frontend.emit.formulas import Computed, number, positions, value_of
from qnnc.frontend.emit.repeats import repeat
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.resize_attributes import (
    CROP,
    Stretch,
    read_stretches,
    transformation_of,
)


def _coordinates(node: Node, stretch: Stretch) -> Any:
    """Where each cell of the result lies in the input."""
    _, size, new_size, ratio, (start, end) = stretch
    transformation = transformation_of(node)
    if is_fixed(size, new_size):
        node.allowance.spend([max(size, new_size)], 8)
    elif transformation == CROP:
        raise SizeNeeded.of(size, new_size)
    dtype = FLOAT32 if _needs_no_float64(node, stretch) else FLOAT64
    cells = positions(node, new_size, dtype, size)
    old, new = number(cells, size), number(cells, new_size)

    def unscaled(places: Any) -> Any:
        # Dividing last keeps ties exact, and the rounding undoes that of a scale such as 0.6.
        more, fewer = (new, old) if ratio is None else map(float, ratio.as_integer_ratio())
        return (places * fewer / more).astype(FLOAT32).astype(dtype)

    if transformation == CROP:
        if new_size == 1:
            return cells + (start + end) / 2 * (size - 1)
        return start * (size - 1) + cells * (end - start) * (size - 1) / (new_size - 1)
    if transformation == "align_corners":
        return cells * (old - 1) / (max(new - 1, 1) if is_fixed(new_size) else (new - 1).clip(1))
    if transformation == "asymmetric":
        return unscaled(cells)
    if transformation == "tf_half_pixel_for_nn":
        return unscaled(cells + 0.5)
    if (
        transformation == "half_pixel_symmetric"
        and ratio is not None
        and new_size * ratio.denominator != size * ratio.numerator
    ):
        margin = number(cells, size * ratio.numerator - new_size * ratio.denominator)
        return margin / ratio.numerator / 2 + unscaled(cells + 0.5) - 0.5
    if transformation == "pytorch_half_pixel" and may_hold(1 - new_size):
        return np.where(new > 1, unscaled(cells + 0.5) - 0.5, 0) if new_size != 1 else cells
    return unscaled(cells + 0.5) - 0.5


def _needs_no_float64(node: Node, stretch: Stretch) -> bool:
    """Whether a run computes the table, and float32 is exact for it. Some GPUs have no more."""
    if is_fixed(stretch.size, stretch.new_size) or stretch.ratio is None:
        return False
    is_binary = prod(stretch.ratio.as_integer_ratio()).bit_count() == 1
    is_cubic = node.string("mode", "nearest") == "cubic"
    return is_binary and not is_cubic and transformation_of(node) != "align_corners"


def _nearest_cells(node: Node, stretch: Stretch) -> Any:
    coordinates = _coordinates(node, stretch)
    rounding = node.choice(
        "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    )
    if node.opset < 11:
        rounding = "floor" if stretch.scale >= 1 else "ceil"
    cells = {
        "round_prefer_floor": lambda: np.ceil(coordinates - 0.5),
        "round_prefer_ceil": lambda: np.floor(coordinates + 0.5),
        "floor": lambda: np.floor(coordinates),
        "ceil": lambda: np.ceil(coordinates),
    }[rounding]()
    return _inside(cells, stretch)


def _inside(cells: Any, stretch: Stretch) -> Any:
    return cells.clip(0, number(cells, stretch.size - 1)).astype(np.int32)


def _repeats(node: Node, stretch: Stretch) -> int | None:
    """How many times each cell is taken, if all are alike."""
    if not is_fixed(stretch.size, stretch.new_size):
        is_whole = stretch.ratio is not None and stretch.ratio.denominator == 1
        if not is_whole or transformation_of(node) in ("align_corners", CROP):
            return None
        # The cells then repeat their pattern, so a short axis tells.
        stretch = stretch._replace(size=3, new_size=3 * int(stretch.scale))
    count = stretch.new_size // stretch.size
    is_repeated = np.array_equal(
        _nearest_cells(node, stretch), np.arange(stretch.size).repeat(count)
    )
    return count if is_repeated else None


def _nearest(node: Node, input: SSAValue, stretches: list[Stretch]) -> SSAValue:
    counts = [1] * len(shape_of(input))
    for stretch in stretches:
        if count := _repeats(node, stretch):
            counts[stretch.axis] = count
        else:
            input = node.gather(input, value_of(_nearest_cells(node, stretch)), stretch.axis)
    return repeat(node, input, counts, each_element=True)


def _taps(node: Node, stretch: Stretch, is_cubic: bool) -> tuple[Any, Any]:
    """The cells that each result cell reads, and their weights, with a row for each tap."""
    coordinates = _coordinates(node, stretch)
    size = number(coordinates, stretch.size)
    coordinates = coordinates.clip(-size, 2 * size)
    squeeze = min(float(stretch.scale), 1) if node.integer("antialias", 0) else 1
    reach = ceil((2 if is_cubic else 1) / squeeze)
    node.allowance.spend([2 * reach, estimate(stretch.new_size)], 8)
    cells = (
        np.floor(coordinates) + np.arange(1 - reach, 1 + reach, dtype=coordinates.dtype)[:, None]
    )
    x = abs(cells - coordinates) * squeeze
    if is_cubic:
        a = node.real("cubic_coeff_a", -0.75)
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
        weights = np.where(x < 1, near, far * (x < 2).astype(x.dtype))
    else:
        weights = (1 - x).clip(0)
    if node.integer("exclude_outside", 0):
        weights = weights * (cells > -1).astype(x.dtype) * (cells < size).astype(x.dtype)
    totals = weights.sum(axis=0)
    weights = weights / np.where(totals == 0, 1, totals)
    if not isinstance(weights, Computed):
        used = np.flatnonzero(weights.any(axis=1)).tolist() or [0]
        cells, weights = cells[used], weights[used]
    return _inside(cells, stretch), weights.astype(FLOAT32)


def _interpolate_axis(node: Node, input: SSAValue, stretch: Stretch, is_cubic: bool) -> SSAValue:
    terms: list[SSAValue] = []
    for cells, weights in zip(*_taps(node, stretch, is_cubic), strict=True):
        is_known = not isinstance(cells, Computed)
        is_whole = is_known and np.array_equal(cells, np.arange(stretch.size))
        term = input if is_whole else node.gather(input, value_of(cells), stretch.axis)
        if not is_known or (weights != 1).any():
            term = node.mul(term, stretch.along_axis(weights, input))
        terms.append(term)
    return reduce(node.add, terms)


def _interpolate(node: Node, input: SSAValue, stretches: list[Stretch], is_cubic: bool) -> SSAValue:
    dtype = dtype_of(input)
    result = node.cast(input, FLOAT32) if dtype in NARROW_INTEGERS else node.floats(0)
    # Shrinking first leaves less to do for the other axes.
    for stretch in sorted(stretches, key=lambda each: each.ratio or 1):
        result = _interpolate_axis(node, result, stretch, is_cubic)
    if dtype == FLOAT32:
        return result
    unit = qnn.Quantization(node.scalar(1, FLOAT32), node.scalar(0, dtype))
    return node.emit(qnn.QuantizeOp(result, unit))


@converts("Resize", constants=[1, 2, 3])
def resize(node: Node) -> SSAValue:
    input, stretches = node.input(0), read_stretches(node)
    mode = node.choice("mode", "nearest", "linear", "cubic")
    if mode == "nearest":
        result = _nearest(node, input, stretches)
    else:
        result = _interpolate(node, input, stretches, mode == "cubic")
    for stretch in stretches if transformation_of(node) == CROP else ():
        coordinates = _coordinates(node, stretch)
        if (outside := (coordinates < 0) | (coordinates > stretch.size - 1)).any():
            filler = node.cast(
                node.scalar(node.real("extrapolation_value", 0), FLOAT32), node.dtype(0)
            )
            result = node.select(stretch.along_axis(outside, result), filler, result)
    return result
