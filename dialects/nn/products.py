"""Sums of products: the geometry that `nn` and `qnn` share, and the float ops."""

from abc import ABC
from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.artifact.limits import MAX_TRANSPOSED_STRIDES
from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    broadcast_shapes,
    check_dtype,
    check_rank,
    require,
    require_equal,
)
from qnnc.dialects.nn.window import WINDOW, Window, WindowOp, window_properties
from qnnc.dialects.tensors import FLOAT32, Shape, integers, shape_of


class Product(TensorOp, ABC):
    """Multiplies an input by weights. Axes count from the back, so they hold for any rank."""

    input = operand_def(TensorType)
    weights = operand_def(TensorType)

    ROW_AXIS: ClassVar[int | None]
    """The axis of the input, and of the result, along which the input's parameters may vary."""
    INPUT_REDUCED_AXIS: ClassVar[int]
    WEIGHT_CHANNEL_AXIS: ClassVar[int]
    WEIGHT_REDUCED_AXES: ClassVar[tuple[int, ...]]
    RESULT_CHANNEL_AXIS: ClassVar[int]

    def _check_depth(self) -> None:
        input, weights = shape_of(self.input), shape_of(self.weights)
        ours, theirs = input[self.INPUT_REDUCED_AXIS], weights[self.WEIGHT_REDUCED_AXES[0]]
        require_equal(
            ours,
            theirs,
            f"the reduced axes must be equally long, but input {input} has {ours} "
            f"and weights {weights} have {theirs}",
        )


class Convolution(Product, WindowOp, ABC):
    ROW_AXIS: ClassVar = None
    INPUT_REDUCED_AXIS: ClassVar = -3
    WEIGHT_CHANNEL_AXIS: ClassVar = -4
    WEIGHT_REDUCED_AXES: ClassVar = (-3, -2, -1)
    RESULT_CHANNEL_AXIS: ClassVar = -3

    groups = prop_def(IntegerAttr[I64], default_value=IntegerAttr(1, i64))

    @property
    def window(self) -> Window:
        return self._window(shape_of(self.weights)[2:])

    def infer_shape(self) -> Shape:
        input = check_rank("input", self.input, 4, "NCHW")
        weights = check_rank("weights", self.weights, 4, "OIHW")
        groups = self.groups.value.data
        require(
            groups > 0 and weights[0] % groups == 0,
            f"groups must be a positive divisor of the {weights[0]} output channels, not {groups}",
        )
        require_equal(
            input[1],
            groups * weights[1],
            f"input {input} has {input[1]} channels, but weights {weights} "
            f"in {groups} group(s) take {groups * weights[1]}",
        )
        return (input[0], weights[0], *self.window.positions(input[2:]))


CONVOLUTION = WINDOW + " (`groups` $groups^)?"
"""The assembly format of a convolution's properties."""


def convolution_properties(window: Window, groups: int) -> dict[str, Attribute | None]:
    return {**window_properties(window), "groups": IntegerAttr(groups, i64)}


class TransposedConvolution(Product, WindowOp, ABC):
    """Each input pixel adds the kernel to the result. `padding` is then cut off the result."""

    ROW_AXIS: ClassVar = None
    INPUT_REDUCED_AXIS: ClassVar = -3
    WEIGHT_CHANNEL_AXIS: ClassVar = -3
    WEIGHT_REDUCED_AXES: ClassVar = (-4, -2, -1)
    RESULT_CHANNEL_AXIS: ClassVar = -3

    groups = prop_def(IntegerAttr[I64], default_value=IntegerAttr(1, i64))
    output_padding = prop_def(DenseArrayBase[I64], default_value=integers((0, 0)))

    @property
    def window(self) -> Window:
        return self._window(shape_of(self.weights)[2:])

    def infer_shape(self) -> Shape:
        input = check_rank("input", self.input, 4, "NCHW")
        weights = check_rank("weights", self.weights, 4, "IOHW")
        self._check_depth()
        groups, extra, window = (
            self.groups.value.data,
            self.output_padding.get_values(),
            self.window,
        )
        require(
            groups > 0 and input[1] % groups == 0,
            f"groups must be a positive divisor of the {input[1]} input channels, not {groups}",
        )
        require(
            len(extra) == 2 and min(extra) >= 0,
            f"output_padding must be 2 non-negative integers, not {list(extra)}",
        )
        window.check()
        require(self.same is None, "its padding must be stated")
        require(
            prod(window.strides) <= MAX_TRANSPOSED_STRIDES,
            f"strides {list(window.strides)} must multiply to at most {MAX_TRANSPOSED_STRIDES}",
        )
        image = (
            (size - 1) * window.strides[axis] + window.span(axis) - sum(window.padding[axis::2])
            for axis, size in enumerate(input[2:])
        )
        return (input[0], groups * weights[1], *map(sum, zip(image, extra, strict=True)))


TRANSPOSED_CONVOLUTION = CONVOLUTION + " (`output_padding` $output_padding^)?"


def transposed_convolution_properties(
    window: Window, groups: int, output_padding: Shape
) -> dict[str, Attribute | None]:
    return {**convolution_properties(window, groups), "output_padding": integers(output_padding)}


class Dense(Product, ABC):
    ROW_AXIS: ClassVar = -2
    INPUT_REDUCED_AXIS: ClassVar = -1
    WEIGHT_CHANNEL_AXIS: ClassVar = -2
    WEIGHT_REDUCED_AXES: ClassVar = (-1,)
    RESULT_CHANNEL_AXIS: ClassVar = -1

    def infer_shape(self) -> Shape:
        input = shape_of(self.input)
        require(input, "input must have rank 1 or more, not shape ()")
        units, _ = check_rank("weights", self.weights, 2, "units x depth")
        self._check_depth()
        return (*input[:-1], units)


class BatchMatmul(Product, ABC):
    ROW_AXIS: ClassVar = -2
    INPUT_REDUCED_AXIS: ClassVar = -1
    WEIGHT_CHANNEL_AXIS: ClassVar = -1
    WEIGHT_REDUCED_AXES: ClassVar = (-2,)
    RESULT_CHANNEL_AXIS: ClassVar = -1

    def infer_shape(self) -> Shape:
        input, weights = shape_of(self.input), shape_of(self.weights)
        require(
            min(len(input), len(weights)) >= 2,
            f"both operands must have rank 2 or more, not shapes {input} and {weights}",
        )
        self._check_depth()
        return (*broadcast_shapes(input[:-2], weights[:-2]), input[-2], weights[-1])


class FloatProduct(Product, ABC):
    def __init__(self, input: SSAValue, weights: SSAValue, **properties: Attribute | None) -> None:
        super().__init__([input, weights], FLOAT32, **properties)

    def infer_shape(self) -> Shape:
        for role in ("input", "weights", "result"):
            check_dtype(role, getattr(self, role), [FLOAT32])
        return super().infer_shape()  # pyright: ignore[reportAbstractUsage]


@irdl_op_definition
class Conv2DOp(FloatProduct, Convolution):
    """Convolves an NCHW input with OIHW weights. Padding holds zero."""

    name = "nn.conv2d"
    assembly_format = "$input `,` $weights" + CONVOLUTION + TYPES


@irdl_op_definition
class Conv2DTransposeOp(FloatProduct, TransposedConvolution):
    """The transposed convolution of an NCHW input with IOHW weights."""

    name = "nn.conv2d_transpose"
    assembly_format = "$input `,` $weights" + TRANSPOSED_CONVOLUTION + TYPES


@irdl_op_definition
class DenseOp(FloatProduct, Dense):
    """`input (..., depth)` times the transpose of `weights (units, depth)`."""

    name = "nn.dense"
    assembly_format = "$input `,` $weights" + TYPES


@irdl_op_definition
class BatchMatmulOp(FloatProduct, BatchMatmul):
    """`input (..., rows, depth)` times `weights (..., depth, units)`; leading axes broadcast."""

    name = "nn.batch_matmul"
    assembly_format = "$input `,` $weights" + TYPES
