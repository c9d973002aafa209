"""Giving a product with packed weights an int8 input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, shape_of
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.worklist import apply_rules


def quantized_in_blocks(
    emit: Callable[[TensorOp], SSAValue],
    constant: Callable[[Array], SSAValue],
    input: SSAValue,
    blocks: int,
) -> tuple[SSAValue, SSAValue]:
    """The input as int8, and the scale of each block of its rows, whose largest becomes 127.

    A block of zeros is divided by 0, and NaN quantizes to 0.
    """
    *rows, depth = shape = shape_of(input)
    real = emit(nn.ReshapeOp(input, (*rows, blocks, depth // blocks)))
    largest = emit(nn.ReduceMaxOp(emit(nn.AbsOp(real)), [len(shape)]))
    scale = emit(nn.DivideOp(largest, constant(np.array(127, np.float32))))
    unit = qnn.Quantization(constant(np.ones((), np.float32)), constant(np.zeros((), np.int8)))
    stored = emit(qnn.QuantizeOp(emit(nn.DivideOp(real, scale)), unit))
    return emit(nn.ReshapeOp(stored, shape)), emit(nn.ReshapeOp(scale, (*rows, blocks)))


def _quantize_input(op: qnn.PackedDenseOp, rewrite: Rewrite) -> SSAValue | None:
    if op.input_scale:
        return None

    def emit(new: TensorOp) -> SSAValue:
        return rewrite.emit(new, op)

    stored, scale = quantized_in_blocks(emit, rewrite.constant, op.input, shape_of(op.weights)[1])
    source = qnn.Quantization(op.scale, op.zero_point)
    return emit(qnn.PackedDenseOp(stored, op.weights, source, op.bits.value.data, scale))


@dataclass(frozen=True)
class QuantizeActivations(ModulePass):
    """Quantize the float input of each product with packed weights, as `accuracy_level=4` does.

    This changes results, so it runs only if the user asks for it.
    """

    name = "quantize-activations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [Rule(qnn.PackedDenseOp, _quantize_input)])
