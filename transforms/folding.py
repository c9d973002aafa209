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
from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import Array, constant_op, constant_value, dtype_of, shape_of
from qnnc.transforms.size_arithmetic import fold_sizes


def evaluate_constant(op: Operation) -> Array | None:
    """The op's result, if all its operands are constants."""
    operands = [constant_value(operand) for operand in op.operands]
    known = [operand for operand in operands if operand is not None]
    if len(known) < len(operands) or not is_fixed(*shape_of(op.results[0])):
        return None
    if isinstance(op, nn.SizesOp) and not is_fixed(*op.values.flat):
        return None
    return reference.evaluate(op, known)[0]


def fold(op: TensorOp) -> Operation | SSAValue | None:
    """A new constant or `nn.sizes`, or the existing value, that `op` is equal to."""
    if _is_identity(op):
        return op.operands[0]
    # Dequantized weights stay as they are, for their product to take the integers.
    if isinstance(op, qnn.DequantizeOp | qnn.DequantizeBlocksOp):
        return None
    array = evaluate_constant(op)
    return fold_sizes(op) if array is None else constant_op(array)


def _is_identity(op: TensorOp) -> bool:
    if not op.operands or op.operands[0].type != op.result.type:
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
    return folded if isinstance(folded, SSAValue) else builder.insert(folded).results[0]


def _is_approximate(op: TensorOp) -> bool:
    """Whether the reference and generated code may round differently.

    Fixing a size turns run-time values into constants, and that must not change a result.
    """
    if isinstance(op, nn.FloorOp | nn.RoundOp | nn.AbsOp | nn.SqrtOp):
        return False
    kinds = nn.UnaryOp | nn.PowerOp | nn.ReduceOp | nn.SoftmaxOp | nn.Product | nn.AvgPool2DOp
    return isinstance(op, kinds) and dtype_of(op.result).kind == "f"


class Fold(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        folded = None if _is_approximate(op) else fold(op)
        if isinstance(folded, SSAValue):
            rewriter.replace(op, [], [folded])
        elif folded is not None:
            rewriter.replace(op, folded)


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Replace ops on constants by their results, and erase unused ops."""

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(GreedyRewritePatternApplier([Fold()])).rewrite_module(op)
