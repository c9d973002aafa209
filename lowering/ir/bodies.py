"""The scalar body of a `linalg.generic`."""

from collections.abc import Callable, Sequence

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.dialects.shortcuts import append, copy, create, discard_block, new_block, ops_in

Body = Callable[[Builder, Sequence[SSAValue]], SSAValue]
"""Emits the scalar ops for one element, given the inputs' elements and the result so far."""

EXTREMES = (
    arith.MaxSIOp,
    arith.MaxUIOp,
    arith.MaximumfOp,
    arith.MinSIOp,
    arith.MinUIOp,
    arith.MinimumfOp,
)
_SUMS = (arith.AddiOp, arith.AddfOp, arith.MuliOp, arith.MulfOp)


def build_body(types: Sequence[Attribute], body: Body) -> Block:
    block = new_block(types)
    result = body(Builder(InsertPoint.at_end(block)), block.args)
    append(block, create(YieldOp, [result]))
    return block


def yielded(body: Block) -> SSAValue:
    assert body.last_op is not None
    return body.last_op.operands[0]


def inline(builder: Builder, body: Block, arguments: Sequence[SSAValue]) -> SSAValue:
    """Copy a body's ops to the block's end. Arguments that it never reads may be left off."""
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, arguments, strict=False))
    for op in ops_in(body)[:-1]:
        append(builder.insertion_point.block, copy(op, values))
    return values[yielded(body)]


def splice(builder: Builder, body: Block, arguments: Sequence[SSAValue]) -> SSAValue:
    """Like `inline`, and much quicker, but it leaves the body empty."""
    for old, new in zip(body.args, arguments, strict=False):
        old.replace_all_uses_with(new)
    result = yielded(body)
    for op in ops_in(body)[:-1]:
        append(builder.insertion_point.block, body.detach_op(op))
    discard_block(body)
    return result


def unattached(body: Block) -> Block:
    """The body, or a copy if it belongs to an op."""
    if body.parent is None:
        return body
    return build_body(body.arg_types, lambda builder, arguments: inline(builder, body, arguments))


def joined_element(body: Block) -> SSAValue | None:
    """If each step only adds a value to the result so far, multiplies by it, or keeps the larger
    or the smaller of the two: that value.
    """
    last, so_far = yielded(body).owner, body.args[-1]
    if isinstance(last, arith.SelectOp) and isinstance(test := last.cond.owner, arith.CmpfOp):
        is_extreme = tuple(test.operands) == (last.lhs, so_far) == (last.lhs, last.rhs)
        is_strict = arith.CMPF_COMPARISON_OPERATIONS[test.predicate.value.data] in ("ogt", "olt")
        return last.lhs if is_extreme and is_strict and len(list(so_far.uses)) == 2 else None
    if isinstance(last, (*EXTREMES, *_SUMS)) and so_far.get_user_of_unique_use() is last:
        return next(operand for operand in last.operands if operand is not so_far)
    return None


def is_same_body(body: Block, expected: Block) -> bool:
    """`expected` was built only for this, and is of no use afterward."""
    is_same = body.is_structurally_equivalent(expected)
    discard_block(expected)
    return is_same
