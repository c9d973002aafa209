"""Ops that take their elements one after another. A float is rounded at each step."""

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_axis, check_dtype, check_rank, require
from qnnc.dialects.tensors import NUMBERS, Shape, dtype_of, shape_of

_INT32 = np.dtype(np.int32)
_COMBINATIONS = "set", "add", "mul", "max", "min"


@irdl_op_definition
class CumulativeSumOp(TensorOp):
    """The sum of the elements along `axis` up to each one.

    An `exclusive` sum starts from 0 and leaves that one out. A `reverse` one starts at the end.
    """

    name = "nn.cumulative_sum"

    input = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])
    exclusive = opt_prop_def(UnitAttr)
    reverse = opt_prop_def(UnitAttr)

    assembly_format = (
        "$input `over` $axis (`exclusive` $exclusive^)? (`reverse` $reverse^)?" + TYPES
    )

    def __init__(
        self, input: SSAValue, axis: int, exclusive: bool = False, reverse: bool = False
    ) -> None:
        super().__init__(
            [input],
            dtype_of(input),
            axis=IntegerAttr(axis, i64),
            exclusive=UnitAttr() if exclusive else None,
            reverse=UnitAttr() if reverse else None,
        )

    @property
    def summed_axis(self) -> int:
        return check_axis(self.axis.value.data, shape_of(self.input))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("result", self.result, [dtype_of(self.input)])
        check_axis(self.axis.value.data, shape_of(self.input))
        return shape_of(self.input)


@irdl_op_definition
class ScatterOp(TensorOp):
    """Combines each row of `updates` with the row of `input` that its index names, in order.

    The combination is "set", "add", "mul", "max" or "min". An index that is negative or past the
    last row is skipped.
    """

    name = "nn.scatter"

    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    updates = operand_def(TensorType)
    combination = prop_def(StringAttr)

    assembly_format = "$input `[` $indices `]` $combination $updates" + TYPES

    def __init__(
        self, input: SSAValue, indices: SSAValue, updates: SSAValue, combination: str
    ) -> None:
        operands = input, indices, updates
        super().__init__(operands, dtype_of(input), combination=StringAttr(combination))

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("indices", self.indices, [_INT32])
        check_dtype("updates", self.updates, [dtype_of(self.input)])
        check_dtype("result", self.result, [dtype_of(self.input)])
        require(
            self.combination.data in _COMBINATIONS,
            f"the combination must be one of {', '.join(_COMBINATIONS)}, not {self.combination}",
        )
        rows, columns = check_rank("input", self.input, 2, "rows, columns")
        (count,) = check_rank("indices", self.indices, 1, "a vector")
        require(
            shape_of(self.updates) == (count, columns),
            f"updates must have shape {(count, columns)}, not {shape_of(self.updates)}",
        )
        return rows, columns
