"""Keeping 32-bit accumulators where only the bias could overflow them."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from qnnc.dialects import qnn
from qnnc.dialects.tensors import constant_op, constant_value, dtype_of
from qnnc.transforms.integer_ranges import total_fits_32_bits
from qnnc.transforms.worklist import apply_rules


class AddBiasAsFloat:
    root = qnn.RequantizeOp

    def match_and_rewrite(self, op: qnn.RequantizeOp, rewriter: PatternRewriter) -> None:
        if op.bias is None or (bias := constant_value(op.bias)) is None or bias.dtype.kind == "f":
            return
        if op.rounding.data != qnn.HALF_EVEN:
            return
        if not isinstance(op.input.owner, qnn.QuantizedProduct) or dtype_of(op.input) != np.int32:
            return
        if not total_fits_32_bits(op.input, op.bias):
            op.operands[len(op.operands) - 1] = rewriter.insert(
                constant_op(bias.astype(np.float32))
            ).result
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class LegalizeBias(ModulePass):
    """Add a bias as a float where adding it to a product could overflow 32 bits.

    Quantizers give a nearly dead channel a tiny scale, and so a bias close to the limit.
    """

    name = "legalize-bias"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [AddBiasAsFloat()])
