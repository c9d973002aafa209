"""Fake quantization to integer, op by op.

A QDQ graph wraps each float op in dequantize and quantize. The rules move dequantize down
(`products`, `sink_dequantize`) and quantize up (`hoist_quantize`), until the two meet
(`quantize_of_dequantize`, `scale_and_bias`, `functions`). `float16_roundings` clears their way.
An op that no rule takes stays float and holds nothing else back.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qnnc.transforms.merge_duplicates import merge_duplicates
from qnnc.transforms.simplify import layouts
from qnnc.transforms.to_integer import (
    float16_roundings,
    functions,
    hoist_quantize,
    products,
    quantize_of_dequantize,
    scale_and_bias,
    sink_dequantize,
)
from qnnc.transforms.to_integer.staying_float import refuse_float_leftovers, why_float
from qnnc.transforms.worklist import apply_rules

__all__ = ["FakeQuantizationToInteger", "why_float"]

# Arithmetic comes before a table, because it vectorizes better. A table comes before a quantize
# passes a select, which would leave the comparison behind in float.
RULES = [
    *products.RULES,
    *sink_dequantize.RULES,
    *quantize_of_dequantize.RULES,
    *scale_and_bias.RULES,
    functions.FUNCTION_RULE,
    hoist_quantize.CLAMP_RULE,
    functions.TABLE_RULE,
    *hoist_quantize.MOVEMENT_RULES,
    *float16_roundings.RULES,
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
        while merge_duplicates(op) | apply_rules(op, layouts.RULES):
            apply_rules(op, RULES)
        if self.strict:
            refuse_float_leftovers(op)
