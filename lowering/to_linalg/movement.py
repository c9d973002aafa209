"""The `nn` ops that only move elements."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.tensors import Shape, dtype_of, shape_of
from qnnc.lowering.ir.affine import dims, inverse, times
from qnnc.lowering.ir.expressions import Expr, Known, Read, known, maximum, minimum, where
from qnnc.lowering.to_linalg.emitter import Emitter, largest_table, lower

_CHANNELS_LAST = (0, 2, 3, 1)
_FEWEST_CHANNELS = 8
_MOST_JOINED = 24
"""By one kernel of a GPU. PTX takes 512 pointers, and a Vulkan device may bind only 32."""


@lower.register
def reshape(op: nn.ReshapeOp, emitter: Emitter) -> Expr:
    return emitter.reshape(emitter[op.input], shape_of(op.result))


@lower.register
def broadcast(op: nn.BroadcastOp, emitter: Emitter) -> Expr:
    return emitter[op.input]  # every result is broadcast to its op's shape


@lower.register
def transpose(op: nn.TransposeOp, emitter: Emitter) -> Expr:
    return _transposed(emitter, emitter[op.input], op.permutation.get_values())


def _transposed(emitter: Emitter, input: Expr, permutation: Sequence[int]) -> Expr:
    if isinstance(input, Known):
        return known(input.array.transpose(permutation))
    loops = dims(len(permutation))
    indices = tuple(loops[axis] for axis in inverse(permutation))
    return emitter.rearrange(input, indices, tuple(input.shape[axis] for axis in permutation))


@lower.register
def slice_(op: nn.SliceOp, emitter: Emitter) -> Expr:
    input, ranges = emitter[op.input], op.ranges
    if op.where is not None:
        return emitter.window(input, ranges)
    if isinstance(input, Known) and is_fixed(*shape_of(op.result)):
        return known(input.array[np.ix_(*ranges)])
    loops = zip(dims(len(ranges)), ranges, strict=True)
    indices = tuple(times(loop, taken.step) + taken.start for loop, taken in loops)
    return emitter.rearrange(input, indices, shape_of(op.result))


@lower.register
def pad(op: nn.PadOp, emitter: Emitter) -> Expr:
    return emitter.pad(emitter[op.input], *op.widths, emitter[op.value])


@lower.register
def gather(op: nn.GatherOp, emitter: Emitter) -> Expr:
    input, indices = emitter[op.input], emitter[op.indices]
    axis = op.axis.value.data % len(input.shape)
    if not _resamples_image(input, indices, axis):
        return _gather(emitter, input, indices, axis)
    # A pixel's channels then move as one run, and a convolution has most likely left them so.
    pixels = _gather(emitter, _transposed(emitter, input, _CHANNELS_LAST), indices, axis - 1)
    shape = tuple(shape_of(op.result)[axis] for axis in _CHANNELS_LAST)
    return _transposed(emitter, emitter.store(pixels, shape), inverse(_CHANNELS_LAST))


def _resamples_image(input: Expr, indices: Expr, axis: int) -> bool:
    """As Resize and a reflecting Pad do."""
    is_image = len(input.shape) == 4 and estimate(input.shape[1]) >= _FEWEST_CHANNELS
    is_list = is_image and axis >= 2 and len(indices.shape) == 1
    return is_list and 2 * estimate(indices.shape[0]) >= estimate(input.shape[axis])


def counted_from_front(emitter: Emitter, indices: Expr, size: int) -> Expr:
    """An index out of range takes the nearest."""
    wide = indices.astype(np.promote_types(indices.dtype, np.int32))
    first, last = (emitter.size(each, wide.dtype) for each in (-size, size - 1))
    inside = minimum(maximum(wide, first), last).astype(np.int32)
    return where(inside < 0, inside + emitter.size(size, np.int32), inside)


def _gather(emitter: Emitter, input: Expr, indices: Expr, axis: int) -> Expr:
    outer, size, inner = input.shape[:axis], input.shape[axis], input.shape[axis + 1 :]
    largest = largest_table((*outer, *indices.shape, *inner))
    indices = indices.view(indices.shape + (1,) * len(inner))

    if size == 256**indices.dtype.itemsize:  # a table with an entry for each bit pattern
        position = indices.astype(f"u{indices.dtype.itemsize}").astype(np.int32)
    else:
        position = counted_from_front(emitter, indices, size)
        if prod(outer + inner) != 1:  # each index serves many elements
            position = emitter.store(position)
    # Folded into one, the terms would be a constant as large as the result. The places within a
    # run come last in their sum, which is how the loops stage knows to look for runs.
    has_runs = prod(inner) == 1 and _mostly_counts_up(position)
    for starts in _offsets(emitter, outer + (1,) * len(indices.shape), size, largest):
        if has_runs:
            position = starts + emitter.apart(position, starts, largest)
        else:
            position += emitter.apart(starts, position, largest)
    if prod(inner) != 1:
        position *= emitter.size(prod(inner), np.int32)
        for places in _offsets(emitter, inner, 1, largest):
            position += Read(places.shape, places.dtype, emitter.tensor(places))
    return emitter.take(input, position)


def _mostly_counts_up(position: Expr) -> bool:
    """As the indices of a reflecting Pad do."""
    if not isinstance(position, Known):
        return False
    return 8 * int((np.diff(position.array.ravel()) != 1).sum()) < position.array.size


def _offsets(emitter: Emitter, shape: Shape, step: int, largest: int) -> list[Expr]:
    """Small terms, which broadcast and add up to `step` times each element's position."""
    if prod(shape) == 1:
        return []
    first, rest = shape[0], shape[1:]
    if prod(rest) == 1 or (is_fixed(*shape) and prod(shape) <= largest):
        if (shape, step) not in emitter.offsets:
            positions = emitter.iota(shape)
            positions = positions if step == 1 else positions * emitter.size(step, np.int32)
            emitter.offsets[shape, step] = emitter.store(positions)
        return [emitter.offsets[shape, step]]
    return [
        *_offsets(emitter, (first, *[1] * len(rest)), step * prod(rest), largest),
        *_offsets(emitter, rest, step, largest),
    ]


@lower.register
def sizes(op: nn.SizesOp, emitter: Emitter) -> Expr:
    values, dtype = op.values, dtype_of(op.result)
    result: Expr = known(np.zeros(values.shape, dtype))
    for size in dict.fromkeys(values.flat):
        places = np.array([each == size for each in values.flat], dtype).reshape(values.shape)
        result += emitter.size(size, dtype) * known(places)
    return result


@lower.register
def range_(op: nn.RangeOp, emitter: Emitter) -> Expr:
    return emitter.iota(shape_of(op.result)).astype(dtype_of(op.result))


@lower.register
def concatenate(op: nn.ConcatenateOp, emitter: Emitter) -> Expr:
    shape, parts = shape_of(op.result), [emitter[input] for input in op.inputs]
    axis = op.axis.value.data % len(shape)
    while isinstance(emitter.target, GpuTarget) and len(parts) > _MOST_JOINED:
        firsts = range(0, len(parts), _MOST_JOINED)
        parts = [_joined(emitter, parts[first : first + _MOST_JOINED], axis) for first in firsts]
    return _joined(emitter, parts, axis, shape)


def _joined(emitter: Emitter, parts: Sequence[Expr], axis: int, shape: Shape = ()) -> Expr:
    *starts, end = accumulate((part.shape[axis] for part in parts), initial=0)
    shape = shape or with_extent(parts[0].shape, axis, end)
    corners = [with_extent((0,) * len(shape), axis, start) for start in starts]
    return emitter.assemble(shape, parts, corners, (1,) * len(shape))


@lower.register
def interleave(op: nn.InterleaveOp, emitter: Emitter) -> Expr:
    period = op.period.get_values()
    corners = [(0, 0, *phase) for phase in np.ndindex(*period)]
    inputs = [emitter[input] for input in op.inputs]
    return emitter.assemble(shape_of(op.result), inputs, corners, (1, 1, *period))
