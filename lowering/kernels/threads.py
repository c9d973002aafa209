"""Writing the code of one thread."""

from collections.abc import Callable, Sequence
from functools import cached_property

from xdsl.dialects import arith, func, gpu, memref, vector
from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnitAttr, VectorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from qnnc.codegen.gpu.hardware import SHARED_SPACE, WIDEST_ACCESS
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import kernel
from qnnc.dialects.kernel.gpu import ALIGNMENT
from qnnc.dialects.shortcuts import discard
from qnnc.dialects.tensors import DType, dtype_of, element_type, shape_of
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.shuffles import retyped

_WORKSPACE = "qnnc.workspace"


class ThreadCode(Code):
    """The body of a kernel, which every thread of every block runs."""

    target: GpuTarget  # pyright: ignore[reportIncompatibleVariableOverride]

    @cached_property
    def block(self) -> Variable:
        return self._identity(gpu.BlockIdOp, "block")

    @cached_property
    def thread(self) -> Variable:
        return self._identity(gpu.ThreadIdOp, "thread")

    def _identity(self, kind: Callable[..., Operation], name: str) -> Variable:
        value = self.for_whole_task(kind(gpu.DimensionAttr(gpu.DimensionEnum.X)))
        value.name_hint = name
        return Variable(self, value)

    def emit_all(self, op: Operation) -> Sequence[SSAValue]:
        self.emit(op)
        return op.results

    def barrier(self) -> None:
        self.emit(gpu.BarrierOp())

    def shared(self, element: Attribute, count: int) -> SSAValue:
        """A buffer that the threads of a block have in common."""
        space = IntegerAttr(SHARED_SPACE, i64)
        op = memref.AllocaOp.get(element, WIDEST_ACCESS, [count], memory_space=space)
        op.memref.name_hint = "shared"
        return self.for_whole_task(op)

    def workspace(self, words: int) -> SSAValue:
        """Shared memory that a kernel's layers use in turn. It grows to what the largest needs."""
        old = next((op for op in self._shared_buffers if _WORKSPACE in op.attributes), None)
        if old and shape_of(old.memref)[0] >= words:
            return old.memref
        new = self.shared(i32, words)
        new.owner.attributes[_WORKSPACE] = UnitAttr()  # pyright: ignore[reportAttributeAccessIssue]
        if old:
            old.memref.replace_all_uses_with(new)
            discard(old)
        return new

    @property
    def most_workspace(self) -> int:
        """In words."""
        others = (op.memref for op in self._shared_buffers if _WORKSPACE not in op.attributes)
        taken = sum(shape_of(each)[0] * dtype_of(each).itemsize for each in others)
        return (self.target.shared_bytes - taken) // 4

    @property
    def _shared_buffers(self) -> list[memref.AllocaOp]:
        return [
            op for op in self._entry.ops if type(op) is memref.AllocaOp and is_shared(op.memref)
        ]

    def as_words(self, value: SSAValue) -> SSAValue:
        """A vector as the workspace holds it. A narrow lane takes a whole word."""
        if dtype_of(value).itemsize < 4:
            return self.emit(kernel.CastOp("zext", value, i32))
        return retyped(self, value, i32)

    def from_words(self, words: SSAValue, dtype: DType) -> SSAValue:
        if dtype.itemsize < 4:
            return self.emit(kernel.CastOp("trunc", words, element_type(dtype)))
        return retyped(self, words, element_type(dtype))

    def xor(self, lhs: Index, rhs: Index) -> Index:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs ^ rhs
        return lhs if rhs == 0 else self.compute(arith.XOrIOp, lhs, rhs)

    def load(self, buffer: SSAValue, offset: Index, lanes: int) -> SSAValue:
        """One access, so the offset must be a multiple of the lanes."""
        type = VectorType(element_type(dtype_of(buffer)), [lanes])
        return self.emit(_aligned(vector.LoadOp(buffer, [self.value(offset)], type), type))

    def store(self, value: SSAValue, buffer: SSAValue, offset: Index) -> None:
        self.emit(_aligned(vector.StoreOp(value, buffer, [self.value(offset)]), value.type))

    def lanes_of(self, value: SSAValue) -> list[SSAValue]:
        element = element_type(dtype_of(value))
        lanes = range(shape_of(value)[0])
        return [self.emit(vector.ExtractOp(value, [lane], element)) for lane in lanes]

    def vector_of(self, scalars: Sequence[SSAValue]) -> SSAValue:
        first, *rest = scalars
        result = self.emit(vector.BroadcastOp(first, VectorType(first.type, [len(scalars)])))
        for lane, scalar in enumerate(rest, 1):
            result = self.emit(vector.InsertOp(scalar, result, [lane]))
        return result


def is_shared(buffer: SSAValue) -> bool:
    return isinstance(buffer.type, MemRefType) and isinstance(buffer.type.memory_space, IntegerAttr)


def _aligned(access: Operation, type: Attribute) -> Operation:
    size = shape_of(type)[0] * dtype_of(type).itemsize
    access.attributes[ALIGNMENT] = IntegerAttr(min(size, WIDEST_ACCESS), i64)
    return access


def code_of(function: func.FuncOp, target: Target) -> Code:
    return (ThreadCode if isinstance(target, GpuTarget) else Code)(function.body.block, target)
