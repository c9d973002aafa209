"""Winograd's tasks, and the loops of one. A task takes a few 6x6 patches and a block of columns.

    for each group of columns that read the same channels:
        transform each patch, into scratch
        for each panel of columns:
            for each of the 36 points: multiply the patches' values there by the panel's weights
            transform each patch's 36 sums into its 4x4 results
    run the epilogue over each patch's results

So nothing that is transformed leaves the cache. The two transforms are `BT` and `AT`, factored.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import gcd, prod
from operator import mul

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i16, i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import DType, dtype_of, element_type, shape_of
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import group_width
from qnnc.lowering.implementations.dot_product.tiling import (
    emit_contract,
    epilogue_lanes,
    packed_tile,
)
from qnnc.lowering.implementations.record import ChainRows
from qnnc.lowering.implementations.winograd.packing import matrix_indices, scaled_body
from qnnc.lowering.implementations.winograd.transforms import PATCH, SIDE
from qnnc.lowering.ir.bodies import is_same_body
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer, Reduction, Stream
from qnnc.lowering.kernels.plane import Plane, Run

_POINTS = PATCH * PATCH
_CACHED_SHARE = 0.6
_FEW_BLOCKS = 4
_LINE = 32  # added to the distance between points, so that they fall in different cache sets


@dataclass(frozen=True)
class _Vector:
    code: Code
    value: SSAValue

    def __add__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.code, self.code.make(arith.AddiOp, self.value, other.value))

    def __sub__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.code, self.code.make(arith.SubiOp, self.value, other.value))

    def __rmul__(self, factor: int) -> "_Vector":
        scalar = IntegerAttr(factor, element_type(dtype_of(self.value)))
        factors = self.code.splat(scalar, shape_of(self.value)[0])
        return _Vector(self.code, self.code.make(arith.MuliOp, self.value, factors))


def _transform_input(d: Sequence[_Vector]) -> list[_Vector]:
    a, b, c, e = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], 2 * (d[3] - d[1])
    return [4 * (d[0] - d[2]) + c, a + b, a - b, c + e, c - e, d[5] - d[3] - 2 * e]


def _transform_output(m: Sequence[_Vector]) -> list[_Vector]:
    s, t, u, v = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + s + u, t + 2 * v, s + 4 * u, t + 8 * v + 4 * m[5]]


def divide_patches(layer: Layer, target: Target, _: ChainRows) -> Grid:
    """More patches to a task reuse the weights more, if the weights outgrow the cache."""
    assert layer.reduction is not None
    nest = layer.reduction.nest
    tile, plane = packed_tile(nest, target), _plane_of_patches(layer.reduction)
    if Choice.of(nest).instruction_on(target).lhs != np.int16:
        raise PassFailedException("winograd needs an instruction on 16-bit integers")
    if (group := _group_width(nest, plane)) % tile.columns:
        raise PassFailedException(f"a tile of {list(tile)} would span groups of {group} columns")
    # An image of any size loses more by narrow blocks when it is large than by few when small.
    patches = estimate(plane.row_count, 1) * (1 if is_fixed(*plane.row_extents[1:]) else 3)
    count = -(-patches // tile.rows)
    patch_bytes, tiles = 2 * _POINTS * prod(nest.reduction[-2:]), 1
    if patch_bytes * plane.column_count > (cached := int(_CACHED_SHARE * target.cache_bytes)):
        most = max(1, min(4, cached // (patch_bytes * tile.rows)))
        tiles = -(-count // -(-count // most))
    width = min(plane.column_count, 64 if count < _FEW_BLOCKS * tiles else 256)
    width += -width % tile.columns
    if 0 < group < width:
        width -= width % group
    return Grid(Blocking(plane, tiles * tile.rows, width, epilogue_lanes(width, target)), band=None)


def _group_width(nest: Nest, plane: Plane) -> int:
    """Or 0 without groups. The image's other indices have quotients too, for the patches."""
    (column,) = plane.columns
    return group_width(tuple(i for i in nest.inputs[0].indices if column in i.used_dims()), column)


def _plane_of_patches(reduction: Reduction) -> Plane:
    """Once the nest is known to be the one that this code computes."""
    nest, rank = reduction.nest, len(reduction.nest.shape)
    if rank == 4 and len(nest.inputs) == 6 and nest.reduction[:-2] == (PATCH,) * 4:
        indices = [each.indices for each in nest.inputs]
        column, *pixel = (min(indices[n][0].used_dims(), default=0) for n in (1, 2, 4))
        batch, body = {*range(rank)} - {column, *pixel}, scaled_body(_image_dtype(reduction))
        is_stated = is_same_body(nest.body, body) and indices[2:] == matrix_indices(rank, pixel)
        if is_stated and len(batch) == 1:
            return Plane(nest.shape, (*batch, *pixel), (column,), (1, SIDE, SIDE))
    raise PassFailedException("winograd computes only the sum that pack-operands writes for it")


def _image_dtype(reduction: Reduction) -> DType:
    is_signed = any(isinstance(use.operation, arith.ExtSIOp) for use in reduction.body.args[0].uses)
    return np.dtype(np.int8 if is_signed else np.uint8)


def tile_patches(code: Code, block: LayerBlock) -> None:
    nest = block.reduction.nest
    tile, depth = packed_tile(nest, code.target), prod(nest.reduction[-2:])
    _Winograd(block, block.plane, tile, depth, *block.reduction.streams[:2]).emit_block(code)


@dataclass(frozen=True)
class _Winograd:
    block: LayerBlock
    plane: Plane
    tile: Tile
    depth: int
    image: Stream
    weights: Stream

    def emit_block(self, code: Code) -> None:
        patches, columns, blocking = self.block.rows, self.block.columns, self.block.blocking
        # By patch, pixel and column.
        results = vectors.scratch(code, i32, blocking.height * SIDE * SIDE * blocking.width)
        if group := _group_width(self.block.reduction.nest, self.plane):
            with code.loop(columns.start // group * group, columns.stop, group) as first:
                start, stop = (
                    code.maximum(first, columns.start),
                    code.minimum(first + group, columns.stop),
                )
                self._emit_group(code, Span(start, stop), results)
        else:
            self._emit_group(code, columns, results)
        with self._each(code, patches) as (slot, patch):
            self._emit_results(code, patch, columns, results, slot * (SIDE * SIDE * blocking.width))

    def _emit_group(self, code: Code, columns: Span, results: SSAValue) -> None:
        patches, nest = self.block.rows, self.block.reduction.nest
        count, width, tile = self.block.blocking.height, self.block.blocking.width, self.tile
        # By point, patch and channel; by point, patch and column.
        input_step, sum_step = count * self.depth + _LINE, count * tile.columns + _LINE
        inputs = vectors.scratch(code, i16, _POINTS * input_step)
        sums = vectors.scratch(code, i32, _POINTS * sum_step)

        channel = self.plane.column_offset(self.image, 0, columns.start)
        with self._each(code, patches) as (slot, patch):
            self._transform_patch(code, patch, channel, inputs, slot * self.depth, input_step)
        lanes, (steps, step) = gcd(tile.columns, code.target.vector_bytes // 4), nest.reduction[-2:]
        choice, runs = Choice.of(nest), [Run(steps, (tile.columns * step, step))]
        with code.loop(*columns, tile.columns) as column:
            with code.loop(0, _POINTS) as point:
                panel = (column * _POINTS + point * tile.columns) * self.depth
                with self._each(code, patches, tile.rows) as (slot, _):
                    # A tile that overhangs the last patch repeats it, and the repeats are dropped.
                    last = patches.stop - patches.start - 1
                    slots = (code.minimum(slot + row, last) for row in range(tile.rows))
                    lhs = inputs, [point * input_step + each * self.depth for each in slots]
                    place = sums, point * sum_step + slot * tile.columns, tile.columns
                    emit_contract(code, choice, runs, lhs, (self.weights.buffer, panel), place)

            with self._each(code, patches) as (slot, _), code.loop(0, tile.columns, lanes) as lane:
                start = slot * tile.columns + lane
                corner = slot * (SIDE * SIDE * width) + (column - self.block.columns.start + lane)

                def load(y: Index, x: Index) -> SSAValue:
                    return vectors.load(code, sums, start + (y * PATCH + x) * sum_step, 1, lanes)

                _transform(code, _transform_output, load, results, corner, width)

    @contextmanager
    def _each(self, code: Code, patches: Span, step: int = 1) -> Iterator[tuple[Index, Index]]:
        """Each patch's place in the block, and its number."""
        with code.loop(0, patches.stop - patches.start, step) as slot:
            yield slot, patches.start + slot

    def _corner(self, patch: Index) -> tuple[Index, Index, Index]:
        """A patch's sample, and the row and column of its first result."""
        _, down, across = self.plane.row_extents
        return patch // (down * across), patch // across % down * SIDE, patch % across * SIDE

    def _transform_patch(
        self,
        code: Code,
        patch: Index,
        first_channel: Index,
        inputs: SSAValue,
        start: Index,
        step: int,
    ) -> None:
        image, rank = self.image, len(self.plane.shape)
        strides = image.stride(self.plane.rows[0]), image.stride(rank + 2), image.stride(rank + 3)
        corner = sum(map(mul, self._corner(patch), strides), image.offset.constant + first_channel)
        lanes = gcd(self.depth, code.target.vector_bytes // 2)
        with code.loop(0, self.depth, lanes) as channel:

            def load(y: Index, x: Index) -> SSAValue:
                offset = corner + channel + (y * strides[1] + x * strides[2])
                stored = vectors.load(code, image.buffer, offset, 1, lanes)
                return vectors.widen(code, stored, _image_dtype(self.block.reduction), np.int16)

            _transform(code, _transform_input, load, inputs, start + channel, step)

    def _emit_results(
        self, code: Code, patch: Index, columns: Span, results: SSAValue, start: Index
    ) -> None:
        height, length = (self.plane.shape[dim] for dim in self.plane.rows[1:])
        (sample, top, left), width = self._corner(patch), self.block.blocking.width
        pixels = Blocking(replace(self.plane, patch=None), SIDE, width, self.block.blocking.lanes)
        count = code.minimum(length - left, SIDE)
        with code.loop(0, code.minimum(height - top, SIDE)) as y:
            first = (sample * height + top + y) * length + left
            place, rows = start + y * (SIDE * width), Span(first, first + count)
            self.block.emit_epilogue(code, results, place, pixels, rows, columns)


def _transform(
    code: Code,
    along_one_axis: Callable[[Sequence[_Vector]], list[_Vector]],
    load: Callable[[Index, Index], SSAValue],
    buffer: SSAValue,
    start: Index,
    step: int,
) -> None:
    """Transform a 6x6 block of vectors down and then across, and store it row by row."""
    with code.loop(0, PATCH) as x:
        column = along_one_axis([_Vector(code, load(y, x)) for y in range(PATCH)])
        side, (lanes,) = len(column), shape_of(column[0].value)
        halfway = vectors.scratch(code, element_type(dtype_of(buffer)), side * PATCH * lanes)
        for y, each in enumerate(column):
            vectors.store(code, each.value, halfway, (x + y * PATCH) * lanes, 1)
    with code.loop(0, side) as y:
        places = ((y * PATCH + x) * lanes for x in range(PATCH))
        row = [_Vector(code, vectors.load(code, halfway, each, 1, lanes)) for each in places]
        for x, each in enumerate(along_one_axis(row)):
            vectors.store(code, each.value, buffer, start + (y * side + x) * step, 1)
