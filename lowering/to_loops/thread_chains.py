"""A chain on a GPU: a block of threads takes its rows through the layers, with barriers between."""

from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import WARP_THREADS
from qnnc.dialects.shortcuts import copy, discard
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.implementations.gpu.accesses import spread
from qnnc.lowering.implementations.gpu.product.tiles import CHAIN_TILE
from qnnc.lowering.implementations.gpu.rows import BLOCK_ROWS
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels.blocks import Blocking, Grid, Span
from qnnc.lowering.kernels.layers import Layer
from qnnc.lowering.kernels.threads import ThreadCode
from qnnc.lowering.to_loops.chains import Chain

_USUAL_SHARED_BYTES = 14 * 1024  # so that many blocks fit a multiprocessor


class ThreadChain(Chain):
    _code: ThreadCode  # pyright: ignore[reportIncompatibleVariableOverride]

    def _height(self, row_bytes: int) -> int:
        if self._products:
            return CHAIN_TILE.rows
        plenty = -(-estimate(prod(self._layers[0].shape[:-1])) // self._code.target.multiprocessors)
        return max(1, min(BLOCK_ROWS, plenty, _USUAL_SHARED_BYTES // row_bytes))

    def _scratch(self, flat: SSAValue, pitch: int) -> tuple[SSAValue, int]:
        count = self._grid.blocking.height * pitch
        return self._code.shared(element_type(dtype_of(flat)), count), pitch

    def _emit_layer(self, layer: Layer, grid: Grid, rows: Span) -> None:
        if not grid.is_per_thread:
            return super()._emit_layer(layer, grid, rows)
        plane, run = grid.blocking.plane, WARP_THREADS * grid.blocking.lanes
        count = plane.column_count
        width = 1 if count == 1 else -(-count // run) * run  # a warp keeps to one row

        def emit(row: Index, column: Index, lanes: int) -> None:
            spans = Span(row, row + 1), Span(column, column + lanes)
            ops = (copy(op, {}) for op in layer.ops)
            Blocking(plane, 1, lanes, lanes).emit(self._code, *spans, ops)

        spread(self._code, replace(grid.blocking, width=width), rows, Span(0, count), emit)
        for op in layer.ops:
            discard(op)
        self._end_block()

    def _end_block(self) -> None:
        self._code.barrier()
