"""The operands of the ops on packed weights, as an importer or a rewrite prepares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, constant_value, shape_of

Emit = Callable[[TensorOp], SSAValue]
Constant = Callable[[Array], SSAValue]

_USUAL_BLOCK = 256
"""A longer one that is mostly empty would take more room than the floats do."""


@dataclass(frozen=True)
class BlockedMatrix:
    """Constant integers, one to an element, with blocks along each row."""

    stored: Array
    scale: Array
    zero_point: Array
    block_size: int
    lowest: int
    bits: int
    """The fewest that hold them and their zero points, less `lowest`."""

    @staticmethod
    def of(
        operands: Sequence[SSAValue], block_size: int, order: Sequence[int] = (0, 1)
    ) -> "BlockedMatrix | None":
        """From those of a `qnn.dequantize_blocks`, with their axes in that order."""
        arrays = [each for each in map(constant_value, operands) if each is not None]
        if len(arrays) < len(operands):
            return None
        stored, scale, zero_point = (
            each.transpose(order) if each.ndim == 2 else each.reshape(()) for each in arrays
        )
        low = int(min(stored.min(), zero_point.min()))
        span = int(max(stored.max(), zero_point.max())) - low
        fitting = (n for n in qnn.PACKED_BITS if span < 2**n and qnn.can_pack(n, block_size))
        bits = next(fitting, None)
        if bits is None or block_size > max(2 * np.size(stored, axis=1), _USUAL_BLOCK):
            return None
        return BlockedMatrix(stored, scale, zero_point, block_size, low, bits)

    @property
    def missing(self) -> int:
        """From a row's last block."""
        return -self.stored.shape[1] % self.block_size

    def packed(self, constant: Constant) -> tuple[SSAValue, qnn.Quantization]:
        stored, zero_point = (
            np.asarray(each - self.lowest).astype(np.uint8)
            for each in (self.stored, self.zero_point)
        )
        fields = np.pad(stored, [(0, 0), (0, self.missing)]).reshape(-1, 8 // self.bits)
        packed = np.bitwise_or.reduce([each << self.bits * n for n, each in enumerate(fields.T)])
        weights = constant(packed.reshape(len(stored), -1, self.block_size * self.bits // 8))
        return weights, qnn.Quantization(constant(self.scale), constant(zero_point))

    def rows(self, emit: Emit, constant: Constant, indices: SSAValue) -> SSAValue:
        """As floats."""
        rows = emit(qnn.PackedGatherOp(indices, *self.packed(constant), self.bits))
        ranges = [*map(whole_range, shape_of(indices)), range(self.stored.shape[1])]
        return emit(nn.SliceOp(rows, ranges))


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
