"""Sliding windows as padding and indexing maps."""

from dataclasses import replace

from xdsl.ir.affine import AffineExpr

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn
from qnnc.dialects.tensors import Shape
from qnnc.lowering.ir.affine import Indices, times
from qnnc.lowering.ir.expressions import Expr
from qnnc.lowering.to_linalg.emitter import Emitter


def pad_image(
    emitter: Emitter, image: Expr, window: nn.Window, positions: Shape, value: Expr
) -> Expr:
    """Pad as far as the last window reaches, which with `ceil_mode` may be past the padding."""

    def after(axis: int) -> int:
        size, stride, (before, stated) = (
            image.shape[2 + axis],
            window.strides[axis],
            window.padding[axis::2],
        )
        reach = (positions[axis] - 1) * stride + window.span(axis) - before - size
        if is_fixed(reach):
            return max(reach, 0)
        return stated if window.same or not window.ceil_mode else stated + stride - 1

    return emitter.pad(image, (0, 0, *window.padding[:2]), (0, 0, after(0), after(1)), value)


def without_idle_taps(window: nn.Window, image: Shape, positions: Shape) -> nn.Window:
    """Drop the outer taps that never fall on the image. Exporters write huge windows for "all"."""
    kernel, padding = list(window.kernel), list(window.padding)
    for axis, (count, size) in enumerate(zip(positions, image, strict=True)):
        before, dilation = window.padding[axis], window.dilations[axis]
        if is_fixed(count, size, kernel[axis], before):
            last = min(kernel[axis] - 1, max(0, size - 1 + before) // dilation)
            first = min(last, max(0, before - (count - 1) * window.strides[axis]) // dilation)
            kernel[axis], padding[axis] = last - first + 1, before - first * dilation
    return replace(window, kernel=tuple(kernel), padding=tuple(padding))


def cell(window: nn.Window, position: Indices, tap: Indices) -> tuple[AffineExpr, ...]:
    """The row and column of the padded image that a tap of the window sees."""
    return tuple(
        times(position[axis], window.strides[axis]) + times(tap[axis], window.dilations[axis])
        for axis in range(2)
    )
