"""Choosing the block of a product that one block of threads computes."""

from collections.abc import Callable, Iterator
from itertools import product, starmap
from math import inf, prod

import numpy as np

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.gpu.hardware import CHUNK_WORDS, WIDEST_ACCESS, is_warp_wide
from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import constant_value
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.gpu.accesses import lanes_dividing
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.expressions import scalar_attribute
from qnnc.lowering.ir.nest import Nest

STEP_BYTES = 64
"""How far along the reduction the operands' tiles in shared memory reach."""

CHAIN_TILE = Tile(16, 64)
"""In a chain, whatever was chosen. Its rows are few, so that their results fit shared memory."""

_TILES = tuple(starmap(Tile, product((128, 64, 32, 16), (128, 64, 32, 16, 8))))
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)

# A rough multiprocessor. The figures only rank tiles, and have not been fitted to a device.
_BYTES_PER_CYCLE = 32
_STEP_CYCLES = 60
_LAUNCH_CYCLES = 3000


def product_options(
    name: str, uses: Callable[[DotProduct], bool], nest: Nest, target: GpuTarget
) -> Iterator[Option]:
    contraction = Contraction.match(nest)
    if contraction is None or not _sums_along_last_loop(contraction):
        return
    if (chunk := chunk_bytes(contraction)) is None:
        return
    for each in filter(uses, target.instructions):
        if takes(each, contraction) and not _wastes_tiles(each, contraction):
            for tile, splits in product(_TILES, _splits(contraction, chunk)):
                if fits(tile, contraction, each, chunk, target):
                    choice = Choice(name, each.name, tile, splits=splits if splits > 1 else None)
                    yield Option(_cycles(contraction, each, tile, splits, target), choice)


def takes(instruction: DotProduct, contraction: Contraction) -> bool:
    """Floats are never padded, since even a zero can change a sum. So they need whole chunks."""
    nest, sums = contraction.nest, np.dtype(np.float32 if instruction.is_float else np.int32)
    return (
        (contraction.lhs_dtype, contraction.rhs_dtype) == (instruction.lhs, instruction.rhs)
        and nest.initial == scalar_attribute(np.zeros((), sums))
        and (not instruction.is_float or prod(nest.reduction) % CHUNK_WORDS == 0)
    )


def _wastes_tiles(instruction: DotProduct, contraction: Contraction) -> bool:
    """Whether over half of the smallest would be idle, where another way is left."""
    rows, columns = estimate(contraction.row_count), estimate(contraction.column_count)
    if instruction.is_float:
        return rows < 8 or columns < 4
    return is_warp_wide(instruction) and columns <= 8


def _sums_along_last_loop(contraction: Contraction) -> bool:
    last = len(contraction.nest.extents) - 1
    is_axis_of_rhs = last in map(position, contraction.nest.inputs[1].indices)
    return is_axis_of_rhs and contraction.depth is not None and contraction.depth[0] == last


def chunk_bytes(contraction: Contraction) -> int | None:
    """How many bytes of an operand a thread copies at once. The depth is padded to a multiple."""
    depth = contraction.nest.reduction[-1]
    if contraction.lhs_dtype == np.float32:
        return 4 * lanes_dividing([depth], CHUNK_WORDS)
    if contraction.group_width:  # each group's channels must start at a multiple
        return next((size for size in (16, 8, 4) if depth % size == 0), None)
    if is_fixed(depth) and (depth <= 8 or depth % 16 == 8):
        return 4 if depth <= 4 else 8
    return WIDEST_ACCESS


def fits(
    tile: Tile,
    contraction: Contraction,
    instruction: DotProduct,
    chunk: int,
    target: GpuTarget,
) -> bool:
    """Whether it gives every thread work, and fits their registers and the shared memory."""
    if tile not in _TILES or contraction.group_width % tile[1]:
        return False
    rows, columns = tile
    if 2 * (rows + columns) * STEP_BYTES > target.shared_bytes:
        return False
    if not is_warp_wide(instruction):
        return columns <= 64
    return columns >= 16 and 1024 <= rows * columns <= (16384 if chunk == WIDEST_ACCESS else 8192)


def _splits(contraction: Contraction, chunk: int) -> list[int]:
    nest = contraction.nest
    is_constant = constant_value(nest.inputs[1].value) is not None
    if not is_fixed(*nest.shape) or not is_constant or contraction.lhs_dtype == np.float32:
        return [1]
    return [1, *(count for count in _SPLITS[1:] if nest.reduction[-1] % (count * chunk) == 0)]


def _cycles(
    contraction: Contraction, instruction: DotProduct, tile: Tile, splits: int, target: GpuTarget
) -> float:
    nest, (rows, columns) = contraction.nest, tile
    sheets = estimate(prod(nest.shape[dim] for dim in contraction.batch))
    down = -(-estimate(contraction.row_count) // rows)
    across = -(-estimate(contraction.column_count) // columns)
    tiles = sheets * down * across
    if splits > 1 and tiles >= 2 * target.multiprocessors:
        return inf  # the device is full, and partial sums would only evict the operands
    waves = -(-tiles * splits // target.multiprocessors)
    length = estimate(prod(nest.reduction)) * contraction.lhs_dtype.itemsize
    steps = -(-length // (splits * STEP_BYTES))

    products_per_cycle = 2048 if is_warp_wide(instruction) else 256
    step = STEP_BYTES * (rows * columns / products_per_cycle + (rows + columns) / _BYTES_PER_CYCLE)
    output = 4 * rows * columns / _BYTES_PER_CYCLE
    block = steps * (step + _STEP_CYCLES) + output
    return waves * block if splits == 1 else waves * (block + output) + _LAUNCH_CYCLES
