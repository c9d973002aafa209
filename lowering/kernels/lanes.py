"""A routine's innermost `scf.parallel`, as one vector or as the threads of a block."""

from xdsl.dialects import arith, memref, scf, vector
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.dialects.shortcuts import copy
from qnnc.dialects.tensors import vector_type
from qnnc.lowering.ir.size_values import INDEX, known_size
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.threads import ThreadCode

MOST_LANES = 64


def _count(loop: scf.ParallelOp, most: int) -> int:
    start, count, step, *more = map(known_size, loop.operands)
    if (start, step, more) != (0, 1, []) or type(count) is not int or not 0 < count <= most:
        raise PassFailedException(f"an inner scf.parallel must count from 0 to {most} at most")
    return count


def share_among_threads(code: ThreadCode, loop: scf.ParallelOp) -> None:
    body = loop.body.block
    with code.when_less(code.thread, _count(loop, BLOCK_THREADS)):
        body.args[0].replace_all_uses_with(code.thread.value)
        for op in list(body.ops)[:-1]:
            code.emit(body.detach_op(op))
    code.barrier()


def vectorize_lanes(code: Code, loop: scf.ParallelOp) -> None:
    """Its index may only be added to offsets, so that each access is a run or one element."""
    lanes, (*ops, _) = _count(loop, MOST_LANES), loop.body.ops
    (lane,) = loop.body.block.args
    in_first_lane: dict[SSAValue, SSAValue] = {lane: code.value(0)}
    moving, values = set[SSAValue]([lane]), dict[SSAValue, SSAValue]()

    def as_vector(value: SSAValue) -> SSAValue:
        if value not in values:
            values[value] = code.make(vector.BroadcastOp, value, vector_type(value.type, lanes))
        return values[value]

    for op in ops:
        steps = sum(each in moving for each in op.operands)
        if isinstance(op, memref.LoadOp):
            offset = code.index(in_first_lane.get(op.indices[0], op.indices[0]))
            values[op.res] = vectors.load(code, op.memref, offset, steps, lanes)
        elif isinstance(op, memref.StoreOp) and steps:
            offset = code.index(in_first_lane[op.indices[0]])
            vectors.store(code, as_vector(op.value), op.memref, offset, 1)
        elif op.result_types == (INDEX,) and steps <= isinstance(op, arith.AddiOp):
            code.emit(copy(op, in_first_lane))
            moving.update(op.results[:steps])
        elif not steps and len(op.results) == 1:
            for each in op.operands:
                as_vector(each)
            values[op.results[0]] = vectors.on_vectors(code, op, values, lanes)
        else:
            raise PassFailedException(f"this {op.name} cannot be part of an inner scf.parallel")
