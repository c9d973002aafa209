"""A chain of kernels: each task takes one block of rows through all their layers in turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import lcm

from xdsl.dialects import func, memref
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.dialects.tensors import Shape, dtype_of, element_type
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.ir.size_values import extents_of, join_sizes
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer, view_of
from qnnc.lowering.kernels.plane import Plane, dense_strides
from qnnc.lowering.linalg.by_rows import row_axes, rows_of
from qnnc.lowering.linalg.row_memory import STACK_PER_ROW, RowMemory

_ELEMENTS_PER_TASK = 3072  # so that a few rows of floats stay in L1 between the layers
_FEWEST_ROWS_OF_PRODUCTS = 12
_MOST_ROWS = 56
_STACK_BYTES = 24 * STACK_PER_ROW


class Chain:
    def __init__(
        self,
        code: Code,
        function: func.FuncOp,
        layers: Sequence[Layer],
        largest: Callable[[int], int],
    ) -> None:
        self._code, self._layers = code, layers
        nests = (layer.reduction.nest for layer in layers if layer.reduction)
        self._products = [(Contraction.of(n), tile) for n in nests if (tile := Choice.of(n).tile)]
        memory = RowMemory(code.target, bool(self._products))
        # What only the members read is allocated, and passed to them as a flat view.
        views = (op for op in function.body.ops if isinstance(op, memref.ReinterpretCastOp))
        self._pitches = {
            op.result: memory.pitch(largest(extents_of(op.source)[-1]))
            for op in views
            if isinstance(op.source.owner, memref.AllocOp)
        }
        row_bytes = sum(pitch * dtype_of(flat).itemsize for flat, pitch in self._pitches.items())
        if row_bytes > memory.room:
            raise PassFailedException(
                f"a chain's rows take {row_bytes} bytes, too many for a task to keep"
            )
        height, is_sheet = self._height(max(row_bytes, 1)), self._sheet_axes()
        self._order = tuple(sorted(range(len(is_sheet)), key=lambda axis: not is_sheet[axis]))
        plane = Plane(rows_of(layers[0].shape), self._order, ())
        self._grid = Grid(Blocking(plane, height, 1), sum(is_sheet))

    @property
    def tasks(self) -> int:
        return self._grid.tasks

    def emit(self, task: Index) -> None:
        code = self._code
        rows, _ = self._grid.spans(code, task)
        for flat, pitch in self._pitches.items():
            self._move_to_scratch(flat, pitch, rows.start)
        for ops in (layer.ops for layer in self._layers):
            layer = Layer.of(code, ops)  # whose views may have moved
            divide = implementation_of(layer, code.target).divide
            self._emit_layer(layer, divide(layer, code.target, self._row_loops(layer.shape)), rows)

    def _emit_layer(self, layer: Layer, grid: Grid, rows: Span) -> None:
        blocking = replace(grid.blocking, height=self._grid.blocking.height, run=1)
        code, count = self._code, blocking.plane.column_count
        with code.loop(0, count, blocking.width) as first:
            columns = Span(first, code.minimum(first + blocking.width, count))
            blocking.emit(code, rows, columns, layer.ops)
            self._end_block()

    def _end_block(self) -> None:
        """A task of one thread has nothing to wait for."""

    def _height(self, row_bytes: int) -> int:
        """How many rows a task takes."""
        most = min(_MOST_ROWS, _STACK_BYTES // row_bytes)
        if not self._products:
            widest = max(estimate(layer.shape[-1]) for layer in self._layers)
            return min(max(1, _ELEMENTS_PER_TASK // widest), most)
        # Whole tiles of every product, or else of the first.
        heights = [tile.rows for product, tile in self._products if product.column_count != 1]
        height = lcm(*heights) if lcm(*heights) <= most else heights[0]
        return height * -(-_FEWEST_ROWS_OF_PRODUCTS // height)

    def _sheet_axes(self) -> list[bool]:
        """For each axis of the rows, whether it counts sheets."""
        if not self._products:
            return [False] * len(rows_of(self._layers[0].shape))
        (first, _), *_ = self._products
        return [dim in first.batch for dim in row_axes(first.nest.shape)]

    def _scratch(self, flat: SSAValue, pitch: int) -> tuple[SSAValue, int]:
        """Room for the block's rows, and how far apart they lie in it."""
        count = self._grid.blocking.height * pitch
        scratch = vectors.scratch(self._code, element_type(dtype_of(flat)), count)
        return scratch, extents_of(flat.owner.operands[0])[-1]  # pyright: ignore[reportAttributeAccessIssue]

    def _row_loops(self, shape: Shape) -> tuple[int, ...]:
        return tuple(row_axes(shape)[axis] for axis in self._order)

    def _move_to_scratch(self, flat: SSAValue, most: int, first_row: Index) -> None:
        """Only the block's rows exist, in the order in which they are counted."""
        scratch, pitch = self._scratch(flat, most)
        for view in [use.operation for use in flat.uses]:
            assert isinstance(view, memref.ReinterpretCastOp)
            if any(isinstance(use.operation, GenericOp) for use in view.result.uses):
                shape = extents_of(view.result)
                (start,) = join_sizes(view.static_offsets.get_values(), view.offsets)
                strides = dense_strides(shape, self._row_loops(shape), pitch)
                strides[-1] = join_sizes(view.static_strides.get_values(), view.strides)[-1]
                moved = view_of(self._code, scratch, start - first_row * pitch, shape, strides)
                view.result.replace_all_uses_with(moved)
