"""Loads, stores and scalar bodies, widened to vectors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import arith, math, memref, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, i32
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.tensors import (
    DType,
    dtype_of,
    element_type,
    shape_of,
    signless,
    vector_type,
)
from qnnc.lowering.nest import yielded
from qnnc.lowering.symbolic import INDEX
from qnnc.lowering.to_loops.code import Code, Index, Variable
from qnnc.lowering.to_loops.lookups import FEWEST_LANES, is_shuffled, look_up_bytes
from qnnc.lowering.to_loops.scalars import any_lane
from qnnc.lowering.to_loops.shuffles import shuffle
from qnnc.lowering.to_loops.software_fma import software_fma

_CASTS: dict[type[Operation], str] = {
    arith.ExtSIOp: "sext",
    arith.ExtUIOp: "zext",
    arith.TruncIOp: "trunc",
    arith.SIToFPOp: "sitofp",
    arith.UIToFPOp: "uitofp",
    arith.FPToSIOp: "fptosi",
    arith.FPToUIOp: "fptoui",
    arith.ExtFOp: "fpext",
    arith.TruncFOp: "fptrunc",
}
_LANEWISE = (arith.SignlessIntegerBinaryOperation, arith.FloatingPointLikeBinaryOperation)


def constant(code: Code, element: Any, values: Sequence[Any]) -> SSAValue:
    type = vector_type(element, len(values))
    return code.constant(DenseIntOrFPElementsAttr.from_list(type, values))


def load(code: Code, buffer: SSAValue, offset: Index, stride: int, lanes: int) -> SSAValue:
    type = vector_type(element_type(dtype_of(buffer)), lanes)
    if stride == 1:
        return code.emit(vector.LoadOp(buffer, [code.value(offset)], type))

    return _gather(
        code, buffer, lambda lane: code.value(offset + lane * stride), lanes, stride == 0
    )


def _gather(
    code: Code, buffer: SSAValue, index: Callable[[int], SSAValue], lanes: int, is_uniform: bool
) -> SSAValue:
    def element(lane: int) -> SSAValue:
        return code.emit(memref.LoadOp.get(buffer, [index(lane)]))

    first = element(0)
    result = code.emit(vector.BroadcastOp(first, vector_type(first.type, lanes)))
    for lane in range(1, 1 if is_uniform else lanes):
        result = code.emit(vector.InsertOp(element(lane), result, [lane]))
    return result


def _look_up(code: Code, table: SSAValue, positions: SSAValue) -> SSAValue:
    (lanes,), element = shape_of(positions), element_type(dtype_of(positions))
    if is_shuffled(table, code.target) and lanes >= FEWEST_LANES:
        return look_up_bytes(code, table, positions)

    def index(lane: int) -> SSAValue:
        position = code.emit(vector.ExtractOp(positions, [lane], element))
        return code.emit(arith.IndexCastOp(position, INDEX))

    def lane_by_lane() -> SSAValue:
        return _gather(code, table, index, lanes, is_uniform=False)

    if lanes < FEWEST_LANES or not _may_be_run(positions) or isinstance(code.target, GpuTarget):
        return lane_by_lane()
    first = shuffle(code, [positions], [0] * lanes)
    run = code.emit(arith.AddiOp(first, constant(code, element, range(lanes))))
    differences = code.emit(arith.SubiOp(positions, run))
    differs = code.emit(kernel.CompareOp("ugt", differences, code.zeros_like(positions)))
    is_scattered = any_lane(code, differs)
    return code.choose(
        is_scattered, lane_by_lane, lambda: load(code, table, Variable(code, index(0)), 1, lanes)
    )


def _may_be_run(positions: SSAValue) -> bool:
    """A gather of whole runs adds their starts to the places within a run, which are a tensor."""
    op = positions.owner
    return isinstance(op, arith.AddiOp) and isinstance(op.rhs.owner, vector.LoadOp)


def store(code: Code, value: SSAValue, buffer: SSAValue, offset: Index, stride: int) -> None:
    (lanes,) = shape_of(value)
    if stride == 1 or lanes == 1:
        code.emit(vector.StoreOp(value, buffer, [code.value(offset)]))
        return
    for lane in range(lanes):
        element = code.emit(vector.ExtractOp(value, [lane], element_type(dtype_of(value))))
        code.emit(memref.StoreOp.get(element, buffer, [code.value(offset + lane * stride)]))


def scratch(code: Code, element: Attribute, count: int) -> SSAValue:
    """A buffer on the task's stack."""
    return code.at_entry(memref.AllocaOp.get(element, 64, [count]))


def widen(code: Code, value: SSAValue, stored: DType, wanted: DTypeLike) -> SSAValue:
    if stored.itemsize == np.dtype(wanted).itemsize:
        return value
    kind = "zext" if stored.kind == "u" else "sext"
    return code.emit(kernel.CastOp(kind, value, element_type(signless(wanted))))


def _positions(code: Code, first: Index, lanes: int) -> SSAValue:
    type = vector_type(i32, lanes)
    start = code.emit(
        vector.BroadcastOp(code.emit(arith.IndexCastOp(code.value(first), i32)), type)
    )
    return code.emit(arith.AddiOp(start, constant(code, i32, range(lanes))))


def apply(
    code: Code, body: Block, arguments: Sequence[SSAValue | None], lanes: int, first: Index = 0
) -> SSAValue:
    """Inline a scalar body on vectors. An argument that it never reads may be None, or left off.

    `first` is the loop's index in the first lane.
    """
    values: dict[SSAValue, Any] = dict(zip(body.args, arguments, strict=False))
    for op in body.ops:
        if isinstance(op, arith.ConstantOp):
            values[op.result] = code.splat(op.value, lanes)
        elif isinstance(op, IndexOp):
            values[op.result] = _positions(code, first, lanes)
        elif isinstance(op, arith.IndexCastOp):
            values[op.result] = values[op.input]  # each lane is cast when it is looked up
        elif isinstance(op, memref.LoadOp):
            values[op.res] = _look_up(code, op.memref, values[op.indices[0]])
        elif isinstance(op, math.FmaOp) and not code.target.has_fma:
            operands = [values[operand] for operand in op.operands]
            values[op.result] = apply(code, software_fma(), operands, lanes)
        elif op is not body.last_op:
            operands = [values[operand] for operand in op.operands]
            values[op.results[0]] = code.emit(_on_vectors(op, operands, lanes))
    return values[yielded(body)]


def _on_vectors(op: Operation, operands: Sequence[SSAValue], lanes: int) -> Operation:
    if isinstance(op, _LANEWISE):
        return type(op)(operands[0], operands[1])
    if type(op) in _CASTS:
        return kernel.CastOp(_CASTS[type(op)], operands[0], op.results[0].type)
    if isinstance(op, arith.BitcastOp):
        return vector.BitcastOp(operands[0], vector_type(op.result.type, lanes))
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        return kernel.CompareOp(predicate, *operands)
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        return kernel.CompareOp(predicate, *operands)
    if isinstance(op, math.FmaOp):
        return vector.FMAOp(*operands)
    if isinstance(op, math.SqrtOp):
        return math.SqrtOp(operands[0])
    if isinstance(op, arith.SelectOp):
        return kernel.SelectOp(*operands)
    raise PassFailedException(f"{op.name} cannot be part of a kernel")
