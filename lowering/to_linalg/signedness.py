"""Giving each product's operands the signedness that the target's instruction wants.

`q - z` stays the same when both move by 128, so int8 and uint8 are interchangeable.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from qnnc.codegen.instructions import DotProduct
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import DType, constant_op, constant_value, dtype_of
from qnnc.lowering.stages import choose_target
from qnnc.transforms.folding import insert_folded
from qnnc.transforms.worklist import apply_rules


@dataclass(frozen=True)
class LegalizeSignedness(ModulePass):
    """Shift 8-bit operands and their zero points by 128 where no instruction takes them as is."""

    name = "legalize-signedness"

    target: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        if program.stage != "qnn":
            return
        instructions = choose_target(program, self.target).instructions
        on_bytes = [each for each in instructions if np.dtype(each.lhs).itemsize == 1]
        shifted = defaultdict[object, dict[SSAValue, SSAValue]](dict)  # in each block
        for product in program.steps if on_bytes else ():
            if isinstance(product, qnn.QuantizedProduct):
                _legalize(product, on_bytes, shifted[product.parent])
        if any(shifted.values()):
            apply_rules(op, [])  # erases what nothing reads any more


def _legalize(
    op: qnn.QuantizedProduct, instructions: list[DotProduct], shifted: dict[SSAValue, SSAValue]
) -> None:
    is_constant = constant_value(op.weights) is not None
    is_grouped = isinstance(op, nn.Convolution) and op.groups.value.data > 1
    # Only constant weights can prove that a saturating instruction does not saturate.
    instructions = [
        each for each in instructions if not each.saturates or (is_constant and not is_grouped)
    ]
    if not instructions or any(dtype_of(operand).itemsize > 1 for operand in op.operands):
        return

    def cost(instruction: DotProduct) -> tuple[bool, int, bool]:
        # Constant weights are best signed: their zero point then usually vanishes.
        moves_weights = dtype_of(op.weights) != instruction.rhs and not is_constant
        moves = moves_weights or dtype_of(op.input) != instruction.lhs
        return is_constant and instruction.rhs != np.int8, -instruction.rows, moves

    chosen, builder = min(instructions, key=cost), Builder(InsertPoint.before(op))
    wanted = chosen.lhs, chosen.lhs, chosen.rhs, chosen.rhs
    for index, (operand, dtype) in enumerate(zip(op.operands, wanted, strict=True)):
        if dtype_of(operand) != dtype:
            if operand not in shifted:
                shifted[operand] = _shift(builder, operand, np.dtype(dtype))
            op.operands[index] = shifted[operand]


def _shift(builder: Builder, value: SSAValue, dtype: DType) -> SSAValue:
    """A cast keeps the bits, and adding 128 then wraps as subtracting it would."""
    offset = builder.insert(constant_op(np.array(128).astype(dtype))).result
    return insert_folded(builder, nn.AddOp(insert_folded(builder, nn.CastOp(value, dtype)), offset))
