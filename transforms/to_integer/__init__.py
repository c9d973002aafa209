"""Fake quantization to integer, op by op.

A QDQ graph wraps each float op in dequantize and quantize. The rules move dequantize down
(`products`, `sinking`) and quantize up (`hoisting`), until the two meet (`closing`, `affine`,
`functions`). `halves` clears float16's roundings from their way. An op that no rule takes stays
float and holds nothing else back.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import describe
from qnnc.transforms import simplify_layouts
from qnnc.transforms.duplicates import merge_duplicates
from qnnc.transforms.rewriting import apply_rules
from qnnc.transforms.to_integer import (
    affine,
    closing,
    functions,
    halves,
    hoisting,
    products,
    sinking,
)
from qnnc.transforms.to_integer.report import float_leftovers, why_float

__all__ = ["FakeQuantizationToInteger", "why_float"]

# Arithmetic comes before a table, because it vectorizes better. A table comes before a quantize
# passes a select, which would leave the comparison behind in float.
RULES = [
    *products.RULES,
    *sinking.RULES,
    *closing.RULES,
    *affine.RULES,
    functions.FUNCTION_RULE,
    hoisting.CLAMP_RULE,
    functions.TABLE_RULE,
    *hoisting.MOVEMENT_RULES,
    *halves.RULES,
]


@dataclass(frozen=True)
class FakeQuantizationToInteger(ModulePass):
    """Turn float ops between dequantize and quantize into integer ops.

    Where a precondition fails, the op stays float and its `stays_float` attribute says why.
    With `strict`, that is an error.
    """

    name = "fake-quantization-to-integer"

    strict: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
        # A quantize may be free to go further once it has merged with its equals, or once the
        # reshapes and transposes in its way have cancelled.
        while merge_duplicates(op) | apply_rules(op, simplify_layouts.RULES):
            apply_rules(op, RULES)
        if self.strict and (leftovers := float_leftovers(op)):
            lines = (f"\n  {describe(each)}: {why_float(each)}" for each in leftovers)
            raise PassFailedException(f"{len(leftovers)} op(s) stay float:{''.join(lines)}")
