"""Fetching what a product will need next, where the CPU would not see it coming."""

from dataclasses import dataclass
from math import prod

from xdsl.dialects import func, memref, scf
from xdsl.ir import BlockArgument, Operation

from qnnc.artifact.sizes import estimate
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import nested_ops
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.ir.scalars import AHEAD
from qnnc.lowering.ir.size_values import size_of
from qnnc.lowering.kernel_pass import KernelPass
from qnnc.lowering.kernels.blocks import LayerBlock
from qnnc.lowering.kernels.code import Code

_LINE_BYTES = 64
_CACHED_ELEMENTS = 2**21


@dataclass(frozen=True)
class InsertPrefetches(KernelPass):
    """Ahead of each `kernel.contract`, fetch the rows of large tensors that come next.

    A routine says by itself what to fetch, with loads that are marked `qnnc.ahead`.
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
            is_product = type(each) is kernel.ContractOp and isinstance(each.lhs, BlockArgument)
            if is_product and (block := _epilogue_of(each)):
                epilogue = LayerBlock.of(code, block)
                _prefetch_lhs(code, each, epilogue)  # pyright: ignore[reportArgumentType]
                _prefetch_epilogue(code, each, epilogue)  # pyright: ignore[reportArgumentType]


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
    """
    length = size_of(tile.extents[0]) * size_of(tile.lhs_strides[0])
    if len(tile.extents) > 1 or estimate(epilogue.plane.row_count * length) <= _CACHED_ELEMENTS:
        return
    rows = [*map(code.index, tile.rows)]
    with code.before(_loop_over_panels(tile) or tile):
        distance = rows[1] - rows[0] if rows[1:] else length
        with (
            code.loop(1, len(rows) + 1) as ahead,
            code.loop(0, length, _LINE_BYTES // dtype_of(tile.lhs).itemsize) as place,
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
                for place in range(0, width, _LINE_BYTES // dtype_of(stream.buffer).itemsize):
                    code.emit(kernel.PrefetchOp(stream.buffer, code.value(start + place)))
