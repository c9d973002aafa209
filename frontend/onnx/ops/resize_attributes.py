"""What a Resize does to each axis."""

from fractions import Fraction
from itertools import compress
from math import ceil, floor, isfinite, prod
from operator import ne
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, is_fixed, may_hold, unit_of
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_ELEMENTS, check_axes, check_axis
from qnnc.dialects.tensors import shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.formulas import value_of
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.onnx.node import Node

CROP = "tf_crop_and_resize"
_LONGEST_TRIED = 2**16
_ROUNDING = Fraction(1, 2**24)
"""The largest relative error of rounding to float32."""


class Stretch(NamedTuple):
    """What happens to one axis."""

    axis: int
    size: int
    new_size: int
    ratio: Fraction | None
    """None where it differs from run to run."""
    region: tuple[float, float]

    @property
    def scale(self) -> Fraction:
        if self.ratio is None:
            raise SizeNeeded.of(self.size, self.new_size)
        return self.ratio

    def along_axis(self, vector: Any, input: SSAValue) -> Any:
        return value_of(vector.reshape(-1, *[1] * (len(shape_of(input)) - 1 - self.axis)))


def transformation_of(node: Node) -> str:
    if node.opset < 11:
        return "asymmetric"
    return node.choice(
        "coordinate_transformation_mode",
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
        *("align_corners", "asymmetric", CROP),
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


def _may_be_positive(number: Any) -> bool:
    return number > 0 if is_fixed(number) else may_hold(number - 1)


def _ratio(new_size: int, size: int) -> Fraction | None:
    (new_count, new_unit), (count, unit) = unit_of(new_size), unit_of(size)
    return Fraction(new_count, count) if new_unit == unit else None


def _scaled(node: Node, size: int, factor: float) -> int:
    """The product is rounded to float32 first, so that 10 times 0.7 is 7."""
    if is_fixed(size):
        return int(np.float32(min(size * factor, 2**32)))
    if factor > 2**31 or not (simple := Fraction(factor).limit_denominator(1000)):
        raise SizeNeeded.of(size)
    if (longest := _longest_proven(factor, simple)) < _LONGEST_TRIED:
        tried, longest = np.arange(_LONGEST_TRIED + 1), _LONGEST_TRIED
        expected = (tried * factor).astype(np.float32).astype(np.int64)
        if (tried * simple.numerator // simple.denominator != expected).any():
            raise SizeNeeded.of(size)
    node.assume(longest - size)
    return size * simple.numerator // simple.denominator


def _longest_proven(factor: float, simple: Fraction) -> int:
    """Up to this size, the rounded product with `factor` has the floor of that with `simple`."""
    error, count = Fraction(factor) / simple - 1, simple.numerator
    if error == 0:
        return 2**24 // (count // (count & -count))
    if error <= -_ROUNDING / 2:  # then a whole product may round to the float below
        return 0
    # Any other product is at least 1 / denominator from the integers around it.
    return ceil(1 / (count * ((1 + abs(error)) * (1 + _ROUNDING) - 1))) - 1


def read_stretches(node: Node) -> list[Stretch]:
    shape = node.shape(0)
    axes = [check_axis(axis, shape) for axis in node.integers("axes", range(len(shape)))]
    sizes, count = [shape[axis] for axis in axes], len(check_axes(axes, shape))
    factors = _listed(node, 1 if node.opset < 11 else 2, "scales", count)
    new_sizes = _listed(node, 3, "sizes", count)
    if bool(factors) == bool(new_sizes) or not all(map(_may_be_positive, factors + new_sizes)):
        raise ModelError("either scales or sizes must be given, and be positive")
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")

    if policy == "stretch" and transformation_of(node) not in (CROP, "tf_half_pixel_for_nn"):
        # An axis that does not change, such as the batch, may have a run-time size.
        changes = [each != 1 for each in factors] or list(map(ne, new_sizes, sizes))
        axes, sizes, factors, new_sizes = (
            list(compress(each, changes)) for each in (axes, sizes, factors, new_sizes)
        )
        count = len(axes)
    if factors:
        scales = list(map(Fraction, factors))
        new_sizes = [_scaled(node, *pair) for pair in zip(sizes, factors, strict=True)]
    elif policy == "stretch":
        new_sizes = [int(each) if is_fixed(each) else each for each in new_sizes]
        scales = list(map(_ratio, new_sizes, sizes))
    else:
        scale = (min if policy == "not_larger" else max)(map(Fraction, map(int, new_sizes), sizes))
        scales, new_sizes = (
            [scale] * count,
            [floor(each * scale + Fraction(1, 2)) for each in sizes],
        )
    kept = (size for axis, size in enumerate(shape) if axis not in axes and is_fixed(size))
    if not may_hold((total := prod(new_sizes) * prod(kept)) - 1) or not may_hold(
        MAX_ELEMENTS - total
    ):
        raise UnsupportedError(f"sizes {new_sizes} must make from 1 to {MAX_ELEMENTS} elements")

    roi = _listed(node, 1, "roi", 2 * count) if transformation_of(node) == CROP else []
    regions = zip(roi[:count] or [0.0] * count, roi[count:] or [1.0] * count, strict=True)
    return list(map(Stretch, axes, sizes, new_sizes, scales, regions))
