"""The Winograd implementation. A task takes a few 6x6 patches and a block of columns.

    transform each patch, into scratch
    for each panel of columns:
        for each of the 36 points: multiply the patches' values there by the panel's weights
        transform each patch's 36 sums into its 4x4 results
    run the epilogue over each patch's results

So nothing that is transformed leaves the cache. The two transforms are `BT` and `AT`, factored.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import gcd

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i16, i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.sizes import estimate
from qnnc.dialects.tensors import dtype_of, element_type, shape_of
from qnnc.lowering.linalg.implementations import instruction_of
from qnnc.lowering.linalg.operands import PACKED
from qnnc.lowering.linalg.tiles import Tile
from qnnc.lowering.linalg.winograd import PATCH, SIDE
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.dot_product import epilogue_lanes
from qnnc.lowering.to_loops.epilogue import emit_epilogue
from qnnc.lowering.to_loops.layers import Layer, Stream
from qnnc.lowering.to_loops.microkernel import Microkernel
from qnnc.lowering.to_loops.plane import Grid, Plane, Run, Schedule, Span

_POINTS = PATCH * PATCH
_CACHED_BYTES = 300 * 1024
_FEW_BLOCKS = 4
_LINE = 32  # added to the distance between points, so that they fall in different cache sets


@dataclass(frozen=True)
class _Vector:
    code: Code
    value: SSAValue

    def __add__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.code, self.code.emit(arith.AddiOp(self.value, other.value)))

    def __sub__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.code, self.code.emit(arith.SubiOp(self.value, other.value)))

    def __rmul__(self, factor: int) -> "_Vector":
        scalar = IntegerAttr(factor, element_type(dtype_of(self.value)))
        factors = self.code.splat(scalar, shape_of(self.value)[0])
        return _Vector(self.code, self.code.emit(arith.MuliOp(self.value, factors)))


def _transform_input(d: Sequence[_Vector]) -> list[_Vector]:
    a, b, c, e = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], 2 * (d[3] - d[1])
    return [4 * (d[0] - d[2]) + c, a + b, a - b, c + e, c - e, d[5] - d[3] - 2 * e]


def _transform_output(m: Sequence[_Vector]) -> list[_Vector]:
    s, t, u, v = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + s + u, t + 2 * v, s + 4 * u, t + 8 * v + 4 * m[5]]


def schedule_winograd(layer: Layer, target: Target) -> Schedule:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    if (tile := Tile.of(nest)) is None or PACKED not in nest.attributes:
        raise PassFailedException("Winograd's operands must be packed; run pack-operands")
    image, weights, *_ = layer.reduction.streams
    column, down, across = (min(nest.inputs[n].indices[0].used_dims()) for n in (1, 2, 4))
    (batch,) = {*range(len(layer.shape))} - {column, down, across}
    plane = Plane(layer.shape, (batch, down, across), (column,))
    patches = layer.shape[batch] * -(-layer.shape[down] // SIDE) * -(-layer.shape[across] // SIDE)

    instruction, (steps, step) = instruction_of(nest, target), nest.reduction[-2:]
    runs, depth = [Run(steps, (tile.columns * step, step))], steps * step
    grid = _choose_grid(patches, plane.column_count, depth, tile)

    def microkernel(lhs: SSAValue) -> Microkernel:
        return Microkernel(instruction, tile.columns, lhs, weights.buffer, np.dtype(np.int16), runs)

    is_signed = any(isinstance(use.operation, arith.ExtSIOp) for use in nest.body.args[0].uses)
    emitter = _Winograd(layer, plane, grid, tile, depth, image, is_signed, microkernel)
    return Schedule(grid, emitter.emit_block)


def _choose_grid(patches: int, columns: int, depth: int, tile: Tile) -> Grid:
    """More patches to a task reuse the weights more, if the weights outgrow the cache."""
    count, patch_bytes = -(-estimate(patches, 1) // tile.rows), 2 * _POINTS * depth
    tiles = 1
    if patch_bytes * columns > _CACHED_BYTES:
        most = max(1, min(4, _CACHED_BYTES // (patch_bytes * tile.rows)))
        tiles = -(-count // -(-count // most))
    block_columns = min(columns, 64 if count < _FEW_BLOCKS * tiles else 256)
    block_columns += -block_columns % tile.columns
    return Grid(1, patches, columns, tiles * tile.rows, block_columns, band=None)


@dataclass(frozen=True)
class _Winograd:
    layer: Layer
    plane: Plane
    grid: Grid
    tile: Tile
    depth: int
    image: Stream
    is_signed: bool
    microkernel: Callable[[SSAValue], Microkernel]

    def emit_block(self, code: Code, patches: Span, columns: Span) -> None:
        count, width, tile = self.grid.block_rows, self.grid.block_columns, self.tile
        # By point, patch and channel; by point, patch and column; by patch, pixel and column.
        input_step, sum_step = count * self.depth + _LINE, count * tile.columns + _LINE
        inputs = vectors.scratch(code, i16, _POINTS * input_step)
        sums = vectors.scratch(code, i32, _POINTS * sum_step)
        results = vectors.scratch(code, i32, count * SIDE * SIDE * width)

        # A tile that overhangs the last patch repeats it, and the repeats are dropped.
        with self._each(code, patches) as (slot, patch):
            self._transform_patch(code, patch, inputs, slot * self.depth, input_step)
        inner, lanes = self.microkernel(inputs), gcd(tile.columns, code.target.vector_bytes // 4)
        with code.loop(*columns, tile.columns) as column:
            with code.loop(0, _POINTS) as point, self._each(code, patches, tile.rows) as (slot, _):
                panel = (column * _POINTS + point * tile.columns) * self.depth
                last = patches.stop - patches.start - 1
                slots = (code.minimum(slot + row, last) for row in range(tile.rows))
                rows = [point * input_step + each * self.depth for each in slots]
                for row, lane, vector in inner.sums(code, panel, rows):
                    place = point * sum_step + (slot + row) * tile.columns + lane
                    vectors.store(code, vector, sums, place, 1)

            with self._each(code, patches) as (slot, _), code.loop(0, tile.columns, lanes) as lane:
                start = slot * tile.columns + lane
                corner = slot * (SIDE * SIDE * width) + (column - columns.start + lane)

                def load(y: Index, x: Index) -> SSAValue:
                    return vectors.load(code, sums, start + (y * PATCH + x) * sum_step, 1, lanes)

                _transform(code, _transform_output, load, results, corner, width)

        with self._each(code, patches) as (slot, patch):
            self._emit_results(code, patch, columns, results, slot * (SIDE * SIDE * width))

    @contextmanager
    def _each(self, code: Code, patches: Span, step: int = 1) -> Iterator[tuple[Index, Index]]:
        """Each patch's place in the block, and its number."""
        with code.loop(0, patches.stop - patches.start, step) as slot:
            yield slot, patches.start + slot

    def _corner(self, patch: Index) -> tuple[Index, Index, Index]:
        """A patch's sample, and the row and column of its first result."""
        down, across = (-(-self.plane.shape[dim] // SIDE) for dim in self.plane.rows[1:])
        return patch // (down * across), patch // across % down * SIDE, patch % across * SIDE

    def _transform_patch(
        self, code: Code, patch: Index, inputs: SSAValue, start: Index, step: int
    ) -> None:
        image, rank = self.image, len(self.plane.shape)
        strides = image.stride(self.plane.rows[0]), image.stride(rank + 2), image.stride(rank + 3)
        corner = sum(
            map(lambda at, by: at * by, self._corner(patch), strides), image.offset.constant
        )
        lanes = gcd(self.depth, code.target.vector_bytes // 2)
        with code.loop(0, self.depth, lanes) as channel:

            def load(y: Index, x: Index) -> SSAValue:
                offset = corner + channel + (y * strides[1] + x * strides[2])
                stored = vectors.load(code, image.buffer, offset, 1, lanes)
                return code.emit(kernel.CastOp("sext" if self.is_signed else "zext", stored, i16))

            _transform(code, _transform_input, load, inputs, start + channel, step)

    def _emit_results(
        self, code: Code, patch: Index, columns: Span, results: SSAValue, start: Index
    ) -> None:
        height, length = (self.plane.shape[dim] for dim in self.plane.rows[1:])
        (sample, top, left), width = self._corner(patch), self.grid.block_columns
        count = code.minimum(length - left, SIDE)
        with code.loop(0, code.minimum(height - top, SIDE)) as y:
            first = (sample * height + top + y) * length + left

            def load(row: Index, column: Index, lanes: int) -> SSAValue:
                place = start + (y * SIDE + (row - first)) * width + (column - columns.start)
                return vectors.load(code, results, place, 1, lanes)

            lanes = epilogue_lanes(self.grid, code.target)
            pixels = Span(first, first + count)
            emit_epilogue(code, self.layer, self.plane, pixels, columns, lanes, load)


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
