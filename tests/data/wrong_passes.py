"""Passes that change a model's result, for `qopt --check-each` to find."""

import numpy as np
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from qnnc.dialects import qnn
from qnnc.dialects.tensors import constant_value, dense_attribute


class NudgeScale(ModulePass):
    """No value moves by more than one step, which only a rewrite to integers may do."""

    name = "nudge-scale"

    def apply(self, ctx, op):
        scale = next(each for each in op.walk() if isinstance(each, qnn.RequantizeOp)).input_scale
        scale.owner.value = dense_attribute(constant_value(scale) * np.float32(1.003))


class ForgetSigns(ModulePass):
    name = "forget-signs"

    def apply(self, ctx, op):
        for each in list(op.walk()):
            if isinstance(each, arith.ExtSIOp):
                Rewriter.replace_op(each, arith.ExtUIOp(each.input, each.result.type))
