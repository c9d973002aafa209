"""The loops of a product's block. A convolution is one whose rows are gathered on the way.

    for each step of 64 bytes along the reduction:      # the sums stay in registers
        start to copy a later step of both operands to shared memory
        multiply this step's tiles
    pass the sums through shared memory, so that each thread has adjacent columns
    run the epilogue, and store

A tile that overhangs the product repeats its last row or column, and the epilogue drops those.
"""

from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CHUNK_WORDS, WIDEST_ACCESS, is_warp_wide
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.gpu.accesses import lanes_dividing, widest_lanes
from qnnc.lowering.implementations.gpu.product.multipliers import Multiplier, multiplier_for
from qnnc.lowering.implementations.gpu.product.operands import STEP_WORDS, Operand, Stages, Sums
from qnnc.lowering.implementations.gpu.product.swizzle import Cursor
from qnnc.lowering.implementations.gpu.product.tiles import CHAIN_TILE, STEP_BYTES, fits, takes
from qnnc.lowering.implementations.record import ChainRows
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles, vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock, Span
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.threads import ThreadCode

_MOST_STAGES = 4
_THREADS_ACROSS = 8
_MOST_SUMS_PER_BAND = 8192


def divide_product(layer: Layer, target: GpuTarget, chain_rows: ChainRows) -> Grid:
    assert layer.reduction is not None
    nest = layer.reduction.nest
    contraction, choice = Contraction.of(nest), Choice.of(nest)
    if (tile := choice.tile) is None or not choice.packed:
        raise PassFailedException("a product's operands must be packed; run pack-operands")
    instruction, chunk = choice.instruction_on(target), _chunk_bytes(nest)
    if not takes(instruction, contraction):
        raise PassFailedException(f"{instruction.name} does not take this product's operands")
    if chain_rows is not None:  # a lone column holds the rows' sums
        is_lone = contraction.column_count == 1 and not is_warp_wide(instruction)
        tile = CHAIN_TILE._replace(columns=8) if is_lone else CHAIN_TILE
    if chunk < 4 or not fits(tile, contraction, instruction, chunk, target):
        raise PassFailedException(f"{instruction.name} cannot compute a tile of {list(tile)} here")
    plane = Plane(
        layer.shape, chain_rows or contraction.batch + contraction.rows, (contraction.column,)
    )
    # In a narrow tile, a thread's scales are then one access too.
    most = min(widest_lanes(layer.output), max(CHUNK_WORDS, tile.columns // _THREADS_ACROSS))
    lanes = lanes_dividing([plane.column_count, tile.columns], most)
    return Grid(Blocking(plane, *tile, lanes), len(contraction.batch))


def _chunk_bytes(nest: Nest) -> int:
    return lanes_dividing([nest.reduction[-1] * _itemsize(nest)], WIDEST_ACCESS)


def _itemsize(nest: Nest) -> int:
    return dtype_of(nest.inputs[0].value).itemsize


def tile_product(code: ThreadCode, block: LayerBlock) -> None:
    _Product(block, block.plane, block.blocking.height, block.blocking.width).emit(code)


@dataclass(frozen=True)
class _Product:
    block: LayerBlock
    plane: Plane
    height: int
    width: int

    def emit(self, code: ThreadCode) -> None:
        nest, target, rows = self.block.reduction.nest, code.target, self.block.rows
        height, width, columns = self.height, self.width, self.block.columns
        stage_words, room = (height + width) * STEP_WORDS, code.most_workspace
        count = 2
        if target.copies_asynchronously:
            steps = -(-estimate(prod(nest.reduction), 1024) * _itemsize(nest) // STEP_BYTES)
            count = max(2, min(_MOST_STAGES, room // stage_words, steps))
        band = min(height, min(room, _MOST_SUMS_PER_BAND) // width)
        shared = code.workspace(max(count * stage_words, band * width))

        lhs, rhs = self.block.reduction.streams
        operands = self._operands(code, lhs, rhs, rows, columns)
        stages = Stages(code, nest, shared, operands, _chunk_bytes(nest))
        instruction = Choice.of(nest).instruction_on(target)
        multiplier = multiplier_for(code, instruction, shared, height, width)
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

        return Operand(lhs, self.height, row_start), Operand(rhs, self.width, column_start)

    def _spill(
        self, code: ThreadCode, shared: SSAValue, multiplier: Multiplier, sums: Sums, band: range
    ) -> None:
        """Write the sums of a band of the tile's rows to shared memory, row by row."""
        width, run = self.width, multiplier.adjacent
        cursor = Cursor.at(code, multiplier.first[0] * width + multiplier.first[1])
        for index in range(0, len(sums), run):
            row, column = multiplier.places[index]
            if row in band:
                start = cursor.plus((row - band.start) * width + column)
                code.store(code.vector_of(sums[index : index + run]), shared, start)

    def _finish(
        self, code: ThreadCode, shared: SSAValue, rows: Span, band: int, columns: Span
    ) -> None:
        width, lanes = self.width, self.block.blocking.lanes
        element = self.block.reduction.nest.element_type
        own, vector = vectors.scratch(code, element, lanes), Blocking(self.plane, 1, lanes, lanes)
        across, piece = width // lanes, min(lanes, CHUNK_WORDS)
        offset = code.thread % across * lanes
        column, stop = columns.start + offset, code.minimum(rows.start + band, rows.stop)
        with (
            code.when_less(column, columns.stop),
            code.loop(rows.start + code.thread // across, stop, BLOCK_THREADS // across) as row,
        ):
            cursor = Cursor.at(code, (row - rows.start) * width + offset)
            pieces = [code.load(shared, cursor.plus(at), piece) for at in range(0, lanes, piece)]
            words = shuffles.shuffle(code, pieces, range(lanes))
            vectors.store(code, code.from_words(words, dtype_of(element)), own, 0, 1)
            spans = Span(row, row + 1), Span(column, column + lanes)
            self.block.emit_epilogue(code, own, 0, vector, *spans)
