"""The depthwise implementation: each lane is a channel, and the dot product runs over the taps.

for each vector of channels in the block:
    interleave its weights, a few taps at a time, into a buffer on the stack
for each pixel in the block:
    for each vector of channels:
        for those same few taps, unrolled: load them, interleave them and multiply
        run the epilogue
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import mul

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, VectorType, i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import DType, dtype_of, element_type, shape_of, signless
from qnnc.lowering.expressions import scalar_attribute
from qnnc.lowering.linalg.contraction import Depthwise
from qnnc.lowering.linalg.implementations import instruction_of
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Stream
from qnnc.lowering.to_loops.plane import Grid, Plane, Schedule, Span

_MAX_BLOCK_CHANNELS = 256
_MOST_SHUFFLED_LANES = 8  # few CPUs can move bytes across a wider vector
_MIN_BLOCK_PIXELS = 24  # over which to spread the cost of interleaving the weights
_PRODUCTS_PER_TASK = 65_536


def schedule_depthwise(layer: Layer, target: Target) -> Schedule:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    if (depthwise := Depthwise.match(nest)) is None:
        raise PassFailedException("only a depthwise convolution can have that implementation")
    instruction = instruction_of(nest, target)
    pixels = tuple(dim for dim in range(len(layer.shape)) if dim != depthwise.channel)
    plane = Plane(layer.shape, pixels, (depthwise.channel,))

    lanes = min(2 * instruction.lanes, plane.column_count)
    channels = -(-min(plane.column_count, _MAX_BLOCK_CHANNELS) // lanes) * lanes
    block_pixels = max(_MIN_BLOCK_PIXELS, _PRODUCTS_PER_TASK // (channels * prod(nest.reduction)))
    grid = Grid(1, plane.row_count, plane.column_count, block_pixels, channels)
    image, weights = layer.reduction.streams
    emitter = _Depthwise(layer, depthwise, instruction, plane, lanes, channels, image, weights)
    return Schedule(grid, emitter.emit_block)


@dataclass(frozen=True)
class _Depthwise:
    layer: Layer
    depthwise: Depthwise
    instruction: DotProduct
    plane: Plane
    lanes: int
    block_channels: int
    image: Stream
    weights: Stream

    def emit_block(self, code: Code, rows: Span, columns: Span) -> None:
        instruction, plane, nest = self.instruction, self.plane, self.depthwise.nest
        size = instruction.lanes * instruction.depth
        steps = -(-prod(nest.reduction) // instruction.depth)
        per_channel = steps * instruction.depth
        element = element_type(signless(instruction.rhs))
        packed = vectors.scratch(code, element, self.block_channels * per_channel)

        with code.loop(*columns, instruction.lanes) as column:
            start = (column - columns.start) * per_channel
            taps = self._taps(code, self.weights, plane.offset(self.weights, 0, column))
            zero = scalar_attribute(np.zeros((), self.depthwise.rhs_dtype))
            zeros = code.splat(zero, instruction.lanes)
            groups = self._groups(code, taps, zeros, self.depthwise.rhs_dtype, instruction.rhs)
            for step, group in enumerate(groups):
                vectors.store(code, group, packed, start + step * size, 1)

        def sum_vector(offset: Index, column: Index) -> SSAValue:
            taps = self._taps(code, self.image, offset)
            # Any tap can fill up the last group, because its weights there are zeros.
            groups = self._groups(code, taps, taps[-1], self.depthwise.lhs_dtype, instruction.lhs)
            start = (column - columns.start) * per_channel
            sums = code.splat(nest.initial, instruction.lanes)
            for step, group in enumerate(groups):
                weights = vectors.load(code, packed, start + step * size, 1, size)
                sums = code.emit(kernel.DotOp(instruction.name, sums, group, weights))
            return sums

        def results(row: Index, column: Index, lanes: int) -> SSAValue:
            offset, stride = plane.offset(self.image, row, column), plane.column_stride(self.image)
            parts = [
                sum_vector(offset + lane * stride, column + lane)
                for lane in range(0, lanes, instruction.lanes)
            ]
            return vectors.shuffle(code, parts, range(lanes))

        emit_epilogue(code, self.layer, plane, rows, columns, self.lanes, results)

    def _taps(self, code: Code, stream: Stream, offset: Index) -> list[SSAValue]:
        nest, stride = self.depthwise.nest, self.plane.column_stride(stream)
        strides = [stream.stride(len(nest.shape) + loop) for loop in range(len(nest.reduction))]
        return [
            vectors.load(
                code,
                stream.buffer,
                offset + sum(map(mul, tap, strides)),
                stride,
                self.instruction.lanes,
            )
            for tap in np.ndindex(*nest.reduction)
        ]

    def _groups(
        self, code: Code, taps: Sequence[SSAValue], filler: SSAValue, stored: DType, wanted: type
    ) -> list[SSAValue]:
        """The taps as the instruction reads them: `depth` at a time, interleaved and widened."""
        lanes, depth = self.instruction.lanes, self.instruction.depth
        if lanes > _MOST_SHUFFLED_LANES and depth > 1 and stored.itemsize * depth == 4:
            return [
                _as_words(code, taps[first : first + depth]) for first in range(0, len(taps), depth)
            ]
        order = [tap * lanes + lane for lane in range(lanes) for tap in range(depth)]
        taps = [*taps, *[filler] * (-len(taps) % depth)]
        return [
            vectors.widen(
                code, vectors.shuffle(code, taps[first : first + depth], order), stored, wanted
            )
            for first in range(0, len(taps), depth)
        ]


def _as_words(code: Code, taps: Sequence[SSAValue]) -> SSAValue:
    """Interleave by shifting each tap to its place in a 32-bit word. The rest is zeros."""
    (lanes,), dtype = shape_of(taps[0]), dtype_of(taps[0])
    words, *others = (code.emit(kernel.CastOp("zext", tap, i32)) for tap in taps)
    for place, tap in enumerate(others, 1):
        bits = code.splat(IntegerAttr(8 * dtype.itemsize * place, i32), lanes)
        words = code.emit(arith.OrIOp(words, code.emit(arith.ShLIOp(tap, bits))))
    narrow = VectorType(element_type(dtype), [lanes * 4 // dtype.itemsize])
    return code.emit(vector.BitcastOp(words, narrow))
