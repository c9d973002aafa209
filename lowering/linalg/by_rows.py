"""Recognising a kernel that works row by row, where a row is a tensor's last axis."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod

from xdsl.dialects import func, tensor
from xdsl.dialects.linalg.ops import GenericOp

from qnnc.artifact.sizes import estimate
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product import DOT_PRODUCT
from qnnc.lowering.implementations.gpu.product import PRODUCTS
from qnnc.lowering.implementations.rows import ROWS, reads_any_run
from qnnc.lowering.ir.affine import Linear, dims, position, used_dims
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.ir.padding import Padding

_NARROWEST, _WIDEST = 16, 8192
"""A narrower row wastes lanes, and a wider one is better shared among tasks."""
_CACHED_BYTES = 1024 * 1024
_PRODUCTS = [each.name for each in (DOT_PRODUCT, *PRODUCTS)]


def row_axes(shape: Shape) -> list[int]:
    """The axes that count rows. Those of size 1 are left out, so that a reshape may drop them."""
    return [axis for axis, size in enumerate(shape[:-1]) if size != 1]


def rows_of(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in row_axes(shape))


@dataclass(frozen=True)
class ByRows:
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
    def of(kernel: func.FuncOp, target: Target) -> "ByRows | None":
        ops = generics(kernel.body.block) if kernel.body.blocks else []
        pads = (Padding.of(op) for op in kernel.walk() if isinstance(op, tensor.PadOp))
        if not ops or any(any(each.low[:-1] + each.high[:-1]) for each in pads):
            return None
        first, epilogue = Nest.of(ops[0]), Nest.of(ops[-1])
        if not rows_of(first.shape) or not epilogue.shape or not _suits_vectors(epilogue):
            return None

        loops, sheets = dims(len(epilogue.shape)), None
        is_adding_parts = isinstance(target, GpuTarget) and _adds_partial_sums(first)
        if first.is_reduction:
            reduced = next(each for each in epilogue.inputs if each.value in ops[0].results)
            loops = reduced.loops_as_axes(len(loops))
            is_by_rows = Choice.of(first).implementation == ROWS.name and first.shape[-1] == 1
            if is_by_rows and not isinstance(target, GpuTarget) and not reads_any_run(first):
                return None  # by itself it takes its vectors across the rows
            if not is_by_rows and not is_adding_parts and (sheets := _sheets(first)) is None:
                return None
        is_across = not used_dims(loops[-1:]).isdisjoint(row_axes(first.shape))
        if is_across or first.shape[-1] != epilogue.shape[-1]:
            return None

        reads = [*first.inputs, *(each.substituted(loops) for each in epilogue.inputs)]
        scattered = {each.value for each in reads if not _follows_rows(each, first)}
        for argument in kernel.args:
            if not all(isinstance(use.operation, GenericOp) for use in argument.uses):
                scattered.add(argument)  # a table, or a tensor of which a part is read
        return ByRows(
            rows_of(first.shape),
            first.is_reduction and not is_adding_parts,
            sheets,
            frozenset(each.index for each in kernel.args if each in scattered),
            _follows_rows(Access(ops[-1].results[0], loops), first),
        )


def _follows_rows(access: Access, nest: Nest) -> bool:
    """Whether each of the nest's rows reads the same row of a tensor that has no others."""
    shape, wanted = shape_of(access.value), row_axes(nest.shape)
    loops = [position(access.indices[axis]) for axis in row_axes(shape)]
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


def _adds_partial_sums(nest: Nest) -> bool:
    """Whether it folds the first axis of a tensor, as after a product whose depth is split."""
    if len(nest.reduction) != 1 or Choice.of(nest) != Choice():
        return False
    *loops, part = dims(len(nest.extents))
    return [each.indices for each in nest.inputs] == [(part, *loops)]


def _sheets(nest: Nest) -> tuple[bool, ...] | None:
    """None unless it is a batched product, each of whose rhs is small enough to read again."""
    product = Contraction.match(nest)
    is_dot_product = Choice.of(nest).implementation in _PRODUCTS
    if product is None or not is_dot_product or product.column != len(nest.shape) - 1:
        return None
    rhs_bytes = estimate(product.column_count * prod(nest.reduction)) * product.rhs_dtype.itemsize
    if not product.batch or product.group_width or rhs_bytes > _CACHED_BYTES:
        return None
    return tuple(dim in product.batch for dim in row_axes(nest.shape))
