"""Folding what comes before a convolution into it."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT32, Shape, constant_value, dtype_of, integers, shape_of
from qnnc.transforms.rewriting import Rewrite, Rule, rebuilt
from qnnc.transforms.to_integer.movement_ops import Layout, apply_to
from qnnc.transforms.to_integer.preconditions import is_normal
from qnnc.transforms.to_integer.scale_and_bias import Step

_LARGEST_OFFSET = 256
"""Of the input, as in `(x - offset) * scale`. Taking more out of the sum would cancel digits."""


def fold_pad(op: nn.Conv2DOp | qnn.Conv2DOp, rewrite: Rewrite) -> SSAValue | None:
    """conv(pad(x)) -> conv(x) with more padding, if the pad holds what the padding does."""
    layouts, value = _layouts_before(op.input)
    pad = value.owner
    if not isinstance(pad, nn.PadOp) or pad.where or op.same:
        return None
    if isinstance(op, qnn.Conv2DOp):
        if not qnn.are_known_equal(pad.value, op.input_zero_point):
            return None
    elif not np.all(constant_value(pad.value) == 0):
        return None

    widths = [list(zip(*pad.widths, strict=True))]
    for layout in layouts:
        if (moved := _widths_after(layout, widths[-1])) is None:
            return None
        widths.append(moved)
    batch, channels, (top, bottom), (left, right) = widths[-1]
    if any(batch + channels):
        return None

    input = pad.input
    for layout, moved in zip(layouts, widths[1:], strict=True):
        if isinstance(layout, nn.TransposeOp):
            input = rewrite.emit(nn.TransposeOp(input, layout.permutation.get_values()), layout)
        else:
            padded = zip(shape_of(layout.result), moved, strict=True)
            shape = [extent - low - high for extent, (low, high) in padded]
            input = rewrite.emit(nn.ReshapeOp(input, shape), layout)
    padding = integers(np.add(op.window.padding, (top, left, bottom, right)).tolist())
    result = shape_of(op.result), dtype_of(op.result)
    return rewrite.emit(rebuilt(op, [input, *op.operands[1:]], *result, padding=padding), op)


def _widths_after(layout: Layout, widths: list[tuple[int, int]]) -> list[tuple[int, int]] | None:
    """Where the padded cells lie after a transpose, or a reshape that adds or drops unit axes."""
    if isinstance(layout, nn.TransposeOp):
        return [widths[axis] for axis in layout.permutation.get_values()]
    old, new = shape_of(layout.input), shape_of(layout.result)
    if _long(old) != _long(new):
        return None
    kept = (width for width, extent in zip(widths, old, strict=True) if extent != 1)
    return [next(kept) if extent != 1 else (0, 0) for extent in new]


def _long(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def fold_scale_and_shift(op: nn.Conv2DOp, rewrite: Rewrite) -> SSAValue | None:
    """conv(x * a + b, w) -> conv(x, a * w) + conv(b everywhere, w), for scalars `a` and `b`.

    The last term is a constant. It varies near a padded border, where fewer taps see `b`.
    """
    if (weights := constant_value(op.weights)) is None:
        return None
    layouts, value = _layouts_before(op.input)
    if not all(layout.result.has_one_use() for layout in layouts):
        return None
    steps: list[Step] = []
    while value.has_one_use() and (step := Step.of(value.owner)) and step.constant.size == 1:
        steps.insert(0, step)
        value = step.input
    if not steps or dtype_of(value) != FLOAT32:
        return None
    scale, shift = np.ones(()), np.zeros(())
    for step in steps:
        scale, shift = step.after(scale, shift)
        if not (is_normal(scale.astype(np.float32)) & (abs(shift / scale) <= _LARGEST_OFFSET)):
            return None
    is_padded, image = any(op.window.padding), shape_of(op.input)[1:]
    if shift.any() and is_padded and not is_fixed(*image):
        return None
    scaled = (weights * scale.reshape(())).astype(np.float32)
    if not (is_normal(scaled) | (weights == 0)).all():
        return None

    for layout in layouts:
        value = rewrite.emit(apply_to(layout, value), layout)
    result = rewrite.emit(nn.Conv2DOp(value, rewrite.constant(scaled), **op.properties), op)
    if not shift.any():
        return result
    if is_padded:
        everywhere = rewrite.constant(np.full((1, *image), shift.item(), FLOAT32))
        offsets = rewrite.emit(nn.Conv2DOp(everywhere, op.weights, **op.properties), op)
    else:
        sums = weights.sum(axis=(1, 2, 3), dtype=np.float64).reshape(-1, 1, 1)
        offsets = rewrite.constant((shift.item() * sums).astype(FLOAT32))
    return rewrite.emit(nn.AddOp(result, offsets), op)


def _layouts_before(value: SSAValue) -> tuple[list[Layout], SSAValue]:
    """The transposes and reshapes that make `value`, in order, and what they make it of."""
    layouts: list[Layout] = []
    while isinstance(layout := value.owner, Layout):
        layouts.insert(0, layout)
        value = layout.input
    return layouts, value


RULES = [Rule(nn.Conv2DOp | qnn.Conv2DOp, fold_pad), Rule(nn.Conv2DOp, fold_scale_and_shift)]
