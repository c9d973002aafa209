"""The copies that let every tensor be written by one kernel, straight to where it belongs."""

from collections.abc import Sequence
from itertools import takewhile

from xdsl.builder import Builder
from xdsl.dialects import arith, func, memref, scf, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.artifact.sizes import symbols_of
from qnnc.dialects.program import Program, inherit_node
from qnnc.dialects.scopes import BRANCHING
from qnnc.dialects.shortcuts import discard
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest, before, is_nest, producer
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.reshaping import memory_of, storage
from qnnc.lowering.ir.size_values import known_size, position_of
from qnnc.lowering.linalg.fusion import epilogue_of

_COMPUTED = (GenericOp, tensor.PadOp, tensor.InsertSliceOp, func.CallOp, arith.SelectOp)


def give_each_a_kernel(program: Program) -> None:
    """Give an elementwise nest to each reduction, padding and passed-on value that lacks one."""
    _pad_each_branch(program.steps)
    for op in program.steps:
        if isinstance(op, GenericOp):
            if is_nest(op) and Nest.of(op).is_reduction and not epilogue_of(op):
                sums = op.results[0]
                kept = _copy(sums, InsertPoint.after(op))
                sums.replace_uses_with_if(kept, lambda use, to=kept: use.operation != to.owner)
        elif isinstance(op, tensor.PadOp):
            if producer(op.source) is None or not _is_only_for(op.source, op):
                _copy_operand(op, 0)
        elif isinstance(op, scf.WhileOp):
            for index, value in enumerate(op.operands):
                if not isinstance(value.owner, tensor.EmptyOp) and not _is_only_for(value, op):
                    _copy_operand(op, index)
        elif isinstance(op, scf.YieldOp) and isinstance(op.parent_op(), scf.WhileOp):
            _copy_to_next_step(op)
        elif isinstance(op, func.ReturnOp | scf.YieldOp):
            for index, value in enumerate(op.operands):
                is_repeated = memory_of(value) in map(memory_of, op.operands[:index])
                if is_repeated or not _can_be_written_there(value, op):
                    _copy_operand(op, index)


def _can_be_written_there(value: SSAValue, end: func.ReturnOp | scf.YieldOp) -> bool:
    """A branch's result has room for a value only once the sizes in its own type are set."""
    whole = memory_of(value)
    if type(end) is func.ReturnOp and type(whole.owner) is scf.IfOp:
        return True
    if (
        (is_beside := _is_computed_beside(whole, end))
        and end.parent
        and whole is not storage(value)
    ):
        slots = {*map(position_of, symbols_of(*shape_of(value)))}
        later = takewhile(lambda op: op is not whole.owner, reversed(end.parent.ops))
        return slots.isdisjoint(
            known_size(n.indices[0]) for n in later if type(n) is memref.StoreOp
        )
    return is_beside


def _is_computed_beside(value: SSAValue, reader: Operation) -> bool:
    return isinstance(value.owner, _COMPUTED) and value.owner.parent is reader.parent


def _is_only_for(value: SSAValue, reader: Operation) -> bool:
    return _is_computed_beside(value, reader) and value.has_one_use()


def _copy(value: SSAValue, at: InsertPoint) -> SSAValue:
    shape = shape_of(value)
    return Nest.copy(Access(value, dims(len(shape))), shape).emit(Builder(at))


def _copy_operand(op: Operation, index: int) -> None:
    op.operands[index] = _copy(op.operands[index], InsertPoint.before(op))
    steering = op.parent_op() if type(op) is scf.YieldOp else op
    if steering is not None and type(steering) in BRANCHING:
        inherit_node(op.operands[index].owner, steering)


def _copy_to_next_step(end: scf.YieldOp) -> None:
    """A carried value is overwritten only once its step is done, and the next one's sizes are set.

    Where one carried value takes the place of another, it is first put aside.
    """
    body = end.parent
    assert body is not None
    last = [*takewhile(lambda op: type(op) is not memref.StoreOp, reversed(body.ops))]
    early = [
        index
        for index, value in enumerate(end.operands)
        if value.owner not in last or not _is_only_for(value, end)
    ]
    for index in early:
        if memory_of(end.operands[index]) in body.args:
            _copy_operand(end, index)
    for index in early:
        _copy_operand(end, index)


def _pad_each_branch(ops: Sequence[Operation]) -> None:
    """So that the kernel of each writes straight into the padded tensor."""
    for op in ops:
        choice = op.source.owner if isinstance(op, tensor.PadOp) else None
        if isinstance(choice, arith.SelectOp) and _is_only_for(choice.result, op):
            builder, padding = before(op), Padding.of(op)  # pyright: ignore[reportArgumentType]
            padded = (padding.emit(builder, each) for each in (choice.lhs, choice.rhs))
            op.results[0].replace_all_uses_with(
                builder.insert(arith.SelectOp(choice.cond, *padded)).result
            )
            discard(op)
            discard(choice)
