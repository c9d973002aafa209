"""Looking up a table of 256 bytes or of 16 words, a vector at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, i8
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import ByteShuffle
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, element_type, shape_of, vector_type
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.shuffles import interleave, lengthen, retyped, shuffle

_ENTRIES = 256
FEWEST_LANES = 8  # below this, a load for each lane is quicker
FEW_WORDS = 16

_Piece = Callable[[int, int], SSAValue]
"""So many of a table's bytes, from a start."""


def is_shuffled(table: SSAValue, target: Target) -> bool:
    is_of_bytes = shape_of(table) == (_ENTRIES,) and dtype_of(table).itemsize == 1
    return is_of_bytes and bool(target.shuffles)


def look_up_bytes(code: Code, table: SSAValue, positions: SSAValue) -> SSAValue:
    def piece(start: int, size: int) -> SSAValue:
        return code.emit(vector.LoadOp(table, [code.value(start)], vector_type(i8, size)))

    return _bytes_at(code, piece, _ENTRIES, code.emit(kernel.CastOp("trunc", positions, i8)))


def look_up_words(code: Code, table: SSAValue, positions: SSAValue) -> list[SSAValue]:
    """Each 32-bit lane has four positions, a byte for each result.

    The first bytes of all the words are looked up together, then the second, and so on.
    """
    element = element_type(dtype_of(table))
    words = code.emit(vector.LoadOp(table, [code.value(0)], vector_type(element, FEW_WORDS)))
    order = np.arange(4 * shape_of(positions)[0]).reshape(-1, 4, 4).swapaxes(1, 2)
    indices = shuffle(code, [retyped(code, positions, i8)], order.ravel().tolist())

    def piece(place: int, _: int, size: int) -> SSAValue:
        taken = shuffle(code, [retyped(code, words, i8)], range(place, 4 * FEW_WORDS, 4))
        return lengthen(code, taken, size)

    found = [_bytes_at(code, partial(piece, place), FEW_WORDS, indices) for place in range(4)]
    return [retyped(code, each, element) for each in interleave(code, found)]


def _bytes_at(code: Code, piece: _Piece, entries: int, indices: SSAValue) -> SSAValue:
    (lanes,), shuffles, result = shape_of(indices), code.target.shuffles, None
    instruction = next((each for each in shuffles if each.lanes >= lanes), shuffles[-1])
    for first in range(0, lanes, instruction.lanes):
        taken = [min(first + lane, lanes - 1) for lane in range(instruction.lanes)]
        part = _one_vector(code, instruction, piece, entries, code.shuffle(indices, indices, taken))
        part = code.shuffle(part, part, [lane % instruction.lanes for lane in range(lanes)])
        kept = [lane + lanes * (lane >= first) for lane in range(lanes)]
        result = part if result is None else code.shuffle(result, part, kept)
    assert result is not None
    return result


def _one_vector(
    code: Code, instruction: ByteShuffle, piece: _Piece, entries: int, indices: SSAValue
) -> SSAValue:
    """Every piece of the table is looked up by the low bits, and each higher bit halves them."""
    size = instruction.entries

    def byte(value: int) -> SSAValue:
        return code.splat(IntegerAttr(value, i8), instruction.lanes)

    def masked(bits: int) -> SSAValue:
        return code.emit(arith.AndIOp(indices, byte(bits)))

    low_bits = masked(size - 1)
    bits = [1 << n for n in range(size.bit_length() - 1, entries.bit_length() - 1)]
    is_clear = {bit: code.emit(kernel.CompareOp("eq", masked(bit), byte(0))) for bit in bits}

    def among(start: int, count: int) -> SSAValue:
        if count <= size:
            return code.emit(kernel.ShuffleBytesOp(instruction.name, piece(start, size), low_bits))
        half = count // 2
        return code.emit(
            kernel.SelectOp(is_clear[half], among(start, half), among(start + half, half))
        )

    return among(0, entries)
