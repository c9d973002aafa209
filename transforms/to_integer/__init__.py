"""Fake quantization to integer, op by op.

A QDQ graph wraps each float op in dequantize and quantize. The rules move dequantize down
(`products`, `movement`) and quantize up (`movement`), until the two meet (`closing`). An op that
no rule takes stays float and holds nothing else back.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker

from qnnc.transforms.to_integer import closing, movement, products

RULES = [*products.RULES, *movement.RULES, *closing.RULES]


@dataclass(frozen=True)
class FakeQuantizationToInteger(ModulePass):
    """Turn float ops between dequantize and quantize into integer ops.

    Where a precondition fails, the op stays float and its `stays_float` attribute says why.
    """

    name = "fake-quantization-to-integer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(GreedyRewritePatternApplier([*RULES])).rewrite_module(op)
