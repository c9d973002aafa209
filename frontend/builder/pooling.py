"""Builder methods for pools."""

from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.frontend.arguments import Ints, to_int, to_window
from qnnc.frontend.builder.core import BuilderCore, Operand, checked


class PoolMethods(BuilderCore):
    @checked
    def max_pool2d(
        self,
        x: Operand,
        kernel: Ints,
        *,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
    ) -> SSAValue:
        x = self._from_layout("x", x, layout, "NCHW")
        window = to_window(kernel, strides, dilations, padding, ceil_mode)
        return self._to_layout(self._add(nn.MaxPool2DOp(x, window)), layout, "NCHW")

    @checked
    def avg_pool2d(
        self,
        x: Operand,
        kernel: Ints,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_padding: bool = False,
        layout: str = "NCHW",
        axis: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Vectors of parameters lie along the channels, unless `axis` says otherwise."""
        image = self._from_layout("x", x, layout, "NCHW")
        letter = "C" if axis is None else layout[check_axis(to_int("axis", axis), shape_of(image))]
        source = self._quantization("input_", input_scale, input_zero_point, dtype_of(image))
        dtype = dtype_of(image) if dtype is None else dtype
        to = self._quantization("output_", output_scale, output_zero_point, dtype)
        window = to_window(kernel, strides, dilations, padding, ceil_mode)
        op = qnn.AvgPool2DOp(image, source, to, window, count_padding, "NCHW".index(letter))
        return self._to_layout(self._add(op), layout, "NCHW")
