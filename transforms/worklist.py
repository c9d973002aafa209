"""Applying patterns until none matches, in the order of xDSL's greedy driver.

That driver offers every op to every pattern. Most ops of a model are constants, and most patterns
take one kind of op, so this one looks the patterns up by the op's class.
"""

from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from qnnc.artifact.sizes import SizeNeeded
from qnnc.dialects.program import describe
from qnnc.dialects.shortcuts import discard, nested_ops


class Pattern(Protocol):
    @property
    def root(self) -> type[Operation] | UnionType:
        """The ops that it is tried on."""
        ...

    def match_and_rewrite(self, op: Any, rewriter: PatternRewriter, /) -> None: ...


def apply_rules(module: ModuleOp, rules: Sequence[Pattern]) -> bool:
    """Erase unused ops, and try the rules in order until none applies. Says whether any did."""

    @cache
    def rules_for(kind: type[Operation]) -> list[Pattern]:
        return [rule for rule in rules if issubclass(kind, rule.root)]

    def sweep() -> bool:
        changed = False
        rewriter = _Rewriter(module)
        while rewriter.pending:
            op, _ = rewriter.pending.popitem()
            if _is_unused(op):
                rewriter.erase(op)
            elif candidates := rules_for(type(op)):
                rewriter.try_in_order(candidates, op)
            while rewriter.erased:
                discard(rewriter.erased.pop())
            changed |= rewriter.has_done_action
            rewriter.has_done_action = False
        return changed

    # Rules look beyond an op's neighbours, so only a whole sweep shows that none applies.
    changed = False
    while sweep():
        changed = True
    return changed


class _Rewriter(PatternRewriter):
    """Keeps the ops that are still to visit, and adds those that a change may concern."""

    def __init__(self, module: ModuleOp) -> None:
        super().__init__(InsertPoint.at_end(module.body.block))
        self.pending = dict.fromkeys(reversed(nested_ops(module)[1:]))
        """A stack that holds no op twice."""
        self.erased: list[Operation] = []

    def try_in_order(self, rules: Sequence[Pattern], op: Operation) -> None:
        self.insertion_point = InsertPoint.before(op)
        for rule in rules:
            try:
                rule.match_and_rewrite(op, self)
            except SizeNeeded as error:
                raise error.blame(describe(op)) from None
            if self.has_done_action:
                return

    def handle_operation_insertion(self, op: Operation) -> None:
        self.pending[op] = None

    def handle_operation_modification(self, op: Operation) -> None:
        self.pending[op] = None

    def handle_operation_removal(self, op: Operation) -> None:
        for operand in op.operands:
            if isinstance(operand, OpResult) and operand.has_one_use():
                self.pending[operand.op] = None
        for each in op.walk():
            self.pending.pop(each, None)
        self.erased.append(op)


def _is_unused(op: Operation) -> bool:
    for result in op.results:
        if result.first_use is not None:
            return False
    return would_be_trivially_dead(op)
