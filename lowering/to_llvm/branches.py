"""From structured loops and conditions to branches."""

from xdsl.dialects import cf, scf
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import BlockInsertPoint, InsertPoint, Rewriter
from xdsl.transforms.convert_scf_to_cf import ForLowering, IfLowering

_PATTERNS = {scf.ForOp: ForLowering(), scf.IfOp: IfLowering()}


def lower_to_branches(function: Operation) -> None:
    """xDSL's patterns, without its greedy driver, which would look at every op again and again."""
    ops = list(function.walk())
    for op in ops:
        if type(op) in _PATTERNS:
            _PATTERNS[type(op)].match_and_rewrite(op, PatternRewriter(op))
    for op in ops:
        if isinstance(op, scf.WhileOp):  # for which xDSL has no pattern
            _lower_while(op)


def _lower_while(loop: scf.WhileOp) -> None:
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
