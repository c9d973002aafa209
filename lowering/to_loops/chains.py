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
from qnnc.lowering.linalg.chaining import SCRATCH_PER_ROW

_ELEMENTS_PER_TASK = 3072  # so that a few rows of floats stay in L1 between the layers
_FEWEST_ROWS_OF_PRODUCTS = 12
_MOST_ROWS = 56
_STACK_BYTES = 24 * SCRATCH_PER_ROW


class Chain:
    def __init__(
        self,
        code: Code,
        function: func.FuncOp,
        layers: Sequence[Layer],
        largest: Callable[[int], int],
    ) -> None:
        self._code, self._layers = code, layers
        # What only the members read is allocated, and passed to them as a flat view.
        views = (op for op in function.body.ops if isinstance(op, memref.ReinterpretCastOp))
        self._widths = {
            op.result: largest(extents_of(op.source)[-1])
            for op in views
            if isinstance(op.source.owner, memref.AllocOp)
        }
        row_bytes = sum(width * dtype_of(flat).itemsize for flat, width in self._widths.items())
        if row_bytes > SCRATCH_PER_ROW:
            raise PassFailedException(
                f"a chain's rows take {row_bytes} bytes, too many for a stack"
            )
        height, is_sheet = _height(layers, min(_MOST_ROWS, _STACK_BYTES // max(row_bytes, 1)))
        self._order = tuple(sorted(range(len(is_sheet)), key=lambda axis: not is_sheet[axis]))
        plane = Plane(rows_of(layers[0].shape), self._order, ())
        self._grid = Grid(Blocking(plane, height, 1), sum(is_sheet))

    @property
    def tasks(self) -> int:
        return self._grid.tasks

    def emit(self, task: Index) -> None:
        code, height = self._code, self._grid.blocking.height
        rows, _ = self._grid.spans(code, task)
        for flat, width in self._widths.items():
            self._move_to_stack(flat, height * width, rows.start)
        for layer in self._layers:
            divide = implementation_of(layer, code.target).divide
            blocking = divide(layer, code.target, self._row_loops(layer.shape)).blocking
            blocking, count = replace(blocking, height=height, run=1), blocking.plane.column_count
            with code.loop(0, count, blocking.width) as first:
                columns = Span(first, code.minimum(first + blocking.width, count))
                blocking.emit(code, rows, columns, layer.ops)

    def _row_loops(self, shape: Shape) -> tuple[int, ...]:
        return tuple(row_axes(shape)[axis] for axis in self._order)

    def _move_to_stack(self, flat: SSAValue, count: int, first_row: Index) -> None:
        """Only the block's rows exist, in the order in which they are counted."""
        code, width = self._code, extents_of(flat.owner.operands[0])[-1]  # pyright: ignore[reportAttributeAccessIssue]
        scratch = vectors.scratch(code, element_type(dtype_of(flat)), count)
        for view in [use.operation for use in flat.uses]:
            assert isinstance(view, memref.ReinterpretCastOp)
            if any(isinstance(use.operation, GenericOp) for use in view.result.uses):
                shape = extents_of(view.result)
                (start,) = join_sizes(view.static_offsets.get_values(), view.offsets)
                strides = dense_strides(shape, self._row_loops(shape), width)
                strides[-1] = join_sizes(view.static_strides.get_values(), view.strides)[-1]
                on_stack = view_of(code, scratch, start - first_row * width, shape, strides)
                view.result.replace_all_uses_with(on_stack)


def _height(layers: Sequence[Layer], most: int) -> tuple[int, list[bool]]:
    """How many rows a task takes, and for each axis of the rows whether it counts sheets."""
    nests = (layer.reduction.nest for layer in layers if layer.reduction)
    products = [(Contraction.of(nest), tile) for nest in nests if (tile := Choice.of(nest).tile)]
    if not products:
        widest = max(estimate(layer.shape[-1]) for layer in layers)
        height = min(max(1, _ELEMENTS_PER_TASK // widest), most)
        return height, [False] * len(rows_of(layers[0].shape))
    # Whole tiles of every product, or else of the first.
    heights = [tile.rows for product, tile in products if product.column_count != 1]
    height = lcm(*heights) if lcm(*heights) <= most else heights[0]
    first, _ = products[0]
    is_sheet = [dim in first.batch for dim in row_axes(first.nest.shape)]
    return height * -(-_FEWEST_ROWS_OF_PRODUCTS // height), is_sheet
