"""The state of one function's conversion, and the `llvm` idioms that several ops need."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.targets import Target
from qnnc.dialects.shortcuts import VALUES, append, create, ops_in
from qnnc.dialects.tensors import dtype_of, element_type, vector_type
from qnnc.lowering.ir.making import make

POINTER = llvm.LLVMPointerType()

Results = SSAValue | Sequence[SSAValue] | None


@singledispatch
def convert(op: Operation, function: "Function") -> Results:
    """Each op registers here how it is said in the `llvm` dialect, and returns its results."""
    raise PassFailedException(f"{op.name} is not an op of the loops stage")


@dataclass
class Function:
    target: Target
    block: Block
    """Where ops are appended."""
    values: dict[SSAValue, SSAValue] = field(default_factory=dict)
    later_blocks: list[Block] = field(default_factory=list)
    made: dict[Hashable, tuple[SSAValue, object]] = field(default_factory=dict)
    """Each with its arguments, so that no others take their ids."""

    @staticmethod
    def type(type: Attribute) -> Attribute:
        """A flat buffer is a bare pointer, and an index is 64 bits."""
        if isinstance(type, MemRefType):
            return POINTER
        return i64 if isinstance(type, IndexType) else type

    @property
    def pointer_bytes(self) -> int:
        return find_architecture(self.target.architecture).pointer_bytes

    def __getitem__(self, value: SSAValue) -> SSAValue:
        return self.values[value]

    def each(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.values[value] for value in values]

    def emit(self, op: Operation) -> Any:
        return append(self.block, op)

    def make(self, constructor: Callable[..., Operation], *arguments: Any) -> Any:
        return append(self.block, make(constructor, *arguments))

    def once(self, constructor: Callable[..., Operation], *arguments: Any) -> Any:
        """`make` for a pure op, which a block then has only once."""
        key = constructor, *[each if type(each) in (int, tuple) else id(each) for each in arguments]
        if key not in self.made:
            self.made[key] = self.make(constructor, *arguments), arguments
        return self.made[key][0]

    def start(self, block: Block) -> None:
        self.made.clear()
        self.later_blocks.append(block)
        self.block = block

    def convert(self, op: Operation) -> Results:
        return convert(op, self)

    def convert_body(self, body: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Returns the operands of its terminator."""
        self.values.update(zip(body.args, arguments, strict=True))
        *ops, terminator = ops_in(body)
        for op in ops:
            results: Any = self.convert(op)
            if type(results) in VALUES:
                self.values[op.results[0]] = results
            elif results:
                self.values.update(zip(op.results, results, strict=True))
        return self.each(terminator.operands)

    def integer(self, value: int, type: Any = i64) -> SSAValue:
        return self.once(_integer, value, type)

    def intrinsic(self, name: str, arguments: Sequence[SSAValue], result: Attribute) -> SSAValue:
        return self.make(_call_intrinsic, name, result, *arguments)

    def element(self, pointer: SSAValue, index: SSAValue | int, type: Attribute) -> SSAValue:
        if isinstance(index, int):
            index = self.integer(index)
        return self.make(_element, pointer, index, type)

    def address(self, buffer: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        if len(indices) != 1:
            raise PassFailedException(f"buffers must be flat at the loops stage, not {buffer.type}")
        return self.element(self[buffer], self[indices[0]], element_type(dtype_of(buffer)))

    def shuffle(
        self, vector: SSAValue, lanes: Sequence[int], more: SSAValue | None = None
    ) -> SSAValue:
        return self.once(_shuffle, vector, more or vector, tuple(lanes))

    def splat(self, scalar: SSAValue, lanes: int) -> SSAValue:
        empty = self.once(llvm.UndefOp, vector_type(scalar.type, 1))
        first = self.once(llvm.InsertElementOp, empty, scalar, self.integer(0, i32))
        return self.shuffle(first, [0] * lanes)


def _integer(value: int, type: Any) -> Operation:
    return create(llvm.ConstantOp, (), [type], {"value": IntegerAttr(value, type)})


def _call_intrinsic(name: str, result: Attribute, *arguments: SSAValue) -> Operation:
    return llvm.CallIntrinsicOp(name, arguments, [result])


def _element(pointer: SSAValue, index: SSAValue, type: Attribute) -> Operation:
    return llvm.GEPOp.from_mixed_indices(pointer, [index], type, inbounds=True)  # pyright: ignore[reportArgumentType]


def _shuffle(first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> Operation:
    type = vector_type(element_type(dtype_of(first)), len(lanes))
    return llvm.ShuffleVectorOp(first, second, DenseArrayBase.from_list(i32, lanes), type)
