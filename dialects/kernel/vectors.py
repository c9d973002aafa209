"""Vector forms of the ops that xDSL's `arith` and `llvm` dialects have for scalars only."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, StringAttr, VectorType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from qnnc.dialects.base import TYPES, require
from qnnc.dialects.tensors import shape_of

CASTS = ("sext", "zext", "trunc", "sitofp", "uitofp", "fptosi", "fptoui", "fpext", "fptrunc")
PREDICATES = ("oeq", "ogt", "olt", "eq", "sgt", "slt", "ugt", "ult")


class LanewiseOp(IRDLOperation):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        shapes = [shape_of(value) for value in (*self.operands, *self.results)]
        require(len(set(shapes)) == 1, f"all vectors must be equally long, not {shapes}")


@irdl_op_definition
class CastOp(LanewiseOp):
    """Converts each lane as the LLVM instruction `kind` does."""

    name = "kernel.cast"

    kind = prop_def(StringAttr)
    input = operand_def(VectorType)
    result = result_def(VectorType)

    assembly_format = "$kind $input attr-dict `:` type($input) `to` type($result)"

    def __init__(self, kind: str, input: SSAValue, element_type: Attribute) -> None:
        super().__init__(
            operands=[input],
            result_types=[VectorType(element_type, shape_of(input))],
            properties={"kind": StringAttr(kind)},
        )

    def verify_(self) -> None:
        require(self.kind.data in CASTS, f"kind must be one of {CASTS}, not {self.kind}")
        LanewiseOp.verify_(self)


@irdl_op_definition
class CompareOp(LanewiseOp):
    """Compares lane by lane, by one of LLVM's `fcmp` or `icmp` predicates."""

    name = "kernel.compare"
    T: ClassVar = VarConstraint("T", base(VectorType))

    predicate = prop_def(StringAttr)
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(VectorType.constr(i1))

    assembly_format = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs) `to` type($result)"

    def __init__(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(
            operands=[lhs, rhs],
            result_types=[VectorType(i1, shape_of(lhs))],
            properties={"predicate": StringAttr(predicate)},
        )

    def verify_(self) -> None:
        require(
            self.predicate.data in PREDICATES,
            f"predicate must be one of {PREDICATES}, not {self.predicate}",
        )
        LanewiseOp.verify_(self)


@irdl_op_definition
class SelectOp(LanewiseOp):
    """Takes each lane from `chosen` where the mask is set, and from `otherwise` elsewhere."""

    name = "kernel.select"
    T: ClassVar = VarConstraint("T", base(VectorType))

    mask = operand_def(VectorType.constr(i1))
    chosen = operand_def(T)
    otherwise = operand_def(T)
    result = result_def(T)

    assembly_format = "$mask `,` $chosen `,` $otherwise attr-dict `:` type($mask) `,` type($result)"

    def __init__(self, mask: SSAValue, chosen: SSAValue, otherwise: SSAValue) -> None:
        super().__init__(operands=[mask, chosen, otherwise], result_types=[chosen.type])


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    """LLVM's `extractelement`."""

    name = "kernel.extractelement"

    vector = operand_def(VectorType)
    lane = operand_def(IntegerType)
    result = result_def()
    traits = traits_def(Pure())

    assembly_format = "$vector `[` $lane `]`" + TYPES

    def __init__(self, vector: SSAValue, lane: SSAValue, element_type: Attribute) -> None:
        super().__init__(operands=[vector, lane], result_types=[element_type])
