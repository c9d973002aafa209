"""Saturating several vectors of 32-bit integers to one of bytes, where the target can pack them."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i8, i32
from xdsl.ir import Operation, SSAValue

from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.shuffles import retyped, shuffle

_BYTES_BY_LIMITS: dict[object, type[np.integer]] = {(0, 255): np.uint8, (-128, 127): np.int8}
_VECTORS = 4


class Saturation(NamedTuple):
    """`trunci(minsi(maxsi(input, low), high))`, with the limits of a byte."""

    input: SSAValue
    dtype: type[np.integer]

    @staticmethod
    def of(op: Operation) -> "Saturation | None":
        if not isinstance(op, arith.TruncIOp) or (op.input.type, op.result.type) != (i32, i8):
            return None
        if not isinstance(capped := op.input.owner, arith.MinSIOp):
            return None
        if not isinstance(raised := capped.lhs.owner, arith.MaxSIOp):
            return None
        dtype = _BYTES_BY_LIMITS.get((_integer(raised.rhs), _integer(capped.rhs)))
        return dtype and Saturation(raised.lhs, dtype)


def _integer(value: SSAValue) -> int | None:
    match value.owner:
        case arith.ConstantOp(value=IntegerAttr() as constant):
            return constant.value.data
        case _:
            return None


def can_pack(lanes: int, target: Target) -> bool:
    count, rest = divmod(4 * lanes, target.vector_bytes)
    return bool(target.packs) and not rest and 1 < count <= _VECTORS


def pack_bytes(code: Code, words: SSAValue, dtype: type[np.integer]) -> SSAValue:
    """Two rounds of packs deal the vectors out four lanes at a time. One shuffle undoes that."""
    (lanes,), packs = shape_of(words), {each.narrow: each for each in code.target.packs}
    size = packs[np.int16].lanes
    parts = [shuffle(code, [words], range(first, first + size)) for first in range(0, lanes, size)]
    parts = (parts * 2)[:_VECTORS]
    halves = (code.make(kernel.PackOp, packs[np.int16].name, *parts[n : n + 2]) for n in (0, 2))
    packed = retyped(code, code.make(kernel.PackOp, packs[dtype].name, *halves), i32)
    order = np.arange(size).reshape(-1, _VECTORS).T.ravel()[: lanes // 4]
    return retyped(code, shuffle(code, [packed], order.tolist()), i8)
