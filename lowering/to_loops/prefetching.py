"""Fetching what a product will need next, where the CPU would not see it coming."""

from dataclasses import dataclass
from math import log2, prod

from xdsl.dialects import func, memref, scf
from xdsl.ir import BlockArgument, Operation

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import nested_ops
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.lowering.implementations.dot_product.tiling import (
    FEW_WEIGHT_BYTES,
    LINE_BYTES,
    MANY_ROWS,
    cached_bytes,
)
from qnnc.lowering.ir.scalars import AHEAD
from qnnc.lowering.ir.size_values import known_size, size_of
from qnnc.lowering.kernel_pass import KernelPass
from qnnc.lowering.kernels.blocks import LayerBlock
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.plane import Plane

_CACHED_ELEMENTS = 2**21
_BYTES_PER_CYCLE = 3  # that a core fetches from memory without waiting


@dataclass(frozen=True)
class InsertPrefetches(KernelPass):
    """Ahead of each `kernel.contract`, fetch the rows of large tensors that come next. Within
    it, fetch the next weights.

    Routines and measured sums say what to fetch, with loads that are marked `qnnc.ahead`.
    """

    name = "insert-prefetches"

    def rewrite(self, function: func.FuncOp, code: Code) -> None:
        ops = nested_ops(function)
        if kernel.PrefetchOp in map(type, ops):
            return
        for each in ops:
            if type(each) is memref.LoadOp and AHEAD in each.attributes and not each.res.first_use:
                with code.replacing(each):
                    code.emit(kernel.PrefetchOp(*each.operands))
            if type(each) is kernel.ContractOp and each.ahead is None:
                _prefetch_operands(code, each)


def _prefetch_operands(code: Code, tile: kernel.ContractOp) -> None:
    block = _epilogue_of(tile) if isinstance(tile.lhs, BlockArgument) else None
    if epilogue := block and LayerBlock.of(code, block):
        _prefetch_lhs(code, tile, epilogue)
        _prefetch_epilogue(code, tile, epilogue)
    if isinstance(tile.rhs, BlockArgument) and code.target.prefetches_weights:
        _prefetch_weights(code, tile, epilogue)


def _epilogue_of(tile: Operation) -> kernel.BlockOp | None:
    """The first block that follows it."""
    op: Operation | None = tile
    while op is not None and not isinstance(op, kernel.BlockOp):
        op = op.next_op or op.parent_op()
    return op if op is not None and op.parent_op().is_ancestor(tile) else None  # pyright: ignore[reportOptionalMemberAccess]


def _loop_over_panels(tile: kernel.ContractOp) -> scf.ForOp | None:
    """The loop around it, if its rows stay the same in that."""
    loop = tile.parent_op()
    is_invariant = not any(tile.parent in (row.owner, row.owner.parent) for row in tile.rows)
    return loop if isinstance(loop, scf.ForOp) and is_invariant else None


def _prefetch_lhs(code: Code, tile: kernel.ContractOp, epilogue: LayerBlock) -> None:
    """The next tile's rows, if they are runs in a large tensor.

    A tile reads its rows side by side, which hides from the CPU that they follow each other.
    The blocks to the right of the first find them in the cache.
    """
    length = size_of(tile.extents[0]) * size_of(tile.lhs_strides[0])
    if len(tile.extents) > 1 or estimate(epilogue.plane.row_count * length) <= _CACHED_ELEMENTS:
        return
    rows = [*map(code.index, tile.rows)]
    with code.before(_loop_over_panels(tile) or tile), code.when_less(epilogue.columns.start, 1):
        distance = rows[1] - rows[0] if rows[1:] else length
        with (
            code.loop(1, len(rows) + 1) as ahead,
            code.loop(0, length, LINE_BYTES // dtype_of(tile.lhs).itemsize) as place,
        ):
            code.emit(kernel.PrefetchOp(tile.lhs, code.value(rows[-1] + ahead * distance + place)))


def _prefetch_epilogue(code: Code, tile: kernel.ContractOp, epilogue: LayerBlock) -> None:
    """While the panels are summed, they fetch in turn the rows that the epilogue will touch.

    The CPU does that by itself, unless the block has only a part of each row of a large tensor.
    """
    plane, width, loop = epilogue.plane, epilogue.blocking.width, _loop_over_panels(tile)
    is_large = estimate(prod(plane.shape)) > _CACHED_ELEMENTS
    if not is_large or width >= estimate(plane.column_count) or loop is None:
        return
    streams = [
        each
        for each in epilogue.layer.streams
        if not each.is_on_stack
        and plane.column_stride(each) == 1
        and any(map(each.stride, plane.rows))
    ]
    rows, columns, panel = epilogue.rows, epilogue.columns, tile.columns.value.data
    with code.before(tile):
        turn = (code.index(loop.body.block.args[0]) - columns.start) // panel
        with code.loop(rows.start + turn, rows.stop, width // panel) as row:
            for stream in streams:
                start = plane.offset(stream, row, columns.start)
                for place in range(0, width, LINE_BYTES // dtype_of(stream.buffer).itemsize):
                    code.emit(kernel.PrefetchOp(stream.buffer, code.value(start + place)))


def _prefetch_weights(code: Code, tile: kernel.ContractOp, epilogue: LayerBlock | None) -> None:
    """The first tile to read a panel would wait for it, and the others would leave the memory idle.

    So each of the first few fetches a part of the panel that will take this one's place. After the
    layer's last, those are the next layer's weights.
    """
    panel, height = size_of(tile.extents[0]) * size_of(tile.rhs_strides[0]), len(tile.rows)
    (total,), itemsize, loop = shape_of(tile.rhs), dtype_of(tile.rhs).itemsize, tile.parent_op()
    if not is_fixed(panel) or total * itemsize < FEW_WEIGHT_BYTES:
        return
    if not epilogue and isinstance(loop, scf.ForOp) and _counts_rows_of_one_panel(loop, tile):
        row, distance = code.index(loop.body.block.args[0]), panel
    elif epilogue and _has_few_rows_for_all_weights(tile, epilogue.plane, panel):
        row, panels = epilogue.rows.start, epilogue.blocking.width // tile.columns.value.data
        distance = total if total * itemsize <= cached_bytes(code.target) else panels * panel
    else:
        return
    instruction = code.target.find_instruction(tile.instruction.data)
    weights_per_cycle = (
        instruction.rows * instruction.lanes * instruction.depth / (height * instruction.cycles)
    )
    turns = 1 << max(0, round(log2(weights_per_cycle * itemsize / _BYTES_PER_CYCLE)))
    with code.replacing(tile):
        part = code.minimum(row // height, turns - 1) * (panel // turns)
        code.emit(tile.fetching(code.value(code.index(tile.panel) + distance + part), turns))


def _counts_rows_of_one_panel(loop: scf.ForOp, tile: kernel.ContractOp) -> bool:
    """As Winograd's does, over its transformed patches."""
    is_invariant = tile.parent not in (tile.panel.owner, tile.panel.owner.parent)
    return is_invariant and known_size(loop.lb) == 0


def _has_few_rows_for_all_weights(tile: kernel.ContractOp, plane: Plane, panel: int) -> bool:
    """A batched product has several rhs, which are no weights. A single tile of rows reads the
    weights from end to end, as a CPU expects.
    """
    is_one_rhs = shape_of(tile.rhs) == (-(-plane.column_count // tile.columns.value.data) * panel,)
    return is_one_rhs and len(tile.rows) < estimate(plane.row_count) < MANY_ROWS
