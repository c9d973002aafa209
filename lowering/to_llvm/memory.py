"""`memref` and `vector` in the `llvm` dialect."""

from math import prod

from xdsl.dialects import llvm, memref, vector
from xdsl.dialects.builtin import VectorType, i8, i32
from xdsl.ir import SSAValue

from qnnc.codegen.architectures import find_architecture
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, element_type, shape_of
from qnnc.lowering.to_llvm.values import Function, convert


@convert.register
def alloca(op: memref.AllocaOp, function: Function) -> SSAValue:
    count, dtype = function.integer(prod(shape_of(op.memref))), dtype_of(op.memref)
    alignment = op.alignment.value.data if op.alignment else dtype.itemsize
    return function.emit(llvm.AllocaOp(count, element_type(dtype), alignment))


@convert.register
def view(op: memref.ViewOp, function: Function) -> SSAValue:
    return function.element(function[op.source], function[op.byte_shift], i8)


@convert.register
def cast(op: memref.CastOp, function: Function) -> SSAValue:
    return function[op.source]


@convert.register
def address(op: memref.ExtractAlignedPointerAsIndexOp, function: Function) -> SSAValue:
    return function.emit(llvm.PtrToIntOp(function[op.source]))


@convert.register
def load(op: memref.LoadOp | vector.LoadOp, function: Function) -> SSAValue:
    buffer, *indices = op.operands
    # Left unstated, a vector's alignment would be its whole size.
    alignment = dtype_of(buffer).itemsize
    address, type = function.address(buffer, indices), op.results[0].type
    lanes = prod(shape_of(type)) if isinstance(op, vector.LoadOp) else 1
    if lanes * alignment != find_architecture(function.target.architecture).widened_load_bytes:
        return function.make(llvm.LoadOp, address, type, alignment)
    half = VectorType(element_type(dtype_of(buffer)), [lanes // 2])
    first, second = (
        function.emit(llvm.LoadOp(function.element(address, index, half), half, alignment))
        for index in range(2)
    )
    return function.shuffle(first, range(lanes), second)


@convert.register
def store(op: memref.StoreOp | vector.StoreOp, function: Function) -> None:
    value, buffer, *indices = op.operands
    alignment = dtype_of(buffer).itemsize
    address = function.address(buffer, indices)
    if alignment != 1 or shape_of(value) != (3,):
        function.make(llvm.StoreOp, function[value], address, alignment)
        return
    # LLVM for Arm aborts on storing three bytes that were truncated from 64 bits.
    for lane in range(3):
        byte = kernel.ExtractElementOp(function[value], function.integer(lane, i32), i8)
        function.emit(llvm.StoreOp(function.emit(byte), function.element(address, lane, i8), 1))


@convert.register
def prefetch(op: kernel.PrefetchOp, function: Function) -> None:
    for_reading, into_every_level, as_data = (function.integer(each, i32) for each in (0, 3, 1))
    # Not `inbounds`: the line may be past the buffer's end.
    element, offset = element_type(dtype_of(op.buffer)), function[op.offset]
    address = function.emit(llvm.GEPOp.from_mixed_indices(function[op.buffer], [offset], element))
    arguments = [address, for_reading, into_every_level, as_data]
    function.emit(llvm.CallIntrinsicOp("llvm.prefetch", arguments, []))


@convert.register
def broadcast(op: vector.BroadcastOp, function: Function) -> SSAValue:
    return function.splat(function[op.source], prod(shape_of(op.vector)))


@convert.register
def bitcast(op: vector.BitcastOp, function: Function) -> SSAValue:
    return function.make(llvm.BitcastOp, function[op.source], op.result.type)


@convert.register
def shuffle(op: vector.ShuffleOp, function: Function) -> SSAValue:
    return function.shuffle(function[op.v1], op.mask.get_values(), function[op.v2])


@convert.register
def insert(op: vector.InsertOp, function: Function) -> SSAValue:
    lane = function.integer(op.static_position.get_values()[0], i32)
    return function.make(llvm.InsertElementOp, function[op.dest], function[op.source], lane)


@convert.register
def extract(op: vector.ExtractOp, function: Function) -> SSAValue:
    lane = function.integer(op.static_position.get_values()[0], i32)
    return function.make(kernel.ExtractElementOp, function[op.vector], lane, op.result.type)
