"""From `scf.while` to branches, which xDSL's `convert-scf-to-cf` leaves undone."""

from xdsl.dialects import cf, scf
from xdsl.ir import Operation
from xdsl.rewriter import BlockInsertPoint, InsertPoint, Rewriter


def lower_while_loops(function: Operation) -> None:
    """The other `scf` ops must be branches already."""
    for loop in [op for op in function.walk() if isinstance(op, scf.WhileOp)]:
        before = loop.parent_block()
        assert before is not None
        after = before.split_before(loop, arg_types=loop.result_types)
        test, body = loop.before_region.blocks[0], loop.after_region.blocks[0]
        condition, yielding = (region.blocks[-1].last_op for region in loop.regions)
        assert isinstance(condition, scf.ConditionOp) and yielding is not None

        passed = condition.args
        Rewriter.insert_op(cf.BranchOp(test, *loop.arguments), InsertPoint.at_end(before))
        Rewriter.replace_op(
            condition, cf.ConditionalBranchOp(condition.condition, body, passed, after, passed)
        )
        Rewriter.replace_op(yielding, cf.BranchOp(test, *yielding.operands))
        for region in loop.regions:
            Rewriter.inline_region(region, BlockInsertPoint.before(after))
        Rewriter.replace_op(loop, [], after.args)
