"""From the `linalg` ops that are left, and from short tests of many elements, to vectors."""

from dataclasses import dataclass

from xdsl.dialects import arith, func, math, memref, scf, vector
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import discard, nested_ops
from qnnc.dialects.tensors import vector_type
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.ir.size_values import INDEX, known_size
from qnnc.lowering.kernel_pass import KernelPass
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import LayerBlock
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.lanes import MOST_LANES, share_among_threads, vectorize_lanes
from qnnc.lowering.kernels.threads import ThreadCode

_ONLY_ON_VECTORS = (
    *(arith.CmpfOp, arith.SelectOp, arith.SIToFPOp, arith.FPToSIOp),
    *(arith.BitcastOp, math.FmaOp),
)


@dataclass(frozen=True)
class Vectorize(KernelPass):
    """Turn each `kernel.block` into loops over vectors, which lie along its columns.

    In a routine, an inner `scf.parallel` becomes one vector, or on a GPU a block's threads and then
    a barrier. A short loop that tests whether any of some adjacent elements passes becomes a vector
    too. Scalar casts, selects, float comparisons and fused multiply-adds get vectors of one lane.
    """

    name = "vectorize"

    def rewrite(self, function: func.FuncOp, code: Code) -> None:
        ops = nested_ops(function)
        for each in ops:
            if type(each) is kernel.BlockOp:
                _vectorize_block(code, each)
            elif type(each) is scf.ForOp and _is_test_of_lanes(each):
                _vectorize_test(code, each)
            elif type(each) is scf.ParallelOp:
                with code.replacing(each):
                    if isinstance(code, ThreadCode):
                        share_among_threads(code, each)
                    else:
                        vectorize_lanes(code, each)
        if not any(type(each) is kernel.BlockOp for each in ops):
            for each in nested_ops(function):
                if type(each) in _ONLY_ON_VECTORS:
                    _vectorize_scalar(code, each)
        _erase_views(ops)


def _vectorize_block(code: Code, op: kernel.BlockOp) -> None:
    block = LayerBlock.of(code, op)
    implementation = implementation_of(block.layer, code.target)
    if implementation.vectorize is None:
        raise PassFailedException(
            f"{implementation.name} works in tiles; run tile-reductions first"
        )
    if block.layer.reduction and (completion := block.layer.reduction.completion):
        raise PassFailedException(f"{implementation.name} cannot compute a {completion.name}")
    with code.replacing(op):
        implementation.vectorize(code, block)


def _vectorize_scalar(code: Code, op: Operation) -> None:
    with code.replacing(op):
        lanes = {
            each: code.make(vector.BroadcastOp, each, vector_type(each.type, 1))
            for each in op.operands
        }
        result, computed = op.results[0], vectors.on_vectors(code, op, lanes, 1)
        result.replace_all_uses_with(code.make(vector.ExtractOp, computed, (0,), result.type))


def _erase_views(ops: list[Operation]) -> None:
    """Only the generics read them."""
    for op in reversed(ops):
        is_view = type(op) in (memref.ReinterpretCastOp, memref.AllocOp)
        is_unused = op.parent and len(op.results) == 1 and not op.results[0].first_use
        if is_unused and (is_view or op.result_types == (INDEX,)):
            discard(op)


def _is_test_of_lanes(loop: scf.ForOp) -> bool:
    """Whether it has the form that `any_of` writes: its index only steps through buffers."""
    if loop.result_types != (i1,):
        return False
    (index, found), (*ops, last, terminator) = loop.body.block.args, loop.body.ops
    start, count, step = map(known_size, (loop.lb, loop.ub, loop.step))
    offsets = [op for op in ops if op.result_types == (INDEX,)]
    return (
        (start, step) == (0, 1)
        and isinstance(count, int)
        and 0 < count <= MOST_LANES
        and isinstance(last, arith.OrIOp)
        and (last.lhs, *terminator.operands) == (found, last.result)
        and found.has_one_use()
        and all(len(op.results) == 1 and not op.regions for op in ops)
        and all(use.operation in offsets for use in index.uses)
        and all(isinstance(op, arith.AddiOp) and op.rhs is index is not op.lhs for op in offsets)
        and not any(op.operands[0].owner in offsets for op in offsets)
        and all(op.indices[0].owner in offsets for op in ops if isinstance(op, memref.LoadOp))
    )


def _vectorize_test(code: Code, loop: scf.ForOp) -> None:
    lanes, (*ops, last, _) = known_size(loop.ub) or 1, loop.body.ops
    values: dict[SSAValue, SSAValue] = {}
    with code.replacing(loop):
        for op in ops:
            if isinstance(op, memref.LoadOp):
                start = code.index(op.indices[0].owner.operands[0])  # pyright: ignore[reportAttributeAccessIssue]
                values[op.res] = vectors.load(code, op.memref, start, 1, lanes)
            elif op.result_types != (INDEX,):
                for outer in (each for each in op.operands if each not in values):
                    type = vector_type(outer.type, lanes)
                    values[outer] = code.make(vector.BroadcastOp, outer, type)
                values[op.results[0]] = vectors.on_vectors(code, op, values, lanes)
        found = vectors.any_lane(code, values[last.operands[1]])
        loop.results[0].replace_all_uses_with(code.make(arith.OrIOp, *loop.iter_args, found))
