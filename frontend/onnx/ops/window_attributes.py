"""The attributes of convolutions and pools. A 1-D signal is treated as an image one row high."""

from collections.abc import Iterable
from dataclasses import astuple, replace

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.node import Node


def spatial_rank(input: SSAValue) -> int:
    rank = len(shape_of(input)) - 2
    if rank not in (1, 2):
        raise UnsupportedError(
            f"its input has shape {shape_of(input)}, but only 1 to 3 spatial axes are supported"
        )
    return rank


def as_image(node: Node, value: SSAValue) -> SSAValue:
    shape = shape_of(value)
    return node.reshape(value, (*shape[:2], 1, shape[2])) if len(shape) == 3 else value


def from_image(node: Node, image: SSAValue, input: SSAValue) -> SSAValue:
    """Undo `as_image` on the result of an op on `input`."""
    batch, channels, _, width = shape_of(image)
    return node.reshape(image, (batch, channels, width)) if spatial_rank(input) == 1 else image


def _stated_window(node: Node, input: SSAValue, kernel: Shape) -> tuple[Shape, Shape, Shape]:
    """The strides, dilations and pads, before `auto_pad` has its say."""
    rank = len(shape_of(input)) - 2
    strides = node.integers("strides", (1,) * rank)
    dilations = node.integers("dilations", (1,) * rank)
    pads = node.integers("pads", (0,) * 2 * rank)
    if [len(kernel), len(strides), len(dilations), len(pads)] != [rank, rank, rank, 2 * rank]:
        raise ModelError(
            f"kernel {kernel}, strides {strides}, dilations {dilations} and pads {pads} "
            f"do not all describe the {rank} spatial axes of input {shape_of(input)}"
        )
    if min(strides) < 1:
        raise ModelError(f"strides must be positive, not {strides}")
    return strides, dilations, (0,) * 2 * rank if _auto_pad(node) == "VALID" else pads


def _auto_pad(node: Node) -> str:
    mode = node.string("auto_pad", "NOTSET")
    if mode not in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ModelError(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not {mode!r}")
    return mode


def _halves(node: Node, totals: Iterable[int]) -> Shape:
    smaller, larger = zip(*[(total // 2, total - total // 2) for total in totals], strict=True)
    return smaller + larger if _auto_pad(node) == "SAME_UPPER" else larger + smaller


def read_any_window(node: Node, input: SSAValue, kernel: Shape) -> nn.Window:
    """A window with as many axes as the input has spatial ones."""
    strides, dilations, pads = _stated_window(node, input, kernel)
    window = nn.Window(kernel, strides, dilations, pads, bool(node.integer("ceil_mode", 0)))
    if not (mode := _auto_pad(node)).startswith("SAME"):
        return window
    window = window.with_same_padding(shape_of(input)[2:], mode.removeprefix("SAME_").lower())
    return replace(window, same=None) if is_fixed(*window.padding) else window


def read_window(node: Node, input: SSAValue, kernel: Shape) -> nn.Window:
    spatial_rank(input)
    window = read_any_window(node, input, kernel)
    return replace(_over_image(*astuple(window)[:-1]), same=window.same)


def plane_and_depth(window: nn.Window) -> tuple[nn.Window, nn.Window]:
    """A 3-D window as one over height and width, and one over a column as high as the depth."""
    kernel, strides, dilations, pads, ceil_mode, same = astuple(window)
    in_plane = nn.Window(
        kernel[1:], strides[1:], dilations[1:], pads[1:3] + pads[4:], ceil_mode, same
    )
    in_depth = nn.Window(
        (kernel[0], 1),
        (strides[0], 1),
        (dilations[0], 1),
        (pads[0], 0, pads[3], 0),
        ceil_mode,
        same,
    )
    return in_plane, in_depth


def read_transposed_window(node: Node, input: SSAValue, kernel: Shape) -> tuple[nn.Window, Shape]:
    """The window and the output padding of a transposed convolution, over 2 or 3 axes."""
    sizes = shape_of(input)[2:]
    rank = 3 if len(sizes) == 3 else spatial_rank(input)
    strides, dilations, pads = _stated_window(node, input, kernel)
    extra = node.integers("output_padding", (0,) * rank)
    wanted = node.integers("output_shape", ())[-rank:]
    if len(extra) != rank or len(wanted) not in (0, rank):
        raise ModelError(f"output_padding and output_shape must describe {rank} spatial axes")
    if not wanted and _auto_pad(node).startswith("SAME"):
        wanted = tuple(size * stride for size, stride in zip(sizes, strides, strict=True))
    if wanted:
        surplus = [
            (sizes[axis] - 1) * strides[axis]
            + ((kernel[axis] - 1) * dilations[axis] + 1)
            + (extra[axis] - wanted[axis])
            for axis in range(rank)
        ]
        # An output beyond the kernel's reach grows at its end.
        pads = _halves(node, [max(total, 0) for total in surplus])
        extra = tuple(each - min(total, 0) for each, total in zip(extra, surplus, strict=True))
    return _over_image(kernel, strides, dilations, pads), (0, *extra) if rank == 1 else extra


def _over_image(
    kernel: Shape, strides: Shape, dilations: Shape, pads: Shape, ceil_mode: bool = False
) -> nn.Window:
    if len(kernel) == 1:
        padding = (0, pads[0], 0, pads[1])
        return nn.Window((1, *kernel), (1, *strides), (1, *dilations), padding, ceil_mode)
    return nn.Window(kernel, strides, dilations, pads, ceil_mode)
