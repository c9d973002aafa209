"""Ops that are defined in terms of simpler ones, and need no lowering of their own."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qnnc.transforms.expansion import composites, transposed_convolution
from qnnc.transforms.expansion.lookup_table_folding import MergeIntoTable
from qnnc.transforms.worklist import apply_rules


@dataclass(frozen=True)
class ExpandCompositeOps(ModulePass):
    """Rewrite ops as simpler ones with the same bits. `convert-qnn-to-linalg` starts with this."""

    name = "expand-composite-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [MergeIntoTable(), *composites.PATTERNS, *transposed_convolution.PATTERNS])
