"""The instruction that narrows the integers of two vectors into one."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, StringAttr, VectorType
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
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects.tensors import dtype_of, shape_of, vector_type


@irdl_op_definition
class PackOp(IRDLOperation):
    """Signed integers, saturated to half their width.

    Each 16 bytes of the result hold those 16 bytes of `first`, and then those of `second`.
    `instruction` names the record that says whether the result is signed.
    """

    name = "kernel.pack"
    T: ClassVar = VarConstraint("T", VectorType.constr(IntegerType))

    instruction = prop_def(StringAttr)
    first = operand_def(T)
    second = operand_def(T)
    result = result_def(VectorType.constr(IntegerType))
    traits = traits_def(Pure())

    assembly_format = (
        "$instruction $first `,` $second attr-dict `:` type($first) `to` type($result)"
    )

    def __init__(self, instruction: str, first: SSAValue, second: SSAValue) -> None:
        super().__init__(
            operands=[first, second],
            result_types=[_halved(first)],
            properties={"instruction": StringAttr(instruction)},
        )

    def verify_(self) -> None:
        if self.result.type != (expected := _halved(self.first)):
            raise VerifyException(f"the result must be {expected}, not {self.result.type}")


def _halved(value: SSAValue) -> VectorType:
    return vector_type(IntegerType(4 * dtype_of(value).itemsize), 2 * shape_of(value)[0])
