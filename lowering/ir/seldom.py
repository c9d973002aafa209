"""An `arith.select` whose first choice is worth computing only where it is taken.

Its mark says how, not what: a target that ignores it computes both choices, and the same result.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from qnnc.dialects.shortcuts import ops_in

_MARK = "qnnc.seldom"


def seldom_select(condition: SSAValue, chosen: SSAValue, otherwise: SSAValue) -> Operation:
    select = arith.SelectOp(condition, chosen, otherwise)
    select.attributes[_MARK] = UnitAttr()
    return select


def seldom_needed(body: Block) -> dict[Operation, Operation]:
    """The ops that only a marked select's first choice needs, each with that select."""
    owners: dict[Operation, Operation] = {}
    ops = ops_in(body)
    for select in (op for op in reversed(ops) if _MARK in op.attributes and op not in owners):
        if not isinstance(select, arith.SelectOp):
            continue
        for op in reversed(ops[: ops.index(select)]):
            if all(
                owners.get(use.operation) is select or (use.operation, use.index) == (select, 1)
                for use in op.results[0].uses
            ):
                owners[op] = select
    return owners
