"""Ops that move elements of any type without changing them."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import I64, DenseArrayBase, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_dtype, require
from qnnc.dialects.tensors import Shape, dtype_of, integers, shape_of


@irdl_op_definition
class ReshapeOp(TensorOp):
    """The same elements in the same row-major order."""

    name = "nn.reshape"

    input = operand_def(TensorType)
    shape = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `to` $shape" + TYPES

    def __init__(self, input: SSAValue, shape: Sequence[int]) -> None:
        """One size may be -1, for whatever is left."""
        if list(shape).count(-1) == 1 and (others := -prod(shape)) > 0:
            left, remainder = divmod(prod(shape_of(input)), others)
            shape = [left if size == -1 and not remainder else size for size in shape]
        super().__init__([input], dtype_of(input), shape=integers(shape))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        old, new = shape_of(self.input), self.shape.get_values()
        require(
            prod(old) == prod(new),
            f"shape {old} has {prod(old)} elements, and cannot become {new}",
        )
        return new


@irdl_op_definition
class TransposeOp(TensorOp):
    """Axis `i` of the result is axis `permutation[i]` of the input."""

    name = "nn.transpose"

    input = operand_def(TensorType)
    permutation = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `by` $permutation" + TYPES

    def __init__(self, input: SSAValue, permutation: Sequence[int]) -> None:
        super().__init__([input], dtype_of(input), permutation=integers(permutation))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape, permutation = shape_of(self.input), self.permutation.get_values()
        require(
            sorted(permutation) == list(range(len(shape))),
            f"{list(permutation)} is not a permutation of the axes of shape {shape}",
        )
        return tuple(shape[axis] for axis in permutation)
