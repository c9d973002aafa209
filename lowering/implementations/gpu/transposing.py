"""An elementwise layer whose input lies across its output, a tile at a time.

The threads read the input down the tile's rows, and pass it through shared memory, so that they
write along its columns. There a column of 16-byte chunks lies in one piece, and the gap after it
keeps the next from the same banks.
"""

from dataclasses import replace

from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CHUNK_WORDS, WARP_THREADS
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.implementations.gpu.accesses import Strip, common_lanes, spread
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles
from qnnc.lowering.kernels.blocks import Blocking, LayerBlock
from qnnc.lowering.kernels.layers import Layer, Stream
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.threads import ThreadCode

_WIDTHS = (4, 8, 16, 32, 64, 128)
_FEWEST_ROWS = 8


def choose_tiles(layer: Layer, plane: Plane, target: GpuTarget) -> Blocking | None:
    """None if it transposes nothing."""
    for dim in plane.rows if plane.columns and not layer.reduction else ():
        turned = replace(plane, rows=(*(each for each in plane.rows if each != dim), dim))
        if estimate(plane.shape[dim]) >= _FEWEST_ROWS and (staged := _transposed(layer, turned)):
            widths = [n for n in _WIDTHS if 4 * _words(_height(n), n) <= target.shared_bytes]
            width = next((n for n in widths if n >= estimate(plane.column_count)), widths[-1])
            others = [each for each in layer.streams if each is not staged]
            return Blocking(
                turned, _height(width), width, min(CHUNK_WORDS, common_lanes(plane, others))
            )
    return None


def _height(width: int) -> int:
    return max(WARP_THREADS, BLOCK_THREADS * CHUNK_WORDS // width)


def _pitch(height: int, width: int) -> int:
    """In chunks."""
    return height + max(1, WARP_THREADS // width)


def _words(height: int, width: int) -> int:
    return _pitch(height, width) * width


def _transposed(layer: Layer, plane: Plane) -> Stream | None:
    def lies_across(stream: Stream) -> bool:
        is_down = stream.stride(plane.rows[-1]) == 1 and plane.column_stride(stream) not in (0, 1)
        return is_down and dtype_of(stream.buffer).itemsize <= 4

    return next(filter(lies_across, layer.epilogue.streams), None) if plane.rows else None


def emit_tile(code: ThreadCode, block: LayerBlock) -> None:
    layer, plane, blocking = block.layer, block.plane, block.blocking
    rows, columns = block.rows, block.columns
    height, width = blocking.height, blocking.width
    if (
        (staged := _transposed(layer, plane)) is None
        or width not in _WIDTHS
        or blocking.lanes > CHUNK_WORDS
    ):
        raise PassFailedException("a thread's block must be one vector, or a tile to transpose")
    shared = code.workspace(_words(height, width))

    def place(row: Index, column: Index) -> Index:
        return (
            column // CHUNK_WORDS * _pitch(height, width) + row
        ) * CHUNK_WORDS + column % CHUNK_WORDS

    chunks = (columns.stop - columns.start + (CHUNK_WORDS - 1)) // CHUNK_WORDS
    with code.loop(code.thread, chunks * height, BLOCK_THREADS) as number:
        row, column = number % height, number // height % (width // CHUNK_WORDS) * CHUNK_WORDS
        with code.when_less(rows.start + row, rows.stop):
            taken = (
                code.minimum(columns.start + column + n, columns.stop - 1)
                for n in range(CHUNK_WORDS)
            )
            offsets = (plane.offset(staged, rows.start + row, each) for each in taken)
            elements = [code.load(staged.buffer, each, 1) for each in offsets]
            words = code.as_words(shuffles.shuffle(code, elements, range(CHUNK_WORDS)))
            code.store(words, shared, place(row, column))
    code.barrier()

    inputs = tuple(None if each is staged else each for each in layer.epilogue.inputs)
    rest = replace(layer, epilogue=replace(layer.epilogue, inputs=inputs))

    def finish(row: Index, column: Index, lanes: int) -> None:
        words = code.load(shared, place(row - rows.start, column - columns.start), lanes)
        Strip(code, plane, lanes).finish(
            rest, row, column, code.from_words(words, dtype_of(staged.buffer))
        )

    spread(code, blocking, rows, columns, finish)
