"""The depthwise implementation: each lane is a channel, and the dot product runs over the taps.

for each register of channels in the block:
    interleave its weights, a few taps at a time, into a buffer on the stack
for each pixel in the block:
    for each register of channels:
        for those same few taps: load them, interleave them and multiply
        put the channels back in order, and run the epilogue

Interleaving deals the channels out to several vectors, in the order that costs the fewest shuffles.
The weights are dealt out alike, so the order matters only once the sums are done.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, i8, i16
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import DType, dtype_of, element_type, shape_of, signless, vector_type
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Depthwise
from qnnc.lowering.implementations.dot_product.operands import pack_lhs
from qnnc.lowering.implementations.dot_product.tiles import instructions_for
from qnnc.lowering.implementations.record import ChainRows, Implementation, Option, Packing
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.epilogue import for_each_vector, vectorize_epilogue
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane, merge_loops, offset_in

_NAME = "depthwise"
_MAX_TAPS = 2048  # a vector of weights for each is on the stack
_MAX_BLOCK_CHANNELS = 256
_MAX_BLOCK_WEIGHTS = 16_384  # they should stay in the first cache
_MIN_BLOCK_PIXELS = 24  # over which to spread the cost of interleaving the weights
_PRODUCTS_PER_TASK = 65_536
_MAX_UNROLLED_TAPS = 25

_Step = Callable[[Index, Sequence[Index], Sequence[SSAValue]], Sequence[SSAValue]]
"""Takes its own number, the numbers of its taps, and the values so far."""


def _options(nest: Nest, target: Target) -> Iterator[Option]:
    depthwise = Depthwise.match(nest)
    if depthwise is None or dtype_of(nest.element_type) == np.int64:
        return
    channels, taps = nest.shape[depthwise.channel], prod(nest.reduction)
    if not is_fixed(channels, taps) or taps > _MAX_TAPS:
        return
    for each in instructions_for(depthwise.lhs_dtype, depthwise.rhs_dtype, target):
        if each.rows == 1 and channels >= each.lanes:
            padded = channels + -channels % depthwise.register_channels(each)
            multiplies = padded // each.lanes * -(-taps // each.depth)
            yield Option(multiplies * each.cycles, Choice(_NAME, each.name))


def _matched(nest: Nest) -> Depthwise:
    if (depthwise := Depthwise.match(nest)) is None:
        raise PassFailedException("only a depthwise convolution can have that implementation")
    return depthwise


def _pack(nest: Nest, packing: Packing) -> SSAValue:
    """Only the channels move, to the end. The kernel widens and interleaves as it loads."""
    depthwise, (lhs, rhs), builder = _matched(nest), nest.inputs, packing.builder
    dtype, axis = depthwise.lhs_dtype, depthwise.lhs_channel_axis
    if axis != len(lhs.indices) - 1:
        indices = (*lhs.indices[:axis], *lhs.indices[axis + 1 :], lhs.indices[axis])
        lhs = Access(pack_lhs(builder, lhs.value, dtype, dtype, axis, (0,) * len(indices)), indices)
    attributes = replace(Choice.of(nest), packed=True).on(nest)
    return replace(nest, inputs=(lhs, rhs), attributes=attributes).emit(builder)


def _divide(layer: Layer, target: Target, _: ChainRows) -> Grid:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    depthwise, instruction = _matched(nest), Choice.of(nest).instruction_on(target)
    if instruction.name not in (choice.instruction for _, choice in _options(nest, target)):
        raise PassFailedException(f"{instruction.name} cannot compute this depthwise convolution")
    pixels = tuple(dim for dim in range(len(layer.shape)) if dim != depthwise.channel)
    plane, taps = Plane(layer.shape, pixels, (depthwise.channel,)), prod(nest.reduction)

    lanes = max(depthwise.register_channels(instruction), 2 * instruction.lanes)
    channels = min(plane.column_count, _MAX_BLOCK_CHANNELS, _MAX_BLOCK_WEIGHTS // taps)
    channels += -channels % lanes
    height = max(_MIN_BLOCK_PIXELS, _PRODUCTS_PER_TASK // (channels * taps))
    return Grid(Blocking(plane, height, channels, lanes))


def _vectorize(code: Code, block: LayerBlock) -> None:
    nest = block.reduction.nest
    instruction = Choice.of(nest).instruction_on(code.target)
    _Depthwise(_matched(nest), instruction, block.plane, *block.reduction.streams).emit(code, block)


DEPTHWISE = Implementation(
    name=_NAME,
    priority=5,
    options=_options,
    innermost=lambda nest: _matched(nest).channel,
    pack=_pack,
    divide=_divide,
    vectorize=_vectorize,
)


@dataclass(frozen=True)
class _Depthwise:
    depthwise: Depthwise
    instruction: DotProduct
    plane: Plane
    image: Stream
    weights: Stream

    @property
    def _register(self) -> int:
        """In channels."""
        return self.depthwise.register_channels(self.instruction)

    def emit(self, code: Code, block: LayerBlock) -> None:
        instruction, plane, nest = self.instruction, self.plane, self.depthwise.nest
        size, parts = instruction.lanes * instruction.depth, self._register // instruction.lanes
        per_channel = -(-prod(nest.reduction) // instruction.depth) * instruction.depth
        element, columns = element_type(signless(instruction.rhs)), block.columns
        packed = vectors.scratch(code, element, block.blocking.width * per_channel)

        def place(column: Index, step: Index, part: int) -> Index:
            return (column - columns.start) * per_channel + step * (parts * size) + part * size

        def pack(column: Index, channels: int) -> None:
            def store(step: Index, taps: Sequence[Index], _: object) -> list[SSAValue]:
                dtype, offset = self.depthwise.rhs_dtype, plane.offset(self.weights, 0, column)
                loaded = self._load(code, self.weights, dtype, offset, taps, channels)
                zeros = code.zeros_like(loaded[0])
                for part, operand in enumerate(self._operands(code, loaded, zeros, dtype)):
                    vectors.store(code, operand, packed, place(column, step, part), 1)
                return []

            self._fold_taps(code, [], store)

        def sum_register(row: Index, column: Index, channels: int) -> SSAValue:
            dtype, offset = self.depthwise.lhs_dtype, plane.offset(self.image, row, column)

            def add(step: Index, taps: Sequence[Index], sums: Sequence[SSAValue]) -> list[SSAValue]:
                loaded = self._load(code, self.image, dtype, offset, taps, channels)
                # Any tap can fill up the last step, because its weights there are zeros.
                operands, added = self._operands(code, loaded, loaded[-1], dtype), list[SSAValue]()
                for part, (total, operand) in enumerate(zip(sums, operands, strict=True)):
                    weights = vectors.load(code, packed, place(column, step, part), 1, size)
                    added.append(code.make(kernel.DotOp, instruction.name, total, operand, weights))
                return added

            sums = self._fold_taps(code, [code.splat(nest.initial, instruction.lanes)] * parts, add)
            near = shuffles.block_lanes(self._register, self.depthwise.itemsize)
            order = np.arange(self._register).reshape(parts, -1, near // parts).transpose(1, 0, 2)
            return shuffles.shuffle(code, sums, order.ravel().tolist())

        def results(row: Index, column: Index, lanes: int) -> SSAValue:
            registers = [
                sum_register(row, column + first, min(lanes - first, self._register))
                for first in range(0, lanes, self._register)
            ]
            return shuffles.shuffle(code, registers, range(lanes))

        for_each_vector(code, columns, plane.column_count, self._register, pack)
        vectorize_epilogue(code, block, results)

    def _fold_taps(self, code: Code, values: Sequence[SSAValue], step: _Step) -> Sequence[SSAValue]:
        count, depth = prod(self.depthwise.nest.reduction), self.instruction.depth

        def whole_step(index: Index, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
            return step(index, [index * depth + tap for tap in range(depth)], values)

        if looped := count // depth if count > _MAX_UNROLLED_TAPS else 0:
            values = code.fold(looped, values, whole_step)
        for first in range(looped * depth, count, depth):
            values = step(first // depth, range(first, min(first + depth, count)), values)
        return values

    def _load(
        self,
        code: Code,
        stream: Stream,
        dtype: DType,
        offset: Index,
        taps: Sequence[Index],
        channels: int,
    ) -> list[SSAValue]:
        """A whole register for each tap. The lanes past the last channel are never stored."""
        nest, stride = self.depthwise.nest, self.plane.column_stride(stream)
        extents, loaded = nest.extents, list[SSAValue]()
        runs = merge_loops(extents, range(len(nest.shape), len(extents)), [stream])
        for tap in taps:
            value = vectors.load(
                code, stream.buffer, offset + offset_in(runs, tap), stride, channels
            )
            value = vectors.widen(code, value, dtype, f"{dtype.kind}{self.depthwise.itemsize}")
            loaded.append(shuffles.lengthen(code, value, self._register))
        return loaded

    def _operands(
        self, code: Code, taps: Sequence[SSAValue], filler: SSAValue, dtype: DType
    ) -> list[SSAValue]:
        """One step's taps as the instruction reads them: interleaved, and then widened."""
        woven = shuffles.interleave(code, [*taps, *[filler] * (self.instruction.depth - len(taps))])
        if self.depthwise.itemsize == np.dtype(self.instruction.lhs).itemsize:
            return woven
        return [half for each in woven for half in _widen_bytes(code, each, dtype.kind == "i")]


def _widen_bytes(code: Code, value: SSAValue, is_signed: bool) -> list[SSAValue]:
    """Into two vectors of 16-bit integers, by interleaving the bytes with their upper halves."""
    (lanes,) = shape_of(value)
    upper = code.zeros_like(value)
    if is_signed:
        upper = code.emit(arith.ShRSIOp(value, code.splat(IntegerAttr(7, i8), lanes)))
    halves = shuffles.interleave(code, [value, upper])
    return [code.emit(vector.BitcastOp(half, vector_type(i16, lanes // 2))) for half in halves]
