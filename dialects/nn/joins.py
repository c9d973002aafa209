"""Ops that make one tensor from several."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def

from qnnc.artifact.sizes import has_quotients, is_fixed, may_be_empty
from qnnc.dialects.base import (
    TYPES,
    SizesDiffer,
    TensorOp,
    check_axis,
    check_dtype,
    check_rank,
    require,
    with_extent,
)
from qnnc.dialects.tensors import Shape, dtype_of, integers, shape_of


def concatenated_shape(inputs: Sequence[SSAValue], axis: int) -> Shape:
    require(inputs, "there must be at least one input")
    shapes = list(map(shape_of, inputs))
    axis = check_axis(axis, shapes[0])
    for shape in shapes:
        for each, pair in enumerate(zip(shapes[0], shape, strict=False)):
            # Against a number, a plain symbol is simply a mistake.
            may_agree = (
                not any(map(is_fixed, pair)) or any(map(has_quotients, pair)) or may_be_empty(pair)
            )
            if each != axis and pair[0] != pair[1] and may_agree and len(shape) == len(shapes[0]):
                raise SizesDiffer.between(*pair)
        require(
            len(shape) > axis and with_extent(shape, axis, 1) == with_extent(shapes[0], axis, 1),
            f"shapes {shapes[0]} and {shape} may differ only along axis {axis}",
        )
    return with_extent(shapes[0], axis, sum(shape[axis] for shape in shapes))


@irdl_op_definition
class ConcatenateOp(TensorOp):
    """The inputs one after another along `axis`."""

    name = "nn.concatenate"

    inputs = var_operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    assembly_format = "`(` $inputs `)` `axis` $axis" + TYPES

    def __init__(self, inputs: Sequence[SSAValue], axis: int) -> None:
        require(inputs, f"{self.name}: there must be at least one input")
        super().__init__([inputs], dtype_of(inputs[0]), axis=IntegerAttr(axis, i64))

    def infer_shape(self) -> Shape:
        for input in self.inputs:
            check_dtype("each input", input, [dtype_of(self.result)])
        return concatenated_shape(self.inputs, self.axis.value.data)


@irdl_op_definition
class InterleaveOp(TensorOp):
    """Weaves NCHW images into one, as the phases of a transposed convolution must be.

    With a `period` of R by C, pixel `(y, x)` is pixel `(y / R, x / C)` of the input numbered
    `y % R * C + x % C`.
    """

    name = "nn.interleave"

    inputs = var_operand_def(TensorType)
    period = prop_def(DenseArrayBase[I64])

    assembly_format = "`(` $inputs `)` `period` $period" + TYPES

    def __init__(self, inputs: Sequence[SSAValue], period: Sequence[int]) -> None:
        super().__init__([inputs], dtype_of(inputs[0]), period=integers(period))

    def infer_shape(self) -> Shape:
        period = self.period.get_values()
        require(
            len(period) == 2 and min(period) > 0 and period[0] * period[1] == len(self.inputs),
            f"period {list(period)} must be 2 integers whose product is {len(self.inputs)}",
        )
        rows, columns = period
        shapes = [check_rank("each input", input, 4, "NCHW") for input in self.inputs]
        height = sum(shape[2] for shape in shapes[::columns])
        width = sum(shape[3] for shape in shapes[:columns])
        for index, input in enumerate(self.inputs):
            check_dtype("each input", input, [dtype_of(self.result)])
            row, column = divmod(index, columns)
            image = -((row - height) // rows), -((column - width) // columns)
            expected = (*shapes[0][:2], *image)
            require(shapes[index] == expected, f"input {index} must have shape {expected}")
        return (*shapes[0][:2], height, width)
