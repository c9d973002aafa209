"""Ops that are defined in terms of simpler ones, and need no lowering of their own."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker

from qnnc.transforms.expansion import composites, transposed_convolution
from qnnc.transforms.expansion.lookup_table_folding import MergeIntoTable


@dataclass(frozen=True)
class ExpandCompositeOps(ModulePass):
    """Rewrite ops as simpler ones with the same bits. `convert-qnn-to-linalg` starts with this."""

    name = "expand-composite-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        patterns = GreedyRewritePatternApplier(
            [MergeIntoTable(), *composites.PATTERNS, *transposed_convolution.PATTERNS]
        )
        PatternRewriteWalker(patterns).rewrite_module(op)
