"""The sliding window that convolutions and pools share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import I64, DenseArrayBase, StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import opt_prop_def, prop_def

from qnnc.artifact.limits import MAX_WINDOW_CELLS
from qnnc.artifact.sizes import is_fixed, may_hold
from qnnc.dialects.base import TensorOp, require
from qnnc.dialects.tensors import Shape, integers, shape_of

WINDOW = " (`strides` $strides^)? (`dilations` $dilations^)? (`padding` $padding^)?"
WINDOW += " (`same` $same^)?"
"""The assembly format of a window's properties."""


@dataclass(frozen=True)
class Window:
    """A window over height and width. `padding` is top, left, bottom, right."""

    kernel: Shape
    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)
    ceil_mode: bool = False
    same: str | None = None
    """Which end gets the odd cell, if the padding follows from the image as ONNX's SAME does."""

    def span(self, axis: int) -> int:
        """How many cells lie between the window's first tap and its last, inclusive."""
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def check(self) -> None:
        for role in ("kernel", "strides", "dilations"):
            values = getattr(self, role)
            require(
                len(values) == 2 and all(may_hold(each - 1) for each in values),
                f"{role} must be 2 positive integers, not {list(values)}",
            )
        require(
            len(self.padding) == 4 and all(map(may_hold, self.padding)),
            "padding must be 4 non-negative integers (top, left, bottom, right), "
            f"not {list(self.padding)}",
        )
        extents = [self.span(0), self.span(1), *self.strides, *self.padding]
        require(
            all(may_hold(MAX_WINDOW_CELLS - extent) for extent in extents),
            f"a window's span, strides and padding are at most {MAX_WINDOW_CELLS} cells each",
        )

    def positions(self, image: Shape) -> Shape:
        """How many times the window fits along the height and the width."""
        self.check()
        return tuple(self._positions_along(axis, size) for axis, size in enumerate(image))

    def _positions_along(self, axis: int, size: int) -> int:
        (before, after), stride, span = self.padding[axis::2], self.strides[axis], self.span(axis)
        if self.same:
            return (size - 1) // stride + 1
        count = (before + size + after - span + (stride - 1) * self.ceil_mode) // stride + 1
        require(
            may_hold(count - 1),
            f"the window spans {span} cells, "
            f"but the padded {('height', 'width')[axis]} is only {before + size + after}",
        )
        # As in ONNX, rounding up never adds a window that starts beyond the image.
        if self.ceil_mode and after + stride > span:
            return (before + size - 1) // stride + 1
        return count

    def with_same_padding(self, image: Shape, side: str) -> "Window":
        """As much as keeps one window for each stride. `side` gets the odd cell."""
        require(side in ("upper", "lower"), f'same must be "upper" or "lower", not {side!r}')
        pairs = [self._same_along(axis, size, side == "lower") for axis, size in enumerate(image)]
        before, after = zip(*pairs, strict=True)
        return replace(self, padding=before + after, same=side)

    def _same_along(self, axis: int, size: int, is_lower: bool) -> tuple[int, int]:
        stride, span = self.strides[axis], self.span(axis)
        total = span - 1 - (size - 1) % stride
        if is_fixed(total):
            return (before := (max(total, 0) + is_lower) // 2), max(total, 0) - before
        before = (total + is_lower) // 2
        if span < stride:  # then the total stops at 0, so each cell says whether it is needed
            steps = range(2 - is_lower, span, 2)
            before = sum((total - needed) // stride + 1 for needed in steps)
        # No window reaches what this adds at the end, and the padded size stays simple.
        return before, span - 1 - before


class WindowOp(TensorOp, ABC):
    """Slides a window over the last two axes of an NCHW tensor."""

    strides = prop_def(DenseArrayBase[I64], default_value=integers((1, 1)))
    dilations = prop_def(DenseArrayBase[I64], default_value=integers((1, 1)))
    padding = prop_def(DenseArrayBase[I64], default_value=integers((0, 0, 0, 0)))
    same = opt_prop_def(StringAttr)

    @property
    @abstractmethod
    def window(self) -> Window: ...

    def _window(self, kernel: Shape, ceil_mode: bool = False) -> Window:
        steps = self.strides.get_values(), self.dilations.get_values(), self.padding.get_values()
        window = Window(kernel, *steps, ceil_mode)
        if self.same is None:
            return window
        window.check()
        require(not any(window.padding), "it may have padding or same, but not both")
        return window.with_same_padding(shape_of(self.operands[0])[2:], self.same.data)


def window_properties(window: Window) -> dict[str, Attribute | None]:
    return {
        "strides": integers(window.strides),
        "dilations": integers(window.dilations),
        "padding": integers((0, 0, 0, 0) if window.same else window.padding),
        "same": StringAttr(window.same) if window.same else None,
    }
