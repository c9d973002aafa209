"""The dot-product instruction, before it is spelt as a target's intrinsic."""

from xdsl.dialects.builtin import StringAttr, VectorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from qnnc.dialects.base import TYPES, require
from qnnc.dialects.tensors import shape_of


@irdl_op_definition
class DotOp(IRDLOperation):
    """`result[n] = accumulator[n] + sum(lhs[k] * rhs[n * depth + k])`, wrapping.

    The lhs may instead be as long as the rhs, to give each lane inputs of its own.
    `instruction` names the record that gives the lanes, the depth and the signedness.
    """

    name = "kernel.dot"

    instruction = prop_def(StringAttr)
    accumulator = operand_def(VectorType)
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())

    assembly_format = "$instruction $accumulator `,` $lhs `,` $rhs" + TYPES

    def __init__(
        self, instruction: str, accumulator: SSAValue, lhs: SSAValue, rhs: SSAValue
    ) -> None:
        super().__init__(
            operands=[accumulator, lhs, rhs],
            result_types=[accumulator.type],
            properties={"instruction": StringAttr(instruction)},
        )

    def verify_(self) -> None:
        lanes, depth, size = (shape_of(operand)[-1] for operand in self.operands)
        require(
            size == lanes * depth or (size == depth and size % lanes == 0),
            f"rhs must have {lanes} lanes x depth {depth} = {lanes * depth} elements, not {size}",
        )
        require(
            self.result.type == self.accumulator.type,
            f"the result must be a {self.accumulator.type}, not a {self.result.type}",
        )
