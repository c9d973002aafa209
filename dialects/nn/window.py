"""The sliding window that convolutions and pools share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from xdsl.dialects.builtin import I64, DenseArrayBase
from xdsl.ir import Attribute
from xdsl.irdl import prop_def

from qnnc.artifact.limits import MAX_WINDOW_CELLS
from qnnc.artifact.sizes import may_hold
from qnnc.dialects.base import TensorOp, require
from qnnc.dialects.tensors import Shape, integers

WINDOW = " (`strides` $strides^)? (`dilations` $dilations^)? (`padding` $padding^)?"
"""The assembly format of a window's properties."""


@dataclass(frozen=True)
class Window:
    """A window over height and width. `padding` is top, left, bottom, right."""

    kernel: Shape
    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)
    ceil_mode: bool = False

    def span(self, axis: int) -> int:
        """How many cells lie between the window's first tap and its last, inclusive."""
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def check(self) -> None:
        for role in ("kernel", "strides", "dilations"):
            values = getattr(self, role)
            require(
                len(values) == 2 and min(values) > 0,
                f"{role} must be 2 positive integers, not {list(values)}",
            )
        require(
            len(self.padding) == 4 and min(self.padding) >= 0,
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
        before, after = self.padding[axis::2]
        stride, padded = self.strides[axis], before + size + after
        count = (padded - self.span(axis) + (stride - 1 if self.ceil_mode else 0)) // stride + 1
        require(
            count > 0,
            f"the window spans {self.span(axis)} cells, "
            f"but the padded {('height', 'width')[axis]} is only {padded}",
        )
        # As in ONNX, rounding up never adds a window that starts beyond the image.
        if self.ceil_mode and (count - 1) * stride >= before + size:
            count -= 1
        return count


class WindowOp(TensorOp, ABC):
    """Slides a window over the last two axes of an NCHW tensor."""

    strides = prop_def(DenseArrayBase[I64], default_value=integers((1, 1)))
    dilations = prop_def(DenseArrayBase[I64], default_value=integers((1, 1)))
    padding = prop_def(DenseArrayBase[I64], default_value=integers((0, 0, 0, 0)))

    @property
    @abstractmethod
    def window(self) -> Window: ...

    def _window(self, kernel: Shape, ceil_mode: bool = False) -> Window:
        steps = self.strides.get_values(), self.dilations.get_values(), self.padding.get_values()
        return Window(kernel, *steps, ceil_mode)


def window_properties(window: Window) -> dict[str, Attribute | None]:
    return {role: integers(getattr(window, role)) for role in ("strides", "dilations", "padding")}
