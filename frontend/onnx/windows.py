"""The attributes of convolutions and pools. A 1-D signal is treated as an image one row high."""

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.node import Node


def spatial_rank(input: SSAValue) -> int:
    rank = len(shape_of(input)) - 2
    if rank not in (1, 2):
        raise UnsupportedError(
            f"only 1 or 2 spatial axes are supported, but its input has shape {shape_of(input)}"
        )
    return rank


def as_image(node: Node, value: SSAValue) -> SSAValue:
    shape = shape_of(value)
    return node.reshape(value, (*shape[:2], 1, shape[2])) if len(shape) == 3 else value


def from_image(node: Node, image: SSAValue, input: SSAValue) -> SSAValue:
    """Undo `as_image` on the result of an op on `input`."""
    batch, channels, _, width = shape_of(image)
    return node.reshape(image, (batch, channels, width)) if spatial_rank(input) == 1 else image


def read_window(node: Node, input: SSAValue, kernel: Shape) -> nn.Window:
    rank = spatial_rank(input)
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

    mode = node.string("auto_pad", "NOTSET")
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        totals = map(_same_padding, shape_of(input)[2:], kernel, strides, dilations)
        smaller, larger = zip(*[(total // 2, total - total // 2) for total in totals], strict=True)
        pads = smaller + larger if mode == "SAME_UPPER" else larger + smaller
    elif mode == "VALID":
        pads = (0,) * 2 * rank
    elif mode not in ("NOTSET", ""):
        raise ModelError(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not {mode!r}")

    ceil_mode = bool(node.integer("ceil_mode", 0))
    if rank == 1:
        padding = (0, pads[0], 0, pads[1])
        return nn.Window((1, *kernel), (1, *strides), (1, *dilations), padding, ceil_mode)
    return nn.Window(kernel, strides, dilations, pads, ceil_mode)


def _same_padding(size: int, kernel: int, stride: int, dilation: int) -> int:
    last_start = (size - 1) // stride * stride
    return max(last_start + (kernel - 1) * dilation + 1 - size, 0)
