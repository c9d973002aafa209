"""The com.microsoft ops whose weights are quantized in blocks, and packed into bytes."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis, with_extent
from qnnc.dialects.tensors import FLOAT32, Array, Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.float16_rounding import rounded

_BYTE = np.dtype(np.uint8)


def _bits(node: Node) -> int:
    if (bits := node.integer("bits", 4)) not in (2, 4, 8):
        raise UnsupportedError(f"weights of 2, 4 or 8 bits are supported, not {bits}")
    return bits


def _unpack(node: Node, index: int, role: str, shape: Shape) -> SSAValue:
    """A byte for each value. Values are packed low bits first, and each row starts a new byte."""
    packed, bits = node.constant(index, role), _bits(node)
    rows, row_bytes = prod(shape[:-1]), -(-shape[-1] * bits // 8)
    if packed.dtype != _BYTE or packed.size != rows * row_bytes:
        raise ModelError(
            f"its {role} must be {rows} rows of {row_bytes} uint8, "
            f"not {packed.dtype} of shape {packed.shape}"
        )
    fields: Array = packed.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=_BYTE) & 2**bits - 1
    return node.materialize(fields.reshape(*shape[:-1], -1)[..., : shape[-1]])


def _packed_zero_points(node: Node, blocks: Shape) -> SSAValue:
    """Input 3. Unlike in DequantizeLinear, the default is the middle of the range."""
    if node.has_input(3):
        return _unpack(node, 3, "zero points", blocks)
    return node.scalar(2 ** (_bits(node) - 1), _BYTE)


def _nbits_weights(node: Node) -> SSAValue:
    units, depth, block_size = map(node.integer, ("N", "K", "block_size"))
    if min(units, depth, block_size) < 1:
        raise ModelError(f"N {units}, K {depth} and block_size {block_size} must be positive")
    if node.integer("weight_prepacked", 0) or is_empty(node.value(1)):
        raise UnsupportedError("weights that are empty, or packed for a GPU, are not supported")
    blocks = (units, -(-depth // block_size))
    padded = node.reshape(_unpack(node, 1, "weights", (*blocks, block_size)), (units, -1))
    stored = node.emit(nn.SliceOp(padded, [range(units), range(depth)]))
    scale = node.reshape(node.floats(2), blocks)
    is_real = node.has_input(3) and node.dtype(3) == FLOAT32
    zero_point = (
        node.reshape(node.input(3), blocks) if is_real else _packed_zero_points(node, blocks)
    )

    def spread(parameter: SSAValue, block_of_column: Array) -> SSAValue:
        return node.gather(parameter, block_of_column, 1) if shape_of(parameter) else parameter

    in_order = np.arange(depth) // block_size
    groups = np.array(node.constant_ints(4, "g_idx")[:depth]) if node.has_input(4) else in_order
    if is_real:  # a zero point between two integers has no place in a qnn op
        steps = node.subtract(node.cast(stored, FLOAT32), spread(zero_point, groups))
        return node.mul(steps, spread(scale, groups))
    if not np.array_equal(groups, in_order):
        scale, zero_point, block_size = spread(scale, groups), spread(zero_point, groups), 1
    return node.emit(
        qnn.DequantizeBlocksOp(stored, qnn.Quantization(scale, zero_point), 1, block_size)
    )


@converts("com.microsoft.MatMulNBits", constants=[1, 3, 4])
def matmul_nbits(node: Node) -> SSAValue:
    result = node.emit(nn.DenseOp(node.floats(0), _nbits_weights(node)))
    return node.add(result, node.input(5)) if node.has_input(5) else result


def _table(node: Node) -> tuple[SSAValue, SSAValue]:
    """The stored values of GatherBlockQuantized, and their zero points."""
    if node.tensor(0).stated != _BYTE:
        zero_point = node.input(3) if node.has_input(3) else node.scalar(0, node.dtype(0))
        return node.input(0), zero_point
    last = check_axis(-1, node.shape(0))
    shape = with_extent(node.shape(0), last, node.shape(0)[last] * 8 // _bits(node))
    return _unpack(node, 0, "data", shape), _packed_zero_points(node, node.shape(2))


@converts("com.microsoft.GatherBlockQuantized", constants=[0, 3])
def gather_block_quantized(node: Node) -> Tensor:
    (stored, zero_point), scale, indices = _table(node), node.floats(2), node.input(1)
    shape, block_size = shape_of(stored), node.integer("block_size", 128)
    gathered_axis = check_axis(node.integer("gather_axis", 0), shape)
    axis = check_axis(node.integer("quantize_axis", 1), shape)
    size = shape[gathered_axis]
    inside = node.clamp(indices, -size, size - 1)

    def gathered(value: SSAValue) -> SSAValue:
        return node.gather(value, inside, gathered_axis) if shape_of(value) else value

    if axis == gathered_axis:
        source = qnn.Quantization(scale, zero_point)
        rows = gathered(node.emit(qnn.DequantizeBlocksOp(stored, source, axis, block_size)))
    else:  # only the rows that are read need to become floats
        source = qnn.Quantization(gathered(scale), gathered(zero_point))
        axis += len(shape_of(indices)) - 1 if axis > gathered_axis else 0
        rows = node.emit(qnn.DequantizeBlocksOp(gathered(stored), source, axis, block_size))
    # Unlike Gather, this op defines an index out of range: it gives zeros.
    by_row = (*shape_of(indices), *[1] * (len(shape) - 1 - gathered_axis))
    is_valid = node.reshape(node.equal(indices, inside), by_row)
    stated = node.tensor(2).stated
    return Tensor(rounded(node, node.select(is_valid, rows, 0), stated), stated)
