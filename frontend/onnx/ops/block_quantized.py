"""The com.microsoft ops whose weights are quantized in blocks, and packed into bytes."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis, require_equal, with_extent
from qnnc.dialects.tensors import FLOAT32, Array, Shape, constant_value, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.float16_rounding import rounded
from qnnc.transforms.packed_operands import BlockedMatrix, in_whole_blocks, quantized_in_blocks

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


def _unpack(node: Node, index: int, role: str, shape: Shape) -> SSAValue:
    """A byte for each value."""
    packed, bits = _packed(node, index, role, shape), _bits(node)
    fields: Array = packed.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=_BYTE) & 2**bits - 1
    return node.materialize(fields.reshape(*shape[:-1], -1)[..., : shape[-1]])


def _packed_zero_points(node: Node, blocks: Shape) -> SSAValue:
    """Input 3. Unlike in DequantizeLinear, the default is the middle of the range."""
    if node.has_input(3):
        return _unpack(node, 3, "zero points", blocks)
    return node.scalar(2 ** (_bits(node) - 1), _BYTE)


def _dequantized(node: Node, source: qnn.Quantization, shape: Shape, groups: Array) -> SSAValue:
    """The weights of MatMulNBits as floats. `groups` has each column's block."""
    (scale, zero_point), (units, _, block_size), depth = source, shape, len(groups)
    padded = node.reshape(_unpack(node, 1, "weights", shape), (units, -1))
    stored = node.emit(nn.SliceOp(padded, [range(units), range(depth)]))

    def spread(parameter: SSAValue) -> SSAValue:
        return node.gather(parameter, groups, 1) if shape_of(parameter) else parameter

    if dtype_of(zero_point) == FLOAT32:  # one between two integers has no place in a qnn op
        return node.mul(
            node.subtract(node.cast(stored, FLOAT32), spread(zero_point)), spread(scale)
        )
    if not np.array_equal(groups, np.arange(depth) // block_size):
        source, block_size = qnn.Quantization(spread(scale), spread(zero_point)), 1
    return node.emit(qnn.DequantizeBlocksOp(stored, source, 1, block_size))


def _stays_packed(node: Node, source: qnn.Quantization, block_size: int) -> bool:
    is_fixed = constant_value(source.scale) is not None and dtype_of(source.zero_point) == _BYTE
    return is_fixed and qnn.can_pack(_bits(node), block_size)


@converts("com.microsoft.MatMulNBits", constants=[1, 3, 4])
def matmul_nbits(node: Node) -> SSAValue:
    units, depth, block_size = map(node.integer, ("N", "K", "block_size"))
    if min(units, depth, block_size) < 1:
        raise ModelError(f"N {units}, K {depth} and block_size {block_size} must be positive")
    if node.integer("weight_prepacked", 0) or is_empty(node.value(1)):
        raise UnsupportedError("weights that are empty, or packed for a GPU, are not supported")
    blocks = units, -(-depth // block_size)
    _packed(node, 1, "weights", shape := (*blocks, block_size))
    is_real = node.has_input(3) and node.dtype(3) == FLOAT32
    zero_point = (
        node.reshape(node.input(3), blocks) if is_real else _packed_zero_points(node, blocks)
    )
    source = qnn.Quantization(node.reshape(node.floats(2), blocks), zero_point)
    in_order, level = np.arange(depth) // block_size, node.integer("accuracy_level", 0)
    groups = np.array(node.constant_ints(4, "g_idx")[:depth]) if node.has_input(4) else in_order

    if _stays_packed(node, source, block_size) and np.array_equal(groups, in_order):
        given = node.shape(0)
        message = f"its input must end in an axis of {depth}, not {given}"
        require_equal(given[-1] if given else 0, depth, message)
        input = in_whole_blocks(node.emit, node.materialize, node.floats(0), -depth % block_size)
        scale = None
        if level == _IN_BYTES:
            input, scale = quantized_in_blocks(node.emit, node.materialize, input, blocks[1])
        weights = node.reshape(node.input(1), (*blocks, -1))
        result = node.emit(qnn.PackedDenseOp(input, weights, source, _bits(node), scale))
    else:
        result = node.emit(nn.DenseOp(node.floats(0), _dequantized(node, source, shape, groups)))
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
    blocks, rest = divmod(shape[1] * 8 // _bits(node), block_size)
    source = qnn.Quantization(node.floats(2), _packed_zero_points(node, node.shape(2)))
    if rest or not _stays_packed(node, source, block_size):
        return None
    weights = node.reshape(node.input(0), (shape[0], blocks, -1))
    return node.emit(qnn.PackedGatherOp(indices, weights, source, _bits(node)))


def _table(node: Node) -> tuple[SSAValue, SSAValue]:
    """The stored values of GatherBlockQuantized, and their zero points."""
    if node.tensor(0).stated != _BYTE:
        zero_point = node.input(3) if node.has_input(3) else node.scalar(0, node.dtype(0))
        return node.input(0), zero_point
    last = check_axis(-1, node.shape(0))
    shape = with_extent(node.shape(0), last, node.shape(0)[last] * 8 // _bits(node))
    return _unpack(node, 0, "data", shape), _packed_zero_points(node, node.shape(2))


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
    is_by_row = len(shape_of(stored)) == 2 and gathered_axis == 0
    if is_by_row and (matrix := BlockedMatrix.of(whole.operands, block_size)):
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
