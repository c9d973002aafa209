"""Joining kernels that work row by row, so that one task takes a block of rows through them all.

A row is a tensor's last axis. LayerNorm becomes one kernel in this way, and so does attention, from
the scores through the softmax to the weighted values. A chain is a function that calls its members.
What only they read stays on the task's stack, and the rest are its results.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import bounds, estimate
from qnnc.dialects.tensors import Shape, dtype_of, shape_of
from qnnc.lowering.affine import ZERO, Linear, dims, position, used_dims
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import DOT_PRODUCT, ROWS, uses
from qnnc.lowering.linalg.outlining import Outliner
from qnnc.lowering.nest import Access, Nest, generics
from qnnc.lowering.padding import Padding
from qnnc.lowering.stages import commit_to_target, require_stage
from qnnc.lowering.symbolic import symbol_limits

SCRATCH_PER_ROW = 24 * 1024
"""In bytes. Two dozen rows of that size fit a task's stack."""

_MOST_MEMBERS = 16
_NARROWEST, _WIDEST = 16, 8192
"""A narrower row wastes lanes, and a wider one is better shared among tasks."""
_CACHED_BYTES = 1024 * 1024


@dataclass(frozen=True)
class ChainKernels(ModulePass):
    """Make one kernel of those that pass rows to each other, as in attention and LayerNorm."""

    name = "chain-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        if isinstance(commit_to_target(program), GpuTarget):
            return
        by_rows = {each.sym_name.data: _ByRows.of(each) for each in program.kernels}
        outliner, limits = Outliner.of(program), symbol_limits(program)
        for chain in _find_chains(program.main.body.ops, by_rows):
            if len(chain) > 1 and any(each.reduces for each in chain.values()):
                outliner.outline("chain", [*chain], _results([*chain], limits))


def members(kernel: func.FuncOp) -> list[func.CallOp]:
    """None unless the kernel is a chain."""
    return [op for block in kernel.body.blocks for op in block.ops if isinstance(op, func.CallOp)]


def row_axes(shape: Shape) -> list[int]:
    """The axes that count rows. Those of size 1 are left out, so that a reshape may drop them."""
    return [axis for axis, size in enumerate(shape[:-1]) if size != 1]


def rows_of(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in row_axes(shape))


@dataclass(frozen=True)
class _ByRows:
    """A kernel that can compute any block of its result's rows apart from the others."""

    rows: Shape
    reduces: bool
    sheets: Hashable
    """For a product, which of the rows' axes have an rhs of their own. Otherwise None."""
    scattered: frozenset[int]
    """The arguments of which a row needs more than the same row."""
    keeps_order: bool
    """Whether the result's rows lie in the order in which they are counted."""

    @staticmethod
    def of(kernel: func.FuncOp) -> "_ByRows | None":
        ops = generics(kernel.body.block) if kernel.body.blocks else []
        pads = (Padding.of(op) for op in kernel.walk() if isinstance(op, tensor.PadOp))
        if not ops or any(any(each.low[:-1] + each.high[:-1]) for each in pads):
            return None
        first, epilogue = Nest.of(ops[0]), Nest.of(ops[-1])
        if not rows_of(first.shape) or not epilogue.shape or not _suits_vectors(epilogue):
            return None

        # A reduction's loops lead, and the epilogue's are renamed after them.
        loops, sheets = dims(len(epilogue.shape)), None
        if first.is_reduction:
            reduced = next(each for each in epilogue.inputs if each.value in ops[0].results)
            renamed = dict(zip(map(position, reduced.indices), dims(len(first.shape)), strict=True))
            loops = tuple(renamed.get(dim, ZERO) for dim in range(len(loops)))
            is_by_rows = uses(first, ROWS) and first.shape[-1] == 1
            if not is_by_rows and (sheets := _sheets(first)) is None:
                return None
        if first.shape[-1] != epilogue.shape[-1] or used_dims(loops[-1:]) & {
            *row_axes(first.shape)
        }:
            return None

        reads = [*first.inputs, *(each.substituted(loops) for each in epilogue.inputs)]
        scattered = {each.value for each in reads if not _follows_rows(each, first)}
        for argument in kernel.args:
            if not all(isinstance(use.operation, GenericOp) for use in argument.uses):
                scattered.add(argument)  # a table, or a tensor of which a part is read
        return _ByRows(
            rows_of(first.shape),
            first.is_reduction,
            sheets,
            frozenset(each.index for each in kernel.args if each in scattered),
            _follows_rows(Access(ops[-1].results[0], loops), first),
        )


def _follows_rows(access: Access, nest: Nest) -> bool:
    """Whether each of the nest's rows reads the same row of a tensor that has no others."""
    shape = shape_of(access.value)
    loops, wanted = (
        [position(access.indices[axis]) for axis in row_axes(shape)],
        row_axes(nest.shape),
    )
    is_across = not used_dims(access.indices[-1:]).isdisjoint(wanted)
    return rows_of(shape) == rows_of(nest.shape) and loops == wanted and not is_across


def _suits_vectors(nest: Nest) -> bool:
    """Whether its rows are single elements, or of a good length and read from end to end."""
    width, last = nest.shape[-1], len(nest.shape) - 1
    for access in nest.inputs:
        shape = shape_of(access.value)
        offset = Linear.of(access.indices, [prod(shape[axis + 1 :]) for axis in range(len(shape))])
        if offset.terms or (width != 1 and offset.strides[last] not in (0, 1)):
            return False
    return width == 1 or _NARROWEST <= estimate(width) <= _WIDEST


def _sheets(nest: Nest) -> tuple[bool, ...] | None:
    """None unless it is a batched product, each of whose rhs is small enough to read again."""
    product = Contraction.match(nest)
    if product is None or not uses(nest, DOT_PRODUCT) or product.column != len(nest.shape) - 1:
        return None
    rhs_bytes = estimate(product.column_count * prod(nest.reduction)) * product.rhs_dtype.itemsize
    if not product.batch or product.group_width or rhs_bytes > _CACHED_BYTES:
        return None
    return tuple(dim in product.batch for dim in row_axes(nest.shape))


_Chain = dict[Any, _ByRows]
"""By call, in order."""


def _admits(chain: _Chain, call: Operation, kind: _ByRows) -> bool:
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


def _find_chains(ops: Iterable[Operation], by_rows: dict[str, _ByRows | None]) -> list[_Chain]:
    """A chain takes the place of its last member, so it ends once another op reads from it."""
    chains, growing = list[_Chain](), list[_Chain]()
    for op in ops:
        if isinstance(op, func.CallOp) and (kind := by_rows[op.callee.string_value()]):
            own = next((each for each in reversed(growing) if _admits(each, op, kind)), {})
            if not own:
                chains.append(own)
                growing.append(own)
            own[op] = kind
        sources = {operand.owner for operand in op.operands}
        growing = [each for each in growing if op in each or sources.isdisjoint(each)]
    return chains


def _results(calls: Sequence[Operation], limits: Mapping[str, int]) -> list[SSAValue]:
    """What others read, and what does not fit the stack."""
    results, room = list[SSAValue](), SCRATCH_PER_ROW
    for (value,) in (call.results for call in calls):
        row_bytes = bounds(shape_of(value)[-1], limits)[1] * dtype_of(value).itemsize
        is_private = all(use.operation in calls for use in value.uses)
        if is_private and row_bytes <= room:
            room -= row_bytes
        else:
            results.append(value)
    return results
