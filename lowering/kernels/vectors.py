"""Loads, stores and scalar bodies, widened to vectors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import arith, math, memref, vector
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
    i32,
)
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import discard_block
from qnnc.dialects.tensors import (
    DType,
    dtype_of,
    element_type,
    shape_of,
    signless,
    vector_type,
)
from qnnc.lowering.ir.bodies import yielded
from qnnc.lowering.ir.expressions import Expr, to_body
from qnnc.lowering.ir.scalars import compare, load_element
from qnnc.lowering.ir.seldom import seldom_needed
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.lookups import FEWEST_LANES, is_shuffled, look_up_bytes
from qnnc.lowering.kernels.narrowing import Saturation, can_pack, pack_bytes
from qnnc.lowering.kernels.shuffles import shuffle
from qnnc.lowering.kernels.software_fma import software_fma
from qnnc.lowering.kernels.upper_words import multiply_in_pairs, upper_words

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
_PREDICATES: dict[type[Operation], Sequence[str]] = {
    arith.CmpfOp: arith.CMPF_COMPARISON_OPERATIONS,
    arith.CmpiOp: arith.CMPI_COMPARISON_OPERATIONS,
}
_COUNTERPARTS: dict[type[Operation], type[Operation]] = {
    math.FmaOp: vector.FMAOp,
    math.SqrtOp: math.SqrtOp,
    arith.SelectOp: kernel.SelectOp,
}
_NARROWEST_PACKED_MASK = 16
"""In bytes of a vector. Where vectors lie in scalar registers, LLVM packs a mask wrongly."""
_LANEWISE = (arith.SignlessIntegerBinaryOperation, arith.FloatingPointLikeBinaryOperation)


def constant(code: Code, element: Any, values: Sequence[Any]) -> SSAValue:
    type = vector_type(element, len(values))
    return code.constant(DenseIntOrFPElementsAttr.from_list(type, values))


def broadcast(code: Code, scalar: SSAValue, lanes: int) -> SSAValue:
    return code.make(vector.BroadcastOp, scalar, vector_type(scalar.type, lanes))


def load(code: Code, buffer: SSAValue, offset: Index, stride: int, lanes: int) -> SSAValue:
    type = vector_type(element_type(dtype_of(buffer)), lanes)
    if stride == 1:
        return code.make(_load, buffer, code.value(offset), type)

    return _gather(
        code, buffer, lambda lane: code.value(offset + lane * stride), lanes, stride == 0
    )


def _load(buffer: SSAValue, offset: SSAValue, type: Any) -> Operation:
    return vector.LoadOp(buffer, [offset], type)


def _store(value: SSAValue, buffer: SSAValue, offset: SSAValue) -> Operation:
    return vector.StoreOp(value, buffer, [offset])


def _gather(
    code: Code, buffer: SSAValue, index: Callable[[int], SSAValue], lanes: int, is_uniform: bool
) -> SSAValue:
    def element(lane: int) -> SSAValue:
        return code.make(load_element, buffer, index(lane))

    first = element(0)
    result = code.make(vector.BroadcastOp, first, vector_type(first.type, lanes))
    for lane in range(1, 1 if is_uniform else lanes):
        result = code.make(vector.InsertOp, element(lane), result, (lane,))
    return result


def _look_up(code: Code, table: SSAValue, positions: SSAValue) -> SSAValue:
    (lanes,), element = shape_of(positions), element_type(dtype_of(positions))
    if is_shuffled(table, code.target) and lanes >= FEWEST_LANES:
        return look_up_bytes(code, table, positions)

    def index(lane: int) -> SSAValue:
        position = code.make(vector.ExtractOp, positions, (lane,), element)
        return code.make(arith.IndexCastOp, position, INDEX)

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
        code.make(_store, value, buffer, code.value(offset))
        return
    for lane in range(lanes):
        element = code.make(vector.ExtractOp, value, (lane,), element_type(dtype_of(value)))
        code.emit(memref.StoreOp.get(element, buffer, [code.value(offset + lane * stride)]))


def scratch(code: Code, element: Attribute, count: int) -> SSAValue:
    """A buffer on the task's stack."""
    return code.for_whole_task(memref.AllocaOp.get(element, 64, [count]))


def widen(code: Code, value: SSAValue, stored: DType, wanted: DTypeLike) -> SSAValue:
    if stored.itemsize == np.dtype(wanted).itemsize:
        return value
    kind = "zext" if stored.kind == "u" else "sext"
    return code.make(kernel.CastOp, kind, value, element_type(signless(wanted)))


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
    if (filled := 1 << (lanes - 1).bit_length()) != lanes and _can_repeat_lanes(body, code.target):
        # LLVM holds a loop's invariants lane by lane, unless their count is a power of two.
        order = [lane % lanes for lane in range(filled)]
        longer = [each and shuffle(code, [each], order) for each in arguments]
        return shuffle(code, [apply(code, body, longer, filled)], range(lanes))
    values: dict[SSAValue, Any] = dict(zip(body.args, arguments, strict=False))
    put_off = {} if isinstance(code.target, GpuTarget) else seldom_needed(body)
    branching = set(put_off.values())
    paired = upper_words(body) if code.target.multiplies_alternate_lanes and not lanes % 2 else {}
    skipped = {op for each in paired.values() for op in each.steps}

    def compute(*ops: Operation) -> None:
        for op in ops:
            if op in paired:
                factors = (values[each] for each in paired[op].factors)
                values[op.results[0]] = multiply_in_pairs(code, *factors)
            elif op not in skipped:
                values[op.results[0]] = on_vectors(code, op, values, lanes, first)

    def branch(select: Operation) -> None:
        condition, _, otherwise = select.operands

        def in_full() -> SSAValue:
            compute(*(op for op in body.ops if put_off.get(op) is select), select)
            return values[select.results[0]]

        is_needed = any_lane(code, values[condition])
        values[select.results[0]] = code.choose(is_needed, in_full, lambda: values[otherwise])

    for op in body.ops:
        if op in branching:
            branch(op)
        elif op is not body.last_op and op not in put_off:
            compute(op)
    return values[yielded(body)]


def compute(
    code: Code, formula: Callable[..., Expr], dtype: DTypeLike, *values: SSAValue
) -> SSAValue:
    """A formula, on vectors whose lanes are all of that type."""
    return compute_mixed(code, formula, [dtype] * len(values), values)


def compute_mixed(
    code: Code,
    formula: Callable[..., Expr],
    dtypes: Iterable[DTypeLike],
    values: Sequence[SSAValue],
) -> SSAValue:
    arguments = [Expr((), np.dtype(each)) for each in dtypes]
    body = to_body(arguments, formula(*arguments))
    result = apply(code, body, values, *shape_of(values[0]))
    discard_block(body)
    return result


def _can_repeat_lanes(body: Block, target: Target) -> bool:
    """Whether LLVM drops the repeats, and they read no memory."""
    tables = [op.memref for op in body.ops if isinstance(op, memref.LoadOp)]
    has_index = any(isinstance(op, IndexOp) for op in body.ops)
    is_cpu = not isinstance(target, GpuTarget)
    return is_cpu and not has_index and all(is_shuffled(each, target) for each in tables)


def on_vectors(
    code: Code, op: Operation, values: Mapping[SSAValue, SSAValue], lanes: int, first: Index = 0
) -> SSAValue:
    """A scalar op for every lane. `values` has the vectors of its operands."""
    kind = type(op)
    if isinstance(op, arith.ConstantOp):
        return code.splat(op.value, lanes)
    if isinstance(op, memref.LoadOp):
        return _look_up(code, op.memref, values[op.indices[0]])
    if (
        (saturation := Saturation.of(op))
        and saturation.input in values
        and can_pack(lanes, code.target)
    ):
        return pack_bytes(code, values[saturation.input], saturation.dtype)
    operands = [values[operand] for operand in op.operands]
    if kind in _CASTS:
        return code.make(kernel.CastOp, _CASTS[kind], *operands, op.results[0].type)
    if kind in _PREDICATES:
        predicate = _PREDICATES[kind][cast(arith.CmpiOp, op).predicate.value.data]
        return code.make(kernel.CompareOp, predicate, *operands)
    if kind is math.FmaOp and not code.target.has_fma:
        return apply(code, software_fma(), operands, lanes)
    if kind in _COUNTERPARTS or isinstance(op, _LANEWISE):
        return code.make(_COUNTERPARTS.get(kind, kind), *operands)
    if kind is arith.BitcastOp:
        return code.make(vector.BitcastOp, *operands, vector_type(op.results[0].type, lanes))
    if kind is arith.IndexCastOp:
        return operands[0]  # each lane is cast when it is looked up
    if kind is IndexOp:
        return _positions(code, first, lanes)
    raise PassFailedException(f"{op.name} cannot be part of a kernel")


def any_lane(code: Code, mask: SSAValue) -> SSAValue:
    (lanes,) = shape_of(mask)
    if code.target.vector_bytes < _NARROWEST_PACKED_MASK:
        flags = [code.emit(vector.ExtractOp(mask, [lane], i1)) for lane in range(lanes)]
        return reduce(lambda lhs, rhs: code.emit(arith.OrIOp(lhs, rhs)), flags)
    word = IntegerType(lanes)
    packed = code.emit(vector.BitcastOp(mask, VectorType(word, [1])))
    bits = code.emit(vector.ExtractOp(packed, [0], word))
    return compare(code, "ne", bits, code.constant(IntegerAttr(0, word)))
