"""Removing work that a graph does not need."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects import nn
from qnnc.dialects.tensors import constant_value
from qnnc.transforms.expansion.composites import ExpandConcatenate
from qnnc.transforms.folding import Fold
from qnnc.transforms.merge_duplicates import merge_duplicates
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.simplify import (
    convolutions,
    float_weights,
    gelu,
    layouts,
    lazy_weights,
    packed_weights,
)
from qnnc.transforms.simplify.branches import QuantizeInBranch
from qnnc.transforms.worklist import apply_rules


def drop_full_range_clamp(op: nn.MaximumOp | nn.MinimumOp, rewrite: Rewrite) -> SSAValue | None:
    """A bound at the end of the type's range clamps nothing."""
    for input, other in (op.operands, reversed(op.operands)):
        bound = constant_value(other)
        if bound is None or bound.dtype.kind == "b" or input.type != op.result.type:
            continue
        if bound.dtype.kind == "f":
            lowest, highest = -np.inf, np.inf
        else:
            lowest, highest = np.iinfo(bound.dtype).min, np.iinfo(bound.dtype).max
        if (bound == (lowest if isinstance(op, nn.MaximumOp) else highest)).all():
            return input
    return None


RULES = [
    Fold(),
    ExpandConcatenate(),
    Rule(nn.MaximumOp | nn.MinimumOp, drop_full_range_clamp),
    QuantizeInBranch(),
    *layouts.RULES,
    *convolutions.RULES,
    *gelu.RULES,
    *lazy_weights.RULES,
    *packed_weights.RULES,
]


@dataclass(frozen=True)
class SimplifyGraph(ModulePass):
    """Drop empty pads and clamps, cancel transposes, and fold pads and scales into convolutions.

    It also splits `qnn.concatenate` into requantizes and a plain join, shares equal quantizes,
    recognises a GELU that is spelt out, decodes weights and quantizes only where that is read,
    and keeps weights in blocks packed, with the float ones beside them where that saves room.
    """

    name = "simplify-graph"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
        while merge_duplicates(op):
            apply_rules(op, RULES)
        float_weights.pack_floats(op)
        lazy_weights.delay_decoding(op)
