"""The instruction that looks bytes up in a small table."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, VectorType, i8
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure


@irdl_op_definition
class ShuffleBytesOp(IRDLOperation):
    """`result[n] = table[indices[n]]`, for indices within the table.

    `instruction` names the record that gives the lanes and the table's size.
    """

    name = "kernel.shuffle_bytes"
    T: ClassVar = VarConstraint("T", VectorType.constr(i8))

    instruction = prop_def(StringAttr)
    table = operand_def(VectorType.constr(i8))
    indices = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    assembly_format = (
        "$instruction $table `[` $indices `]` attr-dict `:` type($table) `,` type($result)"
    )

    def __init__(self, instruction: str, table: SSAValue, indices: SSAValue) -> None:
        super().__init__(
            operands=[table, indices],
            result_types=[indices.type],
            properties={"instruction": StringAttr(instruction)},
        )
