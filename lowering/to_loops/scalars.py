"""Single elements, conditions and mutable indices, for code whose path depends on the data."""

from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import arith, memref, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, i1, i64
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import shape_of
from qnnc.lowering.to_loops.code import INDEX, Code, Index, Variable

_NARROWEST_PACKED_MASK = 16
"""In bytes of a vector. Where vectors lie in scalar registers, LLVM packs a mask wrongly."""


@dataclass(frozen=True)
class Row:
    """The elements of a flat buffer from `start` on."""

    code: Code
    buffer: SSAValue
    start: Index = 0

    def __getitem__(self, position: Index) -> SSAValue:
        offset = self.code.value(self.start + position)
        return self.code.emit(memref.LoadOp.get(self.buffer, [offset]))

    def __setitem__(self, position: Index, value: SSAValue) -> None:
        offset = self.code.value(self.start + position)
        self.code.emit(memref.StoreOp.get(value, self.buffer, [offset]))

    def load_index(self, position: Index) -> Variable:
        return Variable(self.code, self.code.emit(arith.IndexCastOp(self[position], INDEX)))

    def store_index(self, position: Index, index: Index) -> None:
        """The buffer holds int64."""
        self[position] = self.code.emit(arith.IndexCastOp(self.code.value(index), i64))


class Cell:
    """An index that can change. LLVM keeps it in a register."""

    def __init__(self, code: Code, initial: Index) -> None:
        self._memory = Row(code, code.at_entry(memref.AllocaOp.get(i64, shape=[1])))
        self.set(initial)

    def get(self) -> Variable:
        return self._memory.load_index(0)

    def set(self, index: Index) -> None:
        self._memory.store_index(0, index)


def compare(code: Code, predicate: str, lhs: SSAValue | Index, rhs: SSAValue | Index) -> SSAValue:
    lhs, rhs = (each if isinstance(each, SSAValue) else code.value(each) for each in (lhs, rhs))
    return code.emit(arith.CmpiOp(lhs, rhs, predicate))


def any_lane(code: Code, mask: SSAValue) -> SSAValue:
    (lanes,) = shape_of(mask)
    if code.target.vector_bytes < _NARROWEST_PACKED_MASK:
        flags = [code.emit(vector.ExtractOp(mask, [lane], i1)) for lane in range(lanes)]
        return reduce(lambda lhs, rhs: code.emit(arith.OrIOp(lhs, rhs)), flags)
    word = IntegerType(lanes)
    packed = code.emit(vector.BitcastOp(mask, VectorType(word, [1])))
    bits = code.emit(vector.ExtractOp(packed, [0], word))
    return compare(code, "ne", bits, code.constant(IntegerAttr(0, word)))
