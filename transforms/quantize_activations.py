"""Giving a product with packed weights an int8 input."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects import qnn
from qnnc.dialects.tensors import shape_of
from qnnc.transforms.packed_operands import quantized_in_blocks
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.worklist import apply_rules


def _quantize_input(op: qnn.PackedDenseOp, rewrite: Rewrite) -> SSAValue | None:
    if op.input_scale or not op.has_integer_steps:
        return None
    emit = partial(rewrite.emit, origin=op)
    stored, scale = quantized_in_blocks(emit, rewrite.constant, op.input, shape_of(op.weights)[1])
    source = qnn.Quantization(op.scale, op.zero_point)
    return emit(qnn.PackedDenseOp(stored, op.weights, source, op.bits.value.data, scale))


@dataclass(frozen=True)
class QuantizeActivations(ModulePass):
    """Quantize the float input of each product with packed weights, as `accuracy_level=4` does.

    This changes results, so it runs only if the user asks for it. Float weights, levels and zero
    points have no integer product.
    """

    name = "quantize-activations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [Rule(qnn.PackedDenseOp, _quantize_input)])
