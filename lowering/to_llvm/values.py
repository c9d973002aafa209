"""The state of one function's conversion, and the `llvm` idioms that several ops need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import dtype_of, element_type, vector_type

POINTER = llvm.LLVMPointerType()
_ONE_INDEX: dict[str, Attribute] = {
    "rawConstantIndices": DenseArrayBase.from_list(i32, [llvm.GEP_USE_SSA_VAL]),
    "noWrapFlags": IntegerAttr(0, i32),
    "inbounds": UnitAttr(),
}


def llvm_type(type: Attribute) -> Attribute:
    """A flat buffer is a bare pointer, and an index is 64 bits."""
    if isinstance(type, MemRefType):
        return POINTER
    return i64 if isinstance(type, IndexType) else type


@singledispatch
def convert(op: Operation, function: "Function") -> SSAValue | None:
    """Each op registers here how it is said in the `llvm` dialect, and returns its result."""
    raise PassFailedException(f"{op.name} is not an op of the loops stage")


@dataclass
class Function:
    target: Target
    block: Block
    """Where ops are appended."""
    values: dict[SSAValue, SSAValue] = field(default_factory=dict)
    blocks: dict[Block, Block] = field(default_factory=dict)

    @property
    def pointer_bytes(self) -> int:
        return find_architecture(self.target.architecture).pointer_bytes

    def __getitem__(self, value: SSAValue) -> SSAValue:
        return self.values[value]

    def each(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.values[value] for value in values]

    def emit(self, op: Operation) -> Any:
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def convert(self, op: Operation) -> None:
        if (result := convert(op, self)) is not None:
            self.values[op.results[0]] = result

    def integer(self, value: int, type: Any = i64) -> SSAValue:
        return self.emit(llvm.ConstantOp(IntegerAttr(value, type), type))

    def intrinsic(self, name: str, arguments: Sequence[SSAValue], result: Attribute) -> SSAValue:
        return self.emit(llvm.CallIntrinsicOp(name, arguments, [result]))

    def element(self, pointer: SSAValue, index: SSAValue | int, type: Attribute) -> SSAValue:
        if isinstance(index, int):
            index = self.integer(index)
        # `create` skips the checks of a constructor, which would take most of this pass's time.
        properties = {**_ONE_INDEX, "elem_type": type}
        return self.emit(
            llvm.GEPOp.create(
                operands=(pointer, index), result_types=(pointer.type,), properties=properties
            )
        )

    def address(self, buffer: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        if len(indices) != 1:
            raise PassFailedException(f"buffers must be flat at the loops stage, not {buffer.type}")
        return self.element(self[buffer], self[indices[0]], element_type(dtype_of(buffer)))

    def shuffle(
        self, vector: SSAValue, lanes: Sequence[int], more: SSAValue | None = None
    ) -> SSAValue:
        type = vector_type(element_type(dtype_of(vector)), len(lanes))
        mask = DenseArrayBase.from_list(i32, lanes)
        return self.emit(llvm.ShuffleVectorOp(vector, more or vector, mask, type))

    def splat(self, scalar: SSAValue, lanes: int) -> SSAValue:
        empty = self.emit(llvm.UndefOp(vector_type(scalar.type, 1)))
        first = self.emit(llvm.InsertElementOp(empty, scalar, self.integer(0, i32)))
        return self.shuffle(first, [0] * lanes)
