"""A thread's ops in the `llvm` dialect, where they differ from a CPU's.

An index is 32 bits, because GPUs only emulate wider integers, and a pointer has an address space.
"""

from dataclasses import dataclass, field
from functools import singledispatch
from math import prod
from typing import Any

from xdsl.dialects import arith, gpu, llvm, memref, vector
from xdsl.dialects.builtin import IntAttr, IntegerAttr, MemRefType, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu import hardware
from qnnc.codegen.gpu.hardware import Platform
from qnnc.dialects import kernel
from qnnc.dialects.kernel.gpu import ALIGNMENT
from qnnc.dialects.tensors import dtype_of, element_type, integers, shape_of
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.to_llvm.values import Function, Results, convert

_NO_SIGNED_WRAP = IntegerAttr(1, i32)
_INDEX_ARITHMETIC = {arith.AddiOp: llvm.AddOp, arith.SubiOp: llvm.SubOp, arith.MuliOp: llvm.MulOp}


def pointer_to(space: int) -> llvm.LLVMPointerType:
    return llvm.LLVMPointerType(IntAttr(space)) if space else llvm.LLVMPointerType()


@dataclass(kw_only=True)
class DeviceFunction(Function):
    name: str
    platform: Platform
    shared: list[llvm.GlobalOp] = field(default_factory=list)

    @staticmethod
    def type(type: Attribute) -> Attribute:
        if isinstance(type, MemRefType):
            return pointer_to(hardware.GLOBAL_SPACE)
        return i32 if type == INDEX else type

    def convert(self, op: Operation) -> Results:
        return _convert(op, self)

    def element(self, pointer: Any, index: SSAValue | int, type: Attribute) -> SSAValue:
        return self.emit(llvm.GEPOp.from_mixed_indices(pointer, [index], type, pointer.type))

    def call(self, name: str, *arguments: SSAValue) -> None:
        self.emit(llvm.CallIntrinsicOp(name, arguments, []))

    def words_from(self, name: str, arguments: list[SSAValue], count: int) -> list[SSAValue]:
        if count == 1:
            return [self.intrinsic(name, arguments, i32)]
        words = self.intrinsic(name, arguments, llvm.LLVMStructType.from_type_list([i32] * count))
        return [self.emit(llvm.ExtractValueOp(integers([at]), words, i32)) for at in range(count)]


@singledispatch
def _convert(op: Operation, function: DeviceFunction) -> Results:
    return convert(op, function)


@_convert.register
def _constant(op: arith.ConstantOp, function: DeviceFunction) -> Results:
    if op.result.type != INDEX or not isinstance(op.value, IntegerAttr):
        return convert(op, function)
    if not -(2**31) <= (value := op.value.value.data) < 2**31:
        raise PassFailedException(f"an index on a GPU has 32 bits, so it cannot be {value}")
    return function.integer(value, i32)


@_convert.register
def _arithmetic(
    op: arith.AddiOp | arith.SubiOp | arith.MuliOp, function: DeviceFunction
) -> Results:
    if op.result.type != INDEX:
        return convert(op, function)
    # The promise lets LLVM move constant terms into the offsets of loads and stores.
    lhs, rhs = function.each(op.operands)
    return function.make(_without_wrap, _INDEX_ARITHMETIC[type(op)], lhs, rhs)


def _without_wrap(kind: Any, lhs: SSAValue, rhs: SSAValue) -> Operation:
    return kind(lhs, rhs, overflow=_NO_SIGNED_WRAP)


@_convert.register
def _index_cast(op: arith.IndexCastOp, function: DeviceFunction) -> Results:
    value, type = function[op.input], function.type(op.result.type)
    if value.type == type:
        return value
    is_wider = dtype_of(type).itemsize > dtype_of(value).itemsize
    return function.emit((llvm.SExtOp if is_wider else llvm.TruncOp)(value, type))


@_convert.register
def _identity(op: gpu.BlockIdOp | gpu.ThreadIdOp, function: DeviceFunction) -> Results:
    if op.dimension.data != gpu.DimensionEnum.X:
        raise PassFailedException("blocks and threads are numbered along x only")
    platform = function.platform
    name = platform.block_id if isinstance(op, gpu.BlockIdOp) else platform.thread_id
    return function.intrinsic(name, (), i32)


@_convert.register
def _barrier(op: gpu.BarrierOp, function: DeviceFunction) -> None:
    platform = function.platform
    if platform.barrier_orders_memory:
        function.call(platform.barrier, function.integer(0, i32))
    else:
        function.emit(kernel.FenceOp("release"))
        function.call(platform.barrier)
        function.emit(kernel.FenceOp("acquire"))


@_convert.register
def _alloca(op: memref.AllocaOp, function: DeviceFunction) -> Results:
    count, dtype = prod(shape_of(op.memref)), dtype_of(op.memref)
    if not isinstance(op.memref.type.memory_space, IntegerAttr):
        own = llvm.AllocaOp(function.integer(count, i32), element_type(dtype), dtype.itemsize)
        space = pointer_to(function.platform.private_space)
        return function.emit(
            own.create(operands=own.operands, properties=own.properties, result_types=[space])
        )
    name = f"{function.name}_shared_{len(function.shared)}"
    array = llvm.LLVMArrayType(count, element_type(dtype))
    function.shared.append(
        llvm.GlobalOp(
            array, name, "internal", hardware.SHARED_SPACE, alignment=hardware.WIDEST_ACCESS
        )
    )
    return function.emit(llvm.AddressOfOp(name, pointer_to(hardware.SHARED_SPACE)))


@_convert.register
def _access(op: vector.LoadOp | vector.StoreOp, function: DeviceFunction) -> Results:
    result = convert(op, function)
    if isinstance(alignment := op.attributes.get(ALIGNMENT), IntegerAttr):
        assert function.block.last_op is not None
        function.block.last_op.properties["alignment"] = alignment
    return result


@_convert.register
def _dot(op: kernel.DotWordsOp, function: DeviceFunction) -> Results:
    instruction = function.target.find_instruction(op.instruction.data)
    given, wanted = (len(op.sums), len(op.lhs), len(op.rhs)), hardware.words_of(instruction)
    if given != wanted or instruction.intrinsic is None:
        raise PassFailedException(f"{instruction.name} takes {wanted} words, not {given}")
    arguments = function.each([*op.lhs, *op.rhs, *op.sums])
    if function.platform == hardware.ROCM:
        arguments.append(function.integer(0, i1))  # wrap rather than clamp
    return function.words_from(instruction.intrinsic, arguments, len(op.sums))


@_convert.register
def _load_matrices(op: kernel.LoadMatricesOp, function: DeviceFunction) -> Results:
    address = function.address(op.buffer, [op.index])
    return function.words_from(hardware.LOAD_MATRICES, [address], len(op.words))


@_convert.register
def _copy_async(op: kernel.CopyAsyncOp, function: DeviceFunction) -> None:
    function.call(
        hardware.COPY_ASYNC[op.size.value.data],
        function.address(op.destination, [op.destination_index]),
        function.address(op.source, [op.source_index]),
        function[op.read],
    )


@_convert.register
def _commit_copies(op: kernel.CommitCopiesOp, function: DeviceFunction) -> None:
    function.call(hardware.COMMIT_COPIES)


@_convert.register
def _await_copies(op: kernel.AwaitCopiesOp, function: DeviceFunction) -> None:
    function.call(hardware.AWAIT_COPIES, function.integer(op.pending.value.data, i32))
