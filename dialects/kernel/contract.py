"""A tile of a product, before it is unrolled into instructions."""

from xdsl.dialects.builtin import (
    I64,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    f32,
    i32,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from qnnc.dialects.base import require
from qnnc.dialects.tensors import shape_of


@irdl_op_definition
class ContractOp(IRDLOperation):
    """Sums a tile of a product in registers, and stores it in `sums` from `corner` on.

    The tile has a row for each of `rows`, which lie `stride` apart in `sums`, and so many
    `columns`. At each step of the loops `extents`, the offsets `rows` and `panel` have moved by
    their strides, and with `depth` the instruction's:

        sum[r, c] += lhs[rows[r] + k] * rhs[panel + c * depth + k], for each k below depth

    A narrower rhs is widened by its sign, unless it is `unsigned`. The sums start from 0, or with
    `accumulate` from what `sums` holds. 64-bit sums gather each run of the last loop in 32 bits.
    An instruction with 16-bit sums adds up `joined` steps in those, which must not overflow.

    Meanwhile it may prefetch the rhs from `ahead` on, so slowly that a panel takes `turns` tiles.
    """

    name = "kernel.contract"

    instruction = prop_def(StringAttr)
    lhs = operand_def(MemRefType)
    rows = var_operand_def(IndexType)
    rhs = operand_def(MemRefType)
    panel = operand_def(IndexType)
    sums = operand_def(MemRefType)
    corner = operand_def(IndexType)
    extents = var_operand_def(IndexType)
    lhs_strides = var_operand_def(IndexType)
    rhs_strides = var_operand_def(IndexType)
    ahead = opt_operand_def(IndexType)
    columns = prop_def(IntegerAttr[I64])
    stride = prop_def(IntegerAttr[I64])
    joined = opt_prop_def(IntegerAttr[I64])
    turns = opt_prop_def(IntegerAttr[I64])
    unsigned = opt_prop_def(UnitAttr)
    accumulate = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    assembly_format = (
        "$instruction $lhs `[` $rows `]` `,` $rhs `[` $panel `]` (`unsigned` $unsigned^)? "
        "`over` ` ` `[` $extents `]` `by` ` ` `[` $lhs_strides `]` `,` `[` $rhs_strides `]` "
        "(`joined` $joined^)? `into` $sums `[` $corner `]` `columns` $columns `stride` $stride "
        "(`accumulate` $accumulate^)? (`fetching` $ahead^ `in` $turns)? "
        "attr-dict `:` type($lhs) `,` type($rhs) `,` type($sums)"
    )

    def fetching(self, ahead: SSAValue, turns: int) -> "ContractOp":
        """The same tile, with prefetches."""
        places = self.lhs, self.rows, self.rhs, self.panel, self.sums, self.corner
        properties = {**self.properties, "turns": IntegerAttr(turns, i64)}
        del properties[AttrSizedOperandSegments.attribute_name]
        loops = self.extents, self.lhs_strides, self.rhs_strides
        return ContractOp(operands=[*places, *loops, ahead], properties=properties)

    def verify_(self) -> None:
        require(
            all(len(shape_of(each)) == 1 for each in (self.lhs, self.rhs, self.sums)),
            "the buffers must be flat",
        )
        element = getattr(self.sums.type, "element_type", None)
        require(element in (i32, i64, f32), f"the sums must be i32, i64 or f32, not {element}")
        require(
            len(self.extents) == len(self.lhs_strides) == len(self.rhs_strides) >= 1,
            "there must be loops, each with a stride in the lhs and one in the rhs",
        )
        require(len(self.rows), "the tile must have a row")
        require(
            1 <= self.columns.value.data <= self.stride.value.data,
            "columns must be from 1 to the stride",
        )
        require(not self.joined or self.joined.value.data >= 1, "joined must be at least 1")
        turns = self.turns.value.data if self.turns else 0
        require(not self.ahead or turns >= 1, "fetching ahead takes at least 1 turn")
