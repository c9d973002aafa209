"""Builder methods that move elements."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axes, check_axis
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Ints, Sizes, to_array, to_int, to_ints, to_rounding, to_sizes
from qnnc.frontend.builder.core import BuilderCore, Operand, checked


class ShapeMethods(BuilderCore):
    @checked
    def reshape(self, x: Operand, shape: Sizes) -> SSAValue:
        """One size may be -1, for whatever is left. A string is a symbolic size of an input."""
        sizes = [-1 if size is None else size for size in to_sizes("the result", shape)]
        return self._add(nn.ReshapeOp(self._value("x", x), sizes))

    @checked
    def transpose(self, x: Operand, permutation: Sequence[int]) -> SSAValue:
        return self._add(nn.TransposeOp(self._value("x", x), to_ints("permutation", permutation)))

    @checked
    def expand_dims(self, x: Operand, axis: int) -> SSAValue:
        """Insert an axis of size 1, which becomes the result's `axis`."""
        x = self._value("x", x)
        shape = shape_of(x)
        axis = check_axis(to_int("axis", axis), (*shape, 1))
        return self._add(nn.ReshapeOp(x, (*shape[:axis], 1, *shape[axis:])))

    @checked
    def slice(
        self, x: Operand, starts: Ints, stops: Ints, *, axes: Ints | None = None, steps: Ints = 1
    ) -> SSAValue:
        """Python's `start:stop:step` along each of `axes`, which by default are the first ones."""
        x, starts = self._value("x", x), to_ints("starts", starts)
        stops, steps = to_ints("stops", stops), to_ints("steps", steps, len(starts))
        axes = range(len(starts)) if axes is None else to_ints("axes", axes)
        if not len(starts) == len(stops) == len(steps) == len(axes):
            raise ModelError("starts, stops, axes and steps must be equally long")
        if 0 in steps:
            raise ModelError(f"steps must not be 0, but are {list(steps)}")
        check_axes(axes, shape_of(x))
        ranges = list(map(whole_range, shape_of(x)))
        for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
            ranges[axis] = ranges[axis][start:stop:step]
        return self._add(nn.SliceOp(x, ranges))

    @checked
    def pad(self, x: Operand, widths: ArrayLike, value: Operand = 0) -> SSAValue:
        """`widths` is (before, after) for each axis. `value` is as stored: a zero point, say."""
        x, pairs = self._value("x", x), to_array("widths", widths, np.int64)
        if pairs.shape != (len(shape_of(x)), 2):
            raise ModelError(f"widths must have one pair for each axis of {shape_of(x)}")
        return self._add(nn.PadOp(x, self._value("value", value, dtype_of(x)), *pairs.T.tolist()))

    @checked
    def gather(
        self, x: Operand, indices: Operand, *, axis: int = 0, check: bool = False
    ) -> SSAValue:
        """`numpy.take`. A run-time index out of range takes the nearest element.

        With `check` it fails the run instead, as in ONNX's Gather.
        """
        x, indices, axis = (
            self._value("x", x),
            self._value("indices", indices),
            to_int("axis", axis),
        )
        if check and constant_value(indices) is None:
            size = shape_of(x)[check_axis(axis, shape_of(x))]
            ends = (np.array(end, object) for end in (-size, size - 1))
            first, last = (self._add(nn.SizesOp(end, np.dtype(np.int64))) for end in ends)
            indices = self._add(nn.CheckIndicesOp(indices, first, last))
        return self._add(nn.GatherOp(x, indices, axis))

    @checked
    def concatenate(
        self,
        inputs: Sequence[Operand],
        axis: int = 1,
        *,
        input_scales: Sequence[Operand] | None = None,
        output_scale: Operand | None = None,
        input_zero_points: Sequence[Operand] | None = None,
        output_zero_point: Operand | None = None,
        rounding: str = qnn.HALF_EVEN,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Join tensors. With scales, one for each, they are first requantized to the output's."""
        values = [self._value("each input", each) for each in _listed("inputs", inputs)]
        axis, rounding = to_int("axis", axis), to_rounding("rounding", rounding)
        options = input_scales, output_scale, input_zero_points, output_zero_point, dtype
        if not values or all(each is None for each in options):
            return self._add(nn.ConcatenateOp(values, axis))
        if input_scales is None or output_scale is None:
            raise ModelError("a quantized concatenate needs both input_scales and output_scale")

        scales = _listed("input_scales", input_scales)
        zero_points = [0] * len(values) if input_zero_points is None else input_zero_points
        zero_points = _listed("input_zero_points", zero_points)
        if not len(values) == len(scales) == len(zero_points):
            raise ModelError(f"each of the {len(values)} input(s) needs one scale and zero point")
        sources = [
            self._quantization("input_", scale, zero_point, dtype_of(value))
            for value, scale, zero_point in zip(values, scales, zero_points, strict=True)
        ]
        zero_point = 0 if output_zero_point is None else output_zero_point
        dtype = dtype_of(values[0]) if dtype is None else dtype
        to = self._quantization("output_", output_scale, zero_point, dtype)
        return self._add(qnn.ConcatenateOp(values, sources, to, axis, rounding))


def _listed(role: str, operands: Sequence[Operand]) -> list[Operand]:
    try:
        return list(operands)
    except TypeError:
        raise ModelError(f"{role} must be a sequence, not {type(operands).__name__}") from None
