"""What completes the sums of a product whose weights were changed to suit 16-bit sums."""

from xdsl.dialects.builtin import MemRefType, StringAttr, i32
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import require

BY_ELEMENT, BY_VECTOR = "by-element", "by-vector"


class CompletionOp(IRDLOperation):
    def verify_(self) -> None:
        product = self.prev_op
        require(
            product is not None
            and product.name == "linalg.generic"
            and product.operands[-1] is self.operands[0],
            "it must follow the linalg.generic that writes its sums",
        )


@irdl_op_definition
class AddOutliersOp(CompletionOp):
    """Adds the products of some more weights to the sums of the generic before it.

    Those are the parts of its weights that 16-bit sums could not take. Each entry of `table` is for
    one column, and `starts` has the first entry of each run of columns.

        "by-element"   an offset into the lhs, the column, and a weight; runs of 8 columns
        "by-vector"    four places in the reduction, each times 32; their weights, as two words
                       that each hold a pair twice; and the column; runs of 64 columns

    Where the lhs has a symbolic stride along the reduction's first loop, the offset leaves that
    loop out, and a fourth word has its index.
    """

    name = "kernel.add_outliers"

    way = prop_def(StringAttr)
    sums = operand_def(MemRefType)
    table = operand_def(MemRefType.constr(i32))
    starts = operand_def(MemRefType.constr(i32))

    assembly_format = (
        "$way $table `,` $starts `into` $sums attr-dict "
        "`:` type($table) `,` type($starts) `,` type($sums)"
    )

    def __init__(self, way: str, sums: SSAValue, table: SSAValue, starts: SSAValue) -> None:
        super().__init__(operands=[sums, table, starts], properties={"way": StringAttr(way)})

    def verify_(self) -> None:
        ways = BY_ELEMENT, BY_VECTOR
        require(self.way.data in ways, f"the way must be one of {ways}, not {self.way}")
        CompletionOp.verify_(self)


@irdl_op_definition
class RemoveExcessOp(CompletionOp):
    """Takes 128 times the sum of its inputs off each sum of the generic before it.

    That generic's weights are unsigned, and 128 more than the true ones, which the tables describe.
    `totals` has each column's sum. `limits` has 16 words for each 32 places in the reduction. Word
    `n` is for a run that ends with those, and has `32 n` more before them. A 16-bit lane sums two
    bytes in four of a run, as deviations from a centre. Both halves of the word hold the most that
    half the sum of their squares may be, which is below 2^15, and 0 in the last word.
    """

    name = "kernel.remove_excess"

    sums = operand_def(MemRefType)
    totals = operand_def(MemRefType.constr(i32))
    limits = operand_def(MemRefType.constr(i32))

    assembly_format = (
        "$totals `,` $limits `from` $sums attr-dict "
        "`:` type($totals) `,` type($limits) `,` type($sums)"
    )

    def __init__(self, sums: SSAValue, totals: SSAValue, limits: SSAValue) -> None:
        super().__init__(operands=[sums, totals, limits])
