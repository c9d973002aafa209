"""A chain of kernels: each task takes one block of rows through all their layers in turn."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import lcm, prod

from xdsl.dialects import memref
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import Target
from qnnc.dialects.sizes import bounds, estimate
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.affine import Linear
from qnnc.lowering.linalg.by_rows import row_axes, rows_of
from qnnc.lowering.linalg.chaining import SCRATCH_PER_ROW
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.tiles import Tile
from qnnc.lowering.symbolic import extents_of
from qnnc.lowering.to_loops import vectors
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.layers import Layer, RowBlocks, Stream
from qnnc.lowering.to_loops.plane import Grid, Schedule, Span

_ELEMENTS_PER_TASK = 3072  # so that a few rows of floats stay in L1 between the layers
_FEWEST_ROWS_OF_PRODUCTS = 12
_MOST_ROWS = 56
_STACK_BYTES = 24 * SCRATCH_PER_ROW


def schedule_chain(
    layers: Sequence[Layer],
    allocated: Sequence[SSAValue],
    limits: Mapping[str, int],
    schedule: Callable[[Layer, Target], Schedule],
) -> Schedule:
    rows = rows_of(layers[0].shape)
    widths = {whole: bounds(extents_of(whole)[-1], limits)[1] for whole in allocated}
    row_bytes = sum(width * dtype_of(whole).itemsize for whole, width in widths.items())
    if row_bytes > SCRATCH_PER_ROW:
        raise PassFailedException(f"a chain's rows take {row_bytes} bytes, too many for its stack")
    most = min(_MOST_ROWS, _STACK_BYTES // max(row_bytes, 1))
    products = [
        (layer, product, tile)
        for layer in layers
        if layer.reduction
        and (tile := Tile.of(layer.reduction.nest))
        and (product := Contraction.match(layer.reduction.nest))
    ]
    if products:
        layer, product, _ = products[0]
        is_sheet = [dim in product.batch for dim in row_axes(layer.shape)]
        height = _common_height(
            [tile.rows for _, each, tile in products if each.column_count != 1], most
        )
    else:
        is_sheet = [False] * len(rows)
        widest = max(estimate(layer.shape[-1]) for layer in layers)
        height = min(max(1, _ELEMENTS_PER_TASK // widest), most)
    order = sorted(range(len(rows)), key=lambda axis: not is_sheet[axis])
    sheets = prod(size for size, flag in zip(rows, is_sheet, strict=True) if flag)
    each_sheet = prod(size for size, flag in zip(rows, is_sheet, strict=True) if not flag)

    def emit_block(code: Code, block: Span, _: Span) -> None:
        scratch = {
            whole: vectors.scratch(code, element_type(dtype_of(whole)), height * width)
            for whole, width in widths.items()
        }
        for layer in layers:
            blocks = RowBlocks(tuple(row_axes(layer.shape)[axis] for axis in order), height)
            placed = _on_stack(replace(layer, row_blocks=blocks), block.start, scratch)
            grid, emit_layer = schedule(placed, code.target)
            with code.loop(0, grid.columns, grid.block_columns) as first:
                stop = code.minimum(first + grid.block_columns, grid.columns)
                emit_layer(code, block, Span(first, stop))

    return Schedule(Grid(sheets, each_sheet, 1, height, 1), emit_block)


def _common_height(tile_heights: Sequence[int], most: int) -> int:
    """Whole tiles of every product, or else of the first."""
    height = lcm(*tile_heights)
    height = height if height <= most else tile_heights[0]
    return height * -(-_FEWEST_ROWS_OF_PRODUCTS // height)


def _on_stack(layer: Layer, first_row: Index, scratch: Mapping[SSAValue, SSAValue]) -> Layer:
    """Of each tensor that the chain allocates, only the block's rows exist."""
    assert layer.row_blocks is not None
    loops = layer.row_blocks.loops

    def placed(stream: Stream) -> Stream:
        view = stream.buffer.owner
        if not isinstance(view, memref.ReinterpretCastOp):
            return stream
        width = extents_of(view.source)[-1]
        strides = Counter(stream.offset.strides)
        for index, dim in enumerate(loops):
            strides[dim] = width * prod(layer.shape[inner] for inner in loops[index + 1 :])
        offset = Linear(stream.offset.constant, strides, stream.offset.terms)
        return Stream(scratch[view.source], offset, first_row * width)

    return layer.with_streams(placed)
