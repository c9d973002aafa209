"""The implementations of 8-bit products. A convolution is one whose rows are gathered on the way.

    for each step of 64 bytes along the reduction:      # the sums stay in registers
        start to copy a later step of both operands to shared memory
        multiply this step's tiles
    pass the sums through shared memory, so that each thread has adjacent columns
    run the epilogue, and store

A tile that overhangs the product repeats its last row or column, and the epilogue drops those.
"""

from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.sizes import estimate
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import instruction_of
from qnnc.lowering.linalg.operands import PACKED
from qnnc.lowering.linalg.tiles import TILE
from qnnc.lowering.to_gpu.accesses import Strip, lanes_dividing, widest_lanes
from qnnc.lowering.to_gpu.multipliers import Multiplier, multiplier_for
from qnnc.lowering.to_gpu.operands import STEP_WORDS, Operand, Stages, Sums
from qnnc.lowering.to_gpu.swizzle import CHUNK_WORDS, Cursor
from qnnc.lowering.to_gpu.threads import Schedule, ThreadCode
from qnnc.lowering.to_gpu.tiles import STEP_BYTES, fits
from qnnc.lowering.to_loops import shuffles
from qnnc.lowering.to_loops.code import Index
from qnnc.lowering.to_loops.layers import Layer, Stream
from qnnc.lowering.to_loops.plane import Grid, Plane, Span

_MOST_STAGES = 4
_MOST_SUMS_PER_BAND = 8192


def schedule_product(layer: Layer, target: GpuTarget) -> Schedule:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    contraction, tile = Contraction.match(nest), nest.attributes.get(TILE)
    if contraction is None or not isinstance(tile, DenseArrayBase) or PACKED not in nest.attributes:
        raise PassFailedException("a product's operands must be packed; run pack-gpu-operands")
    sides, chunk = tuple(map(int, tile.get_values())), lanes_dividing(nest.reduction[-1:], 16)
    instruction = instruction_of(nest, target)
    if chunk < 4 or not fits(sides, contraction, instruction, chunk, target):
        raise PassFailedException(f"{instruction.name} cannot compute a tile of {list(sides)} here")

    plane = Plane(layer.shape, contraction.batch + contraction.rows, (contraction.column,))
    sheets = prod(layer.shape[dim] for dim in contraction.batch)
    grid = Grid(sheets, contraction.row_count, contraction.column_count, sides[0], sides[1])
    return Schedule(grid.tasks, _Product(layer, target, plane, grid, chunk).emit_block)


@dataclass(frozen=True)
class _Product:
    layer: Layer
    target: GpuTarget
    plane: Plane
    grid: Grid
    chunk_bytes: int

    def emit_block(self, code: ThreadCode, block: Index) -> None:
        assert self.layer.reduction is not None
        nest, target = self.layer.reduction.nest, self.target
        height, width = self.grid.block_rows, self.grid.block_columns
        rows, columns = self.grid.block(code, block)

        stage_words, room = (height + width) * STEP_WORDS, target.shared_bytes // 4
        count = 2
        if target.copies_asynchronously:
            steps = -(-estimate(prod(nest.reduction), 1024) // STEP_BYTES)
            count = max(2, min(_MOST_STAGES, room // stage_words, steps))
        band = min(height, min(room, _MOST_SUMS_PER_BAND) // width)
        shared = code.shared(i32, max(count * stage_words, band * width))

        lhs, rhs = self.layer.reduction.streams
        operands = self._operands(code, lhs, rhs, rows, columns)
        stages = Stages(code, nest, shared, operands, self.chunk_bytes)
        multiplier = multiplier_for(code, instruction_of(nest, target), shared, height, width)
        sums = [code.constant(IntegerAttr(0, i32))] * len(multiplier.places)
        if target.copies_asynchronously:
            sums = stages.asynchronously(count, sums, multiplier.multiply)
        else:
            sums = stages.through_registers(sums, multiplier.multiply)

        for top in range(0, height, band):
            code.barrier()
            self._spill(code, shared, multiplier, sums, range(top, top + band))
            code.barrier()
            self._finish(code, shared, Span(rows.start + top, rows.stop), band, columns)

    def _operands(
        self, code: ThreadCode, lhs: Stream, rhs: Stream, rows: Span, columns: Span
    ) -> tuple[Operand, Operand]:
        plane, last_row, last_column = self.plane, rows.stop - 1, columns.stop - 1

        def row_start(row: Index) -> Index:
            return plane.offset(lhs, code.minimum(rows.start + row, last_row), columns.start)

        def column_start(column: Index) -> Index:
            return plane.offset(rhs, rows.start, code.minimum(columns.start + column, last_column))

        height, width = self.grid.block_rows, self.grid.block_columns
        return Operand(lhs, height, row_start), Operand(rhs, width, column_start)

    def _spill(
        self, code: ThreadCode, shared: SSAValue, multiplier: Multiplier, sums: Sums, band: range
    ) -> None:
        """Write the sums of a band of the tile's rows to shared memory, row by row."""
        width, run = self.grid.block_columns, multiplier.adjacent
        cursor = Cursor.at(code, multiplier.first[0] * width + multiplier.first[1])
        for index in range(0, len(sums), run):
            row, column = multiplier.places[index]
            if row in band:
                start = cursor.plus((row - band.start) * width + column)
                code.store(code.vector_of(sums[index : index + run]), shared, start)

    def _finish(
        self, code: ThreadCode, shared: SSAValue, rows: Span, band: int, columns: Span
    ) -> None:
        width = self.grid.block_columns
        lanes = lanes_dividing([self.grid.columns, width], widest_lanes(self.layer.output))
        across, piece = width // lanes, min(lanes, CHUNK_WORDS)
        offset = code.thread % across * lanes
        column, stop = columns.start + offset, code.minimum(rows.start + band, rows.stop)
        with (
            code.when_less(column, columns.stop),
            code.loop(rows.start + code.thread // across, stop, BLOCK_THREADS // across) as row,
        ):
            cursor = Cursor.at(code, (row - rows.start) * width + offset)
            pieces = [code.load(shared, cursor.plus(at), piece) for at in range(0, lanes, piece)]
            sums = shuffles.shuffle(code, pieces, range(lanes))
            Strip(code, self.plane, lanes).finish(self.layer, row, column, sums)
