"""The com.microsoft ops whose weights are quantized in blocks, and packed into bytes."""

from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis, require, require_equal, with_extent
from qnnc.dialects.tensors import FLOAT32, Array, Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty, known
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.float16_rounding import rounded
from qnnc.transforms.packed_operands import PackedMatrix

_BYTE = np.dtype(np.uint8)
_IN_BYTES = 4
"""The `accuracy_level` that quantizes the activations."""


def _bits(node: Node) -> int:
    if (bits := node.integer("bits", 4)) not in qnn.PACKED_BITS:
        raise UnsupportedError(f"weights of 2, 4 or 8 bits are supported, not {bits}")
    return bits


def _packed(node: Node, index: int, role: str, shape: Shape) -> Array:
    """Values are packed low bits first, and each row starts a new byte."""
    packed, bits = node.constant(index, role), _bits(node)
    rows, row_bytes = prod(shape[:-1]), -(-shape[-1] * bits // 8)
    if packed.dtype != _BYTE or packed.size != rows * row_bytes:
        raise ModelError(
            f"its {role} must be {rows} rows of {row_bytes} uint8, "
            f"not {packed.dtype} of shape {packed.shape}"
        )
    return packed


def _unpacked(node: Node, index: int, role: str, shape: Shape) -> Array:
    """A byte for each value."""
    packed, bits = _packed(node, index, role, shape), _bits(node)
    fields: Array = packed.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=_BYTE) & 2**bits - 1
    return fields.reshape(*shape[:-1], -1)[..., : shape[-1]]


def _packed_zero_points(node: Node, blocks: Shape) -> Array:
    """Input 3. Unlike in DequantizeLinear, the default is the middle of the range."""
    if node.has_input(3):
        return _unpacked(node, 3, "zero points", blocks)
    return np.array(2 ** (_bits(node) - 1), _BYTE)


def rows_of_depth(node: Node, depth: int) -> SSAValue:
    """The input of a product."""
    given = node.shape(0)
    message = f"its input must end in an axis of {depth}, not {given}"
    require_equal(given[-1] if given else 0, depth, message)
    return node.floats(0)


@dataclass(frozen=True)
class _Weights:
    """Those of a MatMulNBits, whose bytes are its input 1."""

    node: Node
    shape: Shape
    """Units, blocks, and the size of a block."""
    scale: SSAValue
    zero_point: Array
    groups: Array
    """Each column's block."""

    @staticmethod
    def of(node: Node) -> "_Weights":
        units, depth, block_size = map(node.integer, ("N", "K", "block_size"))
        if min(units, depth, block_size) < 1:
            raise ModelError(f"N {units}, K {depth} and block_size {block_size} must be positive")
        if node.integer("weight_prepacked", 0) or is_empty(node.value(1)):
            raise UnsupportedError("weights that are empty, or packed for a GPU, are not supported")
        blocks = units, -(-depth // block_size)
        _packed(node, 1, "weights", shape := (*blocks, block_size))
        if node.has_input(3) and node.dtype(3) == FLOAT32:
            zero_point = node.constant(3, "zero points")
            message = f"its zero points must be {blocks}, not of shape {zero_point.shape}"
            require(zero_point.size == prod(blocks), message)
            zero_point = zero_point.reshape(blocks)
        else:
            zero_point = _packed_zero_points(node, blocks)
        groups = np.arange(depth) // block_size
        if node.has_input(4):
            groups = np.array(node.constant_ints(4, "g_idx")[:depth])
            require(len(groups) == depth, f"its g_idx must have {depth} entries, not {len(groups)}")
        return _Weights(node, shape, node.reshape(node.floats(2), blocks), zero_point, groups)

    @property
    def is_in_order(self) -> bool:
        return self._fill_blocks(self.groups)

    def _fill_blocks(self, groups: Array) -> bool:
        return np.array_equal(groups, np.arange(len(groups)) // self.shape[2])

    def _stored(self) -> Array:
        padded = _unpacked(self.node, 1, "weights", self.shape).reshape(self.shape[0], -1)
        return padded[:, : len(self.groups)]

    def packed(self, columns: Array) -> PackedMatrix | None:
        """With its columns in that order."""
        scale, bits, block_size = known(self.scale), _bits(self.node), self.shape[2]
        if scale is None or not self._fill_blocks(self.groups[columns]):
            return None
        if self.is_in_order and qnn.can_pack(bits, block_size):
            given = self.node.constant(1, "weights").reshape(*self.shape[:2], -1)
            return PackedMatrix(given, scale, self.zero_point, bits, len(columns), block_size)
        stored = self._stored()[:, columns]
        return PackedMatrix.pack(stored, scale, self.zero_point, bits, block_size)

    def dequantized(self) -> SSAValue:
        node, stored = self.node, self.node.materialize(self._stored())
        source = qnn.Quantization(self.scale, node.materialize(self.zero_point))
        has_integers = self.zero_point.dtype == _BYTE
        if has_integers and self.is_in_order:
            return node.emit(qnn.DequantizeBlocksOp(stored, source, 1, self.shape[2]))
        spread = qnn.Quantization._make(
            node.gather(each, self.groups, 1) if shape_of(each) else each for each in source
        )
        if has_integers:
            return node.emit(qnn.DequantizeBlocksOp(stored, spread, 1, 1))
        return node.mul(node.subtract(node.cast(stored, FLOAT32), spread.zero_point), spread.scale)


def _product(node: Node, weights: _Weights) -> SSAValue:
    input = rows_of_depth(node, len(weights.groups))
    columns = np.argsort(weights.groups, kind="stable").astype(np.int32)
    if (matrix := weights.packed(columns)) is None:
        return node.emit(nn.DenseOp(input, weights.dequantized()))
    if not weights.is_in_order:
        input = node.gather(input, columns, len(shape_of(input)) - 1)
    # ONNX Runtime too takes no account of the level in the other forms.
    is_plain = weights.is_in_order and weights.zero_point.dtype == _BYTE
    quantizes_input = node.integer("accuracy_level", 0) == _IN_BYTES and is_plain
    return matrix.product(node.emit, node.materialize, input, quantizes_input)


@converts("com.microsoft.MatMulNBits", constants=[1, 3, 4])
def matmul_nbits(node: Node) -> SSAValue:
    result = _product(node, _Weights.of(node))
    return node.add(result, node.input(5)) if node.has_input(5) else result


def _packed_rows(node: Node, indices: SSAValue) -> SSAValue | None:
    """Of a matrix of bytes whose rows are whole blocks, as one that a MatMulNBits shares is."""
    shape, block_size = node.shape(0), node.integer("block_size", 128)
    axes = [
        check_axis(node.integer(*each), shape)
        for each in (("gather_axis", 0), ("quantize_axis", 1))
    ]
    if node.tensor(0).stated != _BYTE or len(shape) != 2 or axes != [0, 1] or block_size < 1:
        return None
    bits, scale = _bits(node), node.floats(2)
    blocks, rest = divmod(shape[1] * 8 // bits, block_size)
    if rest or known(scale) is None or not qnn.can_pack(bits, block_size):
        return None
    source = qnn.Quantization(scale, node.materialize(_packed_zero_points(node, node.shape(2))))
    weights = node.reshape(node.input(0), (shape[0], blocks, -1))
    return node.emit(qnn.PackedGatherOp(indices, weights, source, bits))


def _table(node: Node) -> tuple[SSAValue, SSAValue]:
    """The stored values of GatherBlockQuantized, and their zero points."""
    if node.tensor(0).stated != _BYTE:
        zero_point = node.input(3) if node.has_input(3) else node.scalar(0, node.dtype(0))
        return node.input(0), zero_point
    last = check_axis(-1, node.shape(0))
    shape = with_extent(node.shape(0), last, node.shape(0)[last] * 8 // _bits(node))
    stored = node.materialize(_unpacked(node, 0, "data", shape))
    return stored, node.materialize(_packed_zero_points(node, node.shape(2)))


def _as_matrix(op: qnn.DequantizeBlocksOp) -> PackedMatrix | None:
    stored, scale, zero_point = map(known, op.operands)
    if stored is None or scale is None or zero_point is None or stored.ndim != 2:
        return None
    return PackedMatrix.narrowest(stored, scale, zero_point, op.block_size.value.data)


def _other_rows(node: Node, indices: SSAValue, gathered_axis: int) -> SSAValue:
    (stored, zero_point), scale = _table(node), node.floats(2)
    axis = check_axis(node.integer("quantize_axis", 1), shape_of(stored))
    block_size = node.integer("block_size", 128)

    def gathered(value: SSAValue) -> SSAValue:
        return node.gather(value, indices, gathered_axis) if shape_of(value) else value

    whole = qnn.DequantizeBlocksOp(stored, qnn.Quantization(scale, zero_point), axis, block_size)
    real = node.emit(whole)  # which checks their shapes
    if axis == gathered_axis:
        return gathered(real)
    if gathered_axis == 0 and (matrix := _as_matrix(whole)):
        return matrix.rows(node.emit, node.materialize, indices)
    # Only the rows that are read need to become floats.
    source = qnn.Quantization(gathered(scale), gathered(zero_point))
    axis += len(shape_of(indices)) - 1 if axis > gathered_axis else 0
    return node.emit(qnn.DequantizeBlocksOp(gathered(stored), source, axis, block_size))


@converts("com.microsoft.GatherBlockQuantized", constants=[0, 3])
def gather_block_quantized(node: Node) -> Tensor:
    shape, indices = node.shape(0), node.input(1)
    axis = check_axis(node.integer("gather_axis", 0), shape)
    is_packed_axis = node.tensor(0).stated == _BYTE and axis == len(shape) - 1
    size = shape[axis] * (8 // _bits(node) if is_packed_axis else 1)
    inside = node.clamp(indices, -size, size - 1)
    rows = _packed_rows(node, inside) or _other_rows(node, inside, axis)
    # Unlike Gather, this op defines an index out of range: it gives zeros.
    by_row = (*shape_of(indices), *[1] * (len(shape) - 1 - axis))
    is_valid = node.reshape(node.equal(indices, inside), by_row)
    stated = node.tensor(2).stated
    return Tensor(rounded(node, node.select(is_valid, rows, 0), stated), stated)
