"""Moving elements among the lanes of vectors."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Attribute, SSAValue

from qnnc.dialects.tensors import dtype_of, shape_of, vector_type
from qnnc.lowering.kernels.code import Code

_ROUNDS = (
    (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
)
"""Of a transpose: the distance of two vectors, their first shuffle, and the second's from that."""


def shuffle(code: Code, parts: Sequence[SSAValue], lanes: Sequence[int]) -> SSAValue:
    """Those lanes of equally long vectors, laid end to end."""
    parts = [*parts, *[parts[-1]] * ((1 << (len(parts) - 1).bit_length()) - len(parts))]
    if len(parts) == 1:
        (part,) = parts
        is_whole = list(lanes) == list(range(shape_of(part)[0]))
        return part if is_whole else code.shuffle(part, part, lanes)
    half = len(parts) // 2
    in_order = range(half * shape_of(parts[0])[0])
    first, second = shuffle(code, parts[:half], in_order), shuffle(code, parts[half:], in_order)
    return code.shuffle(first, second, lanes)


def retyped(code: Code, value: SSAValue, element: Attribute) -> SSAValue:
    """The same bits, in lanes of another type."""
    count = shape_of(value)[0] * dtype_of(value).itemsize // dtype_of(element).itemsize
    type = vector_type(element, count)
    return value if value.type == type else code.make(vector.BitcastOp, value, type)


def lengthen(code: Code, value: SSAValue, lanes: int) -> SSAValue:
    """Add lanes that hold zeros."""
    (count,) = shape_of(value)
    if count == lanes:
        return value
    return code.shuffle(value, code.zeros_like(value), [min(lane, count) for lane in range(lanes)])


def block_lanes(lanes: int, itemsize: int) -> int:
    """Those in 16 bytes. Few CPUs are quick to move an element farther than that."""
    return min(lanes, 16 // itemsize)


def interleave(code: Code, rows: Sequence[SSAValue]) -> list[SSAValue]:
    """An element from each row in turn. Result `i` takes the `i`th part of every block of lanes.

    The count of rows must be a power of two.
    """
    if len(rows) == 1:
        return list(rows)
    (lanes,) = shape_of(rows[0])
    half = block_lanes(lanes, dtype_of(rows[0]).itemsize) // 2
    order = np.arange(2 * lanes).reshape(2, -1, 2, half).transpose(2, 1, 3, 0).reshape(2, lanes)
    pairs = zip(interleave(code, rows[0::2]), interleave(code, rows[1::2]), strict=True)
    return [shuffle(code, pair, each) for pair in pairs for each in order.tolist()]


def weave(code: Code, rows: Sequence[SSAValue]) -> SSAValue:
    """One long vector, with an element from each row in turn."""
    (lanes,), filled = shape_of(rows[0]), 1 << (len(rows) - 1).bit_length()
    order = [row * lanes + lane for lane in range(lanes) for row in range(len(rows))]
    return shuffle(code, [*rows, *rows][:filled], order)


def transpose(code: Code, rows: Sequence[SSAValue]) -> list[SSAValue]:
    """Eight vectors of eight words, in three rounds that are each one instruction for a vector."""
    rows = list(rows)
    for distance, low, shift in _ROUNDS:
        for first in (index for index in range(8) if not index & distance):
            pair = rows[first], rows[first + distance]
            rows[first] = shuffle(code, pair, low)
            rows[first + distance] = shuffle(code, pair, [lane + shift for lane in low])
    return [rows[index] for index in (0, 2, 1, 3, 4, 6, 5, 7)]


def fold_words(
    code: Code, rows: Sequence[SSAValue], join: Callable[[SSAValue, SSAValue], SSAValue]
) -> SSAValue:
    """Of up to eight vectors of eight words, each one's total. The spare words repeat others."""
    for _, low, shift in _ROUNDS:
        pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        orders = low, [lane + shift for lane in low]
        rows = [join(*(shuffle(code, pair, each) for each in orders)) for pair in pairs]
    return rows[0]


def repeat_word(code: Code, word: SSAValue, lanes: int) -> SSAValue:
    """Four bytes, in each of so many 32-bit lanes."""
    whole = code.make(vector.BitcastOp, word, vector_type(i32, 1))
    repeated = shuffle(code, [whole], [0] * lanes)
    return code.make(vector.BitcastOp, repeated, vector_type(i8, 4 * lanes))
