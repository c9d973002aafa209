"""Joining kernels that work row by row, so that one task takes a block of rows through them all.

A row is a tensor's last axis. LayerNorm becomes one kernel in this way, and so does attention, from
the scores through the softmax to the weighted values. A chain is a function that calls its members.
What only they read stays on the task's stack or in shared memory, and the rest are its results.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import BRANCHING
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.lowering.ir.size_values import largest_values
from qnnc.lowering.linalg.by_rows import ByRows
from qnnc.lowering.linalg.outlining import Outliner
from qnnc.lowering.linalg.row_memory import RowMemory
from qnnc.lowering.stages import commit_to_target, require_tensors

_MOST_MEMBERS = 16


@dataclass(frozen=True)
class ChainKernels(ModulePass):
    """Make one kernel of those that pass rows to each other, as in attention and LayerNorm."""

    name = "chain-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        target = commit_to_target(program)
        by_rows = {each.sym_name.data: ByRows.of(each, target) for each in program.kernels}
        outliner, largest = Outliner.of(program), largest_values(program)
        for block in program.blocks:
            # A loop's step is small, so there one launch fewer is worth a chain too.
            is_step = isinstance(block.parent_op(), scf.WhileOp)
            for chain in _find_chains(block.ops, by_rows):
                if len(chain) > 1 and (is_step or any(each.reduces for each in chain.values())):
                    outliner.outline("chain", [*chain], _results(chain, target, largest))


def members(kernel: func.FuncOp) -> list[func.CallOp]:
    """The calls that it makes. Of the kernels, only a chain makes any."""
    return [op for block in kernel.body.blocks for op in block.ops if isinstance(op, func.CallOp)]


_Chain = dict[Any, ByRows]
"""By call, in order."""


def _admits(chain: _Chain, call: Operation, kind: ByRows) -> bool:
    """Whether the call takes rows that the chain makes or reads, and needs no others of it."""
    kinds = [*chain.values(), kind]
    in_step = {each for n, each in enumerate(call.operands) if n not in kind.scattered}
    touched = (value for each in chain for value in (*each.operands, *each.results))
    return (
        len(kinds) <= _MOST_MEMBERS
        and kind.rows == kinds[0].rows
        and len({each.sheets for each in kinds} - {None}) <= 1
        and not in_step.isdisjoint(touched)
        and all(
            n not in kind.scattered and chain[each.owner].keeps_order
            for n, each in enumerate(call.operands)
            if each.owner in chain
        )
    )


def _find_chains(ops: Iterable[Operation], by_rows: dict[str, ByRows | None]) -> list[_Chain]:
    """A chain takes the place of its last member, so it ends once another op reads from it."""
    chains, growing = list[_Chain](), list[_Chain]()
    for op in ops:
        if _overwrites_carried_value(op):  # which no earlier kernel may be put off beyond
            growing = []
        elif isinstance(op, func.CallOp) and (kind := by_rows[op.callee.string_value()]):
            own = next((each for each in reversed(growing) if _admits(each, op, kind)), {})
            if not own:
                chains.append(own)
                growing.append(own)
            own[op] = kind
        elif type(op) is memref.StoreOp or type(op) in BRANCHING:  # sizes may change here
            growing = []
        sources = {operand.owner for operand in op.operands}
        growing = [each for each in growing if op in each or sources.isdisjoint(each)]
    return chains


def _overwrites_carried_value(op: Operation) -> bool:
    is_in_loop = isinstance(op.parent_op(), scf.WhileOp)
    readers = (use.operation for result in op.results for use in result.uses)
    return is_in_loop and any(isinstance(each, scf.YieldOp) for each in readers)


def _results(chain: _Chain, target: Target, largest: Callable[[int], int]) -> list[SSAValue]:
    """What others read, and what the task cannot keep to itself."""
    products = [call for call, kind in chain.items() if kind.sheets is not None]
    memory = RowMemory(target, bool(products))
    results, room = list[SSAValue](), memory.room
    for (value,) in (call.results for call in chain):
        dtype, width = dtype_of(value), largest(shape_of(value)[-1])
        readers, row_bytes = (
            [use.operation for use in value.uses],
            memory.pitch(width) * dtype.itemsize,
        )
        is_taken = memory.takes(dtype, width, any(each in products for each in readers))
        if is_taken and all(each in chain for each in readers) and row_bytes <= room:
            room -= row_bytes
        else:
            results.append(value)
    return results
