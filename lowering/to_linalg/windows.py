"""Sliding windows as padding and indexing maps."""

from xdsl.ir.affine import AffineExpr

from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.affine import Indices, times
from qnnc.lowering.expressions import Expr
from qnnc.lowering.to_linalg.emitter import Emitter


def pad_image(op: nn.Convolution | nn.Pool, emitter: Emitter, image: Expr, value: Expr) -> Expr:
    """Pad as far as the last window reaches, which with `ceil_mode` may be past the padding."""
    window = op.window
    top, left = window.padding[:2]
    bottom, right = (
        max(0, (count - 1) * window.strides[axis] + window.span(axis) - window.padding[axis] - size)
        for axis, (count, size) in enumerate(
            zip(shape_of(op.result)[2:], image.shape[2:], strict=True)
        )
    )
    return emitter.pad(image, (0, 0, top, left), (0, 0, bottom, right), value)


def cell(window: nn.Window, position: Indices, tap: Indices) -> tuple[AffineExpr, ...]:
    """The row and column of the padded image that a tap of the window sees."""
    return tuple(
        times(position[axis], window.strides[axis]) + times(tap[axis], window.dilations[axis])
        for axis in range(2)
    )
