"""Pools over the height and width of an NCHW tensor."""

from abc import ABC

from xdsl.dialects.builtin import I64, DenseArrayBase, TensorType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.artifact.sizes import may_hold
from qnnc.dialects.base import TYPES, check_dtype, check_rank, require, stated_sizes
from qnnc.dialects.nn.window import WINDOW, Window, WindowOp, window_properties
from qnnc.dialects.tensors import FLOAT32, NUMBERS, Shape, dtype_of, shape_of

POOL = " `kernel` $kernel" + WINDOW + " (`ceil_mode` $ceil_mode^)?"
AVERAGE_POOL = POOL + " (`count_padding` $count_padding^)?"


class Pool(WindowOp, ABC):
    input = operand_def(TensorType)
    kernel = prop_def(DenseArrayBase[I64])
    ceil_mode = opt_prop_def(UnitAttr)

    @property
    def window(self) -> Window:
        """A -1 in the kernel stands for the whole of that axis."""
        image = dict(enumerate(shape_of(self.input)[2:]))
        stated = enumerate(self.kernel.get_values())
        kernel = tuple(image.get(axis, size) if size == -1 else size for axis, size in stated)
        return self._window(kernel, self.ceil_mode is not None)

    def infer_shape(self) -> Shape:
        input = check_rank("input", self.input, 4, "NCHW")
        window = self.window
        positions = window.positions(input[2:])
        spans = [window.span(0), window.span(1)]
        require(
            all(
                may_hold(span - 1 - pad)
                for pad, span in zip(window.padding, 2 * spans, strict=True)
            ),
            f"padding {list(window.padding)} must be less than the window's span {spans}",
        )
        return (*input[:2], *positions)


class AveragePool(Pool, ABC):
    count_padding = opt_prop_def(UnitAttr)


def pool_properties(window: Window, count_padding: bool = False) -> dict[str, Attribute | None]:
    if -1 in window.kernel:
        window.check()  # which refuses it, before it can be read as the whole axis
    return {
        **window_properties(window),
        "kernel": stated_sizes(window.kernel),
        "ceil_mode": UnitAttr() if window.ceil_mode else None,
        "count_padding": UnitAttr() if count_padding else None,
    }


@irdl_op_definition
class MaxPool2DOp(Pool):
    """The largest value in each window, of floats or of stored integers. Padding never wins."""

    name = "nn.max_pool2d"
    assembly_format = "$input" + POOL + TYPES

    def __init__(self, input: SSAValue, window: Window) -> None:
        super().__init__([input], dtype_of(input), **pool_properties(window))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("result", self.result, [dtype_of(self.input)])
        return super().infer_shape()


@irdl_op_definition
class AvgPool2DOp(AveragePool):
    """The mean of each window. Cells that only `ceil_mode` adds are never counted."""

    name = "nn.avg_pool2d"
    assembly_format = "$input" + AVERAGE_POOL + TYPES

    def __init__(self, input: SSAValue, window: Window, count_padding: bool = False) -> None:
        super().__init__([input], FLOAT32, **pool_properties(window, count_padding))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, [FLOAT32])
        check_dtype("result", self.result, [FLOAT32])
        return super().infer_shape()
