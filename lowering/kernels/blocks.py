"""Cutting a layer into blocks, and reading and writing `kernel.block`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from operator import add
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import copy, nested_ops
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.kernels.layers import Layer, Reduction, view_of
from qnnc.lowering.kernels.plane import Plane, dense_strides


class Span(NamedTuple):
    start: Index
    stop: Index


@dataclass(frozen=True)
class Blocking:
    """What all the blocks of a layer have in common. `kernel.block` says what each field means."""

    plane: Plane
    height: int
    width: int
    lanes: int = 1
    run: int = 1

    def emit(self, code: ScalarCode, rows: Span, columns: Span, ops: Iterable[Operation]) -> None:
        """A block of the ops, which are moved into it."""
        plane, body = self.plane, Block()
        body.add_ops([op.parent.detach_op(op) if op.parent else op for op in ops])
        properties = {
            "rows": plane.rows,
            "columns": plane.columns,
            "size": (self.height, self.width),
            "lanes": self.lanes,
            "patch": plane.patch,
            "run": self.run if self.run > 1 else None,
        }
        code.emit(kernel.BlockOp([*map(code.value, (*rows, *columns))], body, **properties))


@dataclass(frozen=True)
class Grid:
    """A block for each task."""

    blocking: Blocking
    sheet_loops: int = 0
    """So many of the rows' first loops count sheets. No block crosses from a sheet to the next."""
    band: int | None = 1
    """Tasks go down this many blocks, or all of them, before they move to the next columns."""
    is_per_thread: bool = False
    """On a GPU, whether a task is a thread's rather than a whole block of threads'."""

    @property
    def tasks(self) -> int:
        return prod(self.blocking.plane.row_extents[: self.sheet_loops]) * prod(self._counts)

    @property
    def _rows(self) -> int:
        """Of each sheet."""
        return prod(self.blocking.plane.row_extents[self.sheet_loops :])

    @property
    def _counts(self) -> tuple[int, int]:
        blocking = self.blocking
        return -(-self._rows // blocking.height), -(-blocking.plane.column_count // blocking.width)

    def spans(self, code: ScalarCode, task: Index) -> tuple[Span, Span]:
        (down, across), blocking = self._counts, self.blocking
        if self.band == 1 or across == 1:
            row, column = task // across, task % across
            row = row % down if self.sheet_loops or down == 1 else row
        elif self.band is None or (is_fixed(down) and down < 2 * self.band):
            row, column = task % down, task // down % across
        else:
            own = task % (down * across)
            top = own // (self.band * across) * self.band
            place, height = own - top * across, code.minimum(down - top, self.band)
            row, column = top + place % height, place // height
        rows = _span(code, row, blocking.height, self._rows)
        first = task // (down * across) * self._rows if self.tasks != down * across else 0
        columns = _span(code, column, blocking.width, blocking.plane.column_count)
        return Span(rows.start + first, rows.stop + first), columns


def _span(code: ScalarCode, index: Index, size: int, total: int) -> Span:
    start = index * size
    return Span(start, start + size if total % size == 0 else code.minimum(start + size, total))


@dataclass(frozen=True)
class LayerBlock:
    """What a `kernel.block` holds."""

    layer: Layer
    blocking: Blocking
    rows: Span
    columns: Span

    @staticmethod
    def of(code: ScalarCode, op: kernel.BlockOp) -> "LayerBlock":
        layer, bounds = Layer.of(code, list(op.body.ops)), [*map(code.index, op.operands)]
        patch = op.patch.get_values() if op.patch else None
        plane = Plane(layer.shape, op.rows.get_values(), op.columns.get_values(), patch)
        (height, width), run = op.size.get_values(), op.run.value.data if op.run else 1
        blocking = Blocking(plane, height, width, op.lanes.value.data, run)
        return LayerBlock(layer, blocking, Span(*bounds[:2]), Span(*bounds[2:]))

    @property
    def plane(self) -> Plane:
        return self.blocking.plane

    @property
    def reduction(self) -> Reduction:
        if self.layer.reduction is None:
            raise PassFailedException("this block has no reduction")
        return self.layer.reduction

    def emit_epilogue(
        self, code: ScalarCode, sums: SSAValue, start: Index, blocking: Blocking, *spans: Span
    ) -> None:
        """A block of the epilogue alone. The reduction's results for those rows and columns lie in
        `sums`, from `start` on, in rows as long as the blocking is wide.
        """
        (rows, columns), plane = spans, blocking.plane
        row_length = blocking.width if blocking.height > 1 else 0
        strides = dense_strides(plane.shape, plane.rows, row_length)
        strides = [*map(add, strides, dense_strides(plane.shape, plane.columns))]
        start -= rows.start * row_length + columns.start
        reduction, *_, epilogue = generics(self.layer.ops)
        results = reduction.operands[-1]
        view = view_of(code, sums, start, plane.shape, strides)

        read = next(each for each in Nest.of(epilogue).inputs if each.value is results)

        def in_epilogue(dims: Sequence[int]) -> tuple[int, ...]:
            loops = (position(read.indices[dim]) for dim in dims)
            return tuple(each for each in loops if each is not None)

        own = Plane(Nest.of(epilogue).shape, in_epilogue(plane.rows), in_epilogue(plane.columns))
        Blocking(own, blocking.height, blocking.width, blocking.lanes).emit(
            code, rows, columns, [copy(epilogue, {results: view})]
        )


def blocks_in(function: Operation) -> list[kernel.BlockOp]:
    return [op for op in nested_ops(function) if type(op) is kernel.BlockOp]
