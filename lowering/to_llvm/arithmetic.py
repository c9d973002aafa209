"""`arith`, and the dot product, in the `llvm` dialect."""

import numpy as np
from xdsl.dialects import arith, llvm, math, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct, Takes
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import create
from qnnc.dialects.tensors import dtype_of, element_type, shape_of, signless, vector_type
from qnnc.lowering.to_llvm.values import Function, Results, convert

_INSTRUCTIONS: dict[type[Operation], type[Operation]] = {
    arith.AddiOp: llvm.AddOp,
    arith.SubiOp: llvm.SubOp,
    arith.MuliOp: llvm.MulOp,
    arith.AndIOp: llvm.AndOp,
    arith.OrIOp: llvm.OrOp,
    arith.XOrIOp: llvm.XOrOp,
    arith.ShLIOp: llvm.ShlOp,
    arith.ShRSIOp: llvm.AShrOp,
    arith.ShRUIOp: llvm.LShrOp,
    arith.DivSIOp: llvm.SDivOp,
    arith.DivUIOp: llvm.UDivOp,
    arith.RemUIOp: llvm.URemOp,
    arith.AddfOp: llvm.FAddOp,
    arith.SubfOp: llvm.FSubOp,
    arith.MulfOp: llvm.FMulOp,
    arith.DivfOp: llvm.FDivOp,
}
_INTRINSICS: dict[type[Operation], str] = {
    arith.MaxSIOp: "llvm.smax",
    arith.MinSIOp: "llvm.smin",
    arith.MaxUIOp: "llvm.umax",
    arith.MinUIOp: "llvm.umin",
    arith.MaximumfOp: "llvm.maximum",
    arith.MinimumfOp: "llvm.minimum",
    math.SqrtOp: "llvm.sqrt",
    vector.FMAOp: "llvm.fma",
}
_CASTS = {"sext": llvm.SExtOp, "zext": llvm.ZExtOp, "trunc": llvm.TruncOp, "sitofp": llvm.SIToFPOp}


@convert.register
def constant(op: arith.ConstantOp, function: Function) -> SSAValue:
    if isinstance(op.value, IntegerAttr):
        return function.integer(op.value.value.data, function.type(op.result.type))
    return function.emit(create(llvm.ConstantOp, (), op.result_types, {"value": op.value}))


@convert.register(arith.SignlessIntegerBinaryOperation)
@convert.register(arith.FloatingPointLikeBinaryOperation)
@convert.register(math.SqrtOp)
@convert.register(vector.FMAOp)
def lanewise(op: Operation, function: Function) -> SSAValue:
    operands = function.each(op.operands)
    if type(op) in _INSTRUCTIONS:
        kind = _INSTRUCTIONS[type(op)]
        return function.emit(create(kind, operands, (operands[0].type,)))
    if type(op) in _INTRINSICS:
        return function.intrinsic(_INTRINSICS[type(op)], operands, operands[0].type)
    raise PassFailedException(f"{op.name} is not an op of the loops stage")


@convert.register
def wide_product(op: arith.MulUIExtendedOp, function: Function) -> Results:
    """LLVM would see through a shifted 128-bit product, and compute it again in inner loops."""
    if function.type(op.low.type) != i64:
        raise PassFailedException(f"{op.name} takes 64-bit scalars only")
    factors = function.each(op.operands)
    high = function.intrinsic("llvm.umul.fix", [*factors, function.integer(64, i32)], i64)
    return [function.make(llvm.MulOp, *factors) if op.low.first_use else high, high]


@convert.register
def compare(op: arith.CmpiOp, function: Function) -> SSAValue:
    # The two dialects number the predicates alike.
    return function.make(llvm.ICmpOp, function[op.lhs], function[op.rhs], op.predicate)


@convert.register
def index_cast(op: arith.IndexCastOp, function: Function) -> SSAValue:
    value, type = function[op.input], function.type(op.result.type)
    if value.type == type:
        return value
    return function.make(llvm.SExtOp if type == i64 else llvm.TruncOp, value, type)


@convert.register(kernel.CompareOp)
@convert.register(kernel.SelectOp)
def keep(op: Operation, function: Function) -> SSAValue:
    """xDSL's `llvm` dialect cannot say these on vectors."""
    operands, types = function.each(op.operands), op.result_types
    return function.emit(create(type(op), operands, types, op.properties))


@convert.register
def cast(op: kernel.CastOp, function: Function) -> Results:
    if op.kind.data not in _CASTS:
        return keep(op, function)
    return function.make(_CASTS[op.kind.data], function[op.input], op.result.type)


@convert.register
def dot(op: kernel.DotOp, function: Function) -> SSAValue:
    instruction = function.target.find_instruction(op.instruction.data)
    sums, lhs, rhs = function.each(op.operands)

    if shape_of(lhs) != shape_of(rhs):
        # Repeating the lhs as one word lets the CPU broadcast it straight from memory.
        word = element_type(f"i{instruction.depth * np.dtype(instruction.lhs).itemsize}")
        words = function.splat(function.once(llvm.BitcastOp, lhs, word), instruction.lanes)
        repeated = vector_type(element_type(signless(instruction.lhs)), *shape_of(rhs))
        lhs = function.once(llvm.BitcastOp, words, repeated)

    if instruction.intrinsic is None:
        return function.emit(llvm.AddOp(sums, _multiply_add(instruction, function, lhs, rhs)))
    match instruction.takes:
        case Takes.SUMS_LHS_RHS:
            operands = [sums, lhs, rhs]
        case Takes.SUMS_RHS_LHS:
            operands = [sums, rhs, lhs]
        case Takes.LHS_RHS_SUMS:
            operands = [lhs, rhs, sums]
        case Takes.LHS_RHS:
            operands = [lhs, rhs]
        case Takes.PRODUCTS:
            bits = 16 * np.dtype(instruction.lhs).itemsize
            operands = [_products(instruction, function, lhs, rhs, bits)]
        case Takes.WORDS:
            words = (function.emit(llvm.BitcastOp(each, sums.type)) for each in (lhs, rhs))
            operands = [sums, *words]
    result = function.intrinsic(instruction.intrinsic, operands, sums.type)
    return result if instruction.accumulates else function.make(llvm.AddOp, sums, result)


@convert.register
def shuffle_bytes(op: kernel.ShuffleBytesOp, function: Function) -> SSAValue:
    table, indices = function.each(op.operands)
    (entries,), (lanes,) = shape_of(table), shape_of(indices)
    shuffles = {(each.name, each.entries, each.lanes): each for each in function.target.shuffles}
    if (instruction := shuffles.get((op.instruction.data, entries, lanes))) is None:
        raise PassFailedException(
            f"{function.target.name} has no {op.instruction} of {lanes} lanes and {entries} entries"
        )
    registers = (
        function.shuffle(table, [(first + lane) % entries for lane in range(lanes)])
        for first in range(0, entries, lanes)
    )
    return function.intrinsic(instruction.intrinsic, [*registers, indices], indices.type)


@convert.register
def pack(op: kernel.PackOp, function: Function) -> SSAValue:
    packs, (lanes,) = (
        {(each.name, each.lanes): each for each in function.target.packs},
        shape_of(op.first),
    )
    instruction = packs.get((op.instruction.data, lanes))
    if instruction is None or signless(instruction.narrow) != dtype_of(op.result):
        raise PassFailedException(
            f"{function.target.name} has no {op.instruction} of {op.first.type}"
        )
    return function.intrinsic(instruction.intrinsic, function.each(op.operands), op.result.type)


def _products(
    instruction: DotProduct, function: Function, lhs: SSAValue, rhs: SSAValue, bits: int
) -> SSAValue:
    wide = VectorType(IntegerType(bits), shape_of(rhs))
    factors = (
        function.emit((llvm.ZExtOp if np.dtype(dtype).kind == "u" else llvm.SExtOp)(value, wide))
        for value, dtype in ((lhs, instruction.lhs), (rhs, instruction.rhs))
    )
    return function.emit(llvm.MulOp(*factors))


def _multiply_add(
    instruction: DotProduct, function: Function, lhs: SSAValue, rhs: SSAValue
) -> SSAValue:
    """An instruction's meaning in plain vector ops."""
    size = instruction.lanes * instruction.depth
    products = _products(instruction, function, lhs, rhs, 32)
    total, *rest = (
        function.shuffle(products, range(first, size, instruction.depth))
        for first in range(instruction.depth)
    )
    for part in rest:
        total = function.emit(llvm.AddOp(total, part))
    return total
