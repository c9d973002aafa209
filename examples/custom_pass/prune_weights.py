"""A pass that lives outside qnnc: how much accuracy do a model's small weights carry?

qopt prune_weights.mlir --load prune_weights.py -p 'prune-weights{below=8}'
qnnc.compile(model, extra_passes={"qnn": [PruneWeights(below=8)]})
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.transforms.dead_code_elimination import dce

from qnnc.dialects import qnn
from qnnc.dialects.tensors import constant_op, constant_value


@dataclass
class PruneProduct(RewritePattern):
    below: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: qnn.QuantizedProduct, rewriter: PatternRewriter) -> None:
        weights, zero_point = constant_value(op.weights), constant_value(op.weight_zero_point)
        if weights is None or zero_point is None or zero_point.any():
            return
        pruned = np.where(abs(weights.astype(np.int32)) < self.below, 0, weights)
        if not np.array_equal(pruned, weights):
            # A new constant, because another op may share the old one.
            input, input_zero_point, _, weight_zero_point = op.operands
            constant = rewriter.insert(constant_op(pruned))
            op.operands = input, input_zero_point, constant.result, weight_zero_point


@dataclass(frozen=True)
class PruneWeights(ModulePass):
    """Set each symmetric weight of a magnitude under `below` to zero."""

    name = "prune-weights"

    below: int = 4

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(PruneProduct(self.below)).rewrite_module(op)
        dce(op)
