"""What a GPU's threads do beyond xDSL's `gpu` dialect. Packed bytes travel as 32-bit words."""

from collections.abc import Sequence

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, MemRefType, StringAttr, i32, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from qnnc.dialects.base import require

ALIGNMENT = "aligned_to"
"""The attribute of a vector load or store that promises its address is a multiple of that."""


def is_read_and_written(buffer: SSAValue) -> bool:
    """Threads may then pass values through it, so a barrier must order its accesses."""
    stores = {isinstance(use.operation, memref.StoreOp | vector.StoreOp) for use in buffer.uses}
    return len(stores) > 1


@irdl_op_definition
class DotWordsOp(IRDLOperation):
    """One dot-product instruction, on this thread's share of its sums and operands."""

    name = "kernel.dot_words"

    instruction = prop_def(StringAttr)
    sums = var_operand_def(i32)
    lhs = var_operand_def(i32)
    rhs = var_operand_def(i32)
    new_sums = var_result_def(i32)
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    assembly_format = (
        "$instruction ` ` `[` $sums `]` `,` `[` $lhs `]` `,` `[` $rhs `]` "
        "attr-dict `:` type($new_sums)"
    )

    def __init__(self, instruction: str, *operands: Sequence[SSAValue]) -> None:
        super().__init__(
            operands=operands,
            result_types=[[i32] * len(operands[0])],
            properties={"instruction": StringAttr(instruction)},
        )

    def verify_(self) -> None:
        sums, results = len(self.sums), len(self.new_sums)
        require(sums == results, f"{sums} sums must give as many results, not {results}")


@irdl_op_definition
class LoadMatricesOp(IRDLOperation):
    """A warp loads four matrices of 8 rows of 16 bytes from shared memory.

    Thread `8 * m + r` says where row `r` of matrix `m` starts. Thread `4 * r + w` gets word `w` of
    row `r` of each matrix.
    """

    name = "kernel.load_matrices"

    buffer = operand_def(MemRefType)
    index = operand_def(IndexType)
    words = var_result_def(i32)

    assembly_format = "$buffer `[` $index `]` attr-dict `:` type($buffer) `->` type($words)"

    def __init__(self, buffer: SSAValue, index: SSAValue) -> None:
        super().__init__(operands=[buffer, index], result_types=[[i32] * 4])

    def verify_(self) -> None:
        require(len(self.words) == 4, f"it loads 4 matrices, not {len(self.words)}")


@irdl_op_definition
class CopyAsyncOp(IRDLOperation):
    """Starts to write `size` bytes to shared memory: `read` from global memory, then zeros."""

    name = "kernel.copy_async"

    size = prop_def(IntegerAttr[I64])
    source = operand_def(MemRefType)
    source_index = operand_def(IndexType)
    destination = operand_def(MemRefType)
    destination_index = operand_def(IndexType)
    read = operand_def(IndexType)

    assembly_format = (
        "$read `of` $size `from` $source `[` $source_index `]` "
        "`to` $destination `[` $destination_index `]` "
        "attr-dict `:` type($source) `,` type($destination)"
    )

    def __init__(self, size: int, *operands: SSAValue) -> None:
        super().__init__(operands=operands, properties={"size": IntegerAttr(size, i64)})

    def verify_(self) -> None:
        size = self.size.value.data
        require(size in (4, 8, 16), f"it copies 4, 8 or 16 bytes, not {size}")


@irdl_op_definition
class CommitCopiesOp(IRDLOperation):
    """Makes a group of the copies that this thread has started since the last one."""

    name = "kernel.commit_copies"

    assembly_format = "attr-dict"


@irdl_op_definition
class AwaitCopiesOp(IRDLOperation):
    """Waits for this thread's groups of copies, except for the newest `pending`."""

    name = "kernel.await_copies"

    pending = prop_def(IntegerAttr[I64])

    assembly_format = "$pending attr-dict"

    def __init__(self, pending: int) -> None:
        super().__init__(properties={"pending": IntegerAttr(pending, i64)})


@irdl_op_definition
class FenceOp(IRDLOperation):
    """LLVM's `fence`, among the threads of a block."""

    name = "kernel.fence"

    ordering = prop_def(StringAttr)

    assembly_format = "$ordering attr-dict"

    def __init__(self, ordering: str) -> None:
        super().__init__(properties={"ordering": StringAttr(ordering)})

    def verify_(self) -> None:
        is_known = self.ordering.data in ("acquire", "release")
        require(is_known, f"ordering must be acquire or release, not {self.ordering}")
