"""A layer's parallel loops seen as rows and columns, and their division into tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import Shape
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.layers import Stream


class Run(NamedTuple):
    """Adjacent loops that act as one, because each steps over the whole of the next."""

    extent: int
    strides: tuple[int, ...]


def merge_loops(extents: Shape, loops: Sequence[int], streams: Sequence[Stream]) -> list[Run]:
    """As few loops as visit the same elements of every stream in the same order."""
    runs: list[Run] = []
    for dim in loops:
        run = Run(extents[dim], tuple(stream.stride(dim) for stream in streams))
        if runs and runs[-1].strides == tuple(stride * run.extent for stride in run.strides):
            runs[-1] = Run(runs[-1].extent * run.extent, run.strides)
        elif run.extent != 1:
            runs.append(run)
    return runs


def offset_in(runs: Sequence[Run], iteration: Index) -> Index:
    """How far one stream has moved at that iteration of its nested loops."""
    offset: Index = 0
    for index, (extent, (stride,)) in enumerate(runs):
        if stride:
            steps = iteration // prod(run.extent for run in runs[index + 1 :])
            offset += (steps % extent if index else steps) * stride
    return offset


def fold_runs(
    code: Code,
    runs: Sequence[Run],
    offsets: Sequence[Index],
    values: Sequence[SSAValue],
    step: Callable[[Sequence[Index], Sequence[SSAValue]], Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """Carry `values` through nested loops, with `step` given each stream's current offset."""
    if not runs:
        return step(offsets, values)
    extent, strides = runs[0]

    def iterate(index: Index, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        moves = {stride: index * stride for stride in dict.fromkeys(strides)}
        moved = [offset + moves[stride] for offset, stride in zip(offsets, strides, strict=True)]
        return fold_runs(code, runs[1:], moved, values, step)

    return code.fold(extent, values, iterate)


@dataclass(frozen=True)
class Plane:
    """Vectors lie along the columns. Rows and columns each count through loops, last fastest."""

    shape: Shape
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    """These must merge into one run for every stream."""
    woven: int | None = None
    """A short loop that is neither, such as an image's three colours. It fills the gaps between
    the output's columns, so its vectors are interleaved and stored as one."""

    @property
    def row_count(self) -> int:
        return prod(self.shape[dim] for dim in self.rows)

    @property
    def column_count(self) -> int:
        return prod(self.shape[dim] for dim in self.columns)

    def column_stride(self, stream: Stream) -> int:
        return stream.stride(self.columns[-1]) if self.columns else 0

    def offset(self, stream: Stream, row: Index, column: Index) -> Index:
        return self.row_offset(stream, row) + self.column_offset(stream, row, column)

    def row_offset(self, stream: Stream, row: Index) -> Index:
        runs = merge_loops(self.shape, self.rows, [stream])
        return stream.offset.constant - stream.origin + offset_in(runs, row)

    def column_offset(self, stream: Stream, row: Index, column: Index) -> Index:
        """What `row_offset` leaves: the step along the columns, and any quotients or remainders."""
        offset = column * self.column_stride(stream)
        for factor, term in stream.offset.terms:
            offset += self._evaluate(term, row, column) * factor
        return offset

    def _evaluate(self, index: AffineExpr, row: Index, column: Index) -> Index:
        match index:
            case AffineDimExpr(dim) if (dim,) == self.columns:
                return column
            case AffineDimExpr(dim) if dim in self.rows:
                inner = prod(self.shape[each] for each in self.rows[self.rows.index(dim) + 1 :])
                return row // inner % self.shape[dim]
            case AffineBinaryOpExpr(AffineBinaryOpKind.FloorDiv, lhs, AffineConstantExpr(divisor)):
                return self._evaluate(lhs, row, column) // divisor
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mod, lhs, AffineConstantExpr(divisor)):
                return self._evaluate(lhs, row, column) % divisor
        raise PassFailedException(f"cannot compute the index {index}")


class Span(NamedTuple):
    start: Index
    stop: Index


@dataclass(frozen=True)
class Grid:
    """Cuts a plane into blocks, one for each task. No block crosses from one sheet to the next."""

    sheets: int
    rows: int
    """The rows of each sheet."""
    columns: int
    block_rows: int
    block_columns: int
    band: int | None = 1
    """Tasks go down this many blocks, or all of them, before they move to the next columns."""

    @property
    def _counts(self) -> tuple[int, int]:
        return -(-self.rows // self.block_rows), -(-self.columns // self.block_columns)

    @property
    def tasks(self) -> int:
        return self.sheets * prod(self._counts)

    def block(self, code: Code, task: Index) -> tuple[Span, Span]:
        down, across = self._counts
        if self.band == 1 or across == 1:
            row, column = task // across % down, task % across
        elif self.band is None or (is_fixed(down) and down < 2 * self.band):
            row, column = task % down, task // down % across
        else:
            own = task % (down * across)
            top = own // (self.band * across) * self.band
            place, height = own - top * across, code.minimum(down - top, self.band)
            row, column = top + place % height, place // height
        rows = _span(code, row, self.block_rows, self.rows)
        first = task // (down * across) * self.rows if self.sheets != 1 else 0
        columns = _span(code, column, self.block_columns, self.columns)
        return Span(rows.start + first, rows.stop + first), columns


def _span(code: Code, index: Index, size: int, total: int) -> Span:
    start = index * size
    return Span(start, start + size if total % size == 0 else code.minimum(start + size, total))


class Schedule(NamedTuple):
    """How an implementation computes a layer: its blocks, and the code for any one of them."""

    grid: Grid
    emit_block: Callable[[Code, Span, Span], None]
