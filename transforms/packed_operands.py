"""The operands of the ops on packed weights, as an importer or a rewrite prepares them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, shape_of

Emit = Callable[[TensorOp], SSAValue]
Constant = Callable[[Array], SSAValue]

_SHORTEST_BLOCK = 3
"""A word and a scale for each shorter one would take as much room as the floats do."""


@dataclass(frozen=True)
class PackedMatrix:
    """Constant weights as `qnn.PackedOp` takes them. Spare ones fill each block to whole words."""

    weights: Array
    scale: Array
    zero_point: Array
    bits: int
    depth: int
    block_size: int
    """Like `depth`, without the spare weights."""

    @staticmethod
    def pack(
        stored: Array, scale: Array, zero_point: Array, bits: int, block_size: int
    ) -> "PackedMatrix | None":
        """From a byte for each weight, with blocks along each row."""
        units, depth = stored.shape
        block_size = min(block_size, depth)
        spare = -block_size % (32 // bits)
        if block_size < _SHORTEST_BLOCK or not qnn.can_pack(bits, block_size + spare):
            return None
        blocks = np.pad(stored, [(0, 0), (0, -depth % block_size)]).reshape(units, -1, block_size)
        fields = np.pad(blocks, [(0, 0), (0, 0), (0, spare)]).reshape(-1, 8 // bits)
        packed = np.bitwise_or.reduce([each << bits * n for n, each in enumerate(fields.T)])
        weights = packed.reshape(*blocks.shape[:2], -1)
        return PackedMatrix(weights, scale, zero_point, bits, depth, block_size)

    @staticmethod
    def narrowest(
        stored: Array, scale: Array, zero_point: Array, block_size: int, most_bits: int = 8
    ) -> "PackedMatrix | None":
        """From integers of any type, in the fewest bits that hold them and their zero points."""
        lowest = int(min(stored.min(), zero_point.min()))
        span = int(max(stored.max(), zero_point.max())) - lowest
        if span >= 2**most_bits:
            return None
        bits = next(each for each in qnn.PACKED_BITS if span < 2**each)
        stored, zero_point = (np.asarray(n - lowest).astype(np.uint8) for n in (stored, zero_point))
        return PackedMatrix.pack(stored, scale, zero_point, bits, block_size)

    @staticmethod
    def of_floats(real: Array) -> "PackedMatrix | None":
        """Of float32. Each row is one block."""
        units, depth = real.shape
        if not qnn.can_pack(qnn.FLOAT_BITS, depth):
            return None
        weights = np.ascontiguousarray(real).view(np.uint8).reshape(units, 1, -1)
        one, zero = np.ones((), np.float32), np.zeros((), np.uint8)
        return PackedMatrix(weights, one, zero, qnn.FLOAT_BITS, depth, depth)

    def product(
        self, emit: Emit, constant: Constant, input: SSAValue, quantizes_input: bool = False
    ) -> SSAValue:
        """Of float rows with the transpose of the weights."""
        (blocks, room), rows, scale = self._blocks, shape_of(input)[:-1], None
        input = _filled(emit, constant, input, blocks * self.block_size)
        if room > self.block_size:
            input = emit(nn.ReshapeOp(input, (*rows, blocks, self.block_size)))
            input = emit(nn.ReshapeOp(_filled(emit, constant, input, room), (*rows, blocks * room)))
        if quantizes_input:
            input, scale = quantized_in_blocks(emit, constant, input, blocks)
        return emit(qnn.PackedDenseOp(input, *self._operands(constant), self.bits, scale))

    def rows(self, emit: Emit, constant: Constant, indices: SSAValue) -> SSAValue:
        """As floats."""
        (blocks, room), outer = self._blocks, shape_of(indices)
        rows = emit(qnn.PackedGatherOp(indices, *self._operands(constant), self.bits))
        if room > self.block_size:
            rows = _cut(emit, emit(nn.ReshapeOp(rows, (*outer, blocks, room))), self.block_size)
            rows = emit(nn.ReshapeOp(rows, (*outer, blocks * self.block_size)))
        return _cut(emit, rows, self.depth)

    @property
    def _blocks(self) -> tuple[int, int]:
        """How many a row has, and how many weights each has room for."""
        _, blocks, size = self.weights.shape
        return blocks, size * 8 // self.bits

    def _operands(self, constant: Constant) -> tuple[SSAValue, qnn.Quantization]:
        weights, *parameters = map(constant, (self.weights, self.scale, self.zero_point))
        return weights, qnn.Quantization(*parameters)


def _filled(emit: Emit, constant: Constant, value: SSAValue, size: int) -> SSAValue:
    """With zeros, until its last axis has that size."""
    if not (missing := size - shape_of(value)[-1]):
        return value
    none = (0,) * len(shape_of(value))
    return emit(nn.PadOp(value, constant(np.zeros((), np.float32)), none, (*none[1:], missing)))


def _cut(emit: Emit, value: SSAValue, size: int) -> SSAValue:
    return emit(nn.SliceOp(value, [*map(whole_range, shape_of(value)[:-1]), range(size)]))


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
