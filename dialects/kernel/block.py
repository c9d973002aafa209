"""The part of a layer that one task, or one step of a task, computes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, IntegerAttr, i64
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.traits import NoTerminator

from qnnc.dialects.base import require
from qnnc.dialects.tensors import integers, shape_of


@irdl_op_definition
class BlockOp(IRDLOperation):
    """Runs the `linalg` ops in its body for some rows and columns of their results only.

    The rows count through the parallel loops `rows` of the reduction, or else of the epilogue, the
    last fastest, and the columns through `columns`. Any other loop runs whole. With `patch`, each
    row is a box of so many steps along each of its loops.

    There are at most `size` rows and columns. The columns start at a multiple of `lanes`, and end
    at one or at the edge. With `run`, the rows start and end at multiples of that.
    """

    name = "kernel.block"

    first_row = operand_def(IndexType)
    end_row = operand_def(IndexType)
    first_column = operand_def(IndexType)
    end_column = operand_def(IndexType)
    rows = prop_def(DenseArrayBase[I64])
    columns = prop_def(DenseArrayBase[I64])
    size = prop_def(DenseArrayBase[I64])
    lanes = prop_def(IntegerAttr[I64])
    patch = opt_prop_def(DenseArrayBase[I64])
    run = opt_prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    assembly_format = (
        "`rows` $rows $first_row `to` $end_row `columns` $columns $first_column `to` $end_column "
        "`size` $size `lanes` $lanes (`patch` $patch^)? (`run` $run^)? attr-dict-with-keyword $body"
    )

    def __init__(
        self, bounds: Sequence[SSAValue], body: Block, **properties: Sequence[int] | int | None
    ) -> None:
        super().__init__(
            operands=bounds,
            regions=[Region(body)],
            properties={
                name: IntegerAttr(each, i64) if isinstance(each, int) else integers(each)
                for name, each in properties.items()
                if each is not None
            },
        )

    def verify_(self) -> None:
        generics = [op for op in self.body.ops if op.name == "linalg.generic"]
        require(len(generics), "the body must hold a linalg.generic")
        loops = [*self.rows.get_values(), *self.columns.get_values()]
        rank = max(len(shape_of(op.operands[-1])) for op in generics)
        require(
            len(set(loops)) == len(loops) and set(loops) <= set(range(rank)),
            f"the rows and columns must be different loops below {rank}, not {loops}",
        )
        require(len(self.size) == 2, "size must give the rows and the columns")
        patch = self.patch.get_values() if self.patch else [1] * len(self.rows)
        require(len(patch) == len(self.rows), "patch must have a count for each loop of the rows")
        counts = (self.lanes.value.data, self.run.value.data if self.run else 1)
        require(
            min(*counts, *self.size.get_values(), *patch) >= 1,
            "size, lanes, patch and run must be at least 1",
        )
