"""Computing at compile time what depends on no input."""

from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, constant_op, constant_value, shape_of


def evaluate_constant(op: Operation) -> Array | None:
    """The op's result, if all its operands are constants."""
    operands = [constant_value(operand) for operand in op.operands]
    known = [operand for operand in operands if operand is not None]
    return reference.evaluate(op, known)[0] if len(known) == len(operands) else None


def fold(op: TensorOp) -> Array | SSAValue | None:
    """The constant, or the existing value, that `op` is equal to."""
    if _is_identity(op):
        return op.operands[0]
    # Dequantized weights stay as they are, for their product to take the integers.
    if isinstance(op, qnn.DequantizeOp | qnn.DequantizeBlocksOp):
        return None
    return evaluate_constant(op)


def _is_identity(op: TensorOp) -> bool:
    if op.operands[0].type != op.result.type:
        return False
    if isinstance(op, nn.TransposeOp):
        return op.permutation.get_values() == tuple(range(len(shape_of(op.input))))
    if isinstance(op, nn.SliceOp):
        return all(step > 0 for step in op.steps.get_values())
    joins = nn.ConcatenateOp | nn.InterleaveOp
    return isinstance(op, nn.ReshapeOp | nn.CastOp | nn.BroadcastOp | nn.PadOp | joins)


def insert_folded(builder: Builder, op: TensorOp) -> SSAValue:
    """Insert a new op, or else what it folds to."""
    folded = fold(op)
    if folded is None:
        return builder.insert(op).result
    op.erase()
    return folded if isinstance(folded, SSAValue) else builder.insert(constant_op(folded)).result


class Fold(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        folded = fold(op)
        if isinstance(folded, SSAValue):
            rewriter.replace(op, [], [folded])
        elif folded is not None:
            rewriter.replace(op, constant_op(folded))


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Replace ops on constants by their results, and erase unused ops."""

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(GreedyRewritePatternApplier([Fold()])).rewrite_module(op)
