"""A hint to a CPU's caches."""

from xdsl.dialects.builtin import IndexType, MemRefType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """Starts to bring an element's line into the cache. It never faults, and changes no result."""

    name = "kernel.prefetch"

    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)

    assembly_format = "$buffer `[` $offset `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[buffer, offset])
