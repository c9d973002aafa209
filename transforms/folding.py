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
    return reference.evaluate(op, known) if len(known) == len(operands) else None


def fold(op: TensorOp) -> Array | SSAValue | None:
    """The constant, or the existing value, that `op` is equal to."""
    if isinstance(op, nn.ReshapeOp | nn.CastOp) and op.input.type == op.result.type:
        return op.input
    if isinstance(op, nn.TransposeOp):
        permutation = op.permutation.get_values()
        if permutation == tuple(range(len(shape_of(op.input)))):
            return op.input
    # Dequantized weights stay as they are, for their product to take the integers.
    return None if isinstance(op, qnn.DequantizeOp) else evaluate_constant(op)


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
