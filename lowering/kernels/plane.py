"""A layer's parallel loops seen as rows and columns."""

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

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.tensors import Shape
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.kernels.layers import Stream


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


def dense_strides(shape: Shape, order: Sequence[int], unit: int = 1) -> list[int]:
    """For each axis. Those in `order` lie in that order, the last `unit` apart; others have 0."""
    inner = {dim: prod(shape[each] for each in order[n + 1 :]) for n, dim in enumerate(order)}
    return [unit * inner.get(dim, 0) for dim in range(len(shape))]


def offset_in(runs: Sequence[Run], iteration: Index) -> Index:
    """How far one stream has moved at that iteration of its nested loops."""
    offset: Index = 0
    if not is_fixed(*(run.extent for run in runs[1:])):
        # A loop's step also undoes those of the next, which spares the remainders.
        undone, count = 0, 1
        for extent, (stride,) in reversed(runs):
            if stride != undone:
                offset += iteration // count * (stride - undone)
            undone, count = stride * extent, count * extent
        return offset
    for index, (extent, (stride,)) in enumerate(runs):
        if stride:
            steps = iteration // prod(run.extent for run in runs[index + 1 :])
            offset += (steps % extent if index else steps) * stride
    return offset


def fold_runs(
    code: ScalarCode,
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
    patch: tuple[int, ...] | None = None
    """If a row is more than one step along each of its loops, how many."""

    @property
    def woven(self) -> int | None:
        """A short loop that is neither, such as an image's three colours. It fills the gaps between
        the output's columns, so its vectors are interleaved and stored as one.
        """
        others = (dim for dim in range(len(self.shape)) if dim not in self.rows + self.columns)
        return next((dim for dim in others if self.shape[dim] != 1), None)

    @property
    def row_extents(self) -> Shape:
        steps = zip(self.rows, self.patch or [1] * len(self.rows), strict=True)
        return tuple(-(-self.shape[dim] // step) for dim, step in steps)

    @property
    def row_count(self) -> int:
        return prod(self.row_extents)

    @property
    def column_count(self) -> int:
        return prod(self.shape[dim] for dim in self.columns)

    def column_stride(self, stream: Stream) -> int:
        return stream.stride(self.columns[-1]) if self.columns else 0

    def offset(self, stream: Stream, row: Index, column: Index) -> Index:
        return self.row_offset(stream, row) + self.column_offset(stream, row, column)

    def row_offset(self, stream: Stream, row: Index) -> Index:
        runs = merge_loops(self.shape, self.rows, [stream])
        return stream.offset.constant + stream.shift + offset_in(runs, row)

    def column_offset(self, stream: Stream, row: Index, column: Index) -> Index:
        """What `row_offset` leaves: the step along the columns, and any quotients or remainders."""
        offset = column * self.column_stride(stream)
        for factor, term in stream.offset.terms:
            offset += self._evaluate(term, row, column) * factor
        return offset

    def _evaluate(self, index: AffineExpr, row: Index, column: Index) -> Index:
        match index:
            case AffineDimExpr(dim) if self.shape[dim] == 1:
                return 0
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
