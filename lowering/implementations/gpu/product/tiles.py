"""Choosing the block of a product that one block of threads computes."""

from collections.abc import Iterator
from itertools import product, starmap
from math import inf, prod

import numpy as np

from qnnc.artifact.sizes import estimate, is_fixed
from qnnc.codegen.gpu.hardware import WIDEST_ACCESS, is_warp_wide
from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.tensors import constant_value, dtype_of
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.nest import Nest

STEP_BYTES = 64
"""How far along the reduction the operands' tiles in shared memory reach."""

_TILES = tuple(starmap(Tile, product((128, 64, 32, 16), (128, 64, 32, 16, 8))))
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)

# A rough multiprocessor. The figures only rank tiles, and have not been fitted to a device.
_BYTES_PER_CYCLE = 32
_STEP_CYCLES = 60
_LAUNCH_CYCLES = 3000


def product_options(name: str, by_warps: bool, nest: Nest, target: GpuTarget) -> Iterator[Option]:
    contraction = Contraction.match(nest)
    if contraction is None or not _sums_along_last_loop(contraction):
        return
    if by_warps and estimate(contraction.column_count) <= 8:
        return  # over half of the narrowest tile would be wasted
    if (chunk := chunk_bytes(contraction)) is None:
        return
    dtypes = contraction.lhs_dtype, contraction.rhs_dtype, dtype_of(nest.element_type)
    for each in target.instructions:
        if is_warp_wide(each) == by_warps and dtypes == (each.lhs, each.rhs, np.int32):
            for tile, splits in product(_TILES, _splits(contraction, chunk)):
                if fits(tile, contraction, each, chunk, target):
                    choice = Choice(name, each.name, tile, splits=splits if splits > 1 else None)
                    yield Option(_cycles(contraction, each, tile, splits, target), choice)


def _sums_along_last_loop(contraction: Contraction) -> bool:
    last = len(contraction.nest.extents) - 1
    is_axis_of_rhs = last in map(position, contraction.nest.inputs[1].indices)
    return is_axis_of_rhs and contraction.depth is not None and contraction.depth[0] == last


def chunk_bytes(contraction: Contraction) -> int | None:
    """How many bytes of an operand a thread copies at once. The depth is padded to a multiple."""
    depth = contraction.nest.reduction[-1]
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
    if not is_fixed(*nest.shape) or constant_value(nest.inputs[1].value) is None:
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
    steps = -(-estimate(prod(nest.reduction)) // (splits * STEP_BYTES))

    products_per_cycle = 2048 if is_warp_wide(instruction) else 256
    step = STEP_BYTES * (rows * columns / products_per_cycle + (rows + columns) / _BYTES_PER_CYCLE)
    output = 4 * rows * columns / _BYTES_PER_CYCLE
    block = steps * (step + _STEP_CYCLES) + output
    return waves * block if splits == 1 else waves * (block + output) + _LAUNCH_CYCLES
