"""Removing the branches, decisions and checks whose outcome is known at compile time."""

from collections.abc import Mapping
from math import prod

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.artifact.sizes import MAX_SIZE, always_holds, is_fixed, may_hold, substitute
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_ELEMENTS
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import conditions_of, steps_in
from qnnc.dialects.shortcuts import discard, nested_ops
from qnnc.dialects.tensors import constant_value, shape_of
from qnnc.transforms.specialize import substitute_sizes


def fold_steering(module: ModuleOp) -> bool:
    """Says whether any op went. The sizes that it fixes may let others fold."""
    changed = False
    for function in (op for op in module.ops if isinstance(op, func.FuncOp)):
        # Inner ops come first, since a branch that is not taken goes with all that is in it.
        for op in [each for each in nested_ops(function) if isinstance(each, nn.SteeringOp)][::-1]:
            if (values := _settled_sizes(op)) is None or not _can_fix(function, values):
                continue
            _remove(op)
            changed = True
            if values:
                substitute_sizes(function, values)
                program = Program(module)
                program.conditions = [substitute(each, values) for each in program.conditions]
    return changed


def _taken(op: nn.IfOp) -> nn.YieldOp | None:
    """The end of the branch that a constant flag chooses."""
    if (flag := constant_value(op.flag)) is None:
        return None
    end = (op.then if flag else op.otherwise).block.last_op
    assert isinstance(end, nn.YieldOp)
    return end


def _settled_sizes(op: Operation) -> dict[str, int] | None:
    """The values of the symbols that the op defines, if it has nothing else left to do."""
    if isinstance(op, nn.IfOp) and (end := _taken(op)):
        return op.bindings(end.values, op.results)
    if isinstance(op, nn.DecideSizeOp) and (value := constant_value(op.value)) is not None:
        return {op.size.data: int(value)}
    return {} if isinstance(op, nn.RequireOp) and all(map(always_holds, op.conditions())) else None


def _can_fix(function: func.FuncOp, values: Mapping[str, int]) -> bool:
    """No type has a fixed size of 0, and what fails only a run that reaches it must go on so."""
    if not all(is_fixed(size) and 0 < size <= MAX_SIZE for size in values.values()):
        return False
    for op in steps_in(function.body.block) if values else ():
        conditions = [] if isinstance(op, nn.RequireOp) else conditions_of(op)
        for shape in map(shape_of, op.results):
            conditions += [*(size - 1 for size in shape), MAX_ELEMENTS - prod(shape)]
        if not all(may_hold(substitute(each, values)) for each in conditions):
            return False
    return True


def _remove(op: Operation) -> None:
    if isinstance(op, nn.IfOp) and (end := _taken(op)) and end.parent:
        Rewriter.inline_block(end.parent, InsertPoint.before(op))
        for result, value in zip(op.results, end.values, strict=True):
            result.replace_all_uses_with(value)
        discard(end)
    discard(op)
