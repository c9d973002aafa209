"""One step of a model's plan."""

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, IndexType, MemRefType
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, var_operand_def


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Calls `kernel(buffers..., task)` for each task, in any order, and waits for them all."""

    name = "kernel.launch"

    kernel = prop_def(FlatSymbolRefAttrConstr)
    tasks = operand_def(IndexType)
    buffers = var_operand_def(MemRefType)

    assembly_format = "$kernel `[` $tasks `]` `(` $buffers `)` attr-dict `:` type($buffers)"
