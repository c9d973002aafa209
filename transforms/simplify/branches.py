"""Leaving to a branch the work that only it needs."""

from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.dialects import nn, qnn


class QuantizeInBranch:
    """ONNX Runtime's quantizer puts a tensor's quantize where the tensor is made, outside any If.

    A merged decoder would then quantize the encoder's states at each step, for the first alone.
    """

    root = qnn.DynamicQuantizeOp

    def match_and_rewrite(self, op: qnn.DynamicQuantizeOp, rewriter: PatternRewriter, /) -> None:
        block, *others = {use.operation.parent for result in op.results for use in result.uses}
        branch = None if others or block is None else block.parent_op()
        if block and isinstance(branch, nn.IfOp) and branch.parent is op.parent:
            op.detach()
            Rewriter.insert_op(op, InsertPoint.at_start(block))
            rewriter.notify_op_modified(op)
