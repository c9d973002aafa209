"""The input of a product with packed weights, as an importer or a rewrite prepares it."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, shape_of

Emit = Callable[[TensorOp], SSAValue]
Constant = Callable[[Array], SSAValue]


def in_whole_blocks(emit: Emit, constant: Constant, input: SSAValue, missing: int) -> SSAValue:
    """With so many zeros to fill its last block."""
    if not missing:
        return input
    none = (0,) * len(shape_of(input))
    return emit(nn.PadOp(input, constant(np.zeros((), np.float32)), none, (*none[1:], missing)))


def quantized_in_blocks(
    emit: Emit, constant: Constant, input: SSAValue, blocks: int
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
